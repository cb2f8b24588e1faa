"""One kernel over all views, between any rows and a set of landmarks."""

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from manyview.classify.geometry import Geometry
from manyview.classify.maps import compact, inner_products, squared_distances
from manyview.core import blocks as ops
from manyview.core.neighbours import smallest
from manyview.core.stored import Added, stored
from manyview.core.types import Array, Block
from manyview.core.views import Views

_LEAST_VIEW_WEIGHT = 1e-3
_LONGEST_IN_SINGLE = 50
_CACHED_CELLS = 2**15


@stored(
    "classify.matern-kernel",
    present="bool[n, v]",
    geometries=[Geometry],
    landmarks=["block[n, _]"],
    view_weights="float[v]",
    donors=int,
    single=Added(bool, False),
)
class MultiViewKernel:
    """The mean of two Matern kernels: a weighted sum over the views, and one on their weighted distances together.

    The first lets one view speak alone, and the second lets views interact. A view's weight is how much more alike
    its rows are within classes than across them. A missing view is the mean of the nearest landmarks that have it.
    """

    donors = 5
    # Whether the exponentials are taken in single precision, which is several times faster.
    single = False

    def __init__(self, views: Views, codes: Array, landmarks: Array, studied: Array, probe: Array, scaling: str):
        """Of the rows of `views`, geometries are learned on the `studied`, and views are weighed on the `probe`."""
        self.present = views.present[landmarks]
        self.geometries, self.landmarks = [], []
        for block, present in zip(views.blocks.values(), views.present.T, strict=True):
            rows = studied[present[studied]]
            rows = rows if len(rows) else np.flatnonzero(present)[: len(studied)]
            self.geometries.append(geometry := Geometry(block, scaling))
            own = geometry.fit_transform(block[rows], codes[rows])
            own = own if np.array_equal(rows, landmarks) else geometry(block[landmarks])
            self.landmarks.append(compact(own).astype(np.float32))
        if studied is landmarks:
            points = [own[landmarks.searchsorted(probe)] for own in self.landmarks]
        else:
            points = [compact(own) for own in self._coordinates(views[probe])]
        probed = zip(points, views.present[probe].T, strict=True)
        alike = np.array([_alignment(own[seen], codes[probe][seen]) for own, seen in probed])
        weights = np.maximum(alike, _LEAST_VIEW_WEIGHT * max(alike.max(), 1e-9)) * self.present.any(0)
        self.view_weights = weights / weights.sum()
        self.landmarks = [points.astype(np.float32) for points in self._completed(self.landmarks, self.present)]

    def keeping(self, landmarks: Array) -> "MultiViewKernel":
        """A copy with only some of the landmarks."""
        kernel = copy(self)
        kernel.present, kernel.landmarks = self.present[landmarks], [points[landmarks] for points in self.landmarks]
        return kernel

    @property
    def suits_single_precision(self) -> bool:
        """Whether every landmark is so near the origin that rounding leaves its distances whole."""
        return all(ops.squared_lengths(points).max() < _LONGEST_IN_SINGLE**2 for points in self.landmarks)

    def among_landmarks(self, dtype: type = np.float64) -> Array:
        """The landmarks' kernel matrix; only its lower triangle is complete."""
        left, right = ([side(points, dtype) for points in self.landmarks] for side in (_left, _right))
        gram: Array = np.zeros((len(self.present),) * 2, dtype)
        for rows in ops.row_chunks(len(gram), 1, cells=128):
            gram[rows, : rows.stop] = self._between([p[rows] for p in left], [p[: rows.stop] for p in right])[0]
        return gram

    def to_landmarks(self, views: Views, dtype: type = np.float64) -> Iterator[tuple[slice, Array, Array]]:
        """By chunks of rows: their kernel values, and their squared distance to the nearest landmark."""
        right = [_right(points, dtype) for points in self.landmarks]
        for rows in ops.row_chunks(len(views), max(views.shape[1], len(self.present)), cells=2**22):
            part = views[rows]
            points = self._completed(self._coordinates(part), part.present)
            yield rows, *self._between([_left(own, dtype) for own in points], right)

    def _coordinates(self, views: Views) -> list[Block]:
        return [geometry(block) for geometry, block in zip(self.geometries, views.blocks.values(), strict=True)]

    def _between(self, left: Sequence[Block], right: Sequence[Block]) -> tuple[Array, Array]:
        """Kernel values, and each row's least squared distance over all views, from `_left` and `_right`."""
        n, m, dtype = left[0].shape[0], right[0].shape[0], left[0].dtype
        values, nearest = np.empty((n, m), dtype), np.empty(n)
        weights = self.view_weights.astype(dtype)
        shares = np.r_[weights / 2, 0.5].astype(dtype) if len(weights) > 1 else weights
        for rows in ops.row_chunks(n, len(shares) * m, cells=2**20):
            # A layer for each view, then one for all views together. A lone view's layer is both.
            layers = np.empty((len(shares), rows.stop - rows.start, m), dtype)
            for layer, first, second in zip(layers, left, right, strict=False):
                if sparse.issparse(first) or sparse.issparse(second):
                    layer[:] = _sparse_products(first[rows], second)
                else:
                    np.matmul(first[rows], second.T, out=layer)
            cells, own_values = layers.reshape(len(shares), -1), values[rows].reshape(-1)
            if len(weights) > 1:
                np.matmul(weights, cells[:-1], out=cells[-1])
            nearest[rows] = layers[-1].min(1).clip(0) / 3
            # Pieces that stay in the processor's cache through the kernel's several passes.
            for piece in ops.row_chunks(cells.shape[1], len(shares), _CACHED_CELLS):
                own_values[piece] = shares @ _matern(cells[:, piece], np.float32 if self.single else dtype)
        return values, nearest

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
            nearest = smallest(np.where(donors, distances[takers], np.inf), count)[0]
            cells = np.repeat(gaps[takers], count), nearest.ravel()
            means = sparse.csr_array((np.ones(nearest.size) / max(count, 1), cells), shape=(len(has), len(donors)))
            completed.append(sparse.diags_array(has, dtype=float) @ own + means @ landmarks)
        return completed


