"""Find the columns that say when a row was logged. As features they would make every later row look new."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile

import numpy as np

from manyview.columns.times import (
    COUNTER,
    as_numbers,
    backward_share,
    epoch_unit,
    has_clock,
    has_date,
    joined_stamps,
    parse_times,
    time_style,
)
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.labels import label_text
from manyview.io.tables import names as looks
from manyview.io.tables.cells import MISSING_WORDS, Kind
from manyview.io.tables.stamps import MONTHS
from manyview.options.tables import TableOptions

_SAMPLE_ROWS = 2000
_HEAD_ROWS = 20
_FEWEST_STEPS = 5
# Keys stand at the left of a table, so these columns are tried whatever their names.
_LEADING = 4
_LEAST_DAY_NUMBER = 30_000
_RANGES = {
    "year": (0, 2100), "month": (1, 12), "day": (0, np.inf), "day of year": (1, 366), "week": (0, 53),
    "hour": (0, 2400), "minute": (0, 59), "second": (0, 61), "clock": (0, 240000),
}  # fmt: skip
_COORDINATES = {"x", "y", "z", "i", "j", "row", "col", "column"}


class TimeColumns:
    """Sets `time`, the columns that order the rows; `others`, which also hold times; and `group`, a unit's number.

    `kinds` has the columns to choose from, in the file's order, and `columns` returns one's values per file.
    The `time` and `group` that are passed in are the user's, and are kept.
    """

    def __init__(
        self,
        kinds: dict[str, Kind],
        columns: Callable[[str], list[Array]],
        options: TableOptions,
        time: list[str],
        group: str | None,
    ):
        self._kinds, self._columns, self._options = kinds, columns, options
        self._numeric = [name for name, kind in kinds.items() if kind == Kind.NUMBER]
        self.notes: list[str] = []
        self.group = group
        self._parts = self._named_parts()
        dates = [name for name in self._numeric if self._holds_dates_as_numbers(name)]
        calendar = self._named_calendar() or self._unnamed_calendar()
        self.time = time or self._written_time() or calendar or list(filter(self._rises, dates))[:1]
        self.time = self.time or [name for name in self._numeric if self._is_counter(name)][:1]
        self.others = {*calendar, *(name for name in dates if looks.hints_at_time(name) or self._keeps_pace(name))}
        if self.time and self._style(self.time) != COUNTER:
            self.time = self.time + self._time_of_day()
            self.others |= {name for part, name in self._parts.items() if part != "clock" and self._follows_time(name)}
        self.others.update(self._periods())
        self._find_unit_and_counter(is_dated=bool(self.time) and self._style(self.time) != COUNTER)

    def _texts(self, name: str, rows: int = _SAMPLE_ROWS) -> Array:
        values = self._columns(name)[0][:rows]
        if values.dtype != object:
            return np.array(["" if value != value else label_text(value) for value in values.tolist()], object)
        return np.where(np.isin(values, [*MISSING_WORDS, *self._options.missing]), "", values)

    def _numbers(self, name: str, rows: int = _SAMPLE_ROWS) -> Array:
        """Returns the first filled values; none unless they are numbers."""
        values = self._columns(name)[0][:rows]
        if values.dtype == object:
            try:
                values = as_numbers(values[~np.isin(values, MISSING_WORDS)])
            except ValueError:
                return np.empty(0)
        return np.asarray(values[np.isfinite(values)])

    def _stamps(self, names: list[str]) -> Array:
        return np.asarray(joined_stamps({name: self._texts(name) for name in names}))

    def _seconds(self, names: list[str]) -> Array:
        """Returns the first rows' times; none if the columns do not make a time."""
        with suppress(InputError):
            return parse_times(self._stamps(names), self._options.date_format)
        return np.empty(0)

    def _style(self, names: list[str]) -> str:
        with suppress(InputError):
            return time_style(self._stamps(names), self._options.date_format)
        return ""

    def _is_in_order(self, names: list[str]) -> bool:
        times = self._seconds(names)
        return len(np.unique(times)) > 2 and abs(backward_share(times) - 0.5) > 0.4

    def _rises(self, name: str) -> bool:
        """Messages may overtake one another, so a steady trend is enough."""
        times = self._seconds([name])
        follows_rows = np.ptp(times) > 0 and abs(np.corrcoef(times, np.arange(len(times)))[0, 1]) > 0.99
        return self._is_in_order([name]) or bool(follows_rows and len(times) >= _HEAD_ROWS)

    def _refines(self, names: list[str], finer: str) -> bool:
        """Whether one more column tells apart rows of the same time, and leaves them in order."""
        coarse, fine = self._seconds(names), self._seconds([*names, finer])
        return len(np.unique(fine)) > len(np.unique(coarse)) and self._is_in_order([*names, finer])

    def _written_time(self) -> list[str]:
        stamps = [name for name, kind in self._kinds.items() if kind == Kind.TIME]
        stamps.sort(
            key=lambda name: (self._is_clock(name), not self._is_full_stamp(name), not looks.is_time_name(name))
        )
        if stamps and self._is_clock(stamps[0]) and (self._named_calendar() or self._unnamed_calendar()):
            return []
        numbers = [name for name in self._numeric if looks.is_sure_time_name(name)]
        dated = [name for name in stamps if not self._is_clock(name)]
        return [name for name in dict.fromkeys(dated + numbers + stamps) if self._orders_the_log(name)][:1]

    def _is_full_stamp(self, name: str) -> bool:
        """Such a column goes before a date alone, as that of a folder per day."""
        has_clocks = any(map(has_clock, self._texts(name, _HEAD_ROWS)))
        return has_clocks and (looks.is_time_name(name) or self._is_in_order([name]))

    def _is_clock(self, name: str) -> bool:
        """18.00.00 has the shape of a date, so the values decide, or else the name beside another column of dates."""
        filled = [text for text in self._texts(name) if text][:_HEAD_ROWS]
        if not any(map(has_date, filled)):
            return True
        if not all(len(text) <= 8 and text.count(".") == 2 for text in filled):
            return False
        times, beside_date = self._seconds([name]), list(self._kinds.values()).count(Kind.TIME) > 1
        return (beside_date and looks.calendar_part(name) in ("clock", "hour")) or bool((times % 86400).any())

    def _orders_the_log(self, name: str) -> bool:
        """A column such as a date of birth is only carried along: it is not named as a time, nor nearly in order."""
        if self._kinds[name] == Kind.NUMBER:
            return True
        if not looks.is_time_name(name):
            return self._is_in_order([name])
        try:
            parse_times(self._texts(name), self._options.date_format)
        except InputError as error:
            self.notes.append(f"The column {name!r} cannot order the rows. {error}")
            # Windows need the order, so for them a fault in the times is an error, raised when the rows are read.
            return self._options.window is not None
        return True

    def _time_of_day(self) -> list[str]:
        """Returns the columns with the clock, where `time` has only the date."""
        filled = [text for text in self._stamps(self.time) if text][:_HEAD_ROWS]
        if not filled or (self._seconds(self.time) % 86400).any() or (len(self.time) > 1 and has_clock(filled[0])):
            return []
        stamps = [name for name, kind in self._kinds.items() if kind == Kind.TIME and name not in self.time]
        clocks = list(filter(self._is_clock, stamps))
        if len(clocks) == 1 and not has_clock(filled[0]) and len(self._seconds(self.time + clocks)):
            return clocks
        for names in (self._run_of("hour", "minute", "second"), self._run_of("clock")):
            if names and names[0] not in self.time and self._is_in_order(self.time + names):
                return names if len(np.unique(self._seconds(self.time))) < len(self._seconds(self.time)) else []
        return []

    def _named_parts(self) -> dict[str, str]:
        """Returns the column for each part of the calendar that one is named after, if its values fit."""
        parts: dict[str, str] = {}
        for name, kind in self._kinds.items():
            # MM is the month and mm the minute, but only their place among the others shows that they are either.
            part = ("minute" if "hour" in parts else "month") if name.lower() == "mm" and parts else None
            if not (part := part or looks.calendar_part(name)) or part in parts:
                continue
            if kind == Kind.NUMBER:
                fits = self._is_within(name, *_RANGES[part], whole=part not in ("second", "clock"))
            else:
                fits = part == "month" and all(text[:3].lower() in (*MONTHS, "") for text in self._texts(name))
            if fits:
                parts[part] = name
        return parts

    def _periods(self) -> list[str]:
        """Returns a year that follows the rows, and calendar columns that have one value per file, as folders give."""
        values = {part: self._columns(name) for part, name in self._parts.items() if name in self._numeric}
        years = self._run_of("year") if "year" in values and self._first(self._parts["year"]) >= 1900 else []
        in_order = years if years and all((own[1:] >= own[:-1]).all() for own in values["year"]) else []
        per_file = [part for part, files in values.items() if all((own == own[0]).all() for own in files)]
        return in_order + [self._parts[part] for part in per_file if len(values[part]) > 1 or in_order]

    def _is_within(self, name: str, low: float, high: float, whole: bool = True) -> bool:
        values = self._numbers(name)
        return bool(len(values) and low <= values.min() and values.max() <= high and not (whole and (values % 1).any()))

    def _run_of(self, *parts: str) -> list[str]:
        return [self._parts[part] for part in takewhile(self._parts.__contains__, parts)]

    def _named_calendar(self) -> list[str]:
        clock = self._run_of("hour", "minute", "second")
        for date in (("year", "month", "day"), ("year", "day of year")):
            if len(names := self._run_of(*date)) == len(date) and len(self._seconds(names)):
                return names + clock
        for names in (self._run_of("year", "month"), self._run_of("month", "day"), self._run_of("day")):
            with_clock = names + clock if names and names[-1] == self._parts.get("day") else names
            is_time = len(with_clock) > 1 or with_clock == self._run_of("year")
            if names and is_time and with_clock != [self._parts.get("month"), *clock] and self._is_in_order(with_clock):
                return with_clock
        return []

    def _unnamed_calendar(self) -> list[str]:
        """A year beside a month and a day, under any names, must also put the rows in order."""
        for at, year in enumerate(self._numeric):
            if not (1900 <= self._first(year) <= 2100 and self._is_within(year, 1900, 2100)):
                continue
            after, before = self._numeric[at + 1 : at + 3], self._numeric[max(at - 2, 0) : at]
            for pair, rest in ((after, at + 3), (before[::-1], at + 1), (before, at + 1)):
                if len(pair) < 2 or not (self._is_within(pair[0], 1, 12) and self._is_within(pair[1], 1, 31)):
                    continue
                names = [year, *pair]
                for name, most in zip(self._numeric[rest:], (24, 59, 60), strict=False):
                    if not self._is_within(name, 0, most):
                        break
                    names.append(name)
                while len(names) > 3 and not self._refines(names[:-1], names[-1]):
                    names.pop()
                if self._is_in_order(names):
                    return names
        return []

    def _first(self, name: str) -> float:
        return float(next(iter(self._numbers(name, _HEAD_ROWS)), np.nan))

    def _holds_dates_as_numbers(self, name: str) -> bool:
        """Seconds since 1970 or a finer unit, or digits such as 20310314."""
        first = self._first(name)
        if not first > 1.9e7 or looks.is_id_name(name) or self._style([name]) == COUNTER:
            return False
        times = self._seconds([name])
        return sum(epoch_unit(time) == 1 for time in times) > 0.9 * len(times)

    def _keeps_pace(self, name: str) -> bool:
        """A meter's total may be as large as an epoch number, but does not gain a second per second."""
        times, own = self._seconds(self.time) if self.time else np.empty(0), self._seconds([name])
        return bool(len(times) == len(own) and 0.5 * np.ptp(times) < np.ptp(own) < 2 * np.ptp(times))

    def _follows_time(self, name: str) -> bool:
        """A month of birth differs between rows of one day, and the log's own month does not."""
        times, values = self._seconds(self.time), self._texts(name)
        if len(times) != len(values):
            return False
        order = np.argsort(times, kind="stable")
        span = {"hour": 3600, "minute": 60, "second": 1}.get(looks.calendar_part(name) or "", 86400)
        same_span = np.diff(times[order] // span) == 0
        changes = values[order][1:] != values[order][:-1]
        return not same_span.any() or bool(changes[same_span].mean() < 0.1)

    def _is_counter(self, name: str) -> bool:
        if looks.is_time_name(name):
            return self._is_in_order([name])
        if not looks.hints_at_time(name) and not self._first(name) > _LEAST_DAY_NUMBER:
            return False
        values = self._numbers(name)
        if len(steps := np.diff(values)) < _HEAD_ROWS or (steps < 0).any() or (steps == 0).mean() > 0.5:
            return False
        if not looks.hints_at_time(name):  # Days as Excel, MATLAB or astronomers count them.
            return bool((values % 1).any() and np.ptp(values) < values[0] / 10)
        # A table may be sorted by a duration such as `lap_time`, but then its steps are far from even.
        return not looks.may_be_duration(name) or bool(np.quantile(steps, 0.1) > np.median(steps) / 4)

    def _find_unit_and_counter(self, is_dated: bool) -> None:
        """Beside a date, the counter is only carried along, and both must be named as what they are."""
        for unit, counter in self._unit_and_counter_pairs([] if is_dated else self.time):
            is_named = looks.hints_at_steps(counter) and (unit == self.group or looks.hints_at_unit(unit))
            if (is_named or not is_dated) and self._counts_per_unit(unit, counter):
                if not self.group:
                    self.notes.append(f"{counter!r} counts the rows of each {unit!r}, which is taken as the `group`.")
                self.group, self.time = unit, self.time if is_dated else [counter]
                self.others.add(counter)
                return

    def _unit_and_counter_pairs(self, time: list[str]) -> Iterator[tuple[str, str]]:
        """Yields the pairs worth a look at every row, the likeliest first."""
        names = [name for name, kind in self._kinds.items() if kind in (Kind.NUMBER, Kind.WORD)]
        counters = time or [
            name
            for name in self._numeric
            if (looks.hints_at_steps(name) or name in names[:_LEADING] or self._starts_by_counting(name))
            and name.lower() not in _COORDINATES
            and not looks.is_label_name(name)
            and (looks.hints_at_steps(name) or not looks.hints_at_unit(name))
        ]
        # Where all units have as many rows, either column counts within the other: the one that moves first is time.
        for counter in sorted(counters, key=lambda n: (not looks.hints_at_steps(n), not self._starts_by_counting(n))):
            beside = names[max(names.index(counter) - 1, 0) :][:3] if counter in names else []
            units = [self.group] if self.group else [*filter(looks.hints_at_unit, names), *beside, *names[:_LEADING]]
            yield from ((unit, counter) for unit in dict.fromkeys(units) if unit != counter)

    def _starts_by_counting(self, name: str) -> bool:
        return len(head := self._numbers(name, _FEWEST_STEPS)) == _FEWEST_STEPS and bool((np.diff(head) == 1).all())

    def _counts_per_unit(self, unit: str, counter: str) -> bool:
        """Whether the counter rises by a steady step within each unit, and starts again for the next."""
        named = looks.hints_at_steps(counter)
        if (not named and (self._numbers(counter) % 1).any()) or (self._numbers(unit) % 1).any():
            return False
        try:
            counts = np.concatenate(self._columns(counter)).astype(float)
        except ValueError:
            return False
        units = np.unique(np.concatenate(self._columns(unit)), return_inverse=True)[1]
        order = np.argsort(units, kind="stable")
        steps, same_unit = np.diff(counts[order]), np.diff(units[order]) == 0
        within, n_units = steps[same_unit], units.max() + 1
        if len(within) < (_FEWEST_STEPS - 1) * n_units or not (within > 0).all():
            return False
        step = np.median(within) if named or looks.hints_at_unit(unit) else 1
        # A cycle may go unlogged, but the steps of a table that is sorted by a duration are far from even.
        if np.isclose(within, step).mean() < (0.5 if named else 0.8):
            return False
        if n_units == 1:
            return named and looks.hints_at_unit(unit) and unit in self._numeric
        return len(np.unique(counts)) < len(counts) and bool((steps[~same_unit] < 0).mean() > 0.5)
