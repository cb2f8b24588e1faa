"""Lengths of time as people write them."""

import re

from manyview.errors import InputError

_SECONDS = {
    **dict.fromkeys(["ms", "millisecond"], 1e-3),
    **dict.fromkeys(["s", "sec", "second"], 1.0),
    **dict.fromkeys(["m", "min", "minute"], 60.0),
    **dict.fromkeys(["h", "hr", "hour"], 3600.0),
    **dict.fromkeys(["d", "day"], 86400.0),
    **dict.fromkeys(["w", "week"], 7 * 86400.0),
    "month": 30.4375 * 86400.0,
    "year": 365.25 * 86400.0,
}


def duration_seconds(text: str, setting: str) -> float:
    """Return the seconds in a text such as "10min", "1.5 h" or "week". `setting` is named if it is none."""
    match = re.fullmatch(r"\s*(\d*\.?\d+)?\s*([a-z]+)\s*", text.lower())
    unit = match and (_SECONDS.get(match[2]) or _SECONDS.get(match[2].removesuffix("s")))
    if not match or not unit:
        raise InputError(f"In `{setting}`, {text!r} is no duration such as 30s, 10min, 2h or 1day.")
    return float(match[1] or 1) * unit


def duration_text(seconds: float) -> str:
    """Return a length of time in the largest unit that it holds twice, such as "90 s" or "2.5 h"."""
    unit = next((unit for unit in ("days", "h", "min") if seconds >= 2 * _SECONDS[unit.removesuffix("s")]), "s")
    return f"{seconds / _SECONDS.get(unit, _SECONDS['day']):.3g} {unit}"


def rate_text(per_second: float) -> str:
    """Return a rate per the shortest unit in which it happens about once, such as "3 per week"."""
    unit = next((unit for unit in ("hour", "day", "week", "month") if per_second * _SECONDS[unit] > 0.95), "year")
    return f"{float(f'{per_second * _SECONDS[unit]:.2g}'):,g} per {unit}"
