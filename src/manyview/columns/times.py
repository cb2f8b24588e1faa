"""Times as seconds, and the order that they give the rows. The output keeps times as they were written."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from manyview.core import arrow
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.tables.cells import MISSING_WORDS
from manyview.io.tables.names import calendar_part
from manyview.io.tables.stamps import (
    EPOCH,
    MONTHS,
    full_year,
    is_time,
    match_stamp,
    parts_of_one,
    place_offsets,
    stamp_parts,
)
from manyview.io.tables.table import Table

HOUR, DAY = 3600.0, 86400.0
# The styles of numbers that are no dates, and of clocks with no date that do not order the rows.
COUNTER, CLOCK = "counter", "clock"
# Seconds from 1985 to 2103. Counts of milli-, micro- and nanoseconds in those years do not overlap.
_EPOCH_RANGE = (4.7e8, 4.2e9)
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(?P<zone>Z|[-+]\d\d:\d\d)?)?")
_FEW_ROWS = 20
_SAMPLE_ROWS = 50
# Fewer dates than this may be in order by chance.
_FEWEST_IN_ORDER = 10
# A date with no year is put in a leap year, so that every day exists.
_ANY_YEAR = 2000
_EMPTY, _BROKEN, _NUMBER, _TIME = range(4)
_UNUSUAL = "correct it, or describe the column with `date_format`, such as '%d/%m/%Y %H:%M'"


class Times(NamedTuple):
    """A column's times as the clock on the wall showed them, and the seconds by which that was ahead of UTC.

    `local` is NaN for an empty cell, and where a cell is `unread` since it holds no time.
    """

    local: Array
    offset: Array
    unread: Array
    style: str = ""

    @property
    def seconds(self) -> Array:
        return np.asarray(self.local - self.offset)

    def filled(self) -> "Times":
        """Return the times with that of the row before for each row that has none."""
        known = self.local == self.local
        if known.all():
            return self
        if not known.any():
            return self._replace(local=np.zeros(len(known)))
        source = np.flatnonzero(known)[np.maximum(np.cumsum(known) - 1, 0)]
        return self._replace(local=self.local[source], offset=self.offset[source])


class _Reading(NamedTuple):
    local: Array
    offset: Array | float = 0.0
    style: str = ""


def has_date(text: str) -> bool:
    return bool((match := match_stamp(text)) and {"month", "month_name", "middle"} & match.groupdict().keys())


def has_clock(text: str) -> bool:
    return bool((match := match_stamp(text)) and match.groupdict().get("hour"))


def read_times(texts: Array, date_format: str | None = None, style: str = "", *, ordered: bool = True) -> Times:
    """Returns seconds since 1970 for dates and for epoch numbers in any unit. Other numbers stay as they are.

    A time with no zone is taken as UTC, and a clock with no date counts from midnight. `style`, from `time_style`,
    settles what these rows alone leave open. In a column that is not `ordered`, each cell stands by itself.
    """
    filled = texts != ""
    local, offset = np.full(len(texts), np.nan), np.zeros(len(texts))
    if filled.any():
        cells = texts if filled.all() else texts[filled]
        reading = _by_format(cells, date_format, ordered) if date_format else _by_look(cells, style, ordered)
        local[filled], offset[filled], style = reading
    return Times(local, offset, filled & np.isnan(local), style)


def column_times(table: Table, name: str, date_format: str | None, style: str, *, ordered: bool = True) -> Times:
    """Like `read_times`, for a table's column. One that has a type of times needs no parsing."""
    column = table.cells.column(name)
    if arrow.is_text(column.type) and len(column) > _FEW_ROWS and not date_format and _ISO.fullmatch(str(column[0])):
        with suppress(pa.ArrowInvalid):  # Arrow takes no zone here, nor any stray cell.
            column = column.cast(pa.timestamp("us"))
    if not pa.types.is_timestamp(column.type):
        return read_times(table.filled_texts(name), date_format, style, ordered=ordered)
    import pyarrow.compute as pc

    per_second = arrow.PER_SECOND[column.type.unit]
    seconds = arrow.floats_of(column.cast(pa.int64())) / per_second
    local = arrow.floats_of(pc.local_timestamp(column).cast(pa.int64())) / per_second if column.type.tz else seconds
    return Times(local, np.nan_to_num(np.round(local - seconds)), np.zeros(len(local), bool))


