"""What dates tell that will hold for later rows too: the hour, the weekday, and the time between two."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import Self

import numpy as np

from manyview.columns.moving import keeps_pace
from manyview.columns.times import CLOCK, DAY, HOUR, read_times
from manyview.core.calibration import evenly_spaced
from manyview.core.fields import Field
from manyview.core.records import Records
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError, listing
from manyview.extract.base import Encoder, Memory, one_view
from manyview.options.tables import TableOptions

# A cycle counts only if training saw it come round several times. Otherwise next Monday would be an anomaly.
_FEWEST_DAYS = {"hour": 7, "weekday": 28}
_UNITS = {"days": DAY, "hours": HOUR, "minutes": 60.0, "seconds": 1.0}
_MOST_PAIRED = 6
_SAMPLE_ROWS = 2000


@stored("tables.dates", date_format=(str, None), styles={str: [(str, None)]}, features=[[str]])
class Dates(Encoder):
    """A date itself is no feature, since every later row would be new.

    `features` lists what is used: ["hour", column], ["weekday", column], [unit, earlier column, later column], or
    ["clock", column] for a column of clock times.
    `styles` has the format and the order of day and month that each column was found to have.
    """

    repeatable = True

    def __init__(self, columns: Sequence[str], view: str, date_format: str | None = None):
        super().__init__(columns, view)
        self.date_format = date_format
        self.styles: dict[str, tuple[str | None, str]] = {}
        self.features: list[list[str]] = []

    @classmethod
    def for_columns(cls, columns: Sequence[str], view: str, options: TableOptions) -> list[Encoder]:
        return [cls(columns, view, options.date_format)]

    def fit(self, records: Records) -> Self:
        self.styles = {}
        for name in self.columns:
            for date_format in dict.fromkeys([self.date_format, None]):
                with suppress(InputError):
                    sample = records.columns[name][evenly_spaced(len(records), _SAMPLE_ROWS)]
                    times = read_times(sample, date_format, ordered=False)
                    if times.unread.mean() < 0.5:
                        self.styles.setdefault(name, (date_format, times.style))
        clocks = [name for name, (_, style) in self.styles.items() if style == CLOCK]
        seconds = {
            name: self._seconds(records, name) for name in self.columns if name in self.styles or name in records.dates
        }
        seconds = {name: values for name, values in seconds.items() if not np.isnan(values).all()}
        # A clock that follows the rows would be new in every later one.
        steady = [["clock", name] for name in clocks if name in seconds and not keeps_pace(seconds[name])]
        seconds = {name: values for name, values in seconds.items() if name not in clocks}
        intervals = _intervals(dict(list(seconds.items())[:_MOST_PAIRED]))
        # A later date's hour follows from its interval, and would seem to jump in each row that spans midnight.
        own = {name: values for name, values in seconds.items() if name not in {later for *_, later in intervals}}
        self.features = [[cycle, name] for name, values in own.items() for cycle in _cycles(values)] + intervals
        self.features += steady
        return self

    def encode(self, records: Records, memory: Memory) -> Views:
        parsed: dict[tuple[str, bool], Array] = {}

        def seconds(name: str, local: bool) -> Array:
            if (name, local) not in parsed:
                parsed[name, local] = self._seconds(records, name, local)
            return parsed[name, local]

        block, fields = np.empty((len(records), len(self.features))), []
        for j, ((what, *names), title) in enumerate(zip(self.features, self._names, strict=True)):
            if what in _UNITS:
                block[:, j] = (seconds(names[1], False) - seconds(names[0], False)) / _UNITS[what]
            else:
                local = seconds(names[0], True)
                # 1970 began on a Thursday, and Monday is day 1.
                cycles = {"hour": local % DAY / HOUR, "clock": local / HOUR, "weekday": (local // DAY + 3) % 7 + 1}
                block[:, j] = cycles[what]
            fields.append(Field(title, "derived" if what in _FEWEST_DAYS else "number", j, j + 1))
        return one_view(self.view, block, self._names, fields)

    def notes(self) -> list[str]:
        return [f"The dates give the features {listing(self._names, 6)}."]

    @property
    def _names(self) -> list[str]:
        return [f"{' to '.join(names)} ({what})" for what, *names in self.features]

    def _seconds(self, records: Records, name: str, local: bool = False) -> Array:
        if name in records.dates:
            seconds, offset = records.dates[name].T
        else:  # The rows that a model keeps have only their text.
            times = read_times(records.columns[name], *self.styles.get(name, (None, "")), ordered=False)
            seconds, offset = times.seconds, times.offset
        return np.asarray(seconds + offset if local else seconds)


def _cycles(seconds: Array) -> list[str]:
    known = seconds[~np.isnan(seconds)]
    days, has_clock = len(np.unique(known // DAY)), np.ptp(known % DAY) > HOUR
    return [cycle for cycle, fewest in _FEWEST_DAYS.items() if days >= fewest and (has_clock or cycle != "hour")]


def _intervals(seconds: dict[str, Array]) -> list[list[str]]:
    """Only of dates that move together, as a trip's start and end do. The time since a fixed date grows for ever."""
    found = []
    for first, second in combinations(seconds, 2):
        between = seconds[second] - seconds[first]
        both = ~np.isnan(between)
        if both.any() and 2 * _spread(between[both]) < min(_spread(seconds[name][both]) for name in (first, second)):
            usual = np.median(between[both])
            unit = next((name for name, length in _UNITS.items() if abs(usual) >= 2 * length), "seconds")
            found.append([unit, first, second] if usual >= 0 else [unit, second, first])
    return found


def _spread(values: Array) -> float:
    return float(np.ptp(np.quantile(values, [0.1, 0.9])))
