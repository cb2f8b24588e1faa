"""Ridge regression."""

import numpy as np
from scipy import sparse

from manyview.core.positive_definite import Cholesky
from manyview.core.types import Array, Block

_WIDEST_SOLVED = 1024
_STEPS = 12


def solve_ridge(lower: Array, ridge: Array | float, targets: Array) -> Array:
    """Solve with a symmetric matrix, given by its lower triangle and overwritten, plus `ridge` on the diagonal."""
    lower[np.diag_indices_from(lower)] += ridge
    return Cholesky(lower).solve(targets)


def ridge_regression(block: Block, targets: Array, ridge: float) -> tuple[Array, Array]:
    """Return weights and offsets, in single precision: `block @ weights - offsets` predicts the centred targets.

    A sparse or very wide block is solved roughly, by a few steps of conjugate gradients.
    """
    (n, width), targets = block.shape, targets - targets.mean(0)
    mean = np.asarray(block.mean(0), np.float32)
    if width <= _WIDEST_SOLVED and not sparse.issparse(block):
        centred = block - mean
        weights = solve_ridge((centred.T @ centred).astype(float), ridge, centred.T @ targets).astype(np.float32)
        return weights, mean @ weights

    from scipy.sparse.linalg import LinearOperator, cg  # Slow to import, and seldom needed.

    def times_kernel(flat: Array) -> Array:
        duals = flat.reshape(n, -1)  # Their columns sum to zero, as the targets' do.
        products = block @ (block.T @ duals)
        return (products - products.mean(0) + np.float32(ridge) * duals).ravel()

    kernel = LinearOperator((targets.size, targets.size), times_kernel, dtype=np.float32)
    weights = block.T @ cg(kernel, targets.ravel(), rtol=0.02, maxiter=_STEPS)[0].reshape(n, -1)
    return weights, mean @ weights
