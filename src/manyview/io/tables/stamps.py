"""The ways in which dates and clocks are written, and the numbers in a column of them.

Cells that differ only in their digits have one shape. Each shape is matched once, and its cells are read together.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from manyview.core.types import Array

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
EPOCH = datetime(1970, 1, 1)
LONGEST_STAMP = 80

_MONTH = rf"(?P<month_name>{'|'.join(MONTHS)})[a-z]*\.?"
_WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_WEEKDAY = rf"(?:(?:{_WEEKDAYS})[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
# `first`, `middle` and `last` are a day, a month and a year in an order that only the whole column can show.
_DATES = (
    r"(?P<year>\d{4})(?:[-/. _年]|\. )(?P<month>\d\d?)(?:[-/. _月]|\. )(?P<day>\d\d?)[.日]?",
    r"(?P<first>\d\d?)(?:[-/. ]|\. )(?P<middle>\d\d?)(?:[-/. ]|\. )(?P<year>\d{4})",
    r"(?P<first>\d\d?)[-/.](?P<middle>\d\d?)[-/.](?P<last>\d\d)",
    r"(?P<first>\d\d) (?P<middle>\d\d) (?P<last>\d\d)(?= \d\d?:)",
    r"(?P<year>\d{4})-(?P<month>\d\d)$",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?=[t _-]\d\d[:.]?\d\d)",
    r"--(?P<month>\d\d)-(?P<day>\d\d)",
    rf"{_DAY}\.?[-/ ]?{_MONTH}[-/ ,]*(?P<year>\d\d(?:\d\d)?)",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
    rf"{_MONTH}[-/ ]+{_DAY},?[-/ ](?P<year>\d{{4}})",
    rf"{_MONTH} +{_DAY}(?= \d\d:\d\d:)",
)
_ZONE = (
    r" ?(?P<half>[ap])?(?(half)\.?m\.?) ?"
    r"(?:(?:z|utc|gmt)? ?(?P<sign>[-+])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)? ?"
    r"[(\[]?(?P<zone>z|utc|gmt|(?-i:[A-Z]{1,4}[TZ]|MSK|(?:[A-Z][a-z]+ ){1,3}Time|[A-Z][a-z]+/[A-Za-z_/-]+))?[)\]]?"
)
_FRACTION = r"(?:[.,:](?P<fraction>\d+))?"
_CLOCK = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?{_ZONE}"
# After a date, digits can be nothing but a clock, however they are parted.
_LOOSE_CLOCK = (
    r"(?P<hour>\d\d|\d(?!\d))(?:(?:[-:. _h]|(?=\d\d))(?P<minute>\d\d)"
    rf"(?:[-:. _m]?(?P<second>\d\d){_FRACTION})?)?{_ZONE}"
)
_FORMS = (
    *(rf"{_WEEKDAY}{date}(?:(?:[-t ,_:]+| at ){_LOOSE_CLOCK})?" for date in _DATES),
    _CLOCK,
    rf"{_WEEKDAY}{_MONTH} +{_DAY} {_CLOCK} (?P<year>\d{{4}})",
    *(rf"{_CLOCK}[ ,]+{date}" for date in _DATES[:3]),
    r"(?P<hour>\d\d?)\.(?P<minute>\d\d)\.(?P<second>\d\d)[.,](?P<fraction>\d+)",
    r"(?P<hour>\d\d?)h(?P<minute>\d\d)",
)
_ZONES_BY_HOURS = {
    -10: "HST", -9: "AKST HDT", -8: "PST AKDT", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT", -4: "AST EDT CLT",
    -3.5: "NST", -3: "ADT BRT ART CLST", -2.5: "NDT", -2: "BRST", 1: "CET MET MEZ BST WEST WAT",
    2: "CEST MEST MESZ EET SAST CAT", 3: "EEST MSK EAT TRT", 4: "GST", 5: "PKT", 5.5: "IST", 7: "ICT",
    8: "AWST HKT SGT PHT MYT", 9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST", 13: "NZDT",
}  # fmt: skip
_ZONE_OFFSETS = {name: 3600 * hours for hours, names in _ZONES_BY_HOURS.items() for name in names.split()}
# Part numbers have these shapes too, so the digits must be a year and a month.
_MAYBE_CODE = re.compile(r"\d{4}-\d\d$|\d{8}")
_TO_SHAPE = str.maketrans("123456789", "0" * 9)
_DATE_PARTS = ("year", "month", "day", "first", "middle", "last")
_WORDS = ("month_name", "half", "sign", "zone")


def is_time(text: str) -> bool:
    return match_stamp(text) is not None


def match_stamp(text: str) -> re.Match[str] | None:
    """Returns where each part of a date or clock is in the text, or None if the text is neither."""
    if len(text) > LONGEST_STAMP or (_MAYBE_CODE.match(text) and not re.match(r"(19|20)\d\d-?[01]", text)):
        return None
    return _match_shape(text.translate(_TO_SHAPE))


@lru_cache(maxsize=4096)
def _match_shape(shape: str) -> re.Match[str] | None:
    # Compiling the forms takes a while, and a name such as sensor12 should not set it off.
    if "00" not in shape or not re.match(rf"\[?(\d|--|{_WEEKDAYS}|{_MONTH})", shape, re.I):
        return None
    return next(
        filter(None, (re.fullmatch(rf"\[{form}\]" if shape[0] == "[" else form, shape, re.I) for form in _FORMS)), None
    )


def stamp_parts(texts: Array) -> dict[str, Array]:
    """Returns the numbers in the cells by name, NaN where a cell lacks one.

    The names are those of the date's parts, `clock` (seconds since midnight) and `offset` (seconds ahead of UTC).
    A cell that is no time has none of them, and a clock that does not exist is infinite.
    `zone` is there only where a place such as Europe/Berlin stands for the offset.
    """
    letters = _letters(texts)
    digits = letters - 48
    shapes = letters - digits * (digits < 10)
    starts = np.flatnonzero(np.r_[True, (shapes[:, 1:] != shapes[:, :-1]).any(axis=0)])
    numbered: dict[str, int] = {}
    written = np.ascontiguousarray(shapes[:, starts].T, np.uint32).view(f"U{len(letters)}")
    codes = [numbered.setdefault(shape, len(numbered)) for shape in written.flat]
    if len(numbered) == 1 and (match := _match_shape(written[0, 0])):
        return {
            name: np.full(len(texts), values, object if name == "zone" else float)
            for name, values in _parts(match, partial(_numbers, digits)).items()
        }
    shape_of_row = np.repeat(codes, np.diff(starts, append=len(texts)))
    by_shape = np.split(np.argsort(shape_of_row, kind="stable"), np.cumsum(np.bincount(shape_of_row))[:-1])
    parts: dict[str, Array] = defaultdict(lambda: np.full(len(texts), np.nan))
    for shape, rows in zip(numbered, by_shape, strict=True):
        if not (match := _match_shape(shape)):
            continue
        for name, values in _parts(match, partial(_numbers, digits[:, rows])).items():
            if name == "zone" and name not in parts:
                parts[name] = np.full(len(texts), "", object)
            parts[name][rows] = values
    return dict(parts)


def _letters(texts: Array) -> Array:
    """Returns the characters' codes, with one row per position in the text and one column per cell."""
    cells = texts.tolist()
    joined, width = "\0".join(cells) + "\0", len(cells[0]) + 1
    if joined.isascii() and len(joined) == width * len(cells) and width <= LONGEST_STAMP:
        letters = np.frombuffer(joined.encode(), np.uint8).reshape(-1, width)
        if not letters[:, -1].any():
            return letters.T.copy()
    cells = [cell if len(cell) <= LONGEST_STAMP else "?" for cell in cells]
    return np.array(cells, str).view(np.uint32).reshape(len(cells), -1).T.copy()


