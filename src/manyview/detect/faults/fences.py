"""Find the numbers that lie far beyond where their column's tail leads."""

import numpy as np

from manyview.core.columns import quantiles
from manyview.core.types import Array

_SAMPLE_ROWS = 4000
# How much further the 95th percentile of a normal distribution is from the median than the 75th.
_NORMAL_GROWTH = 2.44


def beyond_fences(values: Array) -> tuple[Array, Array]:
    """Return the rows with a number beyond its column's fence, and their cells' offsets in units of its distance.

    `values` is rows x columns, with NaN for an empty cell. For normal data, a fence is ten deviations out.
    """
    lowest, low, median, high, highest = quantiles(values, [0.05, 0.25, 0.5, 0.75, 0.95], _SAMPLE_ROWS)
    below, above = _reach(median - low, median - lowest), _reach(high - median, highest - median)
    rows = np.flatnonzero(((values < median - below) | (values > median + above)).any(1))
    offsets = np.nan_to_num(values[rows] - median)
    return rows, offsets / np.where(offsets < 0, below, above)


def _reach(quartile: Array, tail: Array) -> Array:
    """The distance to the fence: a heavy tail goes on growing as it did from the quartile to the 95th percentile."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(quartile > 0, tail * np.maximum(tail / quartile, _NORMAL_GROWTH) ** 2, np.inf)
