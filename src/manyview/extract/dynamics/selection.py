"""Which of a log's training readings to learn from."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from manyview.core.calibration import evenly_spaced
from manyview.core.types import Array

_MOST_CELLS, _MOST_ROWS, _FEWEST_ROWS = 1_500_000, 60_000, 4_000
_BLOCK = 500
_SPIKE_WINDOW = 5
_FEWEST_INTERVALS = 5


def spikes(column: Array) -> Array:
    """Return a mask of the rare readings that lie far outside the column's range, for a row or two, at odd times."""
    found, known = np.zeros(len(column), bool), column[column == column]
    if len(known) < _SPIKE_WINDOW:
        return found
    low, high = np.quantile(known, [0.01, 0.99])
    if low < high and (far := (column < 2 * low - high) | (column > 2 * high - low)).any():
        around = sliding_window_view(np.pad(far, _SPIKE_WINDOW // 2), _SPIKE_WINDOW)[far]
        found[far] = around.sum(1) <= _SPIKE_WINDOW // 2
    return found & (not recur_regularly(np.flatnonzero(found)))


def recur_regularly(rows: Array) -> bool:
    """Return whether these ascending rows, alone or in runs, come at a steady interval, as a signal's pulses do."""
    intervals = np.diff(rows[np.diff(rows, prepend=-2) > 1])
    if len(intervals) < _FEWEST_INTERVALS:
        return False
    return bool((abs(intervals / np.median(intervals) - 1) < 0.15).mean() > 0.7)


def blocks_to_learn(values: Array) -> Array:
    """Return the positions of all the rows or, for a long log, of blocks of them.

    Most blocks are evenly spaced. The rest are those least like any taken so far, so that a single stop is not missed.
    """
    most = int(np.clip(_MOST_CELLS // values.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    if len(values) <= most:
        return np.arange(len(values))
    starts, count = np.arange(0, len(values), _BLOCK), most // _BLOCK
    means = np.add.reduceat(np.nan_to_num(values), starts) / np.diff(starts, append=len(values))[:, None]
    taken, distances = np.zeros(len(starts), bool), np.full(len(starts), np.inf)
    even = evenly_spaced(len(starts), 3 * count // 4)
    for i in range(count):
        block = even[i] if i < len(even) else distances.argmax()
        taken[block], distances = True, np.minimum(distances, ((means - means[block]) ** 2).sum(1))
    return np.flatnonzero(np.repeat(taken, _BLOCK)[: len(values)])
