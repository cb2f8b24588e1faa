"""Find each row's nearest reference rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.types import Array, Block

_FINE_GRID = 2.0**-16
# Wider rows lie far enough apart for a coarser grid, on which single precision is exact and takes half the time.
_WIDEST_IN_DOUBLE = 48
# Narrow rows' distances should stay in the processor's cache. Wide rows gain more from long products.
_CHUNK_CELLS = {np.float64: 2**17, np.float32: 2**19}
_BUNDLE = 16
_MOST_GATHERED = 20_000
_FAR = 1e30
# This many neighbours count in full in a mean. Those beyond count for less, the further off they are.
_QUORUM = 3


@dataclass
class Neighbours:
    """Per row, its neighbours' `positions` among the references and their `squared` distances, nearest first."""

    positions: Array
    squared: Array

    def mean(self, values: Array) -> Array:
        """Return the neighbours' weighted mean of `values`, which has one row per reference."""
        n, k = self.positions.shape
        if n * k * values.size // len(values) < _MOST_GATHERED:
            return (self.weights[:, None] @ values[self.positions].reshape(n, k, -1)).reshape(n, *values.shape[1:])
        parts = self.weights.ravel(), self.positions.ravel(), np.arange(0, n * k + 1, k)
        return sparse.csr_array(parts, (n, len(values))) @ values

    @cached_property
    def weights(self) -> Array:
        reach = self.squared[:, min(_QUORUM, self.squared.shape[1]) - 1, None] + _FINE_GRID**2
        weights = (reach / np.maximum(self.squared, reach)) ** 2
        return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


class NeighbourIndex:
    """An exact Euclidean search by matrix products. A NaN in a row that is looked up is left out of its distances.

    Args:
        references: Rows x columns, with no NaN.
        weights: What each column is multiplied by.
        on_grid: Round the points, which must be in units of about one deviation, to a grid on which the products are
            exact. Then a row gets the same neighbours and distances in any batch, ties included.
        coarse: Take the coarser grid even if the rows are narrow.
    """

    def __init__(self, references: Array, weights: Array | float = 1.0, *, on_grid: bool = True, coarse: bool = False):
        self.count, width = references.shape
        is_coarse = on_grid and (coarse or width > _WIDEST_IN_DOUBLE)
        self.dtype = np.float32 if is_coarse else np.float64
        self.grid = 2.0 ** np.ceil(np.log2(width) / 2 - 10) if is_coarse else _FINE_GRID if on_grid else None
        self._factors = np.asarray(weights / (self.grid or 1), self.dtype)
        points = self._placed(references)
        # A row with a 1 appended, times this table, gives its squared distances less its own squared length.
        self._table: Array = np.zeros((width + 1, -(-self.count // _BUNDLE) * _BUNDLE), self.dtype)
        self._table[:-1, : self.count] = -2 * points.T
        self._table[-1] = _FAR
        self._table[-1, : self.count] = ops.squared_lengths(points)

    def nearest(
        self, points: Array, k: int, apart: tuple[Array, Array] | None = None, before: Array | None = None
    ) -> Neighbours:
        """Return each row's k nearest references. If it may see fewer, its nearest is repeated, or else is at zero.

        Args:
            points: The rows to look up.
            k: How many to find, at most as many as there are references.
            apart: A label per row, and one per reference. A row does not see the references with its own label.
            before: A position per row. It sees only the references before that.
        """
        n, k = len(points), min(k, self.count)
        padded = np.ones((n, len(self._table)), self.dtype)
        padded[:, :-1] = self._placed(points)
        gaps = np.isnan(padded)
        if has_gaps := gaps.any():
            padded[gaps] = 0
        positions, squared = np.empty((n, k), int), np.empty((n, k))
        order = None if apart is None else np.argsort(apart[0], kind="stable")
        for chunk in ops.row_chunks(n, self._table.shape[1], cells=_CHUNK_CELLS[self.dtype]):
            rows = chunk if order is None else order[chunk]
            distances = padded[rows] @ self._table
            if has_gaps:
                gapped, columns = gaps[rows].any(1), np.flatnonzero(gaps[rows].any(0))
                distances[gapped] -= gaps[rows][gapped][:, columns] @ (self._table[columns] ** 2 / 4)
            if apart is not None:
                labels, starts = np.unique(apart[0][rows], return_index=True)
                for label, part in zip(labels, np.split(distances, starts[1:]), strict=True):
                    part[:, np.flatnonzero(apart[1] == label)] = _FAR
            if before is not None:
                first = max(int(before[rows].min()), 0)
                distances[:, first:][np.arange(first, distances.shape[1]) >= before[rows, None]] = _FAR
            positions[rows], squared[rows] = smallest(distances, k)
        squared = np.maximum(squared + ops.squared_lengths(padded[:, :-1])[:, None], 0)
        if apart is not None or before is not None:
            lacking = squared > _FAR / 2
            positions = np.minimum(np.where(lacking, positions[:, :1], positions), self.count - 1)
            squared = np.where(lacking, np.where(lacking[:, :1], 0, squared[:, :1]), squared)
        return Neighbours(positions, squared)

    def _placed(self, points: Block) -> Array:
        scaled = points * self._factors
        return scaled if self.grid is None else np.rint(scaled) * self.dtype(self.grid)


def smallest(distances: Array, k: int) -> tuple[Array, Array]:
    """Return the positions and the values of each row's k smallest distances, the smallest first."""
    (n, width), bundles = distances.shape, distances.shape[1] // _BUNDLE
    rows = np.arange(n)[:, None]
    if bundles > 4 * k and width % _BUNDLE == 0:
        # The k smallest lie in the k bundles with the smallest minima, and minima are far cheaper than a partition.
        best = distances.reshape(n, _BUNDLE, bundles).min(1).argpartition(k - 1, axis=1)[:, :k]
        candidates = (best[:, None, :] + bundles * np.arange(_BUNDLE)[:, None]).reshape(n, k * _BUNDLE)
        few = distances.take(candidates + rows * width)
        positions = candidates[rows, few.argpartition(k - 1, axis=1)[:, :k]]
    else:
        positions = distances.argpartition(k - 1, axis=1)[:, :k]
    positions = positions[rows, distances[rows, positions].argsort(1)]
    return positions, distances[rows, positions]