def parse_times(texts: Array, date_format: str | None = None, style: str = "") -> Array:
    """Returns the seconds of `checked_times`, where a row with no time gets that of the row before it."""
    return checked_times(texts, date_format, style).filled().seconds


def checked_times(texts: Array, date_format: str | None, style: str) -> Times:
    """Like `read_times`, but raises an InputError if more than a stray cell is no time."""
    times, filled = read_times(texts, date_format, style), int(np.count_nonzero(texts != ""))
    if np.count_nonzero(times.unread) > max(filled / 10, filled > 3):
        text = texts[times.unread][0][:40]
        raise InputError(
            f"`date_format` does not fit {text!r}." if date_format else f"{text!r} is not a time: {_UNUSUAL}."
        )
    return times


def time_style(texts: Array, date_format: str | None = None) -> str:
    """Returns what a long column shows and one row may not.

    That is the order of day, month and year ("dmy", "mdy" or "ymd"), `COUNTER` for numbers that are no dates, or "".
    """
    is_iso = len(texts) and _ISO.fullmatch(texts[0]) and _ISO.fullmatch(texts[-1])
    return "" if is_iso else checked_times(texts, date_format, "").style


def epoch_unit(number: float) -> float | None:
    """Returns how many of the number's units make a second, if it can be a time since 1970."""
    return next((unit for unit in (1, 1e3, 1e6, 1e9) if _EPOCH_RANGE[0] <= number / unit < _EPOCH_RANGE[1]), None)


def backward_share(times: Array) -> float:
    """Of the steps in which time moves, the share that go back."""
    steps = np.diff(times)
    return float((steps < 0).sum() / max(np.count_nonzero(steps), 1))


def time_order(times: Array) -> Array:
    """Returns the rows' positions, earliest first.

    Rows with one time, and those of the hour that repeats when summer time ends, stay in the order of their logging,
    which a newest-first file has reversed.
    """
    rows = np.arange(len(times))
    if backward_share(times) > 0.5 and not backward_share(_level_repeated_hours(times[::-1])):
        return rows[::-1]
    return np.argsort(_level_repeated_hours(times), kind="stable")


def is_clock_change(before: float, after: float, usual_step: float) -> bool:
    """Whether a step back in time is the end of summer time: at night, and by an hour less the time between rows."""
    back, hour = before - after, after % DAY / HOUR
    if not 0 < back <= HOUR or 4 <= hour < 23:
        return False
    on_sunday = after // DAY % 7 == 3
    return HOUR - back <= min(2 * usual_step, HOUR / 2) or (on_sunday and back >= HOUR / 6 and hour >= 1)


def _level_repeated_hours(times: Array) -> Array:
    """Returns the times with each repeated hour held at the last time before it, so that sorting leaves it alone."""
    steps = np.diff(times)
    backward = np.flatnonzero(steps < 0)
    if not len(backward) or len(backward) > max(1, len(steps) / 10) or not (steps > 0).any():
        return times
    levelled, usual_step = times.copy(), float(np.median(steps[steps > 0]))
    for last, run_end in zip(backward, [*backward[1:], len(steps)], strict=True):
        if is_clock_change(times[last], times[last + 1], usual_step):
            run = levelled[last + 1 : run_end + 1]
            np.maximum(run, times[last], out=run)
    return levelled


def joined_stamps(parts: dict[str, Array]) -> Array | None:
    """Returns one text per row from the time's columns, or None if there are no columns.

    They run from coarse to fine: a date, or a year, month and day; then a clock, or an hour, minute and second.
    Their names tell where they start if not with the year, and which is a day of the year.
    """
    if len(parts) < 2:
        return next(iter(parts.values()), None)
    forms = np.array([_forms(column) for column in parts.values()])
    usual = [np.bincount(own[own > _BROKEN], minlength=1).argmax() for own in forms]
    whole = (forms == np.c_[usual]).all(axis=0) & (forms > _BROKEN).all(axis=0)
    stamps = np.full(len(whole), "", object)
    if whole.any():
        try:
            stamps[whole] = _joined([calendar_part(name) for name in parts], [c[whole] for c in parts.values()])
        except (ValueError, IndexError):
            whole[:] = False
    broken = ~whole & (forms != _EMPTY).all(axis=0)
    stamps[broken] = [" ".join(["?", *cells]) for cells in zip(*(c[broken] for c in parts.values()), strict=True)]
    return stamps


