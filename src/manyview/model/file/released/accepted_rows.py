"""How a released model stops flagging the rows that the user has accepted, and those that resemble them."""

import numpy as np

from manyview.core.fingerprints import row_fingerprints
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.faults.cells import TellingCells
from manyview.detect.faults.forest import Forest


@stored("detect.accepted-rows", fingerprints="int[_]", usual=float, allowance=float, forest=(Forest, None))
class AcceptedByForest(TellingCells):
    """A rare kind of row is sparse, so it scores high even once it is trained on. It is given that much `allowance`."""

    fingerprints: Array
    usual: float
    allowance: float
    forest: Forest | None

    def __call__(self, views: Views, scores: Array) -> Array:
        """Return the scores, lowered for rows like the accepted ones. Those themselves score as usual at most."""
        if self.forest:
            is_like = self.forest.vote(self._cells(views)) > 0.5
            scores = np.maximum(scores - self.allowance * is_like, np.minimum(scores, self.usual))
        return np.where(np.isin(row_fingerprints(views), self.fingerprints), np.minimum(scores, self.usual), scores)
