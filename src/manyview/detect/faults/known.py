"""Sharpen a detector's score toward faults that the user has shown it."""

import numpy as np

from manyview.core.calibration import MOST_HELD_OUT, Calibrator, evenly_spaced
from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.faults.cells import TellingCells
from manyview.detect.faults.forest import Forest

UNNAMED_FAULT = "known fault"
_TREES = 80


@stored(
    "detect.known-faults",
    labels=[str],
    count=int,
    normal_scores=Calibrator,
    by_cells=Forest,
    with_score=Forest,
    weight=float,
    least_likeness=float,
)
class KnownFaults(TellingCells):
    """Two forests vote on whether a row is a known fault, and their mean vote is added to the detector's surprise.

    One forest sees only the row's cells, and says which fault it resembles. The other also sees the surprise, so
    where the detector finds the known faults unaided, it votes for any surprising row, and new kinds lose nothing.

    Attributes:
        labels: The names of the faults.
        count: How many faulty rows were given.
        normal_scores: The detector's own scores of held-out normal rows.
    """

    weight = 4.0
    least_likeness = 0.5

    def fit_held_out(
        self,
        normal: tuple[Views, Array],
        faults: tuple[Views, Array],
        labels: Array,
        normal_scores: Calibrator,
        rng: np.random.Generator,
    ) -> Array:
        """Fit on views with the detector's scores. Return the sharpened scores of normal rows that it did not see."""
        (views, scores), (fault_views, fault_scores) = normal, faults
        names, kinds = np.unique(labels.astype(str), return_inverse=True)
        self.labels, self.count, self.normal_scores = names.tolist(), len(labels), normal_scores
        self._choose_cells(views, fault_views)
        # A detector may flatter its own rows, so only their order is taken from it.
        held_out = np.quantile(normal_scores.scores, (scores.argsort().argsort() + 0.5) / len(scores))
        cells, fault_cells = self._cells(views), self._cells(fault_views)
        level, fault_level = self._level(held_out), self._level(fault_scores)
        self.by_cells, self.with_score = Forest(), Forest()
        votes = self.by_cells.fit_held_out(cells, fault_cells, kinds, _TREES, rng)
        votes += self.with_score.fit_held_out(
            _beside(cells, level), _beside(fault_cells, fault_level), kinds, _TREES, rng
        )
        return level + self.weight * votes / 2

    def __call__(self, views: Views, scores: Array) -> tuple[Array, Array]:
        """Return the sharpened scores, and the fault that each row resembles, or ""."""
        cells, level = self._cells(views), self._level(scores)
        leaves = self.by_cells.leaves(cells)
        votes = self.by_cells.votes[leaves]
        likeness, resembles = votes.mean(1), np.full(len(cells), "", object)
        for row in np.flatnonzero(likeness > self.least_likeness):
            resembles[row] = self.labels[np.bincount(self.by_cells.kinds[leaves[row]], votes[row]).argmax()]
        others = self.with_score.vote(_beside(cells, level))
        return level + self.weight * (likeness + others) / 2, resembles

    def _level(self, scores: Array) -> Array:
        """The logarithm of the surprise. Beyond a few normal rows' highest score, it keeps the order of the rest."""
        normal = self.normal_scores
        beyond = 0 if normal.tail_scale else np.maximum(scores - normal.scores[-1], 0) / (normal.scores.std() + 1e-9)
        return np.log1p(beyond - np.log(normal.p_values(scores)))


def normal_sample(rows: Rows) -> Rows:
    """Return as many of the normal rows as it takes to set a threshold."""
    return rows[evenly_spaced(len(rows), MOST_HELD_OUT)]


def _beside(cells: Array, level: Array) -> Array:
    return np.column_stack([cells, level.astype(np.float32)])
