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
# The shares of the rows that are the core, for distances and for a covariance.
_CORE, _WIDE_CORE = 0.5, 0.7
_RIDGE, _STEPS = 3e-3, 2
# Views that are wider than their part of this many columns are projected at random, which keeps distances.
_WIDEST, _NARROWEST_VIEW = 192, 8


@dataclass
class Remoteness:
    """Three measures per row.

    Attributes:
        distance: Its mean distance to the nearest rows of the core.
        mahalanobis: Its distance from the core's mean, where columns that move together count as one.
        rarity: The sum over its cells of minus the log of the share of rows that lie as far out.
    """

    distance: Array
    mahalanobis: Array
    rarity: Array

    @property
    def levels(self) -> list[Array]:
        """The measures' logarithms, in deviations."""
        return [standardised(np.log(own + 0.3 * np.median(own) + 1e-3)) for own in vars(self).values()]


def remoteness(views: Views, features: Features, trusted: Array, rng: np.random.Generator) -> Remoteness:
    """Measure all rows against a core that is drawn from those of the mask `trusted`."""
    sample = np.flatnonzero(trusted)[spread_over(int(trusted.sum()), _SAMPLE_ROWS, rng)]
    place = _Points(some := views[sample], features, rng)
    points = place(some)
    tails, scouts = np.sort(points.T, axis=1), points[spread_over(len(points), _SCOUTS, rng)]
    company = NeighbourIndex(scouts, on_grid=False).nearest(points, max(int(_COMPANY * len(scouts)), 3))
    order = np.argsort(
        standardised(np.log(np.sqrt(company.squared).mean(1) + 1e-3)) + standardised(_rarity(points, tails))
    )
    core = np.sort(order[: int(_CORE * len(order))])
    index = NeighbourIndex(points[core], on_grid=False)
    centre, matrix = whitener(points, order[: int(_WIDE_CORE * len(order))], _STEPS)
    measures = np.empty((3, len(views)))
    for rows in ops.row_chunks(len(views), max(views.dense_width, 256)):
        own, positions = place(views[rows]), np.arange(len(views))[rows]
        # One neighbour more, since a row of the core finds itself.
        near = index.nearest(own, _NEIGHBOURS + 1)
        is_itself = sample[core][near.positions] == positions[:, None]
        is_itself[:, -1] |= ~is_itself.any(1)
        distance = (np.sqrt(near.squared) * ~is_itself).sum(1) / _NEIGHBOURS
        measures[:, rows] = distance, np.linalg.norm((own - centre) @ matrix, axis=1), _rarity(own, tails)
    return Remoteness(*measures)


def standardised(values: Array, among: Array | slice = slice(None)) -> Array:
    return (values - values[among].mean()) / (values[among].std() + 1e-12)


def _rarity(points: Array, tails: Array) -> Array:
    total, n = np.zeros(len(points)), tails.shape[1]
    for column, ordered in zip(points.T, tails, strict=True):
        as_far = np.minimum(ordered.searchsorted(column, "right"), n - ordered.searchsorted(column))
        total -= np.log(np.maximum(as_far, 1) / n)
    return total


def whitener(points: Array, core: Array, steps: int) -> tuple[Array, Array]:
    """Return the mean and the whitening matrix of a core, which is drawn tighter as for a minimum determinant."""
    for _ in range(steps):
        centre, (variances, axes) = points[core].mean(0), np.linalg.eigh(np.atleast_2d(np.cov(points[core].T)))
        # Few rows understate the variance along some of many axes.
        matrix = axes / np.sqrt(variances.clip(0) + _RIDGE + (points.shape[1] / len(core)) ** 2 * variances.mean())
        core = np.argsort(ops.squared_lengths((points - centre) @ matrix))[: len(core)]
    return centre, matrix


class _Points:
    """Turns rows into points of bounded width: scaled numbers, their gaps, common categories, and wide views."""

    def __init__(self, sample: Views, features: Features, rng: np.random.Generator):
        self.features = features
        self.indicators = Indicators(features.cells(sample).codes, features.categories)
        width = max(_WIDEST // len(features.views), _NARROWEST_VIEW)
        self.views = [_ViewPoints(sample, view, width, rng) for view in features.views if view.has_whole]

    def __call__(self, views: Views) -> Array:
        indicators = self.indicators(self.features.cells(views).codes)
        return np.nan_to_num(np.hstack([*(own(views) for own in self.views), indicators, np.zeros((len(views), 1))]))


class _ViewPoints:
    """A table's numbers are compared on a logarithmic scale. Any other view has a spread of one per column."""

    def __init__(self, sample: Views, view: ViewFeatures, width: int, rng: np.random.Generator):
        self.view, block = view, view.whole_of(sample)
        if view.is_table:
            self.scaler = ColumnScaler(numbers := self._numbers(sample), logarithmic=True)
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
