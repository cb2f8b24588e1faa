"""Cut a large or long photograph into square tiles, so that its shape and its small defects survive."""

from dataclasses import dataclass
from itertools import product
from math import ceil, isqrt

import numpy as np
from scipy.ndimage import gaussian_filter

from manyview.core.types import Array
from manyview.io.image_pixels import resized

# A long photograph may have twice as many at its second, finer scale.
MOST_TILES = 8
# A photograph is long from this ratio of its sides, and large from this many tiles across its short side.
_LONG, _LARGE = 1.7, 3
# Rather than take one more tile, the long side is squeezed by up to this share of one.
_SQUEEZE = 0.15
_CELLS_PER_PATCH = 4


@dataclass
class Tiles:
    """Where one image's square tiles lie: their `side`, and their `corners` in the scaled image."""

    side: int
    corners: list[tuple[int, int]]

    @classmethod
    def cut(cls, image: Array, side: int, across: int, most: int, resampling: str) -> tuple[Array, "Tiles"]:
        """Return the tiles' pixels and their places, as `layout` has them."""
        corners, extent = layout(image.shape[:2], side, across, most)
        pixels = resized(image, extent, resampling)
        return np.stack([pixels[y : y + side, x : x + side] for y, x in corners]), cls(side, corners)

    def joined(self, heat: Array) -> Array:
        """Return a smooth map of the whole image from tiles x patches. Overlaps are averaged."""
        patches = isqrt(heat.shape[1])
        side = _CELLS_PER_PATCH * patches
        corners = (np.array(self.corners) * side / self.side).round().astype(int)
        total, count = np.zeros((2, *(corners.max(0) + side)), np.float32)
        for (y, x), own in zip(corners, heat.astype(np.float32), strict=True):
            total[y : y + side, x : x + side] += resized(own.reshape(patches, patches), (side, side), "bilinear")
            count[y : y + side, x : x + side] += 1
        return np.asarray(gaussian_filter(total / count, _CELLS_PER_PATCH / 4))


def layout(
    size: tuple[int, int], side: int, across: int, most: int = MOST_TILES
) -> tuple[list[tuple[int, int]], tuple[int, int]]:
    """Return the tiles' corners, and the size to which the image is scaled so that `across` span its short side.

    Along the long side the tiles overlap. With `across` of 0, the whole image is stretched to one tile.
    """
    if not across:
        return [(0, 0)], (side, side)
    along = across * max(size) / min(size)
    count = max(across, min(ceil(along - _SQUEEZE), most // across))
    axes = [(round(side * min(along, count)), count), (side * across, across)][:: 1 if size[0] >= size[1] else -1]
    tops, lefts = (np.linspace(0, length - side, tiles).round().astype(int).tolist() for length, tiles in axes)
    return list(product(tops, lefts)), (axes[0][0], axes[1][0])


def tiles_across(size: tuple[int, int], side: int) -> int:
    """Return how many tiles should span the short side of images of this size, or 0 where tiles would not pay."""
    short, long = sorted(size)
    if short >= _LARGE * side and 2 * ceil(2 * long / short - _SQUEEZE) <= MOST_TILES:
        return 2
    return int(long >= _LONG * max(short, side))


def wants_finer_tiles(size: tuple[int, int], side: int) -> bool:
    """Return whether long images of this size lose so much detail at one tile across that they get two as well."""
    short, long = sorted(size)
    return tiles_across(size, side) == 1 and short >= _LONG * side and 2 * long / short - _SQUEEZE <= MOST_TILES
