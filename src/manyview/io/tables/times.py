"""Dates and times, as far as they are needed to put rows in order. The output keeps them as they were written."""

import re
import warnings
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|(?:19|20)\d\d-[01]\d"
    rf"|\d\d?[-/ ]?{_MONTH}[-/ ,]*\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:z|utc|gmt)?(?:([-+])(\d\d):?(\d\d)?)?"
_STAMP = re.compile(rf"(?P<date>{_DATE})?[t ,_]*(?P<clock>{_CLOCK})?", re.I)
_DATE_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y %m"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y"),
)
_DOTTED_FORMATS = ("%Y %m %d", "%d %m %Y", "%d %m %y")
_DAY = 86400.0
_UNUSUAL = "correct it, or describe the column with `date_format`, such as '%d/%m/%Y %H:%M'"


def is_time(text: str) -> bool:
    return bool((match := _STAMP.fullmatch(text)) and (match["date"] or match["clock"]))


def has_date(text: str) -> bool:
    return bool((match := _STAMP.fullmatch(text)) and match["date"])


def has_clock(text: str) -> bool:
    return bool((match := _STAMP.fullmatch(text)) and match["clock"])


def backward_share(times: Array) -> float:
    """Of the steps in which time moves, the share that go back."""
    steps = np.diff(times)
    return float((steps < 0).sum() / max(np.count_nonzero(steps), 1))


def time_order(times: Array) -> Array:
    """Rows with one time stay in the order of their logging, which a newest-first file has reversed."""
    rows = np.arange(len(times))[:: -1 if backward_share(times) == 1 else 1]
    return rows[np.argsort(times[rows], kind="stable")]


def parse_times(texts: Array, date_format: str | None = None) -> Array:
    """Numbers that order as the times do. A row with no time gets that of the row before it."""
    filled = texts != ""
    if not filled.any():
        return np.zeros(len(texts))
    times = _by_format(texts[filled], date_format) if date_format else _by_look(texts[filled])
    return times[np.maximum(np.cumsum(filled) - 1, 0)]


def _by_format(texts: Array, date_format: str) -> Array:
    try:
        return np.array([_seconds(text, date_format) for text in texts])
    except (ValueError, re.error) as error:
        if re.match(r"\d{4}-", texts[0]) and is_time(texts[0]):  # The format was for the training file.
            return _by_look(texts)
        raise InputError(f"`date_format` does not fit: {error}.") from None


def _seconds(text: str, date_format: str) -> float:
    moment = datetime.strptime(text, date_format)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _by_look(texts: Array) -> Array:
    try:
        if not is_time(texts[0]):
            return np.array([float(text.replace(",", ".")) for text in texts])
        if re.match(r"\d{4}-", texts[0]):
            with warnings.catch_warnings(action="ignore"):  # NumPy applies a time zone's offset, and warns of it.
                return texts.astype("datetime64[us]").astype(float)
    except ValueError:
        pass
    matches = [_STAMP.fullmatch(text) for text in texts]
    stamps = [match for match in matches if match]
    if len(stamps) < len(texts):
        raise InputError(f"{texts[matches.index(None)][:40]!r} is not a time: {_UNUSUAL}.")
    clocks = np.array([_clock_seconds(stamp["clock"]) for stamp in stamps])
    dates = [stamp["date"] or "" for stamp in stamps]
    return _likeliest(_day_readings(dates), clocks, texts[0]) if any(dates) else np.unwrap(clocks, period=_DAY)


@lru_cache(maxsize=2**17)
def _clock_seconds(clock: str | None) -> float:
    if not clock or not (match := re.fullmatch(_CLOCK, clock.lower())):
        return 0.0
    hour, minute, second, half, sign, zone_hours, zone_minutes = match.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "pm")
    offset = (-1 if sign == "-" else 1) * (60 * int(zone_hours) + int(zone_minutes))
    return 60 * (60 * hours + int(minute) - offset) + float(second.replace(",", "."))


def _day_readings(dates: list[str]) -> list[Array]:
    """Each row's day, under every format that fits all the dates."""
    spelled = {date: " ".join(re.findall(r"\d+|(?<![a-z])[a-z]{3}", date.lower())) for date in set(dates)}
    readings = []
    for date_format in _DOTTED_FORMATS if re.fullmatch(r"[\d.]+", dates[0]) else _DATE_FORMATS:
        try:
            days = {date: _seconds(words, date_format) for date, words in spelled.items()}
        except ValueError:
            continue
        readings.append(np.array([days[date] for date in dates]))
    if not readings:
        raise InputError(f"Its dates, such as {max(dates)!r}, are not all valid and written one way: {_UNUSUAL}.")
    return readings


def _likeliest(day_readings: list[Array], clocks: Array, example: str) -> Array:
    """01/02/2024 can be read two ways. That matters only if neither leaves the file in order, and they differ."""
    readings = [days + clocks for days in day_readings]
    candidates = [times for times in readings if backward_share(times) in (0, 1)] or readings
    if any(not np.array_equal(time_order(times), time_order(candidates[0])) for times in candidates[1:]):
        raise InputError(
            f"In {example!r} the day or the month may come first: say which with `date_format`, such as '%d/%m/%Y'."
        )
    return candidates[0]
