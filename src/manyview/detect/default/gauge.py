"""Compare a row's numbers with those of its nearest reference rows, on one ruler."""

from functools import cached_property

import numpy as np

from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.detect.default.neighbours import Index, Near, suits_coarse_grid
from manyview.detect.default.relations import Relations
from manyview.detect.default.rulers import RANGE, Ruler
from manyview.detect.default.tails import Tails

_NEIGHBOURS = 10
_NEIGHBOURS_FOR_REACH = 5
_NEIGHBOURS_FOR_RANGE = 20
_NEIGHBOURS_TO_COMPARE = 3
_LARGEST_SIZE = 30
_MOST_TRUST = 0.7
_FAR_CROWDING = 3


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
    trust="float[j]",
    usual_size="float[j]",
    coarse=Added(bool, False),
)
class Gauge:
    """A cell is expected at its neighbours' mean, corrected for how the row's other cells differ from theirs.

    The first `judged` columns are judged, and the others are context. `points` are the reference rows. Each has the
    `reach` of its own neighbours and the `sizes` of its own errors, which tell how much is usual in its region.
    That is given as much `trust`, column by column, as it earned on held-out rows.
    """

    def __init__(self, ruler: Ruler, weights: Array, judged: int):
        self.ruler, self.weights, self.judged = ruler, weights, judged

    def fit_held_out(self, values: Array, stretch: Array, fold: Array, references: Array) -> tuple[Array, Array]:
        """Fit, and return what a call would give for each row had its stretch been unseen."""
        points = self.ruler(values)
        self.stretch, self.points = stretch[references], self._filled(points[references], stretch[references])
        self.coarse = suits_coarse_grid(self.points * self.weights)
        if self.ruler.knee is None:
            _stretch_records(points, self.points, stretch, self.stretch)
        near = self._index.nearest(points, _NEIGHBOURS, (stretch, self.stretch))
        self.relations, self.tails = Relations(self.judged), Tails()
        sizes, lengths, own_shares = self.relations.fit_held_out(self._offsets(points, near), fold)
        distances = self._distances(points, near)
        self.reach = distances[references, :_NEIGHBOURS_FOR_REACH].mean(1)
        known = np.minimum(np.where(np.isnan(sizes), np.float32(0.8), sizes), _LARGEST_SIZE)
        self.sizes, self.usual_size = known[references].astype(np.float16), known.mean(0) + np.float32(1e-3)
        local = near.mean(self._single_sizes)
        self.trust = _earned_trust(local - self.usual_size, known - self.usual_size)
        novelties = self._novelties(distances, near, lengths)
        return novelties, self.tails.fit_held_out(self._relative(sizes, local, own_shares, novelties[:, 1:2]))

    def __call__(self, values: Array, stretch: Array | None = None) -> tuple[Array, Array]:
        """Return each row's three novelties and each judged cell's surprise. A row is not shown its `stretch`."""
        points = self.ruler(values)
        near = self._nearest(points, _NEIGHBOURS, stretch)
        sizes, lengths, own_shares = self.relations.errors(self._offsets(points, near))
        novelties, local = self._novelties(self._distances(points, near), near, lengths), near.mean(self._single_sizes)
        return novelties, self.tails(self._relative(sizes, local, own_shares, novelties[:, 1:2]))

    def expected(self, values: Array, columns: Array, stretch: Array | None) -> tuple[Array, Array]:
        """Return the lowest and highest value that similar rows suggest for one cell per row, which must be NaN."""
        points = self.ruler(values)
        near = self._nearest(points, _NEIGHBOURS_FOR_RANGE, stretch)
        # Each neighbour's value, moved by the regression for how its other cells differ from the row's.
        slopes = self.relations.slopes(np.isnan(points), columns)
        moved = np.einsum("ikd,id->ik", self.points[near.positions] - np.nan_to_num(points)[:, None], slopes)
        return self.ruler.invert(moved.min(1), columns), self.ruler.invert(moved.max(1), columns)

    def differences(self, values: Array, stretch: Array | None) -> tuple[Array, Array, Array]:
        """Return how far each judged cell is outside the range of the nearest few rows, and that range's ends."""
        points, own = self.ruler(values), np.arange(self.judged)
        around = self.points[self._nearest(points, _NEIGHBOURS_TO_COMPARE, stretch).positions][:, :, own]
        low, high, points = around.min(1), around.max(1), points[:, own]
        outside = np.fmax(np.maximum(low - points, points - high), 0) * self.weights[own]
        return outside, self.ruler.invert(low, own), self.ruler.invert(high, own)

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
        return points - near.mean(self.points)

    def _distances(self, points: Array, near: Near) -> Array:
        """Over the judged columns alone, and scaled up for the row's gaps."""
        squared, own = near.squared, slice(self.judged, None)
        if self.judged < points.shape[1]:
            context = (points[:, None, own] - self.points[:, own][near.positions]) * self.weights[own]
            squared = np.maximum(squared - np.nansum(context**2, axis=2), 0)
        if np.isnan(points).any():
            shares = self.weights[: self.judged] ** 2
            seen = ~np.isnan(points[:, : self.judged]) @ shares / shares.sum()
            squared = squared / np.maximum(seen, 1e-9)[:, None]
        return np.sqrt(squared)

    def _novelties(self, distances: Array, near: Near, lengths: Array) -> Array:
        """The distance to the nearest row; the row's reach over its neighbours' (as in LOF); the whitened offset."""
        slack = self._slack
        nearest = distances[:, :_NEIGHBOURS_FOR_REACH]
        crowding = (nearest.sum(1) / nearest.shape[1] + slack) / (near.mean(self.reach) + slack)
        return np.array([distances.min(1), crowding, lengths]).T

    def _relative(self, sizes: Array, local: Array, own_shares: Array | None, crowding: Array) -> Array:
        """Return the errors in units of what is usual nearby. A row far from its neighbours is not in their region."""
        nearness = (_FAR_CROWDING / np.maximum(crowding, _FAR_CROWDING)).astype(np.float32) ** 2
        scale = self.usual_size + self.trust * nearness * (local - self.usual_size)
        if own_shares is not None:
            # An exact sum has errors of nearly nothing, but not once one of its terms is missing.
            scale = np.sqrt(own_shares * scale**2 + (1 - own_shares) * np.maximum(scale, 1) ** 2)
        return sizes / scale

    @cached_property
    def _slack(self) -> float:
        """A reach too short to matter."""
        return 0.1 * float(self.reach.mean()) + 1e-3

    @cached_property
    def _single_sizes(self) -> Array:
        return self.sizes.astype(np.float32)

    @cached_property
    def _index(self) -> Index:
        return Index(self.points, self.weights, self.coarse)