def _left(points: Block, dtype: type) -> Block:
    """Points with two more columns, so that one product with `_right` gives three times the squared distances."""
    return _widened(points, ops.squared_lengths(points.astype(np.float64, copy=False)), 1, dtype)


def _right(points: Block, dtype: type) -> Block:
    points = points.astype(np.float64, copy=False)
    return _widened(-6 * points, 3, 3 * ops.squared_lengths(points), dtype)


def _widened(points: Block, first: Array | float, second: Array | float, dtype: type) -> Block:
    columns = np.column_stack(np.broadcast_arrays(first, second)).clip(max=1e30)
    if sparse.issparse(points):
        return sparse.hstack([points, sparse.csr_array(columns)], "csr", dtype)
    return np.hstack([points, columns], dtype=dtype)


def _sparse_products(left: Block, right: Block) -> Array:
    """The two full columns go apart, since they would make the sparse product full."""
    return inner_products(left[:, :-2], right[:, :-2]) + ops.dense(left[:, -2:]) @ ops.dense(right[:, -2:]).T


def _matern(thrice_squared: Array, dtype: DTypeLike) -> Array:
    """Matern's kernel of smoothness 3/2, from three times the squared distances."""
    distances = np.abs(thrice_squared, dtype=dtype)
    np.sqrt(distances, out=distances)
    values = np.negative(distances)
    np.exp(values, out=values)
    distances += 1
    values *= distances
    return values


def _alignment(points: Block, codes: Array) -> float:
    """The covariance, over pairs of different rows, of the centred kernel with being of one class."""
    if len(codes) < 2:
        return 0.0
    points = points.astype(np.float64)
    values = _matern(3 * squared_distances(points, points), np.float32).astype(np.float64)
    targets = np.eye(codes.max() + 1)[codes]
    targets -= targets.mean(0)
    # The targets are centred, so centring the kernel changes only what its diagonal adds.
    diagonal = values.diagonal() - 2 * values.mean(0) + values.mean()
    return float((targets * (values @ targets - diagonal[:, None] * targets)).sum() / len(codes) ** 2)
