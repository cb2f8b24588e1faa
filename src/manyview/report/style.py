"""What the plots share."""

from matplotlib.axes import Axes

from manyview.core.text import shortened

INK, MUTED, GRID = "#1c2733", "#5d6b7a", "#e3e8ee"
CALM, ALARM = "#3f74a8", "#d1453b"


def plain(text: object, most: int = 32) -> str:
    """A user's name as Matplotlib should draw it: short, on one line, and never as mathtext."""
    return shortened(text, most).replace("$", r"\$")


def axes(ax: Axes | None = None) -> Axes:
    """`ax`, or the axes of a new pyplot figure, with a light frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color("#b6c0cb")
    ax.tick_params(color="#b6c0cb", labelcolor=MUTED)
    ax.xaxis.label.set_color(MUTED)
    ax.yaxis.label.set_color(MUTED)
    ax.set_axisbelow(True)
    return ax
