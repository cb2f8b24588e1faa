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


class Cholesky:
    """A matrix as L L', in its own precision. Only its lower triangle is read, and L takes its place."""

    def __init__(self, matrix: Array):
        self.lower = matrix
        # Each strip of columns, and the transposed inverse of its part of L's diagonal.
        self.strips: list[tuple[slice, Array]] = []
        for start in range(0, len(matrix), _STRIP):
            own, done = slice(start, start + _STRIP), matrix[start:, :start]
            rest = matrix[start:, own] - done @ done[:_STRIP].T
            root = inverse_factor(rest[:_STRIP])
            matrix[own.stop :, own] = rest[_STRIP:] @ root
            self.strips.append((own, root))

    def solve(self, targets: Array) -> Array:
        """Return the inverse of the matrix times the targets."""
        found = self._forward(targets.astype(self.lower.dtype), 0)
        for own, root in self.strips[::-1]:
            found[own] = root @ (found[own] - self.lower[own.stop :, own].T @ found[own.stop :])
        return found.astype(float, copy=False)

    def inverse_among(self, rows: Array) -> Array:
        """Return these rows and columns of the inverse. The later they stand, the less it costs."""
        start, units = rows.min() // _STRIP * _STRIP, np.zeros((len(self.lower), len(rows)), self.lower.dtype)
        units[rows, np.arange(len(rows))] = 1
        half = self._forward(units, start)[start:]
        return half.T @ half

    def _forward(self, found: Array, start: int) -> Array:
        """Multiply by the inverse of L, in place. The rows before `start` are zeros."""
        for own, root in self.strips[start // _STRIP :]:
            found[own] = root.T @ (found[own] - self.lower[own, start : own.start] @ found[start : own.start])
        return found


def inverse(matrix: Array) -> Array:
    """Return the inverse by halves, which is mostly products. Rounding may have left the matrix a little indefinite."""
    half = len(matrix) // 2
    if half < _SMALLEST_HALF:
        return np.linalg.inv(matrix)
    found, first = np.empty_like(matrix), inverse(matrix[:half, :half])
    link = first @ matrix[:half, half:]
    second = found[half:, half:] = inverse(matrix[half:, half:] - matrix[half:, :half] @ link)
    across = found[:half, half:] = -link @ second
    found[half:, :half], found[:half, :half] = across.T, first - across @ link.T
    return found
