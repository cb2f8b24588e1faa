"""Find each row's nearest reference rows."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.threads import in_threads
from manyview.core.types import Array, Block

_FINE_GRID = 2.0**-16
# Wider rows lie far enough apart for a coarser grid, on which single precision is exact and takes half the time.
_WIDEST_IN_DOUBLE = 48
CHUNK_CELLS = 2**20
BUNDLE, _WIDEST_SORTED = 16, 128
_MOST_GATHERED = 20_000
_FAR = 1e37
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
            gathered = values.take(self.positions, axis=0).reshape(n, k, -1)
            return (self.weights[:, None] @ gathered).reshape(n, *values.shape[1:])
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
        # The points in steps of the grid, and their squared lengths. The rows beyond them fill the last bundle.
        self._table: Array = np.empty((-(-self.count // BUNDLE) * BUNDLE, width + 1), self.dtype)
        points = self._table[: self.count, :-1] = self._placed(references)
        self._table[: self.count, -1] = ops.squared_lengths(points)
        self._table[self.count :, :-1], self._table[self.count :, -1] = 0, _FAR

    def nearest(self, points: Array, k: int, apart: tuple[Array, Array] | None = None) -> Neighbours:
        """Return each row's k nearest references. If it may see fewer, its nearest is repeated, or else is at zero.

        Args:
            points: The rows to look up.
            k: How many to find, at most as many as there are references.
            apart: A label per row, and one per reference. A row does not see the references with its own label.
        """
        n, k = len(points), min(k, self.count)
        positions, found, lengths = np.empty((n, k), int), np.empty((n, k)), np.empty(n)
        order = None if apart is None else np.argsort(apart[0], kind="stable")

        def search(chunk: slice) -> None:
            rows = chunk if order is None else order[chunk]
            distances, lengths[rows] = self._distances(points[rows])
            if apart is not None:
                labels, starts = np.unique(apart[0][rows], return_index=True)
                for label, part in zip(labels, np.split(distances, starts[1:], axis=1), strict=True):
                    part[np.flatnonzero(apart[1] == label)] = _FAR
            positions[rows], found[rows] = smallest(distances.T, k)

        in_threads(search, ops.row_chunks(n, max(self._table.shape), CHUNK_CELLS))
        if apart is not None:
            lacking = found > _FAR / 2
            positions = np.minimum(np.where(lacking, positions[:, :1], positions), self.count - 1)
            found = np.where(lacking, np.where(lacking[:, :1], -np.inf, found[:, :1]), found)
        return self._in_units(positions, found, lengths)

    def _distances(self, points: Array) -> tuple[Array, Array]:
        """Return references x rows of squared distances less the rows' own squared lengths, and those lengths."""
        padded, lengths = self._padded(points)
        if not np.isnan(lengths.sum()):
            return self._table @ padded.T, lengths
        gaps = np.isnan(padded)
        padded[gaps], columns = 0, np.flatnonzero(gaps.any(0))
        # Further columns take the references' squares out again where a row has a gap.
        table = self._with_squares[np.r_[: padded.shape[1], padded.shape[1] + columns]].T
        return table @ np.hstack([padded, gaps[:, columns]]).T, ops.squared_lengths(padded[:, :-1]) / 4

    @cached_property
    def _with_squares(self) -> Array:
        """The table's columns, and then minus their squares, each as a row."""
        return np.ascontiguousarray(np.vstack([self._table.T, -np.square(self._table[:, :-1].T)]))

    def _padded(self, points: Array) -> tuple[Array, Array]:
        """Return what the table is multiplied by to give these rows' distances, and the rows' squared lengths."""
        placed, padded = self._placed(points), np.empty((len(points), self._table.shape[1]), self.dtype)
        np.multiply(placed, -2, out=padded[:, :-1])
        padded[:, -1] = 1
        return padded, ops.squared_lengths(placed)

    def _in_units(self, positions: Array, found: Array, lengths: Array) -> Neighbours:
        squared = np.maximum(np.add(found, lengths[:, None], dtype=float), 0)
        return Neighbours(positions, squared * (self.grid or 1) ** 2)

    def _placed(self, points: Block) -> Array:
        scaled = points * self._factors
        return scaled if self.grid is None else np.rint(scaled, out=scaled).astype(self.dtype, copy=False)


def smallest(distances: Array, k: int) -> tuple[Array, Array]:
    """Return the positions and the values of each row's k smallest distances, the smallest first.

    It is quickest where each column is contiguous.
    """
    n, width = distances.shape
    size = BUNDLE if width > _WIDEST_SORTED * k else BUNDLE // 2
    bundles = width // size
    cells, rows = np.ascontiguousarray(distances.T), np.arange(n)[:, None]
    if bundles > 2 * k and width % size == 0:
        # The k smallest lie in the k bundles with the smallest minima, and minima are far cheaper than a partition.
        best = _least(cells.reshape(size, bundles, n).min(0).T, np.arange(bundles), bundles, k)
        candidates = best.repeat(size, axis=1) + _bundle_steps(k, size, bundles)
        positions = _least(cells.take(candidates * n + rows), candidates, width, k)
    else:
        positions = _least(distances, np.arange(width), width, k)
    return positions, cells.take(positions * n + rows)


@lru_cache(maxsize=64)
def _bundle_steps(k: int, size: int, bundles: int) -> Array:
    return np.arange(k * size) % size * bundles


def _least(values: Array, positions: Array, count: int, k: int) -> Array:
    """Return the `positions`, which are below `count`, of each row's k least values.

    Each is written into its value's last bits, since sorting values is several times as fast as sorting indices.
    """
    # With such bits, zero would be subnormal and infinity NaN, and a sort may change either.
    keys, mask = np.add(values, 2.0**-900, dtype=float, order="C"), (1 << count.bit_length()) - 1
    bits = np.fmin(keys, 2.0**900, out=keys).view(np.int64)
    if values.dtype != np.float32:
        bits &= ~mask
    bits |= positions
    if keys.shape[1] > _WIDEST_SORTED:
        keys.partition(k - 1, axis=1)
        keys = keys[:, :k]
    keys.sort(axis=1)
    return keys[:, :k].view(np.int64) & mask
