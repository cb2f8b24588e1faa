"""Turn scores into p-values and alarms, by comparing them with scores of held-out normal samples."""

import warnings
from math import ceil
from numbers import Real
from typing import Any

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.errors import InputError, unknown

CALIBRATIONS = ("auto", "kfold", "holdout")
MOST_HELD_OUT = 5000
NEVER = float(np.finfo(np.float64).max)
_FOLDS = 5
STRETCHES = 20
_HOLDOUT_FROM = 2000


class TooFewRowsWarning(UserWarning):
    """There are too few normal rows to flag anything at the rate asked for."""


def check_rate(rate: Any, name: str = "false-alarm rate") -> None:
    if not isinstance(rate, Real) or not 0 < float(rate) < 1:
        raise InputError(f"The {name} must lie between 0 and 1, such as 0.05, not {rate!r}.")


def fewest_rows(rate: float) -> int:
    """How many held-out rows it takes to flag anything at this rate."""
    return ceil(1 / rate - 1e-9) - 1


def check_calibration(calibration: Any) -> None:
    if calibration is not None and calibration not in CALIBRATIONS:
        raise unknown("calibration", calibration, [*CALIBRATIONS, None])


@stored("core")
class Calibrator:
    """Conformal p-values. Higher scores are stranger."""

    def __init__(self, held_out_scores: Array):
        scores = np.sort(np.asarray(held_out_scores, np.float64))
        # Evenly spaced ranks stand for the rest, so that a model does not grow with its data.
        self.scores = scores[evenly_spaced(len(scores), 4 * MOST_HELD_OUT)]

    def p_values(self, scores: Array) -> Array:
        n = len(self.scores)
        return (n + 1 - np.searchsorted(self.scores, scores, side="left")) / (n + 1)

    def threshold(self, rate: float) -> float:
        """A score is above this exactly where its p-value is at most `rate`; `NEVER` if there are too few rows."""
        check_rate(rate)
        n = len(self.scores)
        rank = int(np.searchsorted(np.arange(1, n + 1) / (n + 1), rate, side="right"))
        return float(self.scores[n - rank]) if rank else NEVER

    def warn_if_too_few(self, rate: float) -> None:
        if self.threshold(rate) == NEVER:
            warnings.warn(
                f"A false-alarm rate of {rate:g} takes at least {fewest_rows(rate)} held-out normal rows, "
                f"but there are {len(self.scores)}, so nothing will be flagged.",
                TooFewRowsWarning,
                stacklevel=3,
            )


def evenly_spaced(n: int, most: int) -> Array:
    """Up to `most` of the indices below n, with the first and the last."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(int)


def group_codes(groups: Any, n: int) -> Array:
    """Number the groups from 0, in the order in which they first appear."""
    groups = np.asarray(groups)
    if groups.shape != (n,):
        raise InputError(f"groups must have one value for each of the {n} rows, but its shape is {groups.shape}.")
    _, first, codes = np.unique(groups.astype(str), return_index=True, return_inverse=True)
    if len(first) < 2:
        raise InputError("Calibration holds whole groups out, so it takes at least two groups.")
    return np.argsort(np.argsort(first))[codes]


def stretches(n: int, groups: Any = None, count: int = STRETCHES) -> Array:
    """Number the rows by the stretch that they are held out with.

    Stretches are contiguous, because neighbours in time resemble each other and would leak. There are many,
    so that a file sorted by operating mode does not lose a whole mode at once. A group is never split.
    """
    codes = np.arange(n) if groups is None else group_codes(groups, n)
    sizes = np.bincount(codes)
    stretch_of_group = (np.cumsum(sizes) - sizes) * count // n
    stretch_of_group[-1] = max(stretch_of_group[-1], 1)
    return np.unique(stretch_of_group, return_inverse=True)[1][codes]


def held_out_folds(n: int, groups: Any = None, calibration: str = "auto", count: int = STRETCHES) -> list[Array]:
    """Row masks to hold out in turn: several for few rows, and one for many."""
    check_calibration(calibration)
    fold = stretches(n, groups, count) % _FOLDS
    masks = [fold == k for k in range(fold.max() + 1)]
    if calibration == "kfold" or (calibration == "auto" and (n < _HOLDOUT_FROM or len(masks) < _FOLDS)):
        return masks
    return masks[-1:]


def discoveries(p_values: Array, rate: float) -> Array:
    """Benjamini and Hochberg's rule: which samples to flag so that about `rate` of the flags, at most, are false."""
    check_rate(rate, "false-discovery rate")
    ordered = np.sort(p_values)
    passing = ordered[ordered <= rate * np.arange(1, len(ordered) + 1) / len(ordered)]
    return p_values <= (passing[-1] if len(passing) else -1)
