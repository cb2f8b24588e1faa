"""Times as seconds, and the order that they give the rows. The output keeps times as they were written."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.tables.names import calendar_part
from manyview.io.tables.stamps import (
    EPOCH,
    MONTHS,
    NotATime,
    full_year,
    is_time,
    match_stamp,
    parts_of_one,
    place_offsets,
    stamp_parts,
)

HOUR, DAY = 3600.0, 86400.0
COUNTER = "counter"
# Seconds from 1985 to 2103. Counts of milli-, micro- and nanoseconds in those years do not overlap.
_EPOCH_RANGE = (4.7e8, 4.2e9)
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(?P<zone>Z|[-+]\d\d:\d\d)?)?")
_FEW_ROWS = 100
# Fewer dates than this may be in order by chance.
_FEWEST_IN_ORDER = 10
# A date with no year is put in a leap year, so that every day exists.
_ANY_YEAR = 2000
_UNUSUAL = "correct it, or describe the column with `date_format`, such as '%d/%m/%Y %H:%M'"


class _Reading(NamedTuple):
    local: Array
    offset: Array | float = 0.0
    style: str = ""


def has_date(text: str) -> bool:
    return bool((match := match_stamp(text)) and {"month", "month_name", "middle"} & match.groupdict().keys())


def has_clock(text: str) -> bool:
    return bool((match := match_stamp(text)) and match.groupdict().get("hour"))


def parse_times(texts: Array, date_format: str | None = None, style: str = "") -> Array:
    """Returns seconds since 1970 for dates and for epoch numbers in any unit. Other numbers stay as they are.

    A time with no zone is taken as UTC, and a clock with no date counts from midnight. A row with no time gets
    that of the row before it. `style`, from `time_style`, settles what these rows alone leave open.
    """
    return times_and_zones(texts, date_format, style)[0]


def times_and_zones(texts: Array, date_format: str | None = None, style: str = "") -> tuple[Array, Array]:
    """Returns what `parse_times` does, and the seconds by which each row's clock was ahead of UTC."""
    local, offset, _ = _read(texts, date_format, style)
    return np.asarray(local - offset), np.zeros(len(local)) + offset


def local_times(texts: Array, date_format: str | None = None, style: str = "") -> Array:
    """Like `parse_times`, but as the clock on the wall showed them: a zone's offset is not applied."""
    return _read(texts, date_format, style).local


def time_style(texts: Array, date_format: str | None = None) -> str:
    """Returns what a long column shows and one row may not.

    That is the order of day, month and year ("dmy", "mdy" or "ymd"), `COUNTER` for numbers that are no dates, or "".
    """
    return "" if len(texts) and _ISO.fullmatch(texts[0]) else _read(texts, date_format, "").style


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
    filled = np.logical_and.reduce([_is_filled(column) for column in parts.values()])
    stamps = np.full(len(filled), "", object)
    if filled.any():
        try:
            stamps[filled] = _joined([calendar_part(name) for name in parts], [c[filled] for c in parts.values()])
        except ValueError as error:
            raise InputError(f"The columns {', '.join(map(repr, parts))} do not make a time: {error}.") from None
    return stamps


def _is_filled(column: Array) -> Array:
    """A word such as NA counts as empty."""
    words = [text for text in set(column.tolist()) if not (re.search(r"\d", text) or text[:3].lower() in MONTHS)]
    return ~np.isin(column, words) if words else np.ones(len(column), bool)


def _joined(kinds: list[str | None], columns: list[Array]) -> Array:
    first = columns[0][0]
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
        if np.isnan(days).any():
            raise ValueError(f"there is no date {'-'.join(c[np.isnan(days).argmax()] for c in columns[:3])}")
        if len(columns) <= used:
            return _written(days, "D")
        return _written(days + _clock(kinds[used], columns[used:]), "s")
    if len(columns) == 2 and is_time(columns[1][0]):
        return np.asarray(columns[0] + " " + columns[1])
    clocks = _written(np.minimum(_clock(kinds[1], columns[1:]), DAY), "s")
    dates = (date.removesuffix(" 00:00:00") for date in columns[0])
    ends = (clock[10:] if clock.startswith("1970-01-01") else " 24:00:00" for clock in clocks)
    return np.array([date + end for date, end in zip(dates, ends, strict=True)], object)