def _forms(column: Array) -> Array:
    """Returns what each cell of a time's part holds."""

    def form(text: str) -> int:
        if text[:3].lower() in MONTHS and not is_time(text):
            return _NUMBER
        if _is_number(text):
            return _NUMBER if abs(float(text.replace(",", "."))) < 1e9 else _BROKEN
        return _TIME if is_time(text) else _EMPTY if text in MISSING_WORDS else _BROKEN

    cells = column.tolist()
    return np.fromiter(map({text: form(text) for text in set(cells)}.__getitem__, cells), int, len(cells))


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", text, re.ASCII))


def _joined(kinds: list[str | None], columns: list[Array]) -> Array:
    first = _typical(columns[0])
    if kinds[0] == "day" and first.isdigit() and len(first) < 8:
        return np.char.mod("%.15g", DAY * as_numbers(columns[0]) + _clock(kinds[1], columns[1:]))
    if kinds[0] == "month" and not is_time(first):
        stamps = _joined(["year", *kinds], [np.full(len(columns[0]), str(_ANY_YEAR), object), *columns])
        return np.array(["-" + stamp[4:] for stamp in stamps], object)
    if re.fullmatch(r"\d\d(\d\d)?(\.0*)?", first):
        years, used = full_year(as_numbers(columns[0])), 2 if kinds[1] == "day of year" else 3
        if used == 2:
            days = _days(years, np.ones(1), np.ones(1)) + DAY * (as_numbers(columns[1]) - 1)
        else:
            days = _days(years, _months(columns[1]), as_numbers(columns[2]) if len(columns) > 2 else np.ones(1))
        if len(columns) <= used:
            return _written(days, "D")
        return _written(days + _clock(kinds[used], columns[used:]), "s")
    if len(columns) == 2 and is_time(columns[1][0]):
        return np.asarray(columns[0] + " " + columns[1])
    clocks = _written(_clock(kinds[1], columns[1:]), "s")
    dates = (date.removesuffix(" 00:00:00") for date in columns[0])
    ends = (
        clock[10:] if clock[:10] == "1970-01-01" else " 24:00:00" if clock[:10] == "1970-01-02" else " ?"
        for clock in clocks
    )
    return np.array([date + end for date, end in zip(dates, ends, strict=True)], object)


