"""Maps from one view's raw rows to coordinates."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import linalg, sparse

from manyview.core import blocks as ops
from manyview.core.scaling import Scaler
from manyview.core.stored import stored
from manyview.core.types import Array, Block

# Variance under this share of the largest is rounding: the direction lies outside the view's rank.
RANK_TOLERANCE = 1e-11
_SPARSE_SHARE = 0.04
_MOST_MADE_DENSE = 2**22


class ViewMap(Protocol):
    def transform(self, block: Block, dtype: type) -> Block: ...


def compact(points: Block) -> Block:
    """The points in the storage that multiplies faster, except that a large sparse matrix stays sparse."""
    cells, filled = np.prod(points.shape), points.nnz if sparse.issparse(points) else np.count_nonzero(points != 0)
    if filled < _SPARSE_SHARE * cells:
        return ops.as_sparse(points)
    return ops.dense(points) if cells <= _MOST_MADE_DENSE else points


def inner_products(points: Block, landmarks: Block) -> Array:
    return ops.dense((ops.as_sparse(points) if sparse.issparse(landmarks) else points) @ landmarks.T)


def squared_distances(points: Block, landmarks: Block) -> Array:
    distances = inner_products(-2 * points, landmarks)
    distances += ops.squared_lengths(points)[:, None]
    distances += ops.squared_lengths(landmarks)
    return np.maximum(distances, 0, out=distances)


def mean_squared_distance(points: Block) -> float:
    if sparse.issparse(points):
        return 2 * max(0.0, float(ops.squared_lengths(points).mean() - (points.mean(axis=0) ** 2).sum()))
    return 2 * float(points.var(0).sum())


def orthonormaliser(gram: Array) -> tuple[Array, Array]:
    """Independent rows of a Gram matrix, and the weights W over them for which W' G W is the identity."""
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=RANK_TOLERANCE * gram.diagonal().max())
    if not rank:
        return np.zeros(1, int), np.zeros((1, 1))
    return pivots[:rank] - 1, np.triu(linalg.lapack.dtrtri(factor[:rank, :rank])[0])


@stored("classify.linear-map", scaler=Scaler, weights="float[_, _]")
@dataclass
class LinearMap:
    """Scaled rows times a matrix."""

    scaler: Scaler
    weights: Array

    def transform(self, block: Block, dtype: type = np.float64) -> Array:
        return self.scaler.transform(block, dtype) @ self.weights


@stored("classify.landmark-map", scaler=Scaler, landmarks="block[n, _]", weights="float[n, _]", bandwidth=(float, None))
@dataclass
class LandmarkMap:
    """Orthonormal coordinates in the span of some landmarks (Nystrom's map).

    The kernel is exp(-squared distance / bandwidth), or the inner product where there is no bandwidth.
    """

    scaler: Scaler
    landmarks: Block
    weights: Array
    bandwidth: float | None

    @classmethod
    def spanning(cls, scaler: Scaler, points: Block, relative_bandwidth: float | None = None) -> "LandmarkMap":
        """From scaled points. The bandwidth is given in their mean squared distance."""
        points, bandwidth = compact(points), None
        if relative_bandwidth is None:
            gram = inner_products(points, points)
        else:
            bandwidth = relative_bandwidth * mean_squared_distance(points) or 1.0
            gram = np.exp(squared_distances(points, points) / -bandwidth)
        kept, weights = orthonormaliser(gram)
        return cls(scaler, points[kept], weights, bandwidth)

    def transform(self, block: Block, dtype: type = np.float64) -> Array:
        points = self.scaler.transform(block, dtype)
        if self.bandwidth is None:
            return inner_products(points, self.landmarks) @ self.weights
        return np.exp(squared_distances(points, self.landmarks) / -self.bandwidth) @ self.weights


def followed_by(first: Scaler | LandmarkMap, weights: Array) -> LinearMap | LandmarkMap:
    """One map that does `first` and then multiplies by `weights`."""
    if isinstance(first, Scaler):
        return LinearMap(first, weights)
    if first.bandwidth is None:
        return LinearMap(first.scaler, first.landmarks.T @ (first.weights @ weights))
    return replace(first, weights=first.weights @ weights)


def output_width(to: Scaler | LandmarkMap) -> int:
    return len(to.factor) if isinstance(to, Scaler) else int(to.weights.shape[1])
