"""Find the nearest reference rows."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.types import Array

# On this grid double precision is exact, so ties fall the same way whatever rows are scored together.
_GRID = 2.0**-16
_BUNDLE = 16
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
        reach = self.squared[:, min(_QUORUM, self.squared.shape[1]) - 1, None] + _GRID**2
        weights = (reach / np.maximum(self.squared, reach)) ** 2
        self.weights = weights / weights.sum(1, keepdims=True)

    def mean(self, values: Array) -> Array:
        """Return the neighbours' weighted mean of `values`, which has one row per reference."""
        n, k = self.positions.shape
        parts = self.weights.ravel().astype(values.dtype), self.positions.ravel(), np.arange(0, n * k + 1, k)
        return sparse.csr_array(parts, (n, self.n_references)) @ values


class Index:
    """An exact search by matrix products. Columns are multiplied by `weights`, and a gap in a row is left out."""

    def __init__(self, references: Array, weights: Array):
        self.weights, self.count = weights, len(references)
        points = self._on_grid(references)
        self.table = np.zeros((points.shape[1] + 1, -(-self.count // _BUNDLE) * _BUNDLE))
        self.table[:-1, : self.count] = -2 * points.T
        self.table[-1] = _FAR
        self.table[-1, : self.count] = ops.squared_lengths(points)

    def nearest(self, points: Array, k: int, stretches: tuple[Array, Array] | None = None) -> Near:
        """Return the k nearest. `stretches` are the rows' and the references': a row is not shown its own."""
        k = min(k, self.count)
        points = self._on_grid(points)
        gaps = np.isnan(points)
        padded = np.ones((len(points), len(self.table)))
        padded[:, :-1] = np.where(gaps, 0, points)
        positions, squared = np.empty((len(points), k), int), np.empty((len(points), k))
        order = np.arange(len(points)) if stretches is None else np.argsort(stretches[0], kind="stable")
        for chunk in ops.row_chunks(len(points), self.table.shape[1], cells=2**18):
            rows = order[chunk]
            distances = padded[rows] @ self.table
            if (gapped := gaps[rows].any(1)).any():
                columns = np.flatnonzero(gaps[rows].any(0))
                distances[gapped] -= gaps[rows[gapped]][:, columns] @ (self.table[columns] ** 2 / 4)
            if stretches is not None:
                labels, starts = np.unique(stretches[0][rows], return_index=True)
                for label, part in zip(labels, np.split(distances, starts[1:]), strict=True):
                    part[:, np.flatnonzero(stretches[1] == label)] = _FAR
            positions[rows], squared[rows] = _smallest(distances, k)
        squared = np.maximum(squared + ops.squared_lengths(padded[:, :-1])[:, None], 0)
        # A neighbour that is none, where there are too few, repeats the nearest.
        lacking = squared > _FAR / 2
        positions = np.minimum(np.where(lacking, positions[:, :1], positions), self.count - 1)
        return Near(positions, np.where(lacking, np.where(lacking[:, :1], 0, squared[:, :1]), squared), self.count)

    def _on_grid(self, points: Array) -> Array:
        return np.rint(points * (self.weights / _GRID)) * _GRID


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
