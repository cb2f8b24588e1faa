"""Where a column's tail leads: a number beyond that is no ordinary value of the column."""

import numpy as np

from manyview.core.columns import quantiles
from manyview.core.types import Array, Block

_SAMPLE_ROWS = 4000
# How much further the 95th percentile of a normal distribution is from the median than the 75th.
_NORMAL_GROWTH = 2.44


def fences(values: Block) -> tuple[Array, Array, Array]:
    """Return each column's median, and the distances from it to its lower and upper fence.

    For normal data, a fence is ten deviations out. It is infinitely far on a side where most values are the median.
    """
    lowest, low, median, high, highest = quantiles(values, [0.05, 0.25, 0.5, 0.75, 0.95], _SAMPLE_ROWS)
    return median, _reach(median - low, median - lowest), _reach(high - median, highest - median)


def _reach(quartile: Array, tail: Array) -> Array:
    """The distance to the fence: a heavy tail goes on growing as it did from the quartile to the 95th percentile."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(quartile > 0, tail * np.maximum(tail / quartile, _NORMAL_GROWTH) ** 2, np.inf)
