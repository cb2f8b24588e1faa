"""Turn scores into p-values and alarms, by comparing them with scores of held-out normal samples."""

import warnings
from math import ceil
from numbers import Real
from typing import Any

import numpy as np

from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.errors import InputError, unknown

CALIBRATIONS = ("auto", "kfold", "holdout")
MOST_HELD_OUT = 5000
# The threshold of a detector that has too few held-out rows to flag anything.
NEVER = float(np.finfo(np.float64).max)
_FEWEST_FOR_A_TAIL = 100
# No tail is taken to fall faster than the fifth power of the score.
_LIGHTEST_TAIL = 0.2


class TooFewRowsWarning(UserWarning):
    """There are too few normal rows to flag anything at the rate asked for."""


def check_rate(rate: Any, name: str = "false-alarm rate") -> None:
    if not isinstance(rate, Real) or not 0 < float(rate) < 1:
        raise InputError(f"The {name} must lie between 0 and 1, such as 0.05, not {rate!r}.")


def fewest_rows(rate: float) -> int:
    """How many held-out rows it takes for this rate's threshold to be one of their scores."""
    return ceil(1 / rate - 1e-9) - 1


def fewest_rows_to_flag(rate: float) -> int:
    """How many held-out rows it takes to flag anything at this rate, with the help of an extrapolated tail."""
    return min(fewest_rows(rate), _FEWEST_FOR_A_TAIL)


def check_calibration(calibration: Any) -> None:
    if calibration is not None and calibration not in CALIBRATIONS:
        raise unknown("calibration", calibration, [*CALIBRATIONS, None])


@stored("core.calibration", scores="float[n]", tail_scale=Added(float, 0.0), tail_shape=Added(float, 0.0))
class Calibrator:
    """Conformal p-values. Higher scores are stranger.

    Beyond the highest of 100 or more held-out scores, the p-value goes on falling as a generalised Pareto tail does.
    With a `tail_scale` of zero it stays at 1 / (n + 1).
    """

    def __init__(self, held_out_scores: Array):
        scores = np.sort(np.asarray(held_out_scores, np.float64))
        # Evenly spaced ranks stand for the rest, so that a model does not grow with its data.
        self.scores = scores[evenly_spaced(len(scores), 4 * MOST_HELD_OUT)]
        self.tail_scale, self.tail_shape = _tail(self.scores) if len(scores) >= _FEWEST_FOR_A_TAIL else (0.0, 0.0)

    def p_values(self, scores: Array) -> Array:
        n = len(self.scores)
        p_values = (n + 1 - self.scores.searchsorted(scores)) / (n + 1)
        if not (self.tail_scale and np.count_nonzero(scores > self.scores[-1])):
            return p_values
        excess = np.fmax(scores - self.scores[-1], 0) / self.tail_scale
        return np.maximum(p_values * (1 + self.tail_shape * excess) ** (-1 / self.tail_shape), 1e-300)

    def threshold(self, rate: float) -> float:
        """A score is above this exactly where its p-value is at most `rate`; `NEVER` if there are too few rows."""
        check_rate(rate)
        n = len(self.scores)
        if rank := int(np.searchsorted(np.arange(1, n + 1) / (n + 1), rate, side="right")):
            return float(self.scores[n - rank])
        if not self.tail_scale:
            return NEVER
        return float(self.scores[-1] + self.tail_scale * ((rate * (n + 1)) ** -self.tail_shape - 1) / self.tail_shape)

    def warn_if_too_few(self, rate: float) -> None:
        if self.threshold(rate) == NEVER:
            warnings.warn(
                f"A false-alarm rate of {rate:g} takes at least {fewest_rows_to_flag(rate)} held-out normal rows, "
                f"but there are {len(self.scores)}, so nothing will be flagged.",
                TooFewRowsWarning,
                stacklevel=3,
            )


def _tail(scores: Array) -> tuple[float, float]:
    """Return the scale at the highest of the sorted scores, and the shape, by probability-weighted moments."""
    count = max(20, len(scores) // 50)
    excess = scores[-count:] - scores[-count - 1]
    mean, weighted = excess.mean(), excess @ np.linspace(1, 0, count) / count
    if not 0 < mean < np.inf:
        return float(scores.std()) if mean == 0 else 0.0, _LIGHTEST_TAIL
    shape = float(np.clip(2 - mean / max(mean - 2 * weighted, 1e-9 * mean), 0, 0.9))
    return float(mean * (1 - shape) + shape * excess[-1]), shape + _LIGHTEST_TAIL


def evenly_spaced(n: int, most: int) -> Array:
    """Up to `most` of the indices below n, with the first and the last."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(int)


def discoveries(p_values: Array, rate: float) -> Array:
    """Benjamini and Hochberg's rule: which samples to flag so that about `rate` of the flags, at most, are false."""
    check_rate(rate, "false-discovery rate")
    ordered = np.sort(p_values)
    passing = ordered[ordered <= rate * np.arange(1, len(ordered) + 1) / len(ordered)]
    return p_values <= (passing[-1] if len(passing) else -1)
