"""Plots and pictures as data URLs. Inside an <img>, even an SVG can run no script."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from manyview.core.types import Array

# Text stays text, so that the browser's fonts draw any script. The salt makes equal plots equal files.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "manyview", "font.size": 9.5}
_LONGEST_SIDE = 480


def plot_url(draw: Callable[[Axes], object], width: float, height: float) -> str:
    """Draw on a figure of this size in inches, whatever the user's own Matplotlib settings."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(buffer := BytesIO(), format="svg", metadata={"Date": None})
    return _url("svg+xml", buffer)


def picture_url(pixels: Array, most_bytes: int) -> str:
    """A JPEG, shrunk until it fits."""
    image, side = Image.fromarray(np.ascontiguousarray(pixels)), _LONGEST_SIDE
    while True:
        image.thumbnail((side, side))
        image.save(buffer := BytesIO(), "JPEG", quality=85)
        if buffer.tell() <= most_bytes:
            return _url("jpeg", buffer)
        side = side * 3 // 4


def _url(kind: str, buffer: BytesIO) -> str:
    return f"data:image/{kind};base64,{b64encode(buffer.getvalue()).decode()}"
