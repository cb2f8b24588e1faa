"""Give a training row the score that it would get if it were new."""

import numpy as np

from manyview.core.fingerprints import row_fingerprints
from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.core.views import Views


@stored(
    "detect.own-rows", fingerprints="int[n]", terms="float[n, _]", active=bool, stretch=Added(("int[n]", None), None)
)
class OwnRows:
    """A row that the model keeps explains itself perfectly, and would never be flagged. This has its held-out terms."""

    fingerprints: Array
    terms: Array
    active: bool
    stretch: Array | None

    def recall(self, views: Views, terms: Array) -> Array:
        """Return the terms, with the held-out ones in place for the kept rows."""
        position = self._positions(views)
        if (known := position >= 0).any():
            terms[known] = self.terms[position[known]]
        return terms

    def stretches(self, views: Views) -> Array | None:
        """Return the stretch of each kept row and -1 for others, or None if there is no kept row among these."""
        position = self._positions(views)
        return (
            None if self.stretch is None or position.max() < 0 else np.where(position >= 0, self.stretch[position], -1)
        )

    def _positions(self, views: Views) -> Array:
        if not self.active:
            return np.full(len(views), -1)
        fingerprints = row_fingerprints(views)
        position = self.fingerprints.searchsorted(fingerprints) % len(self.fingerprints)
        return np.where(self.fingerprints[position] == fingerprints, position, -1)
