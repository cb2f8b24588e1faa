"""Compare a row's numbers with those of its nearest reference rows, on one ruler."""

from functools import cached_property

import numpy as np

from manyview.core.neighbours import NeighbourIndex, Neighbours
from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.detect.tables.scaler import ColumnScaler
from manyview.detect.tables.tails import ErrorTails
from manyview.model.file.released.odds.relations import Relations

_NEIGHBOURS = 10
_NEIGHBOURS_FOR_REACH = 5
_NEIGHBOURS_FOR_RANGE = 20
# A range leaves out the outermost neighbours, so that neither end gives away one training row.
_RANGE = 0.08, 0.92
_FAR_CROWDING = 3


@stored(
    "detect.gauge",
    ruler=ColumnScaler,
    weights="float[d]",
    judged=int,
    points="float[n, d]",
    stretch="int[n]",
    reach="float[n]",
    sizes="float[n, j]",
    relations=Relations,
    tails=ErrorTails,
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

    ruler: ColumnScaler
    weights: Array
    judged: int
    points: Array
    stretch: Array
    reach: Array
    sizes: Array
    relations: Relations
    tails: ErrorTails
    trust: Array
    usual_size: Array
    coarse: bool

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
        low, high = np.quantile(moved, _RANGE, axis=1)
        return self.ruler.invert(low, columns), self.ruler.invert(high, columns)

    def differences(self, values: Array, stretch: Array | None) -> tuple[Array, Array, Array]:
        """Return how far each judged cell is outside the range of the nearest rows, and that range's ends."""
        points, own = self.ruler(values), np.arange(self.judged)
        around = self.points[self._nearest(points, _NEIGHBOURS_FOR_RANGE, stretch).positions][:, :, own]
        (low, high), points = np.quantile(around, _RANGE, axis=1), points[:, own]
        outside = np.fmax(np.maximum(low - points, points - high), 0) * self.weights[own]
        return outside, self.ruler.invert(low, own), self.ruler.invert(high, own)

    def _nearest(self, points: Array, k: int, stretch: Array | None) -> Neighbours:
        return self._index.nearest(self._placed(points), k, None if stretch is None else (stretch, self.stretch))

    def _offsets(self, points: Array, near: Neighbours) -> Array:
        return points - near.mean(self.points)

    def _distances(self, points: Array, near: Neighbours) -> Array:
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

    def _novelties(self, distances: Array, near: Neighbours, lengths: Array) -> Array:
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
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self._placed(self.points), 1.0 if self.coarse else self.weights)

    def _placed(self, points: Array) -> Array:
        """Where rows lay far apart, they were weighted and rounded to a `coarse` grid."""
        if not self.coarse:
            return points
        grid = float(2.0 ** np.ceil(np.log2(points.shape[1]) / 2 - 10))
        return np.rint(points * (self.weights / grid).astype(np.float32)) * grid
