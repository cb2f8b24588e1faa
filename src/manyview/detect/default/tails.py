"""How rare an error of some size is, column by column."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array

_KNOTS = 6
_LAST_RANK = 3
_SMALLEST = 1e-3


@stored("detect.tails", knots="float[k, d]", surprises="float[k, d]", rate=float)
class Tails:
    """Follows the held-out sizes as far as the third largest. Beyond it, surprise grows with the square."""

    rate = 1.5
    knots: Array
    surprises: Array

    def fit_held_out(self, sizes: Array) -> Array:
        """Fit, and return these sizes' surprises, each as if it had been left out."""
        ordered = np.sort(-sizes.T, axis=1)  # NaN sorts last.
        count, columns = np.count_nonzero(ordered == ordered, axis=1).clip(1), np.arange(len(ordered))
        first = np.maximum(count / 10, np.minimum(count / 2, 20)).clip(1)
        ranks = np.geomspace(first, np.minimum(_LAST_RANK, first), _KNOTS).round().astype(int)
        steps = _SMALLEST * np.arange(1, _KNOTS + 1, dtype=np.float32)[:, None]
        self.knots = np.nan_to_num(-ordered[columns, ranks - 1], nan=1e6) + steps
        self.surprises = np.log((count + 1) / ranks).astype(np.float32)
        next_largest = np.nan_to_num(-ordered[columns, np.minimum(ranks[-1], count - 1)]) + steps[-1]
        beyond = sizes > self.knots[-1] - steps[-1] - _SMALLEST
        return self(np.where(beyond, sizes * self.knots[-1] / next_largest, sizes))

    def __call__(self, sizes: Array) -> Array:
        """Return minus the log of the share of normal cells whose error is as large. NaN stays NaN."""
        surprises = sizes * sizes * (self.surprises[0] / self.knots[0] ** 2)
        cells = np.flatnonzero(sizes > self.knots[0])
        large, columns = sizes.take(cells), cells % sizes.shape[1]
        found = self.surprises[0, columns] + self.rate * np.maximum((large / self.knots[-1, columns]) ** 2 - 1, 0)
        shares = ((large - self.knots[:-1, columns]) / np.diff(self.knots, axis=0).clip(_SMALLEST)[:, columns]).clip(
            0, 1
        )
        surprises.put(cells, found + (shares * np.diff(self.surprises, axis=0)[:, columns]).sum(0))
        return surprises