def _written(seconds: Array, unit: str) -> Array:
    moments = np.round(seconds * 1e3).astype("datetime64[ms]")
    return np.char.replace(moments.astype(f"datetime64[{'ms' if (seconds % 1).any() else unit}]").astype(str), "T", " ")


def _months(texts: Array) -> Array:
    numbered = {text: MONTHS.index(text[:3].lower()) + 1 for text in set(texts) if text[:3].lower() in MONTHS}
    return as_numbers(np.array([str(numbered.get(text, text)) for text in texts], object) if numbered else texts)


def _clock(kind: str | None, columns: list[Array]) -> Array:
    """Returns seconds since midnight, from a clock, from digits such as 1330 or 13.30, or from hours and minutes."""
    if is_time(columns[0][0]):
        return parse_times(np.asarray("1970-01-01 " + columns[0]))
    values = as_numbers(columns[0])
    if len(columns) > 1 or (kind != "clock" and values.max() < 100):
        return np.asarray(sum(as_numbers(c) * unit for c, unit in zip(columns, (HOUR, 60, 1, 1e-3), strict=False)))
    if re.search("[.,]", columns[0][0]) and values.max() <= 24:
        values = np.round(100 * values)
    has_seconds = values.max() > 2400 or (len(columns[0][0]) == 6 and columns[0][0].isdigit())
    digits = values if has_seconds else 100 * values
    return np.asarray(digits // 10000 * HOUR + digits // 100 % 100 * 60 + digits % 100)


def as_numbers(texts: Array) -> Array:
    """Reads either decimal mark, and raises ValueError for a cell that is no number."""
    try:
        return texts.astype(float)
    except ValueError:
        return np.array([float(text.replace(",", ".")) for text in texts])


def _read(texts: Array, date_format: str | None, style: str) -> _Reading:
    filled = texts != ""
    if len(texts) and filled.all():
        return _by_format(texts, date_format) if date_format else _by_look(texts, style)
    if not filled.any():
        return _Reading(np.zeros(len(texts)))
    local, offset, style = _read(texts[filled], date_format, style)
    source = np.maximum(np.cumsum(filled) - 1, 0)
    return _Reading(local[source], np.broadcast_to(offset, local.shape)[source], style)


def _from_moments(moments: list[datetime]) -> _Reading:
    local = [(moment.replace(tzinfo=None) - EPOCH).total_seconds() for moment in moments]
    offsets = [offset.total_seconds() if (offset := moment.utcoffset()) else 0.0 for moment in moments]
    return _Reading(np.array(local), np.array(offsets))


def _by_format(texts: Array, date_format: str) -> _Reading:
    try:
        moments = {text: datetime.strptime(text, date_format) for text in dict.fromkeys(texts)}
        return _from_moments([moments[text] for text in texts])
    except (ValueError, re.error) as error:
        if re.match(r"\d{4}-", texts[0]) and is_time(texts[0]):  # The format was for the training file.
            return _by_look(texts, "")
        raise InputError(f"`date_format` does not fit: {error}.") from None


def _by_look(texts: Array, style: str) -> _Reading:
    with suppress(ValueError):
        if len(texts) <= _FEW_ROWS and all(map(_ISO.fullmatch, texts)):  # Arrays cost more than they save here.
            return _from_moments(list(map(datetime.fromisoformat, texts)))
        if (iso := _ISO.fullmatch(texts[0])) and not iso["zone"] and len(set(map(len, texts.tolist()))) == 1:
            return _Reading(texts.astype("datetime64[us]").view(np.int64) / 1e6)
        if not is_time(texts[0]):
            return _by_size(texts, style)
        if len(texts) == 1 and (reading := _one_date(parts_of_one(texts[0]), style)):
            return reading
    try:
        parts = stamp_parts(texts)
    except NotATime as error:
        raise InputError(f"{error.args[0][:40]!r} is not a time: {_UNUSUAL}.") from None
    clocks = np.nan_to_num(parts.get("clock", np.zeros(len(texts))))
    offset = np.nan_to_num(parts.get("offset", 0.0))
    if not parts.keys() & {"month", "middle"}:
        return _Reading(np.unwrap(clocks, period=DAY), offset)
    readings = {order: days + clocks for order, days in _day_readings(parts, texts[0]).items()}
    if not readings:
        if "last" in parts and "clock" not in parts and parts["first"].max() <= 24 and parts["middle"].max() < 60:
            return _Reading(np.unwrap(parts["first"] * HOUR + parts["middle"] * 60 + parts["last"], period=DAY))
        raise InputError(f"Its dates, such as {max(texts)!r}, are not all valid and written one way: {_UNUSUAL}.")
    order = _likeliest(readings, texts[0], style)
    if "zone" in parts:
        offset = offset + place_offsets(parts["zone"], readings[order])
    return _Reading(readings[order], offset, order)


def _one_date(parts: dict[str, Any], style: str) -> _Reading | None:
    """A stream reads one row at a time. Returns None unless the row and `style` leave nothing open."""
    month, day = {"dmy": ("middle", "first"), "mdy": ("first", "middle")}.get(style, ("month", "day"))
    if "zone" in parts or not parts.keys() >= {"year", month, day}:
        return None
    midnight = (datetime(int(parts["year"]), parts[month], parts[day]) - EPOCH).total_seconds()
    return _Reading(np.array([midnight + parts.get("clock", 0)]), parts.get("offset", 0.0), style)


def _by_size(texts: Array, style: str) -> _Reading:
    numbers = as_numbers(texts)
    if style != COUNTER and all(map(_COMPACT_DATE.fullmatch, texts)):
        with suppress(InputError):
            return _by_look(np.array([f"{text[:8]}T{text[8:]:0<6}" for text in texts], object), "")
    unit = None if style == COUNTER else epoch_unit(np.sort(numbers)[len(numbers) // 2])
    return _Reading(numbers / unit) if unit else _Reading(numbers, style=COUNTER)


def _days(years: Array, months: Array, days: Array) -> Array:
    """Returns the seconds from 1970 to each date's midnight, and NaN where there is no such date."""
    months_since_1970 = np.nan_to_num(12 * (years - 1970) + months - 1).astype(np.int64)
    start, end = ((months_since_1970 + k).astype("datetime64[M]").astype("datetime64[D]").astype(float) for k in (0, 1))
    exists = (months >= 1) & (months <= 12) & (days >= 1) & (days <= end - start) & (years > 0)
    return np.where(exists, DAY * (start + days - 1), np.nan)


def _day_readings(parts: dict[str, Array], example: str) -> dict[str, Array]:
    """Returns each row's day under every order of day, month and year that fits all the dates, the usual one first."""
    if "middle" not in parts:
        years, days = parts.get("year", np.full(1, _ANY_YEAR)), parts.get("day", np.ones(1))
        seconds = _days(years, parts["month"], days)
        readings = {"": seconds if "year" in parts else np.unwrap(seconds, period=366 * DAY)}
    else:
        first, middle = parts["first"], parts["middle"]
        years = full_year(parts["last"]) if "last" in parts else parts["year"]
        readings = {"dmy": _days(years, middle, first)}
        if not re.match(r"\d+\.", example):
            readings["mdy"] = _days(years, first, middle)
            if "last" in parts:
                readings["ymd"] = _days(full_year(first), middle, parts["last"])
    return {order: days for order, days in readings.items() if not np.isnan(days).any()}


def _likeliest(readings: dict[str, Array], example: str, style: str) -> str:
    """01/02/2024 can be read two ways. Returns the one that leaves the file in order, over the shortest time."""
    if len(readings) == 1:
        return next(iter(readings))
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
