"""A number whose level moves steadily with time, as a price does, and so leaves its training range."""

from dataclasses import dataclass

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array

_STRETCHES, _FEWEST_ROWS = 5, 12
# In deviations about the course. A smaller move in all of training takes few later rows out of its range.
_LEAST_MOVE = 1.5
# A level that rises by less than this share of its usual pace in any stretch has only stepped, or has stopped.
_LEAST_PACE = 0.3
# In deviations about the course: above the last level, what training has seen enough of, and how far rows may lie.
_SEEN, _REACH = 1.0, 3.0


@stored("tables.drift", end=float, level=float, pace=float, spread=float)
@dataclass
class Drift:
    """At the time `end` the column was at `level`, give or take `spread`, and moving by `pace` a second."""

    end: float
    level: float
    pace: float
    spread: float

    @classmethod
    def of(cls, values: Array, times: Array) -> "Drift | None":
        """Return the course of these training values, if they drift steadily."""
        known = np.flatnonzero(np.isfinite(values) & np.isfinite(times))
        if len(known) < _STRETCHES * _FEWEST_ROWS:
            return None
        parts = np.array_split(known[np.argsort(times[known], kind="stable")], _STRETCHES)
        moments, levels = (np.array([np.median(own[part]) for part in parts]) for own in (times, values))
        if not (np.diff(moments) > 0).all() or not (usual := (levels[-1] - levels[0]) / np.ptp(moments)):
            return None
        paces = np.diff(levels) / np.diff(moments)
        # Growth may gather pace.
        pace, last = max(usual, paces[-2:].mean(), key=abs), parts[-1]
        off = values[last] - levels[-1] - pace * (times[last] - moments[-1])
        spread = float(np.diff(np.quantile(off, [0.05, 0.95]))[0] / 3.3)
        if (paces / usual).min() < _LEAST_PACE or abs(usual) * np.ptp(times[known]) < _LEAST_MOVE * spread:
            return None
        end = float(times[last[-1]])
        return cls(end, float(levels[-1] + pace * (end - moments[-1])), float(pace), spread)

    def judged(self, values: Array, times: Array) -> Array:
        """Return the values, empty where they are beyond training only by as much as the drift explains.

        The drift may as well have stopped or turned, so those within the training range are judged as ever.
        """
        beyond, gone = (values - self.level) * np.sign(self.pace), abs(self.pace) * (times - self.end)
        explained = (gone > 0) & (beyond > _SEEN * self.spread) & (beyond <= _REACH * self.spread + 1.25 * gone)
        return np.where(explained, np.nan, values)
