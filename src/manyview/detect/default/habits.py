"""What a column all but always does: hold one value, or stay clear of negative ones."""

import numpy as np

from manyview.core.columns import ColumnStats, quantiles, rounding_noise
from manyview.core.stored import stored
from manyview.core.types import Array

_FEWEST_CHANGES = 3
_RARELY_NEGATIVE = 0.005


@stored(
    "detect.habits",
    usual="float[d]",
    tolerance="float[d]",
    constant="int[c]",
    changes="float[c]",
    signed="int[s]",
    negatives="float[s]",
    rows="float[d]",
    bounds="float[2, d]",
)
class Habits:
    """A break of habit is as surprising as it was rare among the training `rows`, and more the larger it is.

    The `constant` columns had their `usual` value in all but a few rows, and the `signed` ones were seldom negative.
    `bounds` are the lowest and highest values.
    """

    def __init__(self, values: Array):
        stats = ColumnStats.of(values)
        self.rows, self.tolerance = stats.count, rounding_noise(stats, values.dtype)[1]
        self.bounds = np.array([stats.low, stats.high])
        self.usual = quantiles(values, [0.5], most_rows=101)[0]
        self.usual = np.where(np.isnan(self.usual), stats.mean, self.usual)
        self.tolerance = np.minimum(self.tolerance, np.maximum(1e-6 * np.abs(self.usual), 1e-9))
        changes = np.count_nonzero(np.abs(values - self.usual.astype(values.dtype)) > self.tolerance, axis=0)
        # A small spread about a large value is no constant, though single precision would round it away.
        is_constant = rounding_noise(stats, values.dtype)[0]
        exact = np.count_nonzero(values == self.usual, axis=0)
        is_constant |= (changes < np.minimum(_FEWEST_CHANGES, stats.count / 10)) & (exact > stats.count / 2)
        self.constant = np.flatnonzero(is_constant)
        self.changes = changes[self.constant].astype(float)
        negatives = np.count_nonzero(values < 0, axis=0)
        self.signed = np.flatnonzero((negatives <= _RARELY_NEGATIVE * stats.count) & ~is_constant)
        self.negatives = negatives[self.signed].astype(float)

    def raise_surprises(self, values: Array, surprises: Array, *, held_out: bool = False) -> None:
        """Raise the cells' surprises, in place, where they break a habit. `held_out` rows are among those counted."""
        if len(self.constant):
            usual, change = self.usual[self.constant], np.abs(values[:, self.constant] - self.usual[self.constant])
            rarity = _rarity(self.changes - held_out, self.rows[self.constant])
            size = np.log1p(change / np.maximum(np.abs(usual), 1))
            surprises[:, self.constant] = (rarity + size) * (change > self.tolerance[self.constant])
        rows, places = np.nonzero(values[:, self.signed] < 0)
        if not len(rows):
            return
        cells = rows, self.signed[places]
        surprises[cells] = np.fmax(surprises[cells], _rarity(self.negatives[places] - held_out, self.rows[cells[1]]))


def _rarity(count: Array, rows: Array) -> Array:
    # Few of the columns that never broke their habit are about to, so no break at all counts as a tenth of one.
    return np.log((rows + 1) / (np.maximum(count, 0) + 0.1))
