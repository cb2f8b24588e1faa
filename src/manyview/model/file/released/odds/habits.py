"""What a column all but always does: hold one value, or stay clear of negative ones."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array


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

    usual: Array
    tolerance: Array
    constant: Array
    changes: Array
    signed: Array
    negatives: Array
    rows: Array
    bounds: Array

    def raise_surprises(self, values: Array, surprises: Array) -> None:
        """Raise the cells' surprises, in place, where they break a habit."""
        if len(self.constant):
            usual, change = self.usual[self.constant], np.abs(values[:, self.constant] - self.usual[self.constant])
            rarity = _rarity(self.changes, self.rows[self.constant])
            size = np.log1p(change / np.maximum(np.abs(usual), 1))
            surprises[:, self.constant] = (rarity + size) * (change > self.tolerance[self.constant])
        rows, places = np.nonzero(values[:, self.signed] < 0)
        if not len(rows):
            return
        cells = rows, self.signed[places]
        surprises[cells] = np.fmax(surprises[cells], _rarity(self.negatives[places], self.rows[cells[1]]))


def _rarity(count: Array, rows: Array) -> Array:
    # Few of the columns that never broke their habit are about to, so no break at all counts as a tenth of one.
    return np.log((rows + 1) / (np.maximum(count, 0) + 0.1))
