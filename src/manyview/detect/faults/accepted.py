"""Stop flagging the rows that the user has accepted, and those that resemble them."""

import numpy as np

from manyview.core.fingerprints import row_fingerprints
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.faults.cells import TellingCells
from manyview.detect.faults.forest import Forest

_TREES = 40
# Fewer rows do not show how far their kind spreads.
_FEWEST_FOR_A_KIND = 10
# High, as thresholds are, but not so high that a few lone rows among the accepted ones set it.
_LEVEL = 0.8


@stored("detect.accepted-rows", fingerprints="int[_]", usual=float, allowance=float, forest=(Forest, None))
class AcceptedRows(TellingCells):
    """A rare kind of row is sparse, so it scores high even once it is trained on. It is given that much `allowance`.

    Args:
        others: The other training rows.
        accepted: The accepted rows, whose held-out `scores` follow.
        normal_scores: The held-out scores of all the training rows.
    """

    def __init__(self, others: Views, accepted: Views, scores: Array, normal_scores: Array, rng: np.random.Generator):
        self._choose_cells(others, accepted)
        self.fingerprints, self.usual = np.unique(row_fingerprints(accepted)), float(np.median(normal_scores))
        self.allowance = float(np.quantile(scores, _LEVEL) - np.quantile(normal_scores, _LEVEL))
        self.forest = Forest() if self.allowance > 0 and len(self.fingerprints) >= _FEWEST_FOR_A_KIND else None
        if self.forest:
            self.forest.fit_held_out(
                self._cells(others), self._cells(accepted), np.zeros(len(scores), int), _TREES, rng
            )

    def __call__(self, views: Views, scores: Array) -> Array:
        """Return the scores, lowered for rows like the accepted ones. Those themselves score as usual at most."""
        if self.forest:
            is_like = self.forest.vote(self._cells(views)) > 0.5
            scores = np.maximum(scores - self.allowance * is_like, np.minimum(scores, self.usual))
        return np.where(np.isin(row_fingerprints(views), self.fingerprints), np.minimum(scores, self.usual), scores)
