"""Solve and invert positive definite matrices with NumPy alone.

SciPy has these, but on a thread pool of its own, and on everyday sizes switching pools costs more than the work.
"""

import numpy as np

from manyview.core.types import Array

_SMALLEST_HALF = 24
_STRIP = 128


def inverse_factor(covariance: Array) -> Array:
    """Return the upper triangular W for which W W' is the inverse. Only the lower triangle is read."""
    half = len(covariance) // 2
    if half < _SMALLEST_HALF:
        return np.linalg.inv(np.linalg.cholesky(covariance).T)
    factor = np.zeros_like(covariance)
    first = factor[:half, :half] = inverse_factor(covariance[:half, :half])
    link = first.T @ covariance[half:, :half].T
    second = factor[half:, half:] = inverse_factor(covariance[half:, half:] - link.T @ link)
    factor[:half, half:] = -first @ (link @ second)
    return factor


def solved(matrix: Array, targets: Array) -> Array:
    """Return the inverse of the matrix times the targets. Only the lower triangle is read, and it is overwritten."""
    strips, roots, found = [slice(i, i + _STRIP) for i in range(0, len(matrix), _STRIP)], [], targets.astype(float)
    # Cholesky's factor takes the matrix's place, a strip of columns at a time.
    for own in strips:
        done = matrix[own.start :, : own.start]
        rest = matrix[own.start :, own] - done @ done[:_STRIP].T
        roots.append(inverse_factor(rest[:_STRIP]))
        matrix[own.stop :, own] = rest[_STRIP:] @ roots[-1]
        found[own] = roots[-1].T @ (found[own] - done[:_STRIP] @ found[: own.start])
    for own, root in zip(strips[::-1], roots[::-1], strict=True):
        found[own] = root @ (found[own] - matrix[own.stop :, own].T @ found[own.stop :])
    return found
