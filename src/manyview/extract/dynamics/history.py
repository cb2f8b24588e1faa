"""The rows before each row, whether they are in the same batch or were kept from an earlier one."""

from copy import copy

import numpy as np

from manyview.core.types import Array
from manyview.extract.base import Memory


class Windows:
    """Sums over the rows before each row of a batch. No window reaches past the start of the row's unbroken run."""

    def __init__(self, joined: Array, positions: Array, starts: Array):
        self._positions, self._starts = positions, starts
        known = joined == joined
        self._counts = None if known.all() else _running_total(known)
        self._sums = _running_total(joined if self._counts is None else np.where(known, joined, 0))

    def sums(self, nearest: int | Array, farthest: int | Array) -> Array:
        """Return rows x columns: the sum of the values from `nearest` to `farthest` rows back. 0 is the row itself.

        Arrays of lags, shaped windows x 1, give windows x rows x columns.
        """
        first, stop = self._edges(nearest, farthest)
        return self._sums[stop] - self._sums[first]

    def means(self, nearest: int | Array, farthest: int | Array, whole: bool = False) -> Array:
        """Return the means of the windows of `sums`: NaN where one is empty, or is cut short and must be `whole`."""
        first, stop = self._edges(nearest, farthest)
        if whole:
            stop = np.where(first > self._positions - farthest, first, stop)
        counts = (stop - first)[..., None] if self._counts is None else self._counts[stop] - self._counts[first]
        return (self._sums[stop] - self._sums[first]) / np.where(counts > 0, counts, np.nan)

    def _edges(self, nearest: int | Array, farthest: int | Array) -> tuple[Array, Array]:
        first = np.maximum(self._positions - farthest, self._starts)
        return first, np.maximum(self._positions - nearest + 1, first)


class History:
    """One batch's place in its sequences. It reads the ends of earlier batches from `memory`, and leaves its own.

    Args:
        sequences: Each sequence's key and number of rows. The batch holds one sequence after another.
        times: The rows' times, if they have any.
        longest_step: A longer pause, or as long a step back, breaks a sequence: its past is then forgotten.
        memory: What earlier batches left.
    """

    def __init__(self, sequences: dict[str, int], times: Array | None, longest_step: float | None, memory: Memory):
        self._kept = [memory.setdefault(key, {}) for key in sequences]
        self._sizes = np.array(list(sequences.values()))
        self._stops = np.cumsum(self._sizes)
        self._firsts = self._stops - self._sizes
        self.breaks = np.zeros(self._stops[-1], bool)
        if times is not None and longest_step is not None:
            self.breaks = abs(times - self.previous("time", times[:, None])[:, 0]) > longest_step
        self.breaks[self._firsts] |= [not kept.get("begun") for kept in self._kept]
        for kept in self._kept:
            kept["begun"] = True

    def afresh(self) -> "History":
        """Return the same training batch with an empty memory, to go over it once more."""
        again = copy(self)
        again._kept = [{} for _ in self._kept]
        return again

    def windows(self, name: str, values: Array, reach: int) -> Windows:
        """Return windows over these values, which reach up to `reach` rows back. `name` is their key in the memory."""
        tails = [kept.get(name, values[:0]) for kept in self._kept]
        if len(values) == 1:  # A live stream's usual case, with no positions to work out.
            joined = values if self.breaks[0] else np.concatenate([tails[0], values])
            self._kept[0][name] = joined[-reach:].copy()
            return Windows(joined, np.array([len(joined) - 1]), np.zeros(1, int))
        parts = zip(tails, self._firsts, self._stops, strict=True)
        joined = np.concatenate([part for tail, first, stop in parts for part in (tail, values[first:stop])])
        lengths = np.array([len(tail) for tail in tails])
        positions = np.arange(len(values)) + np.repeat(np.cumsum(lengths), self._sizes)
        starts = np.repeat(positions[self._firsts] - lengths, self._sizes)
        starts = np.maximum.accumulate(np.where(self.breaks, positions, starts))
        for kept, last in zip(self._kept, self._stops - 1, strict=True):
            kept[name] = joined[max(starts[last], positions[last] + 1 - reach) : positions[last] + 1].copy()
        return Windows(joined, positions, starts)

    def previous(self, name: str, values: Array) -> Array:
        """Return the row before each row in its sequence, across any break; NaN before the first."""
        before = np.concatenate([values[:1], values[:-1]])
        before[self._firsts] = self._last_rows(name, values.shape[1], np.nan)
        self._keep_last_rows(name, values)
        return before

    def runs(self, name: str, holds: Array) -> Array:
        """Return rows x columns: for how many rows on end, up to each row, a condition has held."""
        rows = np.arange(len(holds))[:, None]
        # A run is counted from the last row at which the condition failed, or the sequence began or broke.
        restarts = ~holds | self.breaks[:, None]
        carried = np.where(holds, 1.0, 0)
        carried[self._firsts] += np.where(restarts[self._firsts], 0, self._last_rows(name, holds.shape[1], 0))
        restarts[self._firsts] = True
        since = np.maximum.accumulate(np.where(restarts, rows, 0))
        lengths = rows - since + carried[since, np.arange(holds.shape[1])]
        self._keep_last_rows(name, lengths)
        return lengths

    def _last_rows(self, name: str, width: int, default: float) -> Array:
        return np.array([kept[name] if name in kept else np.full(width, default) for kept in self._kept])

    def _keep_last_rows(self, name: str, values: Array) -> None:
        for kept, last in zip(self._kept, self._stops - 1, strict=True):
            kept[name] = values[last].copy()


def _running_total(values: Array) -> Array:
    total = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, dtype=float, out=total[1:])
    return total
