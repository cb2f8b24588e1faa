"""How new a row is in one view, compared in one way."""

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.neighbours import smallest
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.detect.tables.sample import Sample
from manyview.detect.tables.views.geometry import Geometry
from manyview.detect.tables.views.process import GaussianProcess

# The novelty of a row of zeros, which has no direction. Real novelties are positive.
EMPTY = -1.0
_MOST_SIZE_LANDMARKS = 128
_NEIGHBOURS = 10


@stored("detect.view-model", view=int, geometry=Geometry, dtype=str, members="int[n]", process=GaussianProcess)
class ViewModel:
    """A Gaussian process on one view in one geometry. `members` are the landmarks that have a place in it."""

    def __init__(self, view: int, geometry: Geometry, block: Block, sample: Sample, dtype: str):
        self.view, self.geometry, self.dtype = view, geometry, dtype
        block = block[sample.kept]
        points, present = geometry.points(block, self.dtype), sample.views.present[sample.kept, view]
        usable = present & self._has_position(points)
        self.members = np.flatnonzero(usable if usable.any() else present)
        if geometry.kind == "size":
            self.members = self.members[evenly_spaced(len(self.members), _MOST_SIZE_LANDMARKS)]
        self.process = GaussianProcess(points[self.members])
        if ops.has_nan(members := block[self.members]):
            self.process = GaussianProcess(self.points(members))
        self.process.noise = geometry.noise or self.process.noise

    def points(self, block: Block) -> Block:
        points = self.geometry.points(block, self.dtype)
        if self.geometry.kind == "standard" and ops.has_nan(block):
            self._fill_from_neighbours(points, np.isnan(ops.dense(self.geometry.take(block))))
        return points

    def score(self, block: Block) -> tuple[Array, Array]:
        """Each row's novelty and its kernel values."""
        points = self.points(block)
        novelty, kernel = self.process.novelty(points)
        novelty[~self._has_position(points)] = EMPTY
        return novelty, kernel

    def held_out(self, block: Block, sample: Sample) -> tuple[Array, Array]:
        """Each of the sample's rows' novelty and whitened kernel values, as if its stretch were unseen."""
        points, present = self.points(block), sample.views.present[:, self.view]
        if self.geometry.kind == "standard":
            points[present] = _rescaled_without_own_stretch(points[present], sample.stretch[present])
        novelty, features = self.process.held_out(points, sample.stretch, self.stretch_of_members(sample))
        novelty[~self._has_position(points)] = EMPTY
        return novelty, features

    def stretch_of_members(self, sample: Sample) -> Array:
        return sample.stretch[sample.kept[self.members]]

    def feature_errors(self, block: Block, distances: Array) -> Array:
        """How far each cell is from the mean of the nearest landmarks, given the distances to all of them."""
        if self.geometry.kind == "size":
            return np.abs(ops.dense(block))
        errors = np.zeros(block.shape)
        columns = slice(None) if self.geometry.columns is None else self.geometry.columns
        errors[:, columns] = np.abs(ops.dense(self.points(block)) - self._mean_of_nearest(distances[:, self.members]))
        return errors

    def _has_position(self, points: Block) -> Array:
        return ops.squared_lengths(points) > 0 if self.geometry.kind == "unit" else np.ones(points.shape[0], bool)

    def _fill_from_neighbours(self, points: Array, gaps: Array) -> None:
        """A column's mean would break its correlations, and make a mere gap look like a fault."""
        landmarks = self.process.landmarks
        rows = np.flatnonzero(gaps.any(1) & ~gaps.all(1))
        distances = ~gaps[rows] @ (landmarks**2).T - 2 * points[rows] @ landmarks.T
        points[rows] = np.where(gaps[rows], self._mean_of_nearest(distances), points[rows])

    def _mean_of_nearest(self, distances: Array) -> Array:
        count = min(_NEIGHBOURS, 1 + len(self.members) // 3)
        nearest = smallest(distances, count)[0].ravel()
        starts = np.arange(0, len(nearest) + 1, count)
        weights = sparse.csr_array((np.full(len(nearest), 1 / count), nearest, starts), distances.shape)
        return ops.dense(weights @ self.process.landmarks)


def _rescaled_without_own_stretch(points: Array, stretch: Array) -> Array:
    """Standardise each row by the other stretches' spread: a scaler that saw a row makes it look tamer than it is."""
    n = len(points)
    seen = np.where(points**2 <= n, points, 0).astype(float)  # Anything larger was a glitch, which the scaler skipped.
    labels, own = np.unique(stretch, return_inverse=True)
    others = (labels[:, None] != stretch).astype(float)
    others /= np.maximum(others.sum(1, keepdims=True), 1)
    variance, overall = others @ seen**2 - (others @ seen) ** 2, seen.var(0)
    # Where only its own stretch varies, a row changes a constant column, which the scaler counts as sqrt(n).
    as_change = np.maximum(1, np.sqrt(n) / np.maximum(np.abs(points).max(0), 1e-30))
    ratio = np.where(variance > 1e-5 * overall, np.sqrt(overall / np.maximum(variance, 1e-30)), as_change)
    return points * ratio[own]
