"""One kernel over all views, between any rows and a set of landmarks."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from manyview.classify.geometry import Geometry
from manyview.classify.maps import compact, squared_distances
from manyview.core import blocks as ops
from manyview.core.scaling import Scaler
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.core.views import Views

_LEAST_VIEW_WEIGHT = 1e-3
_CACHED_CELLS = 2**15


@stored(
    "classify.matern-kernel",
    present="bool[n, v]",
    geometries=[Geometry],
    landmarks=["block[n, _]"],
    view_weights="float[v]",
    donors=int,
)
class MultiViewKernel:
    """The mean of two Matern kernels: a weighted sum over the views, and one on their weighted distances together.

    The first lets one view speak alone, and the second lets views interact. A view's weight is how much more alike
    its rows are within classes than across them. A missing view is the mean of the nearest landmarks that have it.
    """

    donors = 5

    def __init__(self, views: Views, codes: Array, landmarks: Array, probe: Array, scaling: str):
        """`landmarks` are rows of `views`, and `probe` the few among the landmarks on which the views are weighed."""
        self.present = views.present[landmarks]
        self.geometries = []
        for block, present in zip(views.blocks.values(), views.present.T, strict=True):
            rows = landmarks[present[landmarks]]
            rows = rows if len(rows) else np.flatnonzero(present)[: len(landmarks)]
            self.geometries.append(Geometry(Scaler(block, scaling), block[rows], codes[rows], scaling == "auto"))
        self.landmarks = [compact(points).astype(np.float32) for points in self._coordinates(views[landmarks])]
        seen = [probe[present[probe]] for present in self.present.T]
        alike = np.array(
            [_alignment(p[rows], codes[landmarks][rows]) for p, rows in zip(self.landmarks, seen, strict=True)]
        )
        weights = np.maximum(alike, _LEAST_VIEW_WEIGHT * max(alike.max(), 1e-9)) * self.present.any(0)
        self.view_weights = weights / weights.sum()
        self.landmarks = [points.astype(np.float32) for points in self._completed(self.landmarks, self.present)]

    def among_landmarks(self) -> Array:
        """The landmarks' kernel matrix; only its lower triangle is complete."""
        points = [p.astype(np.float64) for p in self.landmarks]
        n = points[0].shape[0]
        gram = np.zeros((n, n))
        for rows in ops.row_chunks(n, 1, cells=256):
            gram[rows, : rows.stop] = self._between([p[rows] for p in points], [p[: rows.stop] for p in points])[0]
        return gram

    def to_landmarks(self, views: Views) -> Iterator[tuple[slice, Array, Array]]:
        """By chunks of rows: their kernel values, and their squared distance to the nearest landmark."""
        landmarks = [points.astype(np.float64) for points in self.landmarks]
        for rows in ops.row_chunks(len(views), max(views.shape[1], len(self.present))):
            part = views[rows]
            values, distances = self._between(self._completed(self._coordinates(part), part.present), landmarks)
            yield rows, values, distances.min(1)

    def _coordinates(self, views: Views) -> list[Block]:
        return [geometry(block) for geometry, block in zip(self.geometries, views.blocks.values(), strict=True)]

    def _between(self, points: Sequence[Block], landmarks: Sequence[Block]) -> tuple[Array, Array]:
        values, together = np.zeros((2, points[0].shape[0], landmarks[0].shape[0]))
        # Pieces that stay in the processor's cache through the kernel's several passes.
        pieces = list(ops.row_chunks(len(values), values.shape[1], _CACHED_CELLS))
        for weight, first, second in zip(self.view_weights, points, landmarks, strict=True):
            distances = squared_distances(first, second)
            for rows in pieces:
                values[rows] += weight / 2 * _matern(distances[rows])
                together[rows] += weight * distances[rows]
        for rows in pieces:
            values[rows] += _matern(together[rows]) / 2
        return values, together

    def _completed(self, points: Sequence[Block], present: Array) -> Sequence[Block]:
        gaps = np.flatnonzero(~present.all(1))
        if not len(gaps):
            return points
        # Where a landmark lacks a view that the row has, they count as an average distance apart.
        distances = np.zeros((len(gaps), len(self.present)))
        for v, weight in enumerate(self.view_weights):
            apart = squared_distances(points[v][gaps].astype(np.float64), self.landmarks[v].astype(np.float64))
            distances += weight * present[gaps, v, None] * np.where(self.present[:, v], apart, 1)
        completed = []
        for own, landmarks, has, donors in zip(points, self.landmarks, present.T, self.present.T, strict=True):
            count, takers = min(self.donors, donors.sum()), ~has[gaps]
            nearest = np.argpartition(np.where(donors, distances[takers], np.inf), count - 1, axis=1)[:, :count]
            cells = np.repeat(gaps[takers], count), nearest.ravel()
            means = sparse.csr_array((np.ones(nearest.size) / max(count, 1), cells), shape=(len(has), len(donors)))
            completed.append(sparse.diags_array(has, dtype=float) @ own + means @ landmarks)
        return completed


def _matern(squared: Array) -> Array:
    """Matern's kernel of smoothness 3/2."""
    distances = np.sqrt(3 * squared)
    values = np.exp(-distances)
    distances += 1
    values *= distances
    return values


def _alignment(points: Block, codes: Array) -> float:
    """The covariance, over pairs of different rows, of the centred kernel with being of one class."""
    if len(codes) < 2:
        return 0.0
    points = points.astype(np.float64)
    values = _matern(squared_distances(points, points))
    values += values.mean() - values.mean(0) - values.mean(1)[:, None]
    np.fill_diagonal(values, 0)
    targets = np.eye(codes.max() + 1)[codes]
    targets -= targets.mean(0)
    return float((targets * (values @ targets)).sum() / len(codes) ** 2)
