"""The Hilbert-Schmidt independence criterion."""

from typing import Any

import numpy as np
from scipy import sparse

from manyview.classify.maps import inner_products, mean_squared_distance, squared_distances
from manyview.core import blocks as ops
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.errors import InputError, unknown

_KERNELS = ("linear", "rbf")


def hsic(X: Any, Y: Any, kernel: str = "linear", normalize: bool = False) -> float:
    """tr(K H L H) / (n - 1)^2: how much two views of the same samples depend on each other, from 0 up.

    `linear` is FISH-MML's kernel. `rbf`, whose bandwidth is the view's mean squared distance, sees any dependence,
    in time that is quadratic in the rows. `normalize` gives a figure from 0 to 1: the centred kernel alignment.
    """
    if kernel not in _KERNELS:
        raise unknown("kernel", kernel, _KERNELS)
    views = Views({name: np.asarray(v)[:, None] if np.ndim(v) == 1 else v for name, v in (("X", X), ("Y", Y))})
    if len(views) < 2:
        raise InputError("HSIC takes at least two rows.")
    first, second = (_centred(block, name) for name, block in views.blocks.items())
    value = _trace(first, second, kernel)
    if not normalize:
        return value / (len(views) - 1) ** 2
    return value / (float(np.sqrt(_trace(first, first, kernel) * _trace(second, second, kernel))) or 1.0)


def _centred(block: Block, name: str) -> Block:
    if ops.has_nan(block):
        raise InputError(f"View {name!r} holds NaN: drop or fill those rows first.")
    block = ops.flat(block).astype(np.float64)
    return block if sparse.issparse(block) else block - block.mean(0)


def _trace(first: Block, second: Block, kernel: str) -> float:
    n = first.shape[0]
    if kernel == "linear" and first.shape[1] * second.shape[1] <= min(n**2, 2**24):
        cross = ops.dense(first.T @ second) - n * np.outer(first.mean(axis=0), second.mean(axis=0))
        return float((cross**2).sum())
    products, row_sums = 0.0, np.empty((2, n))
    for rows in ops.row_chunks(n, n):
        left, right = _gram_rows(first, rows, kernel), _gram_rows(second, rows, kernel)
        products += float(np.vdot(left, right))
        row_sums[:, rows] = left.sum(1), right.sum(1)
    return max(0.0, float(products - 2 * row_sums[0] @ row_sums[1] / n + row_sums.sum(1).prod() / n**2))


def _gram_rows(points: Block, rows: slice, kernel: str) -> Array:
    if kernel == "linear":
        return inner_products(points[rows], points)
    return np.exp(-squared_distances(points[rows], points) / (mean_squared_distance(points) or 1.0))
