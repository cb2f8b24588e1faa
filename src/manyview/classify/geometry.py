"""One view's coordinates for the default metric, in which near rows tend to share a class."""

import numpy as np
from scipy import sparse

from manyview.classify.maps import compact, mean_squared_distance
from manyview.classify.moments import class_means
from manyview.classify.wild_values import WildValues
from manyview.core import blocks as ops
from manyview.core.blocks import squared_lengths
from manyview.core.columns import ColumnStats
from manyview.core.scaling import Scaler
from manyview.core.stored import Added, stored
from manyview.core.types import Array, Block

_MOST_WHITENED_COLUMNS = 512
# A column that tells nothing by itself keeps this share of the mean weight, since it may matter with others.
_LEAST_RELEVANCE = 0.1


@stored(
    "classify.view-coordinates",
    scaler=Scaler,
    roots=bool,
    skewed="int[s]",
    floor="float[s]",
    root_mean="float[s]",
    root_std="float[s]",
    whitening=("float[d, d]", None),
    weights="float[d]",
    spread=float,
    wild=Added((WildValues, None), None),
)
class Geometry:
    """Scale; take roots of counts and skewed columns; damp what varies within classes; weigh columns by relevance.

    The mean squared distance between the rows that it was fitted on is then 1.
    """

    def __init__(self, block: Block, scaling: str):
        """Learn the scaling from all of a view's training rows."""
        stats = ColumnStats.of(block)
        self.scaler, self.roots = Scaler(block, scaling, stats), scaling == "auto"
        self.wild = WildValues.of(block, stats) if self.roots and self._is_dense and block.ndim == 2 else None
        if self.wild:
            self.scaler = Scaler(self.wild(block), self.scaler.kind)

    def fit_transform(self, block: Block, codes: Array) -> Block:
        """Learn from rows and their classes, and return the rows' coordinates."""
        points = self._scaled(block)
        self.skewed, self.floor, self.root_mean, self.root_std = _skewed_columns(points, self.roots and self._is_dense)
        points = self._rooted(points)
        self.whitening: Array | None = None
        if self._is_dense and points.shape[1] <= min(len(codes), _MOST_WHITENED_COLUMNS):
            self.whitening = _whitening(points, codes)
            points = points @ self.whitening
        self.weights = np.sqrt(_relevance(points, codes))
        points = self._weighted(points)
        self.spread = float(np.sqrt(mean_squared_distance(points))) or 1.0
        return points / self.spread

    def __call__(self, block: Block) -> Block:
        points = self._rooted(self._scaled(block))
        return self._weighted(points if self.whitening is None else points @ self.whitening) / self.spread

    @property
    def _is_dense(self) -> bool:
        return not self.scaler.keeps_sparse

    def _scaled(self, block: Block) -> Block:
        if self._is_dense:
            return self.scaler.transform(self.wild(block) if self.wild else block, np.float64)
        return self.scaler.transform(compact(ops.flat(block)), np.float64)

    def _rooted(self, points: Block) -> Block:
        if self.roots and self.scaler.kind == "unit":
            values = points.data if sparse.issparse(points) else points
            values[:] = _signed_root(values)
            return _unit_rows(points)
        if self.skewed.size:
            points[:, self.skewed] = (
                _signed_root(points[:, self.skewed] - self.floor) - self.root_mean
            ) / self.root_std
        return points

    def _weighted(self, points: Block) -> Block:
        points = points @ sparse.diags_array(self.weights) if sparse.issparse(points) else points * self.weights
        return _unit_rows(points) if self.scaler.kind == "unit" else points


def _signed_root(values: Array) -> Array:
    return np.copysign(np.sqrt(np.abs(values)), values)


def _unit_rows(points: Block) -> Block:
    lengths = np.sqrt(squared_lengths(points))
    return sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ points


def _skewed_columns(points: Block, wanted: bool) -> tuple[Array, Array, Array, Array]:
    """The columns that a root makes more symmetric; their minimum; and their roots' mean and deviation.

    Roots are taken from the minimum, so that a column's origin and unit do not matter.
    """
    points = points if wanted else np.empty((1, 0))
    floor = points.min(0)
    roots = np.sqrt(points - floor)
    # A root leaves a two-valued column as skewed as it was; the margin keeps rounding from deciding.
    # Rounding also makes a constant column look skewed.
    skewed = np.flatnonzero((np.abs(_skewness(roots)) < _skewness(points) - 0.01) & roots.any(0))
    return skewed, floor[skewed], roots.mean(0)[skewed], roots.std(0)[skewed]


def _skewness(points: Array) -> Array:
    centred = points - points.mean(0)
    squares = centred * centred
    return np.einsum("ij,ij->j", squares, centred) / len(points) / np.maximum(squares.mean(0), 1e-100) ** 1.5


def _whitening(points: Array, codes: Array) -> Array:
    """The inverse root of the within-class covariance, shrunk halfway to a sphere. It keeps each column's identity."""
    residuals = points - class_means(points, codes)[codes]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(codes))
    return (axes / np.sqrt(variances + max(variances.mean(), 1e-9))) @ axes.T


def _relevance(points: Block, codes: Array) -> Array:
    """The share of each column's variance that lies between classes, over the mean share."""
    shares, means = np.bincount(codes) / len(codes), class_means(points, codes)
    centre = shares @ means
    total = (points * points).mean(axis=0) - centre**2 if sparse.issparse(points) else points.var(0)
    varies = total > 1e-12 * total.max(initial=0)
    explained = np.divide(shares @ (means - centre) ** 2, total, out=np.zeros_like(total), where=varies)
    return _LEAST_RELEVANCE + explained / max(explained.sum() / max(varies.sum(), 1), 1e-9)
