"""Two ways to tell faults from the other rows' tail when nobody knows how many faults there are."""

import numpy as np
from scipy.special import expit, logit

from manyview.core.types import Array

# Faults are a minority.
MOST_FAULTS = 0.45
_TAIL_SHARE, _FEWEST_IN_TAIL = 0.1, 50
# Beyond a gap, the others' tail leaves less than this share of a thousand rows, or of all rows if they are more.
_BEYOND_A_GAP = 1e-4
_DOUBT = 10
_LEAST_PRIOR, _FIRST_PRIOR, _MOST_PRIOR, _STEPS = 0.002, 0.02, 0.1, 30


def stand_apart(levels: Array) -> Array:
    """Return a mask of the highest levels, if the tail of the next ones does not lead to so many up there.

    Each cut is tried, with an exponential tail fitted to the rows below it, so no number of faults can hide the gap.
    """
    ordered = np.sort(levels[np.isfinite(levels)])[::-1].astype(float)
    n = len(ordered)
    window = max(int(_TAIL_SHARE * n), min(_FEWEST_IN_TAIL, n // 2), 1)
    counts = np.arange(1, min(int(MOST_FAULTS * n), n - window - 1) + 1)
    sums, floor = np.r_[np.cumsum(ordered[::-1])[::-1], 0], ordered[counts + window]
    scale = np.maximum((sums[counts] - sums[counts + window]) / window - floor, 1e-12) * (1 + _DOUBT / window)
    expected = window * np.exp((floor - ordered[counts - 1]) / scale)
    is_gap = expected <= _BEYOND_A_GAP * max(n, 1000)
    # Under such a tail, the k-th step from the top is exponential with a k-th of its scale.
    is_gap &= counts * (ordered[counts - 1] - ordered[counts]) / scale > 3 + np.log(counts)
    # A tail made of a few values that repeat says nothing of what lies beyond it.
    distinct = np.cumsum(np.r_[0, np.diff(ordered) < -1e-6])
    passes = is_gap & (distinct[counts + window] - distinct[counts] > window / 4)
    if not passes.any():
        return np.zeros(len(levels), bool)
    return levels >= ordered[counts[passes][-1] - 1]


def posterior_odds(log_ratios: Array) -> Array:
    """Return each row's log odds of a fault from its log likelihood ratio, at the share of faults that those imply."""
    log_ratios, prior = np.nan_to_num(log_ratios, nan=-np.inf, neginf=-np.inf), _FIRST_PRIOR
    for _ in range(_STEPS):
        prior = np.clip(expit(log_ratios + logit(prior)).mean(), _LEAST_PRIOR, _MOST_PRIOR)
    return log_ratios + logit(prior)
