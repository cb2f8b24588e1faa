"""Wandering sensors that have left their range far faster than they wander."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.extract.dynamics.history import History
from manyview.extract.dynamics.series import discounted, normal_scale

_FEWEST_SPANS = 3


@stored(
    "dynamics.excursions",
    columns="int[c]",
    limits="float[2, c]",
    scale="float[c]",
    freedom=float,
    nearest=int,
    farthest=int,
)
class Excursions:
    """Compares a wandering column with its own level of long ago. The other checks see only the jump itself.

    Args:
        columns: The columns' positions.
    """

    nearest, farthest = 257, 512

    def __init__(self, columns: Array):
        self.columns = columns

    def fit(self, values: Array, history: History) -> bool:
        """Learn from standardised columns. Returns whether there are enough rows with so long a past."""
        changes = self._changes(values, history)
        changes = changes[np.isfinite(changes).any(1)]
        if len(changes) < _FEWEST_SPANS * self.farthest:
            return False
        self.limits = np.array([np.nanmin(values[:, self.columns], 0), np.nanmax(values[:, self.columns], 0)])
        self.scale = np.maximum(normal_scale(abs(np.nan_to_num(changes))), 0.05)
        self.freedom = 8 + len(changes) / self.nearest
        return True

    def __call__(self, values: Array, history: History) -> tuple[Array, Array]:
        """Return rows x columns: the evidence, as a normal deviate, and the change."""
        changes, now = self._changes(values, history), values[:, self.columns]
        # Coming back into the range is as large a change, but no fault.
        beyond = np.where(changes > 0, now - self.limits[1], self.limits[0] - now)
        deviations = np.fmax(np.minimum(abs(changes), 3 * beyond), 0) / self.scale
        return discounted(deviations, self.freedom), changes

    def _changes(self, values: Array, history: History) -> Array:
        own = values[:, self.columns]
        return own - history.windows("levels", own, self.farthest).means(self.nearest, self.farthest)
