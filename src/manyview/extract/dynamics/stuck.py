"""Sensors that repeat one reading, or give none, for longer than they did in training."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.extract.dynamics.history import History

# In a regime where a sensor repeats this share of its readings, it is a setting or at rest, and cannot freeze.
_HOLDS = 0.95
_FEWEST_EMPTY = 2
_FEWEST_RETIRED = 50


@stored(
    "dynamics.stuck",
    holds="bool[_, s]",
    rests="float[3, s]",
    longest_repeat="float[s]",
    longest_gap="float[s]",
    unit=float,
)
class Stuck:
    """Evidence grows with the root of a run's length, from `unit` at the longest run of training.

    Attributes:
        holds: Regimes x sensors, where repeats are the rule.
        rests: Readings at which a sensor may stay for any time: zero and the ends of its range, if it did in training.
    """

    unit = 2.5

    def fit(self, readings: Array, regime: Array, count: int, history: History) -> None:
        """Learn from rows x sensors, in their own units, and the regime of each row, out of `count`."""
        repeats, gaps = _runs(readings, history)
        self.holds = np.array([(repeats[regime == k] > 0).sum(0) > _HOLDS * (regime == k).sum() for k in range(count)])
        self.holds |= np.array([_is_setting(*own) for own in zip(readings.T, repeats.T > 0, strict=True)])
        ends = np.array([np.zeros(readings.shape[1]), np.fmin.reduce(readings), np.fmax.reduce(readings)])
        self.rests = np.where(((readings == ends[:, None]) & (repeats > 2)).any(1), ends, np.nan)
        self.longest_repeat = _longest(self._suspect(readings, regime, repeats)) + 1
        # A slow sensor's reading is held until its next, and at the start of a file it is empty for as long.
        held = ((repeats > 0).sum(0) / (repeats == 1).sum(0).clip(1)).clip(max=len(repeats) / 20)
        self.longest_gap = np.maximum(_longest(gaps), held) + _FEWEST_EMPTY
        self.longest_gap[_never_came_back(gaps, history.breaks)] = np.inf

    def __call__(self, readings: Array, regime: Array, history: History) -> tuple[Array, Array] | None:
        """Return the evidence that each sensor is frozen or dead, and for how many rows; None if none can be."""
        repeats, gaps = _runs(readings, history)
        if not ((repeats > self.longest_repeat) | (gaps > self.longest_gap)).any():
            return None
        repeats = self._suspect(readings, regime, repeats)
        ratio = np.maximum(repeats / self.longest_repeat, gaps / self.longest_gap)
        return self.unit * np.sqrt(ratio) * (ratio > 1), np.where(gaps > 0, gaps, repeats + 1)

    def _suspect(self, readings: Array, regime: Array, repeats: Array) -> Array:
        return repeats * ~(self.holds[regime] | (readings == self.rests[:, None]).any(0))


def _runs(readings: Array, history: History) -> tuple[Array, Array]:
    holds = np.concatenate([readings == history.previous("last", readings), readings != readings], axis=1)
    runs = history.runs("runs", holds)
    return runs[:, : readings.shape[1]], runs[:, readings.shape[1] :]


def _is_setting(readings: Array, repeats: Array) -> bool:
    """Return whether a column holds every level that it takes, and not just the one at which the machine idles.

    A setpoint cannot be judged regime by regime: a brief regime is the change between two levels, and is where a
    new level in between would be put.
    """
    if not repeats.any():
        return False
    levels, counts = np.unique(readings[repeats], return_counts=True)
    others = (readings != levels[counts.argmax()]) & ~np.isnan(readings)
    return bool(repeats[others].sum() > _HOLDS * others.sum())


def _never_came_back(gaps: Array, breaks: Array) -> Array:
    """Return a mask of the sensors that training knew to be gone: retired, or absent from one of the machines."""
    at_an_end = gaps[np.append(breaks[1:], True)].max(0)
    revived = (np.diff(gaps, axis=0) < 0) & ~breaks[1:, None]
    return np.asarray(at_an_end >= np.maximum(2 * (gaps[:-1] * revived).max(0, initial=0), _FEWEST_RETIRED))


def _longest(runs: Array) -> Array:
    """Return each column's longest run, or twice the third longest if one or two episodes stand far out."""
    ended = np.where(np.diff(runs, axis=0, append=0) < 0, runs, 0)
    top = np.sort(ended, axis=0)[-3:]
    return np.minimum(top[-1], 2 * top[0] + 2)
