"""Rolling features, from a row and the rows before it."""

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError

LONGEST_WINDOW = 100_000
STATISTICS = ("mean", "std")


class Windows:
    """Remembers the last rows of each sequence, so that a log may come in batches."""

    def __init__(self, length: int):
        if not isinstance(length, int | np.integer) or not 2 <= length <= LONGEST_WINDOW:
            raise InputError(f"`window` takes a number of rows from 2 to {LONGEST_WINDOW:,}, not {length!r}.")
        self.length = length
        self._tails: dict[int, Array] = {}

    def advance(self, values: Array, sequences: Array) -> Array:
        """Rows x statistics x columns, for rows in time order. NaN until a sequence has filled a window."""
        if (sequences == sequences[0]).all():
            return self._advance_one(values, sequences[0])
        rolled = np.empty((len(values), len(STATISTICS), values.shape[1]))
        order = np.argsort(sequences, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(sequences[order])) + 1):
            rolled[rows] = self._advance_one(values[rows], sequences[rows[0]])
        return rolled

    def _advance_one(self, values: Array, sequence: int) -> Array:
        history = np.concatenate([self._tails[sequence], values]) if sequence in self._tails else values
        self._tails[sequence] = history[1 - self.length :].copy(order="F")
        return _statistics(history, self.length)[-len(values) :]


def _statistics(values: Array, length: int) -> Array:
    rolled = np.full((len(values), len(STATISTICS), values.shape[1]), np.nan, order="F")
    if len(values) < length:
        return rolled
    for j, column in enumerate(values.T):
        known = ~np.isnan(column)
        if not known.any():
            continue
        # Measuring from a typical value keeps a large offset from cancelling the variance.
        centre = np.median(column[np.flatnonzero(known)[:101]])
        deviations = np.clip(column - centre, -1e150, 1e150)
        deviations[~known] = 0
        count = length if known.all() else np.maximum(_window_sums(known, length), 1)
        mean, square = _window_sums(deviations, length) / count, _window_sums(deviations**2, length) / count
        variance = square - mean**2
        rolled[length - 1 :, 0, j] = centre + mean
        rolled[length - 1 :, 1, j] = np.sqrt(np.where(variance > 1e-12 * square, variance, 0))
        rolled[~known, :, j] = np.nan
    return rolled


def _window_sums(values: Array, length: int) -> Array:
    """The sum of every full window: the end of one block plus the start of the next.

    Unlike differences of a running total, this leaves no trace of a huge value once it has left the window.
    """
    blocks = np.zeros((len(values) // length + 1, length))
    blocks.ravel()[: len(values)] = values
    ends = np.cumsum(blocks[:-1, ::-1], axis=1)[:, ::-1]
    ends[:, 1:] += np.cumsum(blocks[1:, :-1], axis=1)
    return ends.ravel()[: len(values) - length + 1]
