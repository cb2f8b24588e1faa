"""Two ways to put columns of numbers on one scale."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array

# A training value this many central ranges from the median is a glitch, and must not set its column's scale.
GLITCH = 50
# Keeps sums of squares finite in single precision.
_FARTHEST = 1e4
# A column of amounts may have this share of negative values.
_RARELY_NEGATIVE = 0.005
# The range of normal data is about this many deviations.
_DEVIATIONS_PER_RANGE = 6


@stored("detect.column-scaler", origin="float[d]", knee=("float[d]", None), centre="float[d]", unit="float[d]")
class ColumnScaler:
    """Maps a value to `(bend(value - origin) - centre) / unit`, in single precision.

    The linear scaler does not bend, and measures in sixths of the range, so that a column that is seldom set does not
    outweigh the others. The `logarithmic` one is straight up to its `knee` and logarithmic beyond, and measures in
    standard deviations. It takes the logarithm of amounts, and draws in both tails of other columns.
    """

    def __init__(self, values: Array, logarithmic: bool):
        ordered = np.sort(values.T, axis=1).T  # NaN sorts last.
        count = np.count_nonzero(ordered == ordered, axis=0)

        def at(ranks: Array) -> Array:
            found = ordered[np.clip(ranks.astype(int), 0, np.maximum(count - 1, 0)), np.arange(len(count))]
            return np.nan_to_num(found.astype(float))

        levels = 0, _RARELY_NEGATIVE, 0.05, 0.5, 0.95, 1
        lowest, least, low, median, high, highest = (at(level * count) for level in levels)
        reach = np.where(high > low, high - low, np.where(highest > lowest, highest - lowest, 1))
        self.origin, self.knee = median, None
        if logarithmic:
            not_positive = np.count_nonzero(ordered <= 0, axis=0)
            small = at(not_positive + 0.1 * (count - not_positive))
            is_amount = (least >= 0) & (small > 0) & (small < reach)
            # Amounts that keep clear of zero, and have no long tail toward it, are logarithmic all the way down.
            logs = np.log(np.where(least > 0, [low, median, high], 1))
            small = np.where(logs[1] - logs[0] < 1.5 * (logs[2] - logs[1]), least / 10, small)
            self.origin, self.knee = np.where(is_amount, 0, median), np.where(is_amount, small, reach / 2)
        bent = self._bend(ordered)
        usable = (ordered >= median - GLITCH * reach) & (ordered <= median + GLITCH * reach)
        used = usable.sum(0).clip(1)
        self.centre = np.where(usable, bent, 0).sum(0) / used
        bent = np.where(usable, bent - self.centre, 0)
        deviation = np.sqrt(np.einsum("ij,ij->j", bent, bent) / used)
        spread = deviation if logarithmic else np.ptp(bent, axis=0) / _DEVIATIONS_PER_RANGE
        self.unit = np.where(spread > 0, spread, 1)

    def __call__(self, values: Array) -> Array:
        points = self._bend(values)
        points -= self.centre
        points /= self.unit
        return points.clip(-_FARTHEST, _FARTHEST, out=points).astype(np.float32)

    def invert(self, points: Array, columns: Array) -> Array:
        """Return the values that these points stand for, each in the column given beside it."""
        bent = points * self.unit[columns] + self.centre[columns]
        return self.origin[columns] + (bent if self.knee is None else self.knee[columns] * np.sinh(bent.clip(-99, 99)))

    def _bend(self, values: Array) -> Array:
        offsets = values - self.origin
        return offsets if self.knee is None else np.arcsinh(offsets / self.knee)
