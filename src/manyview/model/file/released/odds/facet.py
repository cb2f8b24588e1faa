"""A facet: one view in one geometry."""

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.detect.tables.views.geometry import Geometry
from manyview.detect.tables.views.process import GaussianProcess

# The novelty of a row of zeros, which has no direction. Real novelties are positive.
EMPTY = -1.0


@stored(
    "detect.facet", view=int, geometry=Geometry, dtype=str, members="int[n]", process=GaussianProcess, neighbours=int
)
class Facet:
    """`members` are the positions, among the sample's landmarks, of those that this facet keeps."""

    view: int
    geometry: Geometry
    dtype: str
    members: Array
    process: GaussianProcess

    neighbours = 10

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
        count = min(self.neighbours, 1 + len(self.members) // 3)
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count].ravel()
        starts = np.arange(0, len(nearest) + 1, count)
        weights = sparse.csr_array((np.full(len(nearest), 1 / count), nearest, starts), distances.shape)
        return ops.dense(weights @ self.process.landmarks)
