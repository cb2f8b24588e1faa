"""Compare a row's numbers with those of its nearest reference rows, on one ruler."""

from functools import cached_property

import numpy as np

from manyview.core import blocks as ops
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.default.neighbours import Index, Near
from manyview.detect.default.relations import Relations
from manyview.detect.default.rulers import Ruler
from manyview.detect.default.tails import Tails

NOVELTIES = 3
_NEIGHBOURS = 10
_NEIGHBOURS_FOR_REACH = 5
_NEIGHBOURS_FOR_RANGE = 20


@stored(
    "detect.gauge",
    ruler=Ruler,
    weights="float[d]",
    judged=int,
    points="float[n, d]",
    stretch="int[n]",
    reach="float[n]",
    sizes="float[n, j]",
    relations=Relations,
    tails=Tails,
    trust=float,
)
class Gauge:
    """A cell is expected at its neighbours' mean, corrected for how the row's other cells differ from theirs.

    The first `judged` columns are judged, and the others are context. `points` are the reference rows. Each has the
    `reach` of its own neighbours and the `sizes` of its own errors, which tell how much is usual in its region.
    """

    # The weight of the errors of a row's own region, against those of all rows.
    trust = 0.5

    def __init__(self, ruler: Ruler, weights: Array, judged: int):
        self.ruler, self.weights, self.judged = ruler, weights, judged

    def fit_held_out(self, values: Array, stretch: Array, fold: Array, references: Array) -> tuple[Array, Array]:
        """Fit, and return what a call would give for each row had its stretch been unseen."""
        points = self.ruler(values)
        self.stretch, self.points = stretch[references], self._filled(points[references], stretch[references])
        near = self._index.nearest(points, _NEIGHBOURS, (stretch, self.stretch))
        self.relations, self.tails = Relations(), Tails()
        errors, lengths = self.relations.fit_held_out(self._offsets(points, near), fold)
        sizes, distances = np.abs(errors[:, : self.judged]), self._distances(points, near)
        self.reach = distances[references, :_NEIGHBOURS_FOR_REACH].mean(1)
        self.sizes = np.nan_to_num(sizes[references], nan=0.8).clip(0, 1e3).astype(np.float16)
        return self._novelties(distances, near, lengths), self.tails.fit_held_out(self._relative(sizes, near))

    def __call__(self, values: Array, stretch: Array | None = None) -> tuple[Array, Array]:
        """Return each row's three novelties and each judged cell's surprise. A row is not shown its `stretch`."""
        points = self.ruler(values)
        near = self._nearest(points, _NEIGHBOURS, stretch)
        errors, lengths = self.relations.errors(self._offsets(points, near))
        surprises = self.tails(self._relative(np.abs(errors[:, : self.judged]), near))
        return self._novelties(self._distances(points, near), near, lengths), surprises

    def expected(self, values: Array, columns: Array, stretch: Array | None) -> tuple[Array, Array]:
        """Return the lowest and highest value that similar rows suggest for one cell per row, which must be NaN."""
        points = self.ruler(values)
        near = self._nearest(points, _NEIGHBOURS_FOR_RANGE, stretch)
        centre = near.mean(self.points)
        points = centre + self.relations.filled((points - centre).astype(np.float32))
        # Each neighbour's value, moved by the regression for how its other cells differ from the row's.
        slopes = self.relations.slopes(columns)
        moved = np.einsum("ikd,id->ik", self.points[near.positions] - points[:, None], slopes)
        moved += points[np.arange(len(points)), columns, None]
        return self.ruler.invert(moved.min(1), columns), self.ruler.invert(moved.max(1), columns)

    def _nearest(self, points: Array, k: int, stretch: Array | None) -> Near:
        return self._index.nearest(points, k, None if stretch is None else (stretch, self.stretch))

    def _filled(self, points: Array, stretch: Array) -> Array:
        gaps, filled = np.isnan(points), np.nan_to_num(points)
        if len(rows := np.flatnonzero(gaps.any(1))):
            near = Index(filled, self.weights).nearest(points[rows], _NEIGHBOURS, (stretch[rows], stretch))
            known = near.mean(filled) / np.maximum(near.mean((~gaps).astype(float)), 1e-9)
            filled[rows] = np.where(gaps[rows], known, filled[rows])
        return filled.astype(np.float32)

    def _offsets(self, points: Array, near: Near) -> Array:
        return points.astype(np.float32) - near.mean(self.points)

    def _distances(self, points: Array, near: Near) -> Array:
        """Over the judged columns alone, and scaled up for the row's gaps."""
        squared, own = near.squared, slice(self.judged, None)
        if self.judged < points.shape[1]:
            context = (points[:, None, own] - self.points[:, own][near.positions]) * self.weights[own]
            squared = np.maximum(squared - np.nansum(context**2, axis=2), 0)
        if ops.has_nan(points):
            shares = self.weights[: self.judged] ** 2
            seen = ~np.isnan(points[:, : self.judged]) @ shares / shares.sum()
            squared = squared / np.maximum(seen, 1e-9)[:, None]
        return np.sqrt(squared)

    def _novelties(self, distances: Array, near: Near, lengths: Array) -> Array:
        """The distance to the nearest row; the row's reach over its neighbours' (as in LOF); the whitened offset."""
        slack = 0.05 * self.reach.mean() + 1e-3
        crowding = (distances[:, :_NEIGHBOURS_FOR_REACH].mean(1) + slack) / (near.mean(self.reach) + slack)
        return np.column_stack([distances.min(1), crowding, lengths])

    def _relative(self, sizes: Array, near: Near) -> Array:
        return sizes / (self.trust * near.mean(self._single_sizes) + np.float32(0.8 * (1 - self.trust)))

    @cached_property
    def _single_sizes(self) -> Array:
        return self.sizes.astype(np.float32)

    @cached_property
    def _index(self) -> Index:
        return Index(self.points, self.weights)
