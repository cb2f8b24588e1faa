"""Keep a missing view from raising the other views' errors, in methods that join views."""

from itertools import product

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array

_ALL_PATTERNS_UP_TO = 6
_SAMPLED_PATTERNS = 64
_LEVELS = np.linspace(0, 1, 101)


def patterns_of_gaps(n_views: int) -> Array:
    """Patterns x views, True where a view is kept: all patterns for a few views, else a sample of each size."""
    if n_views <= _ALL_PATTERNS_UP_TO:
        return np.array(list(product([True, False], repeat=n_views)))[1:-1]
    kept = np.arange(_SAMPLED_PATTERNS) % (n_views - 3) + 2
    sampled = np.random.default_rng(0).permuted(np.arange(n_views) < kept[:, None], axis=1)
    alone = np.eye(n_views, dtype=bool)
    return np.vstack([~alone, sampled, alone])


@stored("deep")
class GapCorrection:
    """Maps a view's error under a pattern of gaps to the error of the same rank with nothing removed.

    `errors` is (1 + patterns, rows, views): normal rows' errors as they are, then under each of `patterns`.
    """

    def __init__(self, patterns: Array, errors: Array):
        self.patterns = np.vstack([np.ones(patterns.shape[1], bool), patterns])
        self.quantiles = np.zeros((*self.patterns.shape, len(_LEVELS)))
        for pattern, view in zip(*np.nonzero(~np.isnan(errors).all(1)), strict=True):
            self.quantiles[pattern, view] = np.nanquantile(errors[pattern, :, view], _LEVELS)

    def __call__(self, errors: Array, present: Array) -> Array:
        errors, partial = errors.copy(), np.flatnonzero(~present.all(1))
        distances = (present[partial, None] != self.patterns).sum(2)
        for view in range(present.shape[1]):
            nearest = np.where(self.patterns[:, view], distances, np.inf).argmin(1)
            for pattern in np.unique(nearest[nearest > 0]):
                rows = partial[nearest == pattern]
                found, usual = self.quantiles[pattern, view], self.quantiles[0, view]
                beyond = errors[rows, view] - errors[rows, view].clip(max=found[-1])
                errors[rows, view] = np.interp(errors[rows, view], [0, *found], [0, *usual]) + beyond
        return errors
