"""Sensors that repeat one reading or give none, and logs that give no row, for longer than they did in training."""

import numpy as np

from manyview.core.durations import duration_text
from manyview.core.stored import stored
from manyview.core.text import number
from manyview.core.types import Array
from manyview.detect.logs.base import SeriesCheck
from manyview.detect.logs.columns import DAY, EARLIEST_DATE, Columns
from manyview.detect.logs.past import Past
from manyview.detect.logs.series import Series, Sign, Signs

# The strength of a run that is just longer than training's longest. It grows with the log of the run.
_AT_THE_LIMIT = 5.0
# A column that repeats this share of its readings, at whatever level, is a setting and cannot freeze.
_HOLDS = 0.95
_FEWEST_RETIRED = 50


@stored("logs.frozen", rests="float[_, s]", longest="float[5, s]")
class Frozen(SeriesCheck):
    """A reading that is repeated.

    Attributes:
        rests: Readings at which a sensor may stay for any time: those at which it rested in training.
        longest: The longest run of training; and the same had it been rounded to each of the coarser `grains`.
    """

    kind, share = "frozen", 0.05

    def fit(self, series: Series, columns: Columns) -> Signs | None:
        self.columns = columns.sensors
        readings, past = series.readings[:, self.columns], series.past
        if not len(self.columns):
            return None
        repeats = _repeats(readings, past.afresh())
        commonest = [_commonest(own[mask]) for own, mask in zip(readings.T, repeats.T > 0, strict=True)]
        levels = np.array([np.zeros(len(commonest)), *columns.ends[:, self.columns], commonest])
        at_level = readings == levels[:, None]
        self.rests = np.where((at_level & (repeats > 2)).any(1), levels, np.nan)
        # The commonest reading of a coarse sensor is no rest, unless the sensor hardly leaves it once it is there.
        self.rests[-1, (at_level[-1] & (repeats > 0)).sum(0) < _HOLDS * at_level[-1].sum(0)] = np.nan
        moving = ~(readings == self.rests[:, None]).any(0) & (readings == readings)
        runs = [
            repeats,
            *(_repeats(np.rint(readings / grain), past.afresh()) for grain in columns.grains[:, self.columns]),
        ]
        self.longest = np.array([_longest(own * moving) + 1 for own in runs])
        others = ~at_level[-1] & (readings == readings)
        self.longest[np.array([((own > 0) & others).sum(0) > _HOLDS * others.sum(0) for own in runs])] = np.inf
        return Signs(np.zeros(readings.shape))

    def signs(self, series: Series, columns: Columns) -> Signs:
        readings, longest = series.readings[:, self.columns], self.longest[0]
        repeats = _repeats(readings, series.past) * ~(readings == self.rests[:, None]).any(0)
        if series.grains is not None:
            level = (series.grains[:, None, self.columns] > columns.grains[:, self.columns] / 2).sum(1)
            longest = np.take_along_axis(self.longest, level, axis=0)
        return _lasting(repeats, longest, columns.settle, 1)

    @staticmethod
    def words(sign: Sign) -> str:
        return f"{sign.name} is frozen at {number(sign.reading, 6)}"


@stored("logs.dead", longest="float[_]")
class Dead(SeriesCheck):
    """A run of empty cells. A sensor that was gone by the end of training may stay empty."""

    kind, share = "dead", 0.05

    def fit(self, series: Series, columns: Columns) -> Signs | None:
        self.columns = columns.sensors
        if not len(self.columns):
            return None
        readings, breaks = series.readings[:, self.columns], series.past.breaks
        empty = np.isnan(readings)
        gaps, repeats = series.past.counts("dead", empty, ~empty | breaks[:, None]), _repeats(readings, series.past)
        # A slow sensor's reading is held until its next, and at the start of a file it is empty for as long.
        held = ((repeats > 0).sum(0) / (repeats == 1).sum(0).clip(1)).clip(max=len(repeats) / 20)
        allowed = columns.settings.by_column(columns.settings.may_be_empty)[self.columns]
        self.longest = np.maximum(np.maximum(_longest(gaps), held) + 2, allowed)
        at_an_end = gaps[np.append(breaks[1:], True)].max(0)
        revived = (gaps[:-1] * (~empty[1:] & ~breaks[1:, None])).max(0, initial=0)
        self.longest[at_an_end >= np.maximum(2 * revived, _FEWEST_RETIRED)] = np.inf
        return Signs(np.zeros(readings.shape))

    def signs(self, series: Series, columns: Columns) -> Signs:
        gaps = series.past.runs("dead", np.isnan(series.readings[:, self.columns]))
        return _lasting(gaps, self.longest, columns.settle, 0)

    @staticmethod
    def words(sign: Sign) -> str:
        return f"{sign.name} is dead: no reading for {sign.rows:,.0f} rows"


@stored("logs.missing-rows", longest=float)
class MissingRows(SeriesCheck):
    """A pause before a row. Its one column is the time, which follows the others.

    Attributes:
        longest: The longest pause that training makes usual, such as a weekend's.
    """

    kind, share = "gap", 0.05

    def fit(self, series: Series, columns: Columns) -> Signs | None:
        self.columns, steps = np.array([len(columns.centre)]), np.sort(series.steps[series.steps > 0])
        if len(steps) < 3 or not series.times[0] > EARLIEST_DATE:
            return None
        # One outage in training excuses no other. But a log of a week or two has seen only one weekend.
        usual = max(min(steps[-1], 2 * steps[-3]), steps[-1] * (DAY < steps[-1] < 4 * DAY))
        is_regular = steps[len(steps) * 19 // 20] < 1.5 * columns.step
        self.longest = float(max((1.5 if is_regular else 4) * usual, columns.longest_step))
        return Signs(np.zeros((len(series), 1)))

    def signs(self, series: Series, columns: Columns) -> Signs:
        ratio = np.fmax(series.steps / self.longest, 1)[:, None]
        return Signs(
            (ratio > 1) * 4 * _strength(ratio), series.steps[:, None] / columns.step - 1, series.steps[:, None]
        )

    @staticmethod
    def words(sign: Sign) -> str:
        return f"no row came for {duration_text(sign.amount)}: about {sign.rows:,.0f} are missing"


def _strength(ratio: Array) -> Array:
    return np.asarray(_AT_THE_LIMIT * (1 + np.log(ratio)))


def _lasting(runs: Array, longest: Array, settle: float, more_rows: int) -> Signs:
    if not (too_long := runs > longest).any():
        return Signs(np.zeros(runs.shape))
    standing = runs > longest + settle
    return Signs((too_long & ~standing) * _strength(np.fmax(runs / longest, 1)), runs + more_rows, standing=standing)


def _repeats(readings: Array, past: Past) -> Array:
    return past.runs("repeats", readings == past.previous("last", readings))


def _commonest(values: Array) -> float:
    levels, counts = np.unique(values, return_counts=True)
    return float(levels[counts.argmax()]) if len(levels) else np.nan


def _longest(runs: Array) -> Array:
    """Return each column's longest run, or twice the third longest if one or two episodes stand far out."""
    ended = np.where(np.diff(runs, axis=0, append=0) < 0, runs, 0)
    top = np.sort(ended, axis=0)[-3:]
    return np.minimum(top[-1], 2 * top[0] + 2)
