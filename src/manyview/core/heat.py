"""Where a picture is unusual."""

from dataclasses import dataclass

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.types import Array

# Left, top, right and bottom, in pixels. Right and bottom lie just outside.
Box = tuple[int, int, int, int]

MOST_BOXES = 5
# Hardly any place of a normal picture is this hot. Beside the hottest place, only such a one gets a box.
CLEARLY_UNUSUAL = 1.5


@dataclass
class HeatMap:
    """A coarse map of `values` over a whole picture, whose own height and width are `size`.

    On a normal picture the hottest place is about 1.
    """

    values: Array
    size: tuple[int, int]

    def at(self, size: tuple[int, int]) -> Array:
        """Return the values at this height and width."""
        scales = np.divide(size, self.values.shape)
        return np.asarray(scipy.ndimage.zoom(self.values, scales, order=1, mode="nearest", grid_mode=True))

    def boxes(self) -> list[Box]:
        """Return the unusual places in the picture's own pixels, the hottest first. A normal picture may have none.

        A place reaches as far as the heat stays above half of its peak's excess over a normal picture.
        """
        boxes: list[Box] = []
        taken = np.zeros(self.values.shape, bool)
        while len(boxes) < MOST_BOXES and not taken.all():
            peak = np.unravel_index(np.where(taken, -np.inf, self.values).argmax(), taken.shape)
            if not self.values[peak] >= (CLEARLY_UNUSUAL if boxes else 1):
                break
            edge = min((self.values[peak] + 1) / 2, 0.85 * self.values[peak])
            regions = scipy.ndimage.label(self.values >= edge, np.ones((3, 3)))[0]
            region = regions == regions[peak]
            # A region that holds a hotter place is only that place's slope.
            if not (region & taken).any():
                boxes.append(self._box_around(region))
            taken |= region
        return boxes

    def _box_around(self, region: Array) -> Box:
        cells, scale = np.argwhere(region), np.divide(self.size, region.shape)
        top, left = np.floor(cells.min(0) * scale).astype(int).tolist()
        bottom, right = np.minimum(np.ceil((cells.max(0) + 1) * scale), self.size).astype(int).tolist()
        return left, top, right, bottom
