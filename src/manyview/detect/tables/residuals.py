"""Compare a row with its nearest reference rows, on one scale."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyview.core.local_index import LocalIndex
from manyview.core.neighbours import NeighbourIndex, Neighbours
from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.detect.tables.normal_scale import NormalScale, Pool
from manyview.detect.tables.regression import Regression, Residuals
from manyview.detect.tables.sample import FEWEST_WITNESSES, Sample
from manyview.detect.tables.tails import ErrorTails

_NEIGHBOURS = 10
# A row's reach is its mean distance to this many.
_NEIGHBOURS_FOR_REACH = 5
# One regression takes four rows per column, and the cube of its columns in time. Wider tables are cut into runs.
_ROWS_PER_COLUMN, _SHORTEST_RUN, _LONGEST_RUN = 4, 64, 512
_MOST_LOCAL_WEIGHT = 0.7
# A row whose reach is over this many times its neighbours' is not in their region.
_FAR_CROWDING = 3
_CROWDING_WEIGHT = 0.75
_LARGEST_SIZE = 30
# With more numbers, rows lie far enough apart for the search's coarser grid, which takes half the time.
_MOST_NUMBERS_ON_FINE_GRID = 16
# The deviation of a rounding error, in steps of its column.
_ROUNDING = 12**-0.5
# This share of a column's step is too little to tell two rows apart.
_LEAST = 0.05


class Comparison(NamedTuple):
    novelties: (
        Array  # Per row: its distance to the nearest, its reach over its neighbours' (LOF), its Mahalanobis length.
    )
    surprises: Array  # Per judged cell: minus the log of the share of its column's errors that are as large.
    neighbours: Neighbours


@stored(
    "detect.residual-model",
    weights="float[d]",
    judged=int,
    context=int,
    points="float[n, d]",
    stretch="int[n]",
    reach="float[n]",
    sizes="float[n, j]",
    usual_size="float[j]",
    local_weight="float[j]",
    runs=["int[_]"],
    regressions=[Regression],
    tails=ErrorTails,
    resolution=float,
    listed=Added(int, 0),
)
class ResidualModel:
    """A cell is expected at its neighbours' mean, corrected for how the row's other cells differ from theirs.

    Args:
        weights: How much each column counts in the choice of neighbours.
        judged: How many of the first columns are judged one by one. The next count only for the row as a whole.
        context: The position of the first column that only explains others.

    Attributes:
        points: The reference rows. Each has its `reach` and the `sizes` of its errors, which tell what is usual nearby.
        local_weight: How far a cell's error is measured by its neighbours' errors, and not by its whole column's.
        runs: The columns of each of the `regressions`: some judged ones, and all that are not.
        resolution: Distances that differ by less are tied.
        listed: How many references around it a new row is compared with, or 0 for all.
    """

    listed = 0

    def __init__(self, weights: Array, judged: int, context: int):
        self.weights, self.judged, self.context = weights, judged, context

    def fit_held_out(self, points: Array, sample: Sample) -> Comparison:
        """Fit on the sample's scaled rows, and return what a call would give for each had its stretch been unseen."""
        self.stretch = sample.stretch[sample.kept]
        self.points = self._filled(points[sample.kept])
        near = self._nearest(points, _NEIGHBOURS, sample.stretch)
        self.listed = self._index.fit_lists(points, near)
        distances = self._distances(points, near)
        self.reach = distances[sample.kept, :_NEIGHBOURS_FOR_REACH].mean(1)

        longest = np.clip(len(points) // _ROWS_PER_COLUMN, _SHORTEST_RUN, _LONGEST_RUN)
        runs = np.array_split(np.arange(self.judged), max(-(-self.judged // longest), 1))
        self.runs = [np.r_[run, self.judged : points.shape[1]] for run in runs]
        self.regressions = [Regression(len(run), len(run) + self.context - self.judged) for run in runs]
        steps, offsets = _steps(points), self._by_run(points - near.mean(self.points))
        parts = zip(self.regressions, offsets, self.runs, strict=True)
        residuals = _joined([one.fit_held_out(own, sample.fold, _LEAST * steps[run]) for one, own, run in parts])
        self.resolution = float(_LEAST * (steps * self.weights)[: self.context].min())

        sizes = np.minimum(np.nan_to_num(residuals.sizes, nan=0.8), _LARGEST_SIZE)  # 0.8 is a Gaussian's mean size.
        self.sizes, self.usual_size = sizes[sample.kept].astype(np.float16), sizes.mean(0) + np.float32(1e-3)
        local = near.mean(self.sizes.astype(np.float32)) if self.judged else sizes
        self.local_weight = _sure_slope(local - self.usual_size, sizes - self.usual_size).clip(0, _MOST_LOCAL_WEIGHT)
        novelties = self._novelties(points, distances, near.mean(self.reach), residuals)
        deviations = np.concatenate([regression.deviations for regression in self.regressions])
        rounding = _ROUNDING * steps[: self.judged] / deviations / self.usual_size
        self.tails = ErrorTails()
        return Comparison(
            novelties, self.tails.fit_held_out(self._relative(residuals, local, novelties), rounding), near
        )

    def __call__(self, points: Array, stretch: Array | None = None) -> Comparison:
        """Compare scaled rows with the references. A training row is not shown its own `stretch`."""
        near, width = self._nearest(points, _NEIGHBOURS, stretch), points.shape[1]
        means = near.mean(self._of_references)
        pairs = zip(self.regressions, self._by_run(points - means[:, :width]), strict=True)
        residuals = _joined([regression(offsets) for regression, offsets in pairs])
        novelties = self._novelties(points, self._distances(points, near), means[:, -1], residuals)
        return Comparison(novelties, self.tails(self._relative(residuals, means[:, width:-1], novelties)), near)

    def similar(self, points: Array, stretch: Array | None) -> Array:
        """Return rows x neighbours x columns: as many of the nearest references as a reason must rest on, and again."""
        return self.points[self._nearest(points, 2 * FEWEST_WITNESSES, stretch).positions]

    def suggestions(self, points: Array, columns: Array, stretch: Array | None) -> Array:
        """Return rows x neighbours: what each similar row suggests for one cell per row, which must be NaN.

        That is its own value, moved by the regression for how its other cells differ from the row's.
        """
        offsets = self.similar(points, stretch) - np.nan_to_num(points)[:, None]
        found = np.empty(offsets.shape[:2])
        for run, regression in zip(self.runs, self.regressions, strict=True):
            if len(rows := np.flatnonzero(np.isin(columns, run))):
                slopes = regression.slopes(np.isnan(points[rows][:, run]), run.searchsorted(columns[rows]))
                found[rows] = np.einsum("ikd,id->ik", offsets[rows][:, :, run], slopes)
        return found

    def _nearest(self, points: Array, k: int, stretch: Array | None) -> Neighbours:
        return self._index.nearest(points, k, None if stretch is None else (stretch, self.stretch))

    def _filled(self, points: Array) -> Array:
        """A reference's gaps take the mean of its neighbours within its stretch.

        A row of another stretch would lend its value, and then be vouched for by it when held out.
        """
        gaps, filled = np.isnan(points), np.nan_to_num(points)
        for stretch in np.unique(self.stretch[gaps.any(1)]):
            own = np.flatnonzero(self.stretch == stretch)
            near = NeighbourIndex(filled[own], self.weights).nearest(points[own], min(_NEIGHBOURS, len(own)))
            known = near.mean(filled[own]) / np.maximum(near.mean((~gaps[own]).astype(float)), 0.5)
            filled[own] = np.where(gaps[own], known, filled[own])
        return filled.astype(np.float32)

    def _by_run(self, offsets: Array) -> list[Array]:
        return [offsets] if len(self.runs) == 1 else [offsets[:, run] for run in self.runs]

    def _distances(self, points: Array, near: Neighbours) -> Array:
        """Without the context, and scaled up for the row's gaps."""
        squared, context = near.squared, slice(self.context, None)
        if self.context < points.shape[1]:
            apart = (points[:, None, context] - self.points[:, context][near.positions]) * self.weights[context]
            squared = np.maximum(squared - np.nansum(apart**2, axis=2), 0)
        if (gaps := np.isnan(points[:, : self.context])).any():
            shares = self.weights[: self.context] ** 2
            squared = squared / np.maximum(~gaps @ shares / shares.sum(), 1e-9)[:, None]
        return np.sqrt(squared)

    def _novelties(self, points: Array, distances: Array, local_reach: Array, residuals: Residuals) -> Array:
        nearest = distances[:, :_NEIGHBOURS_FOR_REACH]
        crowding = (nearest.sum(1) / nearest.shape[1] + self._slack) / (local_reach + self._slack)
        known = self.context if residuals.own_shares is None else (~np.isnan(points[:, : self.context])).sum(1).clip(1)
        return np.array([distances.min(1), crowding, np.sqrt(np.maximum(residuals.lengths, 0) / known)]).T

    def _relative(self, residuals: Residuals, local_sizes: Array, novelties: Array) -> Array:
        """Return the errors in units of what is usual nearby."""
        if not self.judged:
            return residuals.sizes
        nearness = (_FAR_CROWDING / np.maximum(novelties[:, 1:2], _FAR_CROWDING)).astype(np.float32) ** 2
        scale = self.usual_size + self.local_weight * nearness * (local_sizes - self.usual_size)
        if (own_shares := residuals.own_shares) is not None:
            # An exact sum has errors of nearly nothing, but not once one of its terms is missing.
            scale = np.sqrt(own_shares * scale**2 + (1 - own_shares) * np.maximum(scale, 1) ** 2)
        return residuals.sizes / scale

    @cached_property
    def _slack(self) -> float:
        """A reach too short to matter."""
        return 0.1 * float(self.reach.mean()) + self.resolution + 1e-3

    @cached_property
    def _of_references(self) -> Array:
        """All that is averaged over a row's neighbours, side by side."""
        return np.hstack([self.points, self.sizes, self.reach[:, None]], dtype=np.float32)

    @cached_property
    def _index(self) -> LocalIndex:
        index = LocalIndex(self.points, self.weights, coarse=self.judged > _MOST_NUMBERS_ON_FINE_GRID)
        index.listed = self.listed
        return index


@stored("detect.row-novelty", scales=[NormalScale], pool=Pool)
class RowNovelty:
    """Pools all the models' three novelties into one deviate, which is standard normal for the `fair` rows.

    `fine_share` is the share of the columns that have many values. In the others rows tie, and crowding is noisy.
    """

    def __init__(self, models: list[ResidualModel], comparisons: list[Comparison], fair: Array, fine_share: float):
        novelties = np.hstack([comparison.novelties for comparison in comparisons])[fair]
        # Where rows often have an equal, the two ratios are mostly tied, and their small changes mean nothing.
        tied = np.mean(novelties[:, 0] <= models[0].resolution) / 2
        self.scales = list(map(NormalScale, novelties.T, np.ravel([(one.resolution, tied, tied) for one in models])))
        self.pool = Pool(self._deviates(novelties), np.tile([1, _CROWDING_WEIGHT * fine_share + 1e-3, 1], len(models)))

    def __call__(self, comparisons: list[Comparison]) -> Array:
        return self.pool(self._deviates(np.hstack([comparison.novelties for comparison in comparisons])))

    def _deviates(self, novelties: Array) -> Array:
        return np.array([scale(column) for scale, column in zip(self.scales, novelties.T, strict=True)]).T


def _joined(parts: list[Residuals]) -> Residuals:
    if len(parts) == 1:
        return parts[0]
    shares = [np.ones_like(part.sizes) if part.own_shares is None else part.own_shares for part in parts]
    has_gaps = any(part.own_shares is not None for part in parts)
    sizes, lengths = np.hstack([part.sizes for part in parts]), np.sum([part.lengths for part in parts], axis=0)
    return Residuals(sizes, lengths, np.hstack(shares) if has_gaps else None)


def _sure_slope(x: Array, y: Array) -> Array:
    """The slope of each column of y on that of x, less two standard errors."""
    squares = np.einsum("ij,ij->j", x, x) + 1e-12
    error = np.sqrt(np.einsum("ij,ij->j", y, y) / squares / len(y))
    return (np.einsum("ij,ij->j", x, y) / squares - 2 * error).astype(np.float32)


def _steps(points: Array) -> Array:
    """The least distance between two of each column's values."""
    gaps = np.diff(np.sort(points.T[:, :: len(points) // 1000 + 1], axis=1), axis=1)
    return np.nan_to_num(np.where(gaps > 0, gaps, np.inf).min(1, initial=np.inf), posinf=0)