def _typical(texts: Array) -> str:
    """Returns a cell of the usual length, where the first one might be a mistake."""
    sample = sorted(texts[:_FEW_ROWS], key=len)
    return str(sample[len(sample) // 2])


def _written(seconds: Array, unit: str) -> Array:
    """A date that does not exist is written as NaT, which is no time."""
    moments = np.round(seconds * 1e3).astype("datetime64[ms]")
    return np.char.replace(
        moments.astype(f"datetime64[{'ms' if (seconds % 1 > 0).any() else unit}]").astype(str), "T", " "
    )


def _months(texts: Array) -> Array:
    numbered = {text: MONTHS.index(text[:3].lower()) + 1 for text in set(texts) if text[:3].lower() in MONTHS}
    return as_numbers(np.array([str(numbered.get(text, text)) for text in texts], object) if numbered else texts)


def _clock(kind: str | None, columns: list[Array]) -> Array:
    """Returns seconds since midnight, from a clock, from digits such as 1330 or 13.30, or from hours and minutes.

    A clock that does not exist is NaN.
    """
    if is_time(typical := _typical(columns[0])):
        return read_times(np.asarray("1970-01-01 " + columns[0])).seconds
    values = as_numbers(columns[0])
    # A stray value far above the others must not change how those are read.
    usual = np.quantile(values, 0.95, method="higher")
    most = values[values <= 2 * usual].max() if usual > 0 else values.max()
    if len(columns) > 1 or (kind != "clock" and most < 100):
        parts = list(map(as_numbers, columns))
    else:
        if re.search("[.,]", typical) and most <= 24:
            values, most = np.round(100 * values), 100 * most
        digits = values if most > 2400 or (len(typical) == 6 and typical.isdigit()) else 100 * values
        parts = [digits // 10000, digits // 100 % 100, digits % 100]
    units, limits = (HOUR, 60, 1, 1e-3), (25, 61, 62, 1000)
    exists = np.all([(own >= 0) & (own < limit) for own, limit in zip(parts, limits, strict=False)], axis=0)
    return np.where(exists, sum(own * unit for own, unit in zip(parts, units, strict=False)), np.nan)


def as_numbers(texts: Array) -> Array:
    """Reads either decimal mark, and raises ValueError for a cell that is no number."""
    try:
        return texts.astype(float)
    except ValueError:
        return np.array([float(text.replace(",", ".")) for text in texts])


def _from_moments(moments: list[datetime]) -> _Reading:
    local = [(moment.replace(tzinfo=None) - EPOCH).total_seconds() for moment in moments]
    offsets = [offset.total_seconds() if (offset := moment.utcoffset()) else 0.0 for moment in moments]
    return _Reading(np.array(local), np.array(offsets))


def _by_format(texts: Array, date_format: str, ordered: bool) -> _Reading:
    moments: dict[str, datetime] = {}
    for text in dict.fromkeys(texts):
        try:
            moments[text] = datetime.strptime(text, date_format)
        except ValueError:
            continue
        except re.error as error:
            raise InputError(f"`date_format` does not fit: {error}.") from None
    if not moments and re.match(r"\d{4}-", texts[0]):  # The format was for the training file.
        return _by_look(texts, "", ordered)
    local, offset, _ = _from_moments([moments.get(text, EPOCH) for text in texts])
    return _Reading(np.where([text in moments for text in texts], local, np.nan), offset)


def _by_look(texts: Array, style: str, ordered: bool) -> _Reading:
    with suppress(ValueError):
        if len(texts) <= _FEW_ROWS and all(map(_ISO.fullmatch, texts)):  # Arrays cost more than they save here.
            return _from_moments(list(map(datetime.fromisoformat, texts)))
        if (iso := _ISO.fullmatch(texts[0])) and not iso["zone"]:
            return _Reading(arrow.floats_of(arrow.from_texts(texts).cast(pa.timestamp("us")).cast(pa.int64())) / 1e6)
        if len(texts) == 1 and (reading := _one_date(parts_of_one(texts[0]), style)):
            return reading
    sample = texts[:: 1 + len(texts) // _SAMPLE_ROWS]
    if sum(map(_is_number, sample)) > sum(map(is_time, sample)):
        return _by_size(texts, style, ordered)
    parts, absent = stamp_parts(texts), np.full(len(texts), np.nan)
    clocks, offset = parts.get("clock", absent), np.nan_to_num(parts.get("offset", 0.0))
    dated = ~(np.isnan(parts.get("month", absent)) & np.isnan(parts.get("middle", absent)))
    if np.count_nonzero(dated) <= np.count_nonzero(~dated & ~np.isnan(clocks)):
        return _of_clocks(np.where(dated | np.isinf(clocks), np.nan, clocks), offset, ordered)
    clocks = np.nan_to_num(clocks, posinf=np.nan)
    example = texts[np.argmax(~np.isnan(parts.get("middle", absent)))]
    readings = {order: days + clocks for order, days in _day_readings(parts, example, ordered).items()}
    misfits = {order: np.count_nonzero(np.isnan(times[dated])) for order, times in readings.items()}
    if min(misfits.values()) and _may_be_clocks(parts):
        return _of_clocks(parts["first"] * HOUR + parts["middle"] * 60 + parts["last"], 0.0, ordered)
    # A stray cell does not overturn the order that is known.
    fitting = [
        order for order, count in misfits.items() if count - (order == style) * len(texts) / 10 <= min(misfits.values())
    ]
    order = style if style in fitting and not ordered else _likeliest({o: readings[o] for o in fitting}, example, style)
    if "zone" in parts:
        offset = offset + place_offsets(parts["zone"], np.nan_to_num(readings[order]))
    return _Reading(readings[order], offset, order)


def _may_be_clocks(parts: dict[str, Array]) -> bool:
    """18.00.00 has the shape of a date."""
    has_shape = "last" in parts and "clock" not in parts
    return bool(has_shape and np.nanmax(parts["first"]) <= 24 and np.nanmax(parts["middle"]) < 60)


def _of_clocks(clocks: Array, offset: Array | float, ordered: bool) -> _Reading:
    if ordered:
        return _Reading(_unwrapped(clocks, DAY), offset)
    return _Reading(clocks, offset, CLOCK)


def _unwrapped(seconds: Array, period: float) -> Array:
    """Returns times that go on rising after midnight, or after New Year."""
    known = ~np.isnan(seconds)
    seconds[known] = np.unwrap(seconds[known], period=period)
    return seconds


def _one_date(parts: dict[str, Any], style: str) -> _Reading | None:
    """A stream reads one row at a time. Returns None unless the row and `style` leave nothing open."""
    month, day = {"dmy": ("middle", "first"), "mdy": ("first", "middle")}.get(style, ("month", "day"))
    if "zone" in parts or not parts.keys() >= {"year", month, day} or parts.get("clock") == np.inf:
        return None
    midnight = (datetime(int(parts["year"]), parts[month], parts[day]) - EPOCH).total_seconds()
    return _Reading(np.array([midnight + parts.get("clock", 0)]), parts.get("offset", 0.0), style)


def _by_size(texts: Array, style: str, ordered: bool) -> _Reading:
    try:
        numbers = as_numbers(texts)
    except ValueError:
        numbers = np.array([float(text.replace(",", ".")) if _is_number(text) else np.nan for text in texts])
    numbers[np.isinf(numbers)] = np.nan
    sample = texts[:: 1 + len(texts) // _SAMPLE_ROWS]
    if style != COUNTER and sum(map(bool, map(_COMPACT_DATE.fullmatch, sample))) >= 0.8 * len(sample):
        stamps = [f"{text[:8]}T{text[8:]:0<6}" if _COMPACT_DATE.fullmatch(text) else "?" for text in texts]
        reading = _by_look(np.array(stamps, object), "", ordered)
        if np.isnan(reading.local).mean() <= 0.2:
            return reading
    if unit := None if style == COUNTER else epoch_unit(np.nanmedian(numbers)):
        return _Reading(numbers / unit)
    return _Reading(numbers if ordered else np.full(len(texts), np.nan), style=COUNTER)


def _days(years: Array, months: Array, days: Array) -> Array:
    """Returns the seconds from 1970 to each date's midnight, and NaN where there is no such date."""
    months_since_1970 = np.nan_to_num(12 * (years - 1970) + months - 1).astype(np.int64)
    start, end = ((months_since_1970 + k).astype("datetime64[M]").astype("datetime64[D]").astype(float) for k in (0, 1))
    exists = (months >= 1) & (months <= 12) & (days >= 1) & (days <= end - start) & (years > 0)
    return np.where(exists, DAY * (start + days - 1), np.nan)


def _day_readings(parts: dict[str, Array], example: str, ordered: bool) -> dict[str, Array]:
    """Returns each row's day under every order of day, month and year, the usual one first. NaN is no date."""
    absent = np.full(len(next(iter(parts.values()))), np.nan)
    first, middle, last, year, month, day = (
        parts.get(name, absent) for name in ("first", "middle", "last", "year", "month", "day")
    )
    named = ~np.isnan(month)
    has_years = 2 * np.count_nonzero(named & ~np.isnan(year)) >= named.sum()
    certain = _days(year if has_years else np.full(1, _ANY_YEAR), month, np.nan_to_num(day, nan=1))
    if "middle" not in parts:
        return {"": certain if has_years or not ordered else _unwrapped(certain, 366 * DAY)}
    years = np.where(np.isnan(last), year, full_year(last))
    readings = {"dmy": _days(years, middle, first)}
    if not re.match(r"\d+\.", example):
        readings["mdy"] = _days(years, first, middle)
        if "last" in parts:
            readings["ymd"] = _days(full_year(first), middle, last)
    return {order: np.where(named, certain, days) for order, days in readings.items()}


def _likeliest(readings: dict[str, Array], example: str, style: str) -> str:
    """01/02/2024 can be read two ways. Returns the one that leaves the file in order, over the shortest time."""
    known = ~np.isnan(list(readings.values())).any(axis=0)
    if len(readings) == 1 or not known.any():
        return style if style in readings else next(iter(readings))
    readings = {order: times[known] for order, times in readings.items()}
    share_in_order = {order: abs(backward_share(_level_repeated_hours(t)) - 0.5) for order, t in readings.items()}
    in_order = [order for order in readings if share_in_order[order] == 0.5]
    if style in (in_order or readings) or (style in readings and len(readings[style]) < _FEWEST_IN_ORDER):
        return style
    candidates = in_order or list(readings)
    first, *others = (time_order(readings[order]) for order in candidates)
    if any(not np.array_equal(first, other) for other in others):
        raise InputError(
            f"In {example!r} the day or the month may come first: say which with `date_format`, such as '%d/%m/%Y'."
        )
    return min(candidates, key=lambda order: np.ptp(readings[order]))