def novelty_weights(coarse_share: float) -> list[float]:
    """Return the weights of a gauge's three novelties, given the share of the columns that have few values."""
    return [2, 1 - coarse_share + 1e-3, 1]


def _stretch_records(points: Array, references: Array, stretch: Array, reference_stretch: Array) -> None:
    """Move cells beyond the other stretches' range out, in place, to where a ruler that had not seen them would."""
    labels = np.unique(reference_stretch)
    ends = np.array([(own.min(0), -own.max(0)) for own in (references[reference_stretch == s] for s in labels)])
    for i, label in enumerate(labels if len(labels) > 1 else []):
        others = np.delete(ends, i, axis=0).min(0)
        low, high = others[0], -others[1]
        gain = np.where(high > low, np.maximum(RANGE / np.maximum(high - low, 1e-3) - 1, 0), 0)
        own = points[stretch == label]
        points[stretch == label] = own + gain * (own - own.clip(low, high))


def _earned_trust(local: Array, own: Array) -> Array:
    """The slope of the rows' own sizes on their regions', less two standard errors."""
    squares, products = np.einsum("ij,ij->j", local, local) + 1e-12, np.einsum("ij,ij->j", local, own)
    error = np.sqrt(np.einsum("ij,ij->j", own, own) / squares / len(own))
    return (products / squares - 2 * error).clip(0, _MOST_TRUST).astype(np.float32)
