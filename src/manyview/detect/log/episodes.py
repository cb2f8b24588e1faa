"""Find the few long upsets in a training log, which must not set the threshold for all of it."""

import numpy as np

from manyview.core.types import Array

_MOST = 3
_FEWEST_ROWS = 5
_SMALLEST_SHARE = 0.01


def episodes(scores: Array, groups: Array | None = None) -> Array:
    """Return a mask of the rows, which are in time order, of up to three long runs of gross scores.

    Upsets that keep coming are part of normal running, so any others stay.
    """
    if groups is not None:
        order = np.argsort(groups.astype(str), kind="stable")
        return episodes(scores[order])[np.argsort(order)]
    low, middle, raised = np.quantile(scores, [0.1, 0.5, 0.7])
    run = np.cumsum(scores <= raised) * (scores > raised) + (scores > raised)
    gross = np.bincount(run, scores > max(middle + 4 * (middle - low), 4.0))
    gross[0] = 0
    worst = np.argsort(-gross)[:_MOST]
    return np.isin(run, worst[gross[worst] >= max(_FEWEST_ROWS, _SMALLEST_SHARE * len(scores))])
