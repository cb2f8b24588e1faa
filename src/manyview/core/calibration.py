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


@stored("core.calibration", scores="float[n]")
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


def discoveries(p_values: Array, rate: float) -> Array:
    """Benjamini and Hochberg's rule: which samples to flag so that about `rate` of the flags, at most, are false."""
    check_rate(rate, "false-discovery rate")
    ordered = np.sort(p_values)
    passing = ordered[ordered <= rate * np.arange(1, len(ordered) + 1) / len(ordered)]
    return p_values <= (passing[-1] if len(passing) else -1)
