"""Find the cells that are to blame. One wrong cell makes its relatives look wrong too, so each is hidden in turn."""

from collections.abc import Callable

import numpy as np

from manyview.core.types import Array
from manyview.detect.explanation import MOST_FINDINGS

# Log odds that are worth a mention.
_NOTABLE = 0.0
_SUSPECTS = 3
# Given some rows and a mask of their cells to hide, returns each cell's log odds of being wrong; -inf if hidden.
Judge = Callable[[Array, Array], Array]


def culprits(judge: Judge, odds: Array, n_numbers: int, leaning: Array) -> tuple[Array, Array, Array]:
    """Return the row and column of each cell to name, a row's likeliest first, and a mask of those that are faults.

    A row's fault is the cell without which the rest looks best. Then the rest is searched for another. The other
    cells named would each explain the row as well. `leaning` is added to the odds to choose among equal explanations.
    """
    rows, hidden = np.arange(len(odds)), np.zeros(odds.shape, bool)
    found = []
    for turn in range(MOST_FINDINGS):
        suspects, every = _suspects(odds, n_numbers), np.arange(len(rows))
        own = odds[every[:, None], suspects]
        strongest = own.max(1, keepdims=True)
        is_tried = (own > _NOTABLE) | ((own == strongest) & np.isfinite(own))
        after = np.full((*suspects.shape, odds.shape[1]), -np.inf, np.float32)
        which, place = np.nonzero(is_tried)
        if len(which):
            trial = hidden[rows[which]]
            trial[np.arange(len(which)), suspects[which, place]] = True
            after[which, place] = judge(rows[which], trial)
        unrest = np.where(is_tried, np.sqrt(np.maximum(after - _NOTABLE, 0)).sum(2), np.inf)
        is_equal = is_tried & (unrest <= unrest.min(1, keepdims=True) + 0.7)
        merit = np.where(
            is_equal, np.minimum(own, 5) + np.log1p(own.clip(0)) + leaning[rows[:, None], suspects], -np.inf
        )
        order = np.argsort(-merit, axis=1, kind="stable")
        best, is_found = order[:, 0], is_tried.any(1)
        goes_on = is_found & (after[every, best].max(1) > _NOTABLE + 1)
        for rank, places in enumerate(order.T[: MOST_FINDINGS - turn]):
            named = is_equal[every, places] & (~goes_on | (rank == 0))
            found.append((rows[named], suspects[every, places][named], np.full(named.sum(), rank == 0)))
        hidden[rows[is_found], suspects[every, best][is_found]] = True
        rows, odds = rows[goes_on], after[every, best][goes_on]
        if not len(rows):
            break
    return tuple(np.concatenate(parts) for parts in zip(*found, strict=True))  # type: ignore[return-value]


def _suspects(odds: Array, n_numbers: int) -> Array:
    """The strongest few of the numbers and of the categories, whose odds do not compare far out."""
    numbers, categories = (np.argsort(-part, axis=1, kind="stable") for part in np.hsplit(odds, [n_numbers]))
    return np.hstack([numbers[:, :_SUSPECTS], n_numbers + categories[:, :_SUSPECTS]])
