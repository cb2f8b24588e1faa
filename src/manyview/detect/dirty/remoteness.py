"""How far each row lies from the core of the data. A clump of faults cannot vouch for itself there."""

from dataclasses import dataclass

import numpy as np

from manyview.core import blocks as ops
from manyview.core.neighbours import NeighbourIndex
from manyview.core.scaling import Scaler
from manyview.core.splitter import spread_over
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.detect.tables.category_columns import Indicators
from manyview.detect.tables.features import Features, ViewFeatures
from manyview.detect.tables.scaler import ColumnScaler

_SAMPLE_ROWS, _SCOUTS, _NEIGHBOURS = 4000, 500, 5
# A clump with less than this share of the rows cannot vouch for itself.
_COMPANY = 0.1
_TREES = 50
# Views that are wider than their part of this many columns are projected at random, which keeps distances.
_WIDEST, _NARROWEST_VIEW = 192, 8


@dataclass
class Remoteness:
    """Two measures per row.

    Attributes:
        distance: Its mean distance to the nearest rows of the core.
        rarity: The sum over its cells of minus the log of the share of rows that lie as far out.
    """

    distance: Array
    rarity: Array

    @property
    def level(self) -> Array:
        """Both measures as one, in which the distance counts twice."""
        return 2 * _level(self.distance) + _level(self.rarity)


def remoteness(views: Views, features: Features, trusted: Array, rng: np.random.Generator) -> Remoteness:
    """Measure all rows against a core that is drawn from those of the mask `trusted`."""
    sample = np.flatnonzero(trusted)[spread_over(int(trusted.sum()), _SAMPLE_ROWS, rng)]
    some = views[sample]
    # On a logarithmic scale, faults that are too large would pass for a part of the core.
    core, place = _core(_Points(some, features, False, rng)(some), rng), _Points(some, features, True, rng)
    points = place(some)
    tails, index = np.sort(points.T, axis=1), NeighbourIndex(points[core], on_grid=False)
    measures = np.empty((2, len(views)))
    for rows in ops.row_chunks(len(views), max(views.dense_width, 256)):
        own, positions = place(views[rows]), np.arange(*rows.indices(len(views)))
        # One neighbour more, since a row of the core finds itself.
        near = index.nearest(own, _NEIGHBOURS + 1)
        is_itself = sample[core][near.positions] == positions[:, None]
        is_itself[:, -1] |= ~is_itself.any(1)
        distance = (np.sqrt(near.squared) * ~is_itself).sum(1) / _NEIGHBOURS
        measures[:, rows] = distance, _rarity(own, tails)
    return Remoteness(*measures)


def standardised(values: Array, among: Array | slice = slice(None)) -> Array:
    return (values - values[among].mean()) / (values[among].std() + 1e-12)


def _rarity(points: Array, tails: Array) -> Array:
    total, n = np.zeros(len(points)), tails.shape[1]
    for column, ordered in zip(points.T, tails, strict=True):
        as_far = np.minimum(ordered.searchsorted(column, "right"), n - ordered.searchsorted(column))
        total -= np.log(np.maximum(as_far, 1) / n)
    return total


def _core(points: Array, rng: np.random.Generator) -> Array:
    """Return the positions of the half of the points that have the most company, and are hardest to isolate."""
    from sklearn.ensemble import IsolationForest  # Slow to import, and `fit` and `score` do without it.

    scouts = NeighbourIndex(points[spread_over(len(points), _SCOUTS, rng)], on_grid=False)
    company = np.sqrt(scouts.nearest(points, max(int(_COMPANY * scouts.count), 3)).squared).mean(1)
    forest = IsolationForest(n_estimators=_TREES, random_state=int(rng.integers(2**31))).fit(points)
    levels = _level(company) - standardised(forest.score_samples(points))
    return np.sort(np.argsort(levels)[: len(points) // 2 + 1])


def _level(sizes: Array) -> Array:
    """The logarithm, in deviations. Sizes far below the usual one are all alike."""
    return standardised(np.log(sizes + 0.3 * np.median(sizes) + 1e-3))


class _Points:
    """Turns rows into points of bounded width: scaled numbers, their gaps, common categories, and wide views."""

    def __init__(self, sample: Views, features: Features, logarithmic: bool, rng: np.random.Generator):
        self.features = features
        self.indicators = Indicators(features.cells(sample).codes, features.categories)
        width = max(_WIDEST // len(features.views), _NARROWEST_VIEW)
        self.views = [_ViewPoints(sample, view, width, logarithmic, rng) for view in features.views if view.has_whole]

    def __call__(self, views: Views) -> Array:
        indicators = self.indicators(self.features.cells(views).codes)
        return np.nan_to_num(np.hstack([*(own(views) for own in self.views), indicators, np.zeros((len(views), 1))]))


class _ViewPoints:
    """A table's numbers are scaled one by one. Any other view is projected, to a spread of one per column."""

    def __init__(self, sample: Views, view: ViewFeatures, width: int, logarithmic: bool, rng: np.random.Generator):
        self.view, block = view, view.whole_of(sample)
        if view.is_table:
            self.scaler = ColumnScaler(numbers := self._numbers(sample), logarithmic)
            self.gappy = np.flatnonzero(np.isnan(numbers).any(0))
        else:
            self.wide_scaler = Scaler(block, "auto")
        self.projection: Array | None = None
        if (own := self._scaled(sample[:1]).shape[1]) > width or not view.is_table:
            self.projection = rng.standard_normal((own, min(own, width)), np.float32)
            self.projection /= np.sqrt(self(sample).var(0).mean()) or 1

    def __call__(self, views: Views) -> Array:
        points = self._scaled(views)
        return ops.dense(points if self.projection is None else points @ self.projection)

    def _scaled(self, views: Views) -> Block:
        if not self.view.is_table:
            return self.wide_scaler.transform(self.view.whole_of(views))
        numbers = self._numbers(views)
        return np.hstack([np.nan_to_num(self.scaler(numbers)), np.isnan(numbers[:, self.gappy])])

    def _numbers(self, views: Views) -> Array:
        return self.view.numbers_of(views[self.view.name])[:, ~self.view.context].astype(float)
