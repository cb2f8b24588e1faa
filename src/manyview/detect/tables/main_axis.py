"""Measure how far many columns have moved together, as all of a tumour's measurements grow with it.

Each may stay within its range, and they keep their relations, so a regression expects every one of them.
"""

import numpy as np

from manyview.core.columns import quantiles
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.tables.sample import FEWEST_WITNESSES

_ROWS = 2000
_POWER_STEPS = 20
# No cell counts for more than about its column's range: one wrong cell is another kind of evidence.
_FARTHEST = 6


@stored("detect.main-axis", direction="float[d]", usual="float[2, d]", together=float)
class MainAxis:
    """The first principal component of some centred points, and the `usual` range of each of their columns.

    `together` is about how many columns move as one along it: 1 if none goes with another.
    """

    def __init__(self, points: Array):
        level = min(max(FEWEST_WITNESSES / len(points), 0.15), 0.25)
        self.usual = quantiles(points, [level, 1 - level], _ROWS)
        points = _bounded(points[:: len(points) // _ROWS + 1])
        direction = points[np.abs(points).sum(1).argmax()]
        for _ in range(_POWER_STEPS):
            direction = points.T @ (points @ direction)
            direction /= np.linalg.norm(direction) + 1e-30
        spread = float((points @ direction).std()) + 1e-9
        self.direction = (direction / spread).astype(np.float32)
        self.together = spread**2 / float(direction**2 @ points.var(0) + 1e-18)

    def __call__(self, points: Array) -> Array:
        """Return how many deviations each row lies out along the axis, either way."""
        return np.abs(_bounded(points) @ self.direction).astype(float)

    def pulls(self, points: Array) -> Array:
        """Return how much each cell adds to that."""
        parts = _bounded(points) * self.direction
        return parts * np.sign(parts.sum(1, keepdims=True))


def _bounded(points: Array) -> Array:
    bounded = points.clip(-_FARTHEST, _FARTHEST)
    bounded[bounded != bounded] = 0
    return bounded
