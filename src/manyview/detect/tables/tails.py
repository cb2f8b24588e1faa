"""How rare an error of some size is, column by column."""

from functools import cached_property

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.stored import stored
from manyview.core.types import Array

_KNOTS = 6
_LAST_RANK = 3
_SMALLEST = 1e-3


@stored("detect.error-tails", knots="float[k, d]", surprises="float[k, d]", powers="float[d]", caution=float)
class ErrorTails:
    """Follows the held-out sizes as far as the third largest. Beyond it the tail is a Weibull one with `powers`."""

    # Beyond the sizes seen, this share of the tail's further surprise is believed.
    caution = 0.5
    knots: Array
    surprises: Array

    def fit_held_out(self, sizes: Array, rounding: Array) -> Array:
        """Fit, and return these sizes' surprises, each as if it had been left out.

        No column's errors are taken to be smaller than Gaussian ones with the deviation of its `rounding`.
        """
        ordered = np.negative(sizes.T, order="C")
        ordered.sort(axis=1)  # NaN sorts last.
        count, columns = np.count_nonzero(ordered == ordered, axis=1).clip(1), np.arange(len(ordered))
        first = np.maximum(count / 10, np.minimum(count / 2, 20)).clip(1)
        ranks = np.geomspace(first, np.minimum(_LAST_RANK, first), _KNOTS).round().astype(int)
        steps = _SMALLEST * np.arange(1, _KNOTS + 1, dtype=np.float32)[:, None]
        knots = np.nan_to_num(-ordered[columns, ranks - 1], nan=1e6) + steps
        next_largest = np.nan_to_num(-ordered[columns, np.minimum(ranks[-1], count - 1)]) + steps[-1]
        self.surprises = np.log((count + 1) / ranks).astype(np.float32)
        # Among many columns some have light tails by chance, so none is taken to be lighter than a Gaussian's.
        deviates = -scipy.special.ndtri(np.exp(-self.surprises) / 2)
        lightest = np.maximum(knots[0] / deviates[0], rounding) * deviates
        self.knots = np.maximum(knots, lightest).astype(np.float32)
        rise = np.log(self.surprises[-1] / self.surprises[1]) + 0.1
        self.powers = (rise / (np.log(self.knots[-1] / self.knots[1]) + 0.05)).clip(0.4, 2).astype(np.float32)
        without = np.maximum(next_largest, lightest[-1]).astype(np.float32)
        is_largest = sizes > (knots[-1] - steps[-1] - _SMALLEST)
        return self(np.multiply(sizes, self.knots[-1] / without, out=sizes.copy(), where=is_largest))

    def __call__(self, sizes: Array) -> Array:
        """Return minus the log of the share of normal cells whose error is as large. NaN stays NaN."""
        surprises = sizes * self._curvature
        surprises *= sizes
        cells = np.flatnonzero(sizes > self.knots[0])
        if len(cells):
            large, columns = sizes.take(cells), cells % sizes.shape[1]
            pieces = (large > self.knots[1:].take(columns, axis=1)).sum(0, dtype=np.uint8)
            start, first, factor, power = self._pieces.take(_KNOTS * columns + pieces, axis=0).T
            surprises.put(cells, first + factor * ((large / start) ** power - 1))
        return surprises

    @cached_property
    def _curvature(self) -> Array:
        return self.surprises[0] / self.knots[0] ** 2

    @cached_property
    def _pieces(self) -> Array:
        """A row for each column and knot, from which the surprise rises by a power: 1 up to the last knot."""
        slopes = np.diff(self.surprises, axis=0) / np.diff(self.knots, axis=0).clip(_SMALLEST)
        factors = np.vstack([slopes * self.knots[:-1], self.caution * self.surprises[-1]])
        powers = np.vstack([np.ones_like(slopes), self.powers])
        return np.array([self.knots, self.surprises, factors, powers]).T.reshape(-1, 4)
