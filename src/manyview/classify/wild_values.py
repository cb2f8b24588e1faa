"""Pull in a column's few wild values, such as a slip or a code like -9999, so that they do not set its scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manyview.core import blocks as ops
from manyview.core.columns import ColumnStats
from manyview.core.fences import fences
from manyview.core.stored import stored
from manyview.core.types import Array, Block

# Values that set a column's scale lie at least this many of its deviations out, if they are under a twentieth of it.
_LEAST_DEVIATIONS = 4
# Beyond a fence, this share of the distance to it is added for each factor of e. So far values keep their order.
_SLOPE = 0.1


@stored("classify.wild-values", columns="int[c]", median="float[c]", below="float[c]", above="float[c]")
@dataclass(eq=False)
class WildValues:
    """The `columns` that have wild values, and the distances from their medians to their fences."""

    columns: Array
    median: Array
    below: Array
    above: Array

    @classmethod
    def of(cls, block: Block, stats: ColumnStats) -> Self | None:
        """Return None unless pulling values in at least halves some column's standard deviation."""
        farthest = np.maximum(stats.high - stats.mean, stats.mean - stats.low)
        # A share, such as that of a rare class in a category, says most where it is far from the others.
        is_share = (stats.low >= 0) & (stats.high <= 1)
        if not len(columns := np.flatnonzero((farthest > _LEAST_DEVIATIONS * stats.std) & ~is_share)):
            return None
        median, below, above = fences(values := block[:, columns])
        beyond = (stats.low[columns] < median - below) | (stats.high[columns] > median + above)
        columns, median, below, above = (part[beyond] for part in (columns, median, below, above))
        spread = np.nanstd(_pulled_in(ops.dense(values[:, beyond]), median, below, above), axis=0)
        wild = 2 * spread < stats.std[columns]
        return cls(columns[wild], median[wild], below[wild], above[wild]) if wild.any() else None

    def __call__(self, block: Block) -> Array:
        values = ops.dense(block).astype(np.float64)
        values[:, self.columns] = _pulled_in(values[:, self.columns], self.median, self.below, self.above)
        return values


def _pulled_in(values: Array, median: Array, below: Array, above: Array) -> Array:
    offsets = values - median
    ratio = np.maximum(abs(offsets) / np.where(offsets < 0, below, above), 1)
    return median + offsets / ratio * (1 + _SLOPE * np.log(ratio))
