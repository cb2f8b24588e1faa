"""What the report shows of an image: the image, where it is unusual, and the nearest training image."""

from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from manyview.core import blocks as ops
from manyview.core.heat import HeatMap
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.extract.images.base import Roll
from manyview.extract.images.local import unit_length
from manyview.io.image_pixels import Shape, own_size, resized, rgb

SHOWN_SIDE = 192
MOST_KEPT = 300
_WIDEST_KEY = 4096
_USUAL_SIDE = 24
# In levels of 255, so that a sensor's noise does not glow where all training images agree.
_LEAST_SPREAD = 4


@stored("images.gallery", view_names=[str], jpegs=["int[_]"], ids="any[n]", keys="float[n, _]")
class Gallery:
    """Up to 300 of one camera's training images, as JPEG, with the features by which the nearest is found."""

    def __init__(self, roll: Roll, size: tuple[int, int], views: Views, ids: Array):
        # A view of one score does not say what an image looks like, and the widest views would cost megabytes.
        widths = {
            name: width
            for name, width in zip(views.names, views.widths, strict=True)
            if name.rpartition(".")[0] == roll.camera and width > 1
        }
        self.view_names = [name for name, width in widths.items() if width <= max(_WIDEST_KEY, min(widths.values()))]
        rows: list[int] = []
        self.jpegs: list[Array] = []
        for batch, (pixels,) in roll.batches([_shape(size)], 8, roll.spread(MOST_KEPT), quiet=True):
            rows += batch.tolist()
            self.jpegs += map(_as_jpeg, pixels)
        self.ids = ids[rows]
        self.keys = self._keys(views[rows]).astype(np.float16)

    def nearest(self, views: Views, size: tuple[int, int]) -> tuple[str, Array]:
        """The id and the pixels of the kept image that is nearest to one sample."""
        best = int(np.argmax(self.keys @ self._keys(views)[0]))
        with Image.open(BytesIO(self.jpegs[best].tobytes()), formats=["JPEG"]) as image:
            if max(image.size) > SHOWN_SIDE:
                raise InputError("The model's pictures are damaged: fit it again.")
            return str(self.ids[best]), _enlarged(np.asarray(image), size)

    def _keys(self, views: Views) -> Array:
        return np.hstack([unit_length(ops.dense(views[name])) for name in self.view_names])


@stored("images.usual-pixels", mean="float[s, s, 3]", precision="float[s, s, 3, 3]")
class UsualPixels:
    """The mean and covariance of each pixel's colour, at 24 x 24 pixels: a heat map that needs no training picture."""

    def __init__(self, roll: Roll):
        batches = roll.batches([(_USUAL_SIDE, "box")], 64, roll.spread(MOST_KEPT), quiet=True)
        images = np.concatenate([pixels for _, (pixels,) in batches]).astype(np.float32)
        self.mean = images.mean(0)
        covariance = np.einsum("nyxi,nyxj->yxij", images - self.mean, images - self.mean) / len(images)
        self.precision = np.linalg.inv(covariance + _LEAST_SPREAD**2 * np.eye(3)).astype(np.float32)

    def heat_maps(self, roll: Roll) -> Array:
        """Return each image's `HeatMap`, or None. A heat of 1 is 2.5 standard deviations from the usual colour."""
        side, maps = len(self.mean), np.full(len(roll.sources), None)

        def read(source: Any) -> HeatMap:
            image = rgb(source, roll.levels, side)
            offsets = resized(image, (side, side), "box") - self.mean
            deviations = np.sqrt(np.einsum("yxi,yxij,yxj->yx", offsets, self.precision, offsets).clip(0))
            return HeatMap(gaussian_filter(deviations, 0.7) / 2.5, own_size(source, image))

        for rows, own in roll.loaded(read, 64, quiet=True):
            maps[rows] = own
        return maps


def shown(roll: Roll, size: tuple[int, int]) -> Array | None:
    """The roll's first image as the report shows it, if it can be read. `size` is the training images' usual one."""
    batches = roll.batches([_shape(size, _shown_length(size))], 1, np.array([0]), quiet=True)
    return next((_enlarged(pixels[0], size) for _, (pixels,) in batches), None)


def overlaid(pixels: Array, heat: Array) -> Array:
    """Return the image in grey, coloured from yellow to red where `heat` is above 1 and a third of its peak."""
    low = max(1.0, heat.max() / 3)
    heat = ((heat - low) / max(heat.max() - low, 0.5)).clip(0, 1)[..., None]
    colour = (1 - heat) * [255, 220, 0] + heat * [220, 0, 0]
    opacity = 0.75 * np.sqrt(heat)
    return ((1 - opacity) * pixels.mean(2, keepdims=True) + opacity * colour).round().astype(np.uint8)


def _as_jpeg(pixels: Array) -> Array:
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=85)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _shape(size: tuple[int, int], most: int = SHOWN_SIDE) -> Shape:
    return min(max(size), most), "bicubic"


def _shown_length(size: tuple[int, int]) -> int:
    """Return the longer side in the report. A long photograph gets more, or its defects could not be seen."""
    return int(np.clip(min(max(size), SHOWN_SIDE * max(size) / min(size)), SHOWN_SIDE, 3 * SHOWN_SIDE))


def _enlarged(square: Array, size: tuple[int, int]) -> Array:
    height, width = (max(1, round(_shown_length(size) * length / max(size))) for length in size)
    return resized(square, (height, width))
