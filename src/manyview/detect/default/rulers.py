"""Two ways to put columns of numbers on one scale."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array

# Keeps sums of squares finite in single precision. Further out, a value grows with its logarithm.
_FARTHEST = 1e4
_GLITCH = 50


@stored("detect.ruler", origin="float[d]", knee="float[d]", centre="float[d]", unit="float[d]")
class Ruler:
    """Maps a value to `(asinh((value - origin) / knee) - centre) / unit`: straight up to the knee, then logarithmic.

    The plain ruler has its knee far beyond the training values, and measures in sixths of their range, so that a
    column that is seldom set does not outweigh the others. The `compressed` one measures in standard deviations. It
    takes the logarithm of amounts that are never negative, and draws in the tails of other columns.
    """

    def __init__(self, values: Array, compressed: bool):
        ordered = np.sort(values, axis=0).astype(float)
        count = np.count_nonzero(ordered == ordered, axis=0)

        def at(ranks: Array) -> Array:
            return ordered[np.clip(ranks.astype(int), 0, np.maximum(count - 1, 0)), np.arange(len(count))]

        lowest, low, median, high, highest = (at(level * count) for level in (0, 0.05, 0.5, 0.95, 1))
        reach = np.where(high > low, high - low, np.where(highest > lowest, highest - lowest, 1))
        self.origin, self.knee = median, reach * _GLITCH
        if compressed:
            not_positive = np.count_nonzero(ordered <= 0, axis=0)
            small = at(not_positive + 0.1 * (count - not_positive))
            is_amount = (at(0.005 * count) >= 0) & (small > 0) & (small < reach)
            self.origin, self.knee = np.where(is_amount, 0, median), np.where(is_amount, small, reach / 2)
        # A glitch, such as a code for a failed reading, must not set its column's scale.
        is_glitch = np.abs(ordered - median) > _GLITCH * reach
        bent = np.where(is_glitch, np.nan, self._bend(ordered))
        self.centre = np.nanmean(bent, axis=0)
        spread = np.nanstd(bent, axis=0) if compressed else (np.nanmax(bent, axis=0) - np.nanmin(bent, axis=0)) / 6
        self.unit = np.where(spread > 0, spread, 1 / _GLITCH)

    def __call__(self, values: Array) -> Array:
        return ((self._bend(values) - self.centre) / self.unit).clip(-_FARTHEST, _FARTHEST)

    def invert(self, points: Array, columns: Array) -> Array:
        """Return the values that these points stand for, each in the column given beside it."""
        bent = (points * self.unit[columns] + self.centre[columns]).clip(-300, 300)
        return self.origin[columns] + self.knee[columns] * np.sinh(bent)

    def _bend(self, values: Array) -> Array:
        # As np.arcsinh, which is several times slower.
        ratio = (values - self.origin) / self.knee
        size = np.minimum(np.abs(ratio), 1e150)
        return np.copysign(np.log(size + np.sqrt(size * size + 1)), ratio)
