"""The rows before each row of one sequence, whether they are in the same batch or were kept from an earlier one."""

import numpy as np

from manyview.core.types import Array
from manyview.extract.base import Memory

_BLOCK = 16
_UP_TO = np.tri(_BLOCK)


class Windows:
    """Sums over the rows before each row of a batch. No window reaches back across a break."""

    def __init__(self, joined: Array, starts: Array):
        self._positions, self._starts = np.arange(len(joined) - len(starts), len(joined)), starts
        known = joined == joined
        self._counts = None if known.all() else _running_total(known)
        self._sums = _running_total(joined if self._counts is None else np.where(known, joined, 0))

    def sums(self, nearest: int | Array, farthest: int | Array) -> Array:
        """Return rows x columns: the sum of the values from `nearest` to `farthest` rows back. 0 is the row itself.

        Arrays of lags, shaped windows x 1, give windows x rows x columns.
        """
        first, stop = self._edges(nearest, farthest)
        return _between(self._sums, first, stop)

    def means(self, nearest: int | Array, farthest: int | Array, whole: bool = False) -> Array:
        """Return the means of the windows of `sums`: NaN where one is empty, or is cut short and must be `whole`."""
        first, stop = self._edges(nearest, farthest)
        if whole:
            stop = np.where(first > self._positions - farthest, first, stop)
        counts = (stop - first)[..., None] if self._counts is None else _between(self._counts, first, stop)
        return _between(self._sums, first, stop) / np.where(counts > 0, counts, np.nan)

    def _edges(self, nearest: int | Array, farthest: int | Array) -> tuple[Array, Array]:
        first = np.maximum(self._positions - farthest, self._starts)
        return first, np.maximum(self._positions - nearest + 1, first)


class Past:
    """One batch's place in its sequence. It reads the end of the last batch from `memory`, and leaves its own there.

    Args:
        memory: What earlier batches of the sequence left. Each method keeps its part under the `name` it is given.
        breaks: A mask of the rows before which windows start anew, as after a gap in time.
    """

    def __init__(self, memory: Memory, breaks: Array):
        self.memory, self.breaks = memory, breaks

    def afresh(self) -> "Past":
        """Return the same batch with an empty memory, to go over training rows once more."""
        return Past({}, self.breaks)

    def windows(self, name: str, values: Array, reach: int) -> Windows:
        """Return windows over these values, which reach up to `reach` rows back."""
        tail = self.memory.get(name, values[:0])
        joined = np.concatenate([tail, values])
        starts = np.maximum.accumulate(self.breaks * np.arange(len(tail), len(joined)))
        self.memory[name] = joined[max(starts[-1], len(joined) - reach) :].copy()
        return Windows(joined, starts)

    def previous(self, name: str, values: Array) -> Array:
        """Return the last value that each column had before each row, across breaks and empty cells; NaN at first."""
        joined = np.concatenate([self.memory.get(name, np.full_like(values[:1], np.nan)), values])
        if (empty := joined != joined).any():
            joined = np.take_along_axis(joined, _latest(~empty), axis=0)
        self.memory[name] = joined[-1:].copy()
        return joined[:-1]

    def counts(self, name: str, counted: Array, restarts: Array, start: float = 0) -> Array:
        """Return rows x columns: how many rows were `counted` since the last of the `restarts`, or from `start`."""
        unbroken, span = ~restarts, 1
        counts = (counted & unbroken).astype(np.int32)
        # Each turn looks twice as far back. Most runs are short, and NumPy's own running sums are slow.
        while span < len(counts) and unbroken[span:].any():
            counts[span:] += counts[:-span] * unbroken[span:]
            unbroken[span:] &= unbroken[:-span].copy()
            span *= 2
        found = counts + unbroken * self.memory.get(name, float(start))
        self.memory[name] = found[-1:].copy()
        return found

    def runs(self, name: str, holds: Array) -> Array:
        """Return rows x columns: for how many rows on end, up to each row, a condition has held."""
        return self.counts(name, holds, ~holds)

    def blocks(self, name: str, length: int) -> Array:
        """Return the edges that cut the batch wherever the sequence has had a multiple of `length` rows.

        The first is 0. The last block ends with the batch, and is unfinished: it may have no row at all.
        """
        done, n = self.memory.get(name, 0), len(self.breaks)
        self.memory[name] = (done + n) % length
        return np.array([0, *range(length - done, n + 1, length), n])


def _latest(mask: Array) -> Array:
    return np.maximum.accumulate(mask * np.arange(len(mask))[:, None])


def _between(totals: Array, first: Array, stop: Array) -> Array:
    before = totals.take(first, axis=0)
    return np.subtract(totals.take(stop, axis=0), before, out=before)


def _running_total(values: Array) -> Array:
    """Return the sum of the rows before each, and of all. A product sums a block several times as fast as `cumsum`."""
    padded = np.zeros((len(values) // _BLOCK + 1, _BLOCK, values.shape[1]))
    padded.reshape(len(padded) * _BLOCK, -1)[1 : len(values) + 1] = values
    padded[1:, 0] += (_UP_TO[-1] @ padded[:-1]).cumsum(0)
    return (_UP_TO @ padded).reshape(len(padded) * _BLOCK, -1)
