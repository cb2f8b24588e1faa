"""Recognise categories that arrive as one feature per value."""

from itertools import compress

import numpy as np

from manyview.core import blocks as ops
from manyview.core.columns import ColumnStats
from manyview.core.types import Array, Block

# Unrelated features would have been set together in at least this many rows, so their exclusion is no accident.
_FEWEST_CLASHES = 12
# Among more loose 0/1 features than this, such as words, some neighbours exclude each other by chance or by topic.
_MOST_LOOSE = 200


def one_hot_runs(block: Block, stats: ColumnStats) -> list[tuple[int, int]]:
    """Return the start and stop of each run of 0/1 features of which no row sets more than one."""
    binary = (stats.low == 0) & (stats.high <= 1) & np.isclose(stats.mean * stats.count, stats.nonzero)
    if np.count_nonzero(binary & (stats.nonzero > 0)) < 2:
        return []
    rows, columns = ops.as_sparse(block == 1).nonzero()
    clash = np.where(binary, -1, np.arange(len(binary)))  # The last earlier feature that is set in the same row.
    same_row = rows[1:] == rows[:-1]
    np.maximum.at(clash, columns[1:][same_row], columns[:-1][same_row])
    earliest, total = np.maximum.accumulate(clash + 1), np.r_[0, np.cumsum(stats.nonzero)]

    # First the runs that every row sets, since their ends are certain. Then those with a value left out.
    runs, free = [], binary.copy()
    starts = np.maximum(total.searchsorted(total[1:] - stats.count), earliest)
    for last in np.flatnonzero((total[1:] - total[starts] == stats.count) & (stats.nonzero > 0)):
        if free[starts[last] : last + 1].all():
            runs.append((int(starts[last]), int(last) + 1))
            free[starts[last] : last + 1] = False
    start, complete = 0, len(runs)
    for stop, (is_free, last_clash) in enumerate(zip([*free.tolist(), False], [*clash.tolist(), -1], strict=True)):
        if not is_free or last_clash >= start:
            if stop - start > 1:
                runs.append((start, stop))
            start = stop + (not is_free)
    pairs = np.r_[0, np.cumsum(stats.nonzero.astype(float) ** 2)]
    least = 2 * _FEWEST_CLASHES * block.shape[0]
    is_sure = [(total[b] - total[a]) ** 2 - (pairs[b] - pairs[a]) >= least for a, b in runs]
    loose = binary & (stats.nonzero > 0)
    for a, b in compress(runs, is_sure):
        loose[a:b] = False
    return sorted(compress(runs[:complete] if loose.sum() > _MOST_LOOSE else runs, is_sure))


def codes_of(run: Block) -> Array:
    """Return which feature each row sets: the width for none, one more for anything else, and NaN for a gap."""
    cells, width = ops.dense(run), run.shape[1]
    filled = np.count_nonzero(cells, axis=1)
    codes = np.where(filled == 0, width, np.where((filled == 1) & (cells.max(1) == 1), cells.argmax(1), width + 1))
    return np.where(np.isnan(cells).any(1), np.nan, codes)