def parts_of_one(text: str) -> dict[str, Any]:
    """Like `stamp_parts` for one cell, where arrays would cost more than they save. Empty if it is no time."""
    return _parts(match, lambda start, end: int(text[start:end])) if (match := match_stamp(text)) else {}


def _numbers(digits: Array, start: int, end: int) -> Array:
    return np.asarray(np.einsum("i,ij", 10.0 ** np.arange(end - start)[::-1], digits[start:end]))


def _parts(match: re.Match[str], number_at: Callable[[int, int], Any]) -> dict[str, Any]:
    found = {name: text for name, text in match.groupdict().items() if text}
    numbers = {name: number_at(*match.span(name)) for name in found if name not in _WORDS}
    parts: dict[str, Any] = {name: numbers[name] for name in _DATE_PARTS if name in numbers}
    if len(found.get("year", "")) == 2:
        parts["year"] = full_year(parts["year"])
    if "month_name" in found:
        parts["month"] = MONTHS.index(found["month_name"].lower()) + 1
    if "hour" in numbers:
        hours = numbers["hour"] % 12 + 12 * (found["half"] in "pP") if "half" in found else numbers["hour"]
        fraction = numbers.get("fraction", 0) / 10 ** len(found.get("fraction", ""))
        minutes, seconds = numbers.get("minute", 0), numbers.get("second", 0)
        # With no date before them, hours may count on, as a race's do.
        exists = (minutes < 60) & (seconds < 62) & ((hours <= 24) | (not parts))
        parts["clock"] = np.where(exists, 3600 * hours + 60 * minutes + seconds + fraction, np.inf)
    if "sign" in found:
        parts["offset"] = int(found["sign"] + "60") * (60 * numbers["zone_hour"] + numbers.get("zone_minute", 0))
    elif "/" in found.get("zone", ""):
        parts["zone"] = found["zone"]
    elif "zone" in found:
        parts["offset"] = _ZONE_OFFSETS.get(re.sub(r"(?<=European )Standard|[a-z ]", "", found["zone"]), 0)
    return parts


def full_year(years: Array) -> Array:
    """Two-digit years are those from 1969 to 2068, as in POSIX."""
    return np.where(years < 100, years + np.where(years < 69, 2000, 1900), years)


def place_offsets(zones: Array, local_seconds: Array) -> Array:
    """Returns the seconds by which each row's place was ahead of UTC; 0 for a place that is not known."""
    keys = list(zip(zones.tolist(), (local_seconds // 1800).tolist(), strict=True))
    offsets = dict.fromkeys(keys, 0.0)
    for zone, half_hours in offsets:
        with suppress(KeyError, ValueError, OSError):
            offset = ZoneInfo(zone).utcoffset(EPOCH + timedelta(minutes=30 * half_hours))
            offsets[zone, half_hours] = offset.total_seconds() if offset else 0.0
    return np.array([offsets[key] for key in keys])
