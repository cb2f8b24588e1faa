"""Find the nearest reference rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.types import Array, Block

_FINEST = 2.0**-16
_WIDEST_IN_DOUBLE = 48
# Single precision takes half the time, but a coarser grid. It serves where rows lie this many steps of it apart.
_STEPS_APART, _PROBES = 32, 64
_BUNDLE = 16
_MOST_GATHERED = 20_000
_FAR = 1e30
# This many rows vouch for a place, however far off the next ones are.
_QUORUM = 3


@dataclass
class Near:
    """Per row, its neighbours' `positions` among the references and their `squared` distances, nearest first."""

    positions: Array
    squared: Array
    n_references: int

    def __post_init__(self) -> None:
        reach = self.squared[:, min(_QUORUM, self.squared.shape[1]) - 1, None] + _FINEST**2
        weights = (reach / np.maximum(self.squared, reach)) ** 2
        self.weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)

    def mean(self, values: Array) -> Array:
        """Return the neighbours' weighted mean of `values`, which has one row per reference."""
        n, k = self.positions.shape
        if n * k * values.size // len(values) < _MOST_GATHERED:
            return (self.weights[:, None] @ values[self.positions].reshape(n, k, -1)).reshape(n, *values.shape[1:])
        return self._matrix @ values

    @cached_property
    def _matrix(self) -> Block:
        n, k = self.positions.shape
        parts = self.weights.ravel(), self.positions.ravel(), np.arange(0, n * k + 1, k)
        return sparse.csr_array(parts, (n, self.n_references))


class Index:
    """An exact search by matrix products. Columns are multiplied by `weights`, and a gap in a row is left out.

    Points are rounded to a grid on which the products are exact, so ties fall the same way in any batch of rows.
    The grid is `coarse`, and the search in single precision, if that is asked for or the rows are wide.
    """

    def __init__(self, references: Array, weights: Array, coarse: bool = False):
        self.count, width = references.shape
        coarse = coarse or width > _WIDEST_IN_DOUBLE
        self.dtype = np.float32 if coarse else np.float64
        self.grid = _coarse_grid(width) if coarse else _FINEST
        self._steps = (weights / self.grid).astype(self.dtype)
        points = self._on_grid(references)
        self.table: Array = np.zeros((width + 1, -(-self.count // _BUNDLE) * _BUNDLE), self.dtype)
        self.table[:-1, : self.count] = -2 * points.T
        self.table[-1] = _FAR
        self.table[-1, : self.count] = ops.squared_lengths(points)

    def nearest(self, points: Array, k: int, stretches: tuple[Array, Array] | None = None) -> Near:
        """Return the k nearest. `stretches` are the rows' and the references': a row is not shown its own."""
        n, k = len(points), min(k, self.count)
        padded = np.ones((n, len(self.table)), self.dtype)
        padded[:, :-1] = self._on_grid(points)
        gaps = np.isnan(padded)
        if has_gaps := gaps.any():
            padded[gaps] = 0
        positions, squared = np.empty((n, k), int), np.empty((n, k))
        order = None if stretches is None else np.argsort(stretches[0], kind="stable")
        for chunk in ops.row_chunks(n, self.table.shape[1], cells=2**19):
            rows = chunk if order is None else order[chunk]
            distances = padded[rows] @ self.table
            if has_gaps:
                gapped, columns = gaps[rows].any(1), np.flatnonzero(gaps[rows].any(0))
                distances[gapped] -= gaps[rows][gapped][:, columns] @ (self.table[columns] ** 2 / 4)
            if stretches is not None:
                labels, starts = np.unique(stretches[0][rows], return_index=True)
                for label, part in zip(labels, np.split(distances, starts[1:]), strict=True):
                    part[:, np.flatnonzero(stretches[1] == label)] = _FAR
            positions[rows], squared[rows] = _smallest(distances, k)
        squared = np.maximum(squared + (ops.squared_lengths(padded) - 1)[:, None], 0)
        if stretches is not None:
            # Where other stretches have too few rows, the nearest is repeated.
            lacking = squared > _FAR / 2
            positions = np.minimum(np.where(lacking, positions[:, :1], positions), self.count - 1)
            squared = np.where(lacking, np.where(lacking[:, :1], 0, squared[:, :1]), squared)
        return Near(positions, squared, self.count)

    def _on_grid(self, points: Array) -> Array:
        return np.rint(points * self._steps) * self.dtype(self.grid)


def suits_coarse_grid(points: Array) -> bool:
    """Return whether nine rows in ten lie many steps of that grid from the nearest other row."""
    probes = evenly_spaced(len(points), _PROBES)
    squared = ops.squared_lengths(points) - 2 * points[probes] @ points.T
    squared[np.arange(len(probes)), probes] = _FAR
    nearest = squared.min(1) + ops.squared_lengths(points[probes])
    return bool(np.quantile(nearest, 0.1) > (_STEPS_APART * _coarse_grid(points.shape[1])) ** 2)


def _coarse_grid(width: int) -> float:
    return float(2.0 ** np.ceil(np.log2(width) / 2 - 10))


def _smallest(distances: Array, k: int) -> tuple[Array, Array]:
    """The k smallest lie in the k bundles with the smallest minima, and minima are far cheaper than a partition."""
    n, bundles = len(distances), distances.shape[1] // _BUNDLE
    rows = np.arange(n)[:, None]
    if bundles > 4 * k:
        best = distances.reshape(n, _BUNDLE, bundles).min(1).argpartition(k - 1, axis=1)[:, :k]
        candidates = (best[:, None, :] + bundles * np.arange(_BUNDLE)[:, None]).reshape(n, -1)
        few = distances.take(candidates + rows * distances.shape[1])
        positions = candidates[rows, few.argpartition(k - 1, axis=1)[:, :k]]
    else:
        positions = distances.argpartition(k - 1, axis=1)[:, :k]
    positions = positions[rows, distances[rows, positions].argsort(1)]
    return positions, distances[rows, positions]
