"""What is known of each column of numbers by itself."""

import math
from functools import cached_property

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.columns import ColumnStats, quantiles, rounding_noise
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.explanation import Finding
from manyview.detect.tables.sample import FEWEST_WITNESSES

# A column that changed in fewer rows than this is a constant.
_FEWEST_CHANGES = 3
_MOST_DECIMALS = 6
_ROWS = 300


@stored(
    "detect.number-columns",
    count="float[d]",
    usual="float[d]",
    tolerance="float[d]",
    changes="float[d]",
    is_constant="bool[d]",
    negatives="float[d]",
    bounds="float[2, d]",
    inner_bounds="float[2, d]",
    decimals="int[d]",
)
class NumberColumns:
    """Each column's habits among the training rows.

    Attributes:
        count: How many rows have a value.
        usual: The median. `changes` is how many rows differ from it by more than the `tolerance`.
        negatives: How many rows are below zero.
        bounds: The lowest and the highest value. Several rows lie beyond each of the `inner_bounds`.
        decimals: How many decimal places the values have, or -1 if they are not rounded.
    """

    def __init__(self, values: Array):
        stats = ColumnStats.of(values)
        self.count, self.bounds = stats.count, np.array([stats.low, stats.high])
        level = float(np.clip(FEWEST_WITNESSES / min(len(values), _ROWS), 0, 0.25))
        low, median, high = quantiles(values, [level, 0.5, 1 - level], _ROWS)
        self.inner_bounds = np.nan_to_num([low, high])
        self.usual = np.where(np.isnan(median), stats.mean, median)
        is_rounding, tolerance = rounding_noise(stats, values.dtype)
        # A small spread about a large value is no constant, though single precision would round it away.
        self.tolerance = np.minimum(tolerance, np.maximum(1e-6 * np.abs(self.usual), 1e-9))
        self.changes = (np.abs(values - self.usual.astype(values.dtype)) > self.tolerance).sum(0, dtype=float)
        self.is_constant = is_rounding
        seldom = np.flatnonzero(self.changes < np.minimum(_FEWEST_CHANGES, self.count / 10))
        self.is_constant[seldom] |= (values[:, seldom] == self.usual[seldom]).sum(0) > self.count[seldom] / 2
        self.negatives = (values < 0).sum(0, dtype=float)
        self.decimals = _decimals(values[evenly_spaced(len(values), _ROWS)])
        self.decimals[self.decimals == 0] = _decimals(values[:, self.decimals == 0])

    def finding(
        self, name: str, column: int, value: float, low: float, high: float, kind: str = "number"
    ) -> Finding | None:
        """Return a finding with its range rounded to the column's precision, or None if that holds the value."""
        # The end away from the value stops at what training saw, but not at the very extreme, which is one row's.
        least, most, inner_least, inner_most, tolerance, negatives, decimals = self._by_column[column]
        if value < low < inner_most and high > most:
            high = inner_most
        if value > high > inner_least and low < least:
            low = inner_least
        if negatives == 0:
            low, high = max(low, 0), max(high, 0)
        # Two digits of the range's width tell a reader enough.
        places = 1 - math.floor(math.log10(max(high - low, 1e-6 * max(abs(low), abs(high)), 1e-300)))
        if decimals >= 0:
            places = min(places, decimals)
        low, high = round(float(low), places) + 0.0, round(float(high), places) + 0.0
        if not (value < low - tolerance or value > high + tolerance):
            return None
        return Finding(name, float(value), low, high, kind=kind, decimals=decimals)

    @cached_property
    def _by_column(self) -> list[tuple]:
        """As Python's own numbers, which are quicker one at a time."""
        parts = *self.bounds, *self.inner_bounds, self.tolerance, self.negatives, self.decimals
        return list(zip(*(part.tolist() for part in parts), strict=True))


def _decimals(values: Array) -> Array:
    found, noise = np.full(values.shape[1], -1), 4 * float(np.finfo(values.dtype).eps)
    undecided = np.arange(values.shape[1])
    for places in range(_MOST_DECIMALS + 1):
        shifted = values[:, undecided].astype(float) * 10.0**places
        is_whole = ~(np.abs(shifted - np.rint(shifted)) > np.minimum(noise * np.abs(shifted), 0.01)).any(0)
        found[undecided[is_whole]], undecided = places, undecided[~is_whole]
    return found
