"""Learn from the rows that the user has accepted, which are mostly those that were flagged.

Some show a new kind of normal row. The others are false alarms by chance: the tail of the rows that are known already.
Training on those as if they were a fair sample would raise the threshold with every round, until nothing is caught.
"""

from functools import cached_property

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.calibration import Calibrator, evenly_spaced
from manyview.core.fingerprints import row_fingerprints
from manyview.core.neighbours import NeighbourIndex
from manyview.core.positive_definite import inverse_factor
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.faults.cells import TellingCells

# The share of normal rows that count as their tail. It holds the false alarms of any earlier model.
_TAIL = 0.2
# Accepted rows are a kind if the tail would crowd them together so closely with less than this chance.
_CHANCE = 0.002
_MOST_NEIGHBOURS, _FEWEST_IN_A_KIND = 30, 3
# A kind reaches this many times as far as its rows are from each other.
_REACH = 3
# High, as thresholds are, but not so high that a few lone rows set it.
_LEVEL = 0.8
_MOST_KEPT, _MOST_VALUES = 1000, 16


@stored(
    "detect.accepted",
    fingerprints="int[_]",
    usual=float,
    categories="int[c]",
    values="float[c]",
    centre="float[d]",
    whitener="float[d, d]",
    points="float[n, d]",
    same="float[n]",
    reach="float[n]",
    allowances="float[n]",
)
class AcceptedRows(TellingCells):
    """Says which accepted rows to train on, and then keeps them and their like from being flagged.

    Attributes:
        points: Some normal rows, and then some accepted ones, where distances are Mahalanobis ones.
        same: The distance within which a row is that point over again, and scores as `usual` at most.
        reach, allowances: A row that is nearest to a point, and within its reach, has its score lowered by so much.
    """

    def choose(
        self, normal: tuple[Views, Array], accepted: tuple[Views, Array], calibrator: Calibrator, rate: float
    ) -> Array:
        """Return a mask of the accepted rows to train on: any new kinds, and of the others a fair sample.

        Both sets of rows come with their scores by a detector that the accepted ones had no part in.
        """
        (others, other_scores), (shown, scores) = normal, accepted
        self._learn_space(others, shown)
        self.fingerprints = np.unique(row_fingerprints(shown))
        points, other_points, p_values = self._placed(shown), self._placed(others), calibrator.p_values(scores)
        is_new = scores > calibrator.scores[-1]
        flagged = np.flatnonzero(is_new | (p_values <= rate))
        is_crowded = np.zeros(len(shown), bool)
        is_crowded[flagged] = _crowded(
            points[flagged], is_new[flagged], other_points[calibrator.p_values(other_scores) <= rate]
        )
        chosen = is_new | is_crowded | (p_values > _TAIL)
        by_chance, fair_count = np.flatnonzero(~chosen), int(np.sum(p_values > _TAIL) * _TAIL / (1 - _TAIL))
        chosen[by_chance[evenly_spaced(len(by_chance), fair_count)]] = True

        other_points = other_points[evenly_spaced(len(others), _MOST_KEPT)]
        kept = flagged[evenly_spaced(len(flagged), _MOST_KEPT)]
        spacing = np.median(np.sqrt(NeighbourIndex(other_points).nearest(other_points, 2).squared[:, -1]))
        self.points = np.vstack([other_points, points[kept]])
        self.same = np.r_[np.full(len(other_points), -1), np.full(len(kept), spacing / 2)]
        self.reach, self.allowances = np.zeros((2, len(self.points)))
        self._kind_rows, self._kind_points = (
            kept[is_crowded[kept]],
            len(other_points) + np.flatnonzero(is_crowded[kept]),
        )
        return chosen

    def allow(self, scores: Array, calibrator: Calibrator) -> None:
        """Learn how high each kind still scores, from all the accepted rows' held-out scores by the new detector."""
        self.usual = float(np.median(calibrator.scores))
        if len(self._kind_rows) >= _FEWEST_IN_A_KIND:
            points = self.points[self._kind_points]
            near = NeighbourIndex(points).nearest(points, _MOST_NEIGHBOURS)
            self.reach[self._kind_points] = reach = _REACH * np.sqrt(near.squared[:, _FEWEST_IN_A_KIND - 1])
            own = np.where(np.sqrt(near.squared) <= 2 * reach[:, None], scores[self._kind_rows][near.positions], np.nan)
            excess = np.nanquantile(own, _LEVEL, axis=1) - np.quantile(calibrator.scores, _LEVEL)
            self.allowances[self._kind_points] = np.fmax(excess, 0)

    def __call__(self, views: Views, scores: Array) -> Array:
        """Return the scores, lowered for the accepted rows and for those like them."""
        high = np.flatnonzero(scores > self.usual)
        if not len(high):
            return scores
        views, scores = views[high], scores.copy()
        near = self._index.nearest(self._placed(views), 1)
        nearest, distance = near.positions[:, 0], np.sqrt(near.squared[:, 0])
        lowered = np.maximum(scores[high] - self.allowances[nearest] * (distance <= self.reach[nearest]), self.usual)
        is_same = (distance <= self.same[nearest]) | np.isin(row_fingerprints(views), self.fingerprints)
        scores[high] = np.where(is_same, self.usual, lowered)
        return scores

    def _learn_space(self, others: Views, shown: Views) -> None:
        self._choose_cells(others, shown)
        starts = np.cumsum([0, *map(len, self.columns)])
        coded = [
            start + columns.searchsorted(field.start)
            for name, columns, start in zip(shown.names, self.columns, starts, strict=False)
            for field in shown.fields.get(name, ())
            if field.kind == "category" and field.start in columns
        ]
        cells = self._cells(shown)
        pairs = [(j, value) for j in coded for value in np.unique(cells[:, j])[:_MOST_VALUES]]
        self.categories, self.values = np.array([j for j, _ in pairs], int), np.array([v for _, v in pairs], float)
        features, shown_features = self._features(others), self._features(shown)
        self.centre, (n, d) = features.mean(0), features.shape
        # A column that only the accepted rows vary in sets them far apart.
        spread = features.std(0) + 0.01 * np.abs(shown_features - self.centre).mean(0) + 1e-12
        standard = (features - self.centre) / spread
        whitener = inverse_factor(
            standard.T @ standard / n + (1e-4 + (d / n) ** 2) * np.eye(d) + np.diag(standard.std(0) < 0.5)
        )
        self.whitener = (whitener / spread[:, None]).astype(np.float32)

    def _features(self, views: Views) -> Array:
        """A category's code means nothing as a number, so it gives way to indicators of the accepted rows' values."""
        cells = self._cells(views).astype(float)
        return np.hstack([np.delete(cells, self.categories, axis=1), cells[:, self.categories] == self.values])

    def _placed(self, views: Views) -> Array:
        return ((self._features(views) - self.centre) @ self.whitener).clip(-1e4, 1e4).astype(np.float32)

    @cached_property
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self.points)


def _crowded(flagged: Array, is_new: Array, tail: Array) -> Array:
    """Return which flagged rows have more of the others among their neighbours than the normal `tail` accounts for."""
    if len(flagged) < _FEWEST_IN_A_KIND:
        return np.zeros(len(flagged), bool)
    near = NeighbourIndex(np.vstack([flagged, tail])).nearest(flagged, _MOST_NEIGHBOURS + 1).positions[:, 1:]
    counts, tried = np.cumsum(near < len(flagged), axis=1), np.arange(1, near.shape[1] + 1)
    # Rows beyond all normal ones are no chance alarms, so they do not make the others' crowding look usual.
    by_chance = max(float(np.count_nonzero(~is_new)) - 1, 0.5)
    chances = scipy.special.bdtrc(counts - 1, tried, by_chance / (by_chance + max(len(tail), 1)))
    first = slice(_FEWEST_IN_A_KIND - 1)
    all_new = is_new & np.r_[is_new, np.zeros(len(tail), bool)][near[:, first]].all(1)
    return all_new | ((chances < _CHANCE) & (counts >= _FEWEST_IN_A_KIND - 1)).any(1)
