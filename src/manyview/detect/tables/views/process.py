"""How new a point is: the deviation that a Gaussian process keeps there after seeing the landmarks."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.positive_definite import Cholesky, inverse_factor
from manyview.core.stored import stored
from manyview.core.types import Array, Block

_NEIGHBOURS = 10
_PANEL = 128


@stored("detect.novelty-process", landmarks="block[n, d]", width=float, noise=float)
class GaussianProcess:
    """A Gaussian process with a Gaussian kernel on normal points, the landmarks. Only those are stored."""

    noise = 0.1

    def __init__(self, landmarks: Block, width: float | None = None):
        self.landmarks = landmarks
        self.width = width or self._kernel_width()

    def distances(self, points: Block) -> Array:
        """Squared distances, points x landmarks."""
        transposed, lengths = self._transposed
        distances = ops.dense(points @ transposed)
        distances += lengths
        distances += ops.squared_lengths(points)[:, None]
        return distances

    def novelty(self, points: Block) -> tuple[Array, Array]:
        """Each point's novelty, and its kernel values."""
        distances = self.distances(points)
        nearest = distances.min(1)
        kernel = self._kernel(distances)
        return self._novelty(ops.squared_lengths(self._whitened(kernel)), nearest), kernel

    def held_out(self, points: Block, stretch: Array, landmark_stretch: Array) -> tuple[Array, Array]:
        """Each point's novelty and its whitened kernel values, had the landmarks of its stretch never been seen.

        Removing landmarks from a fitted process is a projection, so nothing is fitted again.
        """
        parts = [(_run_or_rows(stretch == label), landmark_stretch == label) for label in np.unique(landmark_stretch)]
        distances = self.distances(points)
        for rows, unseen in parts:
            distances[rows if isinstance(rows, slice) else rows[:, None], np.flatnonzero(unseen)] = np.inf
        nearest = np.nan_to_num(distances.min(1), posinf=0)
        features = self._whitened(self._kernel(distances))
        for rows, unseen in parts:
            removed = self._whitener[unseen]
            features[rows] -= features[rows] @ removed.T @ np.linalg.inv(removed @ removed.T) @ removed
        return self._novelty(ops.squared_lengths(features), nearest), features

    def regression(self, targets: Array) -> tuple[Array, Array]:
        """Coefficients that predict the landmarks' targets from kernel values, and from whitened ones."""
        whitened = self._whitener.T @ targets
        return self._whitener @ whitened, whitened

    def regression_on(self, points: Block, targets: Array, usable: Array, fold: Array) -> tuple[Array, Array]:
        """Coefficients that predict the `usable` points' targets from kernel values, and held-out predictions."""
        order = np.argsort(fold, kind="stable")
        features, targets = self._whitened(self._kernel(self.distances(points[order]))), targets[order]
        edges = np.flatnonzero(np.diff(fold[order], prepend=-1, append=-1))
        folds = [slice(start, stop) for start, stop in pairwise(edges)]
        used = features if usable.all() else features * usable[order, None]
        grams, products = (
            [used[rows].T @ used[rows] for rows in folds],
            [used[rows].T @ targets[rows] for rows in folds],
        )
        gram, product = sum(grams) + self.noise * np.eye(features.shape[1], dtype=features.dtype), sum(products)
        predictions, mean = np.empty_like(targets), np.zeros_like(product)
        for rows, own_gram, own_product in zip(folds, grams, products, strict=True):
            weights = Cholesky(gram - own_gram).solve(product - own_product).astype(features.dtype)
            predictions[order[rows]] = features[rows] @ weights
            mean += weights / len(folds)
        return self._whitener @ mean, predictions

    @cached_property
    def gram(self) -> Array:
        return self._kernel(self.distances(self.landmarks))

    def _kernel_width(self) -> float:
        """Three mean squared distances, or less where the points are so dense that finer structure shows."""
        count = self.landmarks.shape[0]
        ordered = np.sort(self.distances(self.landmarks[:: count // 256 + 1]), axis=1)
        far, near = np.median(ordered[:, [count * 3 // 4, min(_NEIGHBOURS, count - 1)]], axis=0)
        if far > 1e-4 * np.median(self._transposed[1]):  # Else most landmarks coincide, but for rounding.
            ordered = np.minimum(ordered, 30 * far)  # A stray landmark must not set the scale.
        mean = float(ordered.mean())
        return float(np.clip(30 * near, mean / 10, 3 * mean)) if mean > 1e-12 else 1.0

    def _kernel(self, distances: Array) -> Array:
        """Overwrites the distances. The floor keeps clear of subnormal numbers, which are slow."""
        distances *= -1 / self.width
        return np.exp(distances.clip(-20, 0, out=distances), out=distances)

    def _whitened(self, kernel: Array) -> Array:
        whitened = np.empty_like(kernel)
        for start, stop, panel in self._panels:
            np.matmul(kernel[:, :stop], panel, out=whitened[:, start:stop])
        return whitened

    def _novelty(self, explained: Array, nearest: Array) -> Array:
        # The variance stops at 1 beyond the kernel's reach, and there the distance keeps the order.
        variance = np.maximum(1 - explained.astype(float), 0) + 1e-3
        return np.sqrt(variance * np.maximum(nearest / self.width, 1))

    @cached_property
    def _transposed(self) -> tuple[Block, Array]:
        transposed = -2 * self.landmarks.T
        if sparse.issparse(transposed):
            is_full = transposed.nnz > 0.03 * np.prod(transposed.shape)
            transposed = transposed.toarray(order="C") if is_full else transposed.tocsr()
        return transposed, ops.squared_lengths(self.landmarks)

    @cached_property
    def _whitener(self) -> Array:
        # Distances again in double precision: a far landmark's rounding could leave the kernel indefinite.
        gram = self.gram if self.gram.dtype == float else GaussianProcess(self.landmarks.astype(float), self.width).gram
        return inverse_factor(gram + self.noise * np.eye(len(gram))).astype(self.gram.dtype)

    @cached_property
    def _panels(self) -> list[tuple[int, int, Array]]:
        """The whitener in strips of columns, without the zeros under each: nearly half the work."""
        edges = [*range(0, len(self._whitener), _PANEL), len(self._whitener)]
        return [(a, b, np.ascontiguousarray(self._whitener[:b, a:b])) for a, b in pairwise(edges)]


def _run_or_rows(mask: Array) -> slice | Array:
    """A slice, where one will do, spares a copy."""
    rows = np.flatnonzero(mask)
    return slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] < len(rows) else rows


def centred(gram: Array) -> Array:
    means = gram.mean(0)
    return gram - means - (means - means.mean())[:, None]
