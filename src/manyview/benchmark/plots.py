"""Plots of a run's results. Each draws on `ax`, or on a new figure, and returns the axes."""

import numpy as np
from matplotlib.axes import Axes

from manyview.benchmark.metrics import TITLES
from manyview.benchmark.results import Results, Summary, grouped
from manyview.errors import InputError
from manyview.report.style import ALARM, CALM, GRID, MUTED, axes, plain


def plot_comparison(results: Results, dataset: str, ax: Axes | None = None) -> Axes:
    """Each method's mean and deviation on one data set, beside the paper's."""
    cells = [cell for cell in results.summary() if cell.dataset == dataset and not cell.variant]
    ax, places = axes(ax), np.arange(len(cells))
    ax.errorbar(_percent(cells), places, xerr=_percent(cells, "deviation"), fmt="o", color=CALM, label="this run")
    if any(cell.published for cell in cells):
        published = [cell.published.mean if cell.published else np.nan for cell in cells]
        ax.plot(published, places, "x", color=ALARM, label="paper", zorder=3)
        ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    ax.set_yticks(places, [plain(cell.method) for cell in cells])
    ax.set(xlabel=_axis_title(results), ylim=(len(cells) - 0.5, -0.5))
    ax.set_title(plain(dataset), loc="left")
    ax.grid(axis="y", color=GRID)
    return ax


def plot_single_view(results: Results, ax: Axes | None = None) -> Axes:
    """Fig. 5 of Wang et al.: on each data set, the best method on all views against the best on a single view."""
    alone = grouped(results.best_views(), "dataset")
    if not alone:
        raise InputError("There are no single-view results: run with the single-view analysis.")
    together = grouped((cell for cell in results.summary() if not cell.variant), "dataset")
    ax, places = axes(ax), np.arange(len(alone))
    for shift, cells, colour, label in [(-0.2, together, CALM, "all views"), (0.2, alone, MUTED, "best single view")]:
        best = [np.fmax.reduce(_percent(cells[name])) for name in alone]
        ax.bar_label(ax.bar(places + shift, best, 0.4, color=colour, label=label), fmt="%.1f", fontsize="small")
    ax.set_xticks(places, [plain(name, 16) for name in alone])
    ax.set_ylabel(f"Best method's {_axis_title(results)}")
    ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1))
    return ax


def plot_sensitivity(results: Results, method: str, setting: str, ax: Axes | None = None) -> Axes:
    """Fig. 6 of Wang et al.: a line a data set, over the values of one setting."""
    cells = [cell for cell in results.summary() if cell.method == method and cell.variant.startswith(f"{setting}=")]
    if not cells:
        raise InputError(f"The setting {setting!r} of {method!r} was not swept in this run.")
    ax, lines = axes(ax), grouped(cells, "dataset")
    drawn = [
        ax.errorbar(range(len(own)), _percent(own), _percent(own, "deviation"), marker="o") for own in lines.values()
    ]
    values = [plain(cell.variant.partition("=")[2], 12) for cell in lines[cells[0].dataset]]
    ax.set_xticks(range(len(values)), values)
    ax.set(xlabel=plain(setting), ylabel=_axis_title(results))
    ax.set_title(plain(method), loc="left")
    ax.legend(drawn, [plain(name) for name in lines], frameon=False)
    return ax


def _percent(cells: list[Summary], figure: str = "mean") -> list[float]:
    return [100 * getattr(cell, figure) for cell in cells]


def _axis_title(results: Results) -> str:
    return f"{TITLES[results.metrics[0]]} (%)"
