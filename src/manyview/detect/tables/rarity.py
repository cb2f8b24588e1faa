"""Measure how rare a row's values are, each in its own column (a histogram-based outlier score)."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.tables.normal_scale import NormalScale

# Bins of half a deviation reach this far each way. The last bin is for gaps.
_FARTHEST, _BINS = 6, 26
# Sums of log frequencies that differ by less are tied.
_RESOLUTION = 0.3


@stored("detect.rarity", surprises="float[d, _]", scale=NormalScale)
class Rarity:
    """Many values that are each a little rare add up, also where they have neighbours and keep their relations."""

    def fit_held_out(self, points: Array, fair: Array, fold: Array) -> Array:
        """Fit on the `fair` ones among these scaled rows, and return what each would get were its fold unseen."""
        places, shape = _places(points), (fold.max() + 1, points.shape[1], _BINS)
        in_fold = places + fold[:, None] * shape[1] * _BINS
        counts = np.bincount(in_fold[fair].ravel(), minlength=np.prod(shape)).reshape(shape)
        self.surprises = _surprises(counts.sum(0))
        sums = _surprises(counts.sum(0) - counts).take(in_fold).sum(1)
        self.scale = NormalScale(sums[fair], _RESOLUTION)
        return self.scale(sums)

    def __call__(self, points: Array) -> Array:
        """Return a deviate per row, which is standard normal for normal rows."""
        return self.scale(self.surprises.take(_places(points)).sum(1))


def _surprises(counts: Array) -> Array:
    """Minus the log of each bin's share. A gap, and so a missing view, is as surprising as the average value."""
    filled = counts[..., :-1]
    total = filled.sum(-1, keepdims=True).clip(1)
    surprises = -np.log((filled + 0.5) / total)
    return np.concatenate([surprises, (filled * surprises).sum(-1, keepdims=True) / total], axis=-1, dtype=np.float32)


def _places(points: Array) -> Array:
    """Each cell's position among the bins of all the columns."""
    bins = np.rint(2 * points.clip(-_FARTHEST, _FARTHEST)) + 2 * _FARTHEST
    return np.fmin(bins, _BINS - 1).astype(np.intp) + _BINS * np.arange(points.shape[1])
