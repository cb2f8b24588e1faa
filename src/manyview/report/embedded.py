"""Plots, pictures and sounds as data URLs. Inside an <img>, even an SVG can run no script."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
import scipy  # Its submodules load when first used.
from PIL import Image

from manyview.core.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Text stays text, so that the browser's fonts draw any script. The salt makes equal plots equal files.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "manyview", "font.size": 9.5}
_LONGEST_SIDE = 640
_MP3_RATES = (8000, 16_000, 32_000, 48_000)


def plot_url(draw: "Callable[[Axes], object]", width: float, height: float) -> str:
    """Draw on a figure of this size in inches, whatever the user's own Matplotlib settings."""
    import matplotlib.style  # Slow to import, and most pages do without.
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(buffer := BytesIO(), format="svg", metadata={"Date": None}, transparent=True)
    return _url("image/svg+xml", buffer)


def picture_url(pixels: Array, most_bytes: int) -> str:
    """A JPEG, shrunk until it fits."""
    image, side = Image.fromarray(np.ascontiguousarray(pixels)), _LONGEST_SIDE
    while True:
        image.thumbnail((side, side))
        image.save(buffer := BytesIO(), "JPEG", quality=85)
        if buffer.tell() <= most_bytes:
            return _url("image/jpeg", buffer)
        side = side * 3 // 4


def sound_url(wave: bytes) -> str:
    """An MP3 of a WAV file of one channel, which every browser plays and is a tenth of the size."""
    import soundfile

    signal, rate = soundfile.read(BytesIO(wave))
    mp3_rate = next(own for own in _MP3_RATES if own >= rate)
    signal = scipy.signal.resample_poly(signal, mp3_rate, rate).clip(-1, 1)
    soundfile.write(buffer := BytesIO(), signal, mp3_rate, format="MP3")
    return _url("audio/mpeg", buffer)


def _url(kind: str, buffer: BytesIO) -> str:
    return f"data:{kind};base64,{b64encode(buffer.getvalue()).decode()}"
