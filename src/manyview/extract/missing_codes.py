"""Find the numbers, such as -999, that a logger writes where it has no reading."""

import re
from collections.abc import Mapping

import numpy as np

from manyview.core.types import Array

_ALL_NINES = re.compile(r"-?9{2,}(\.9+)?")
_TYPE_LIMITS = {limit for bits in (15, 16, 31, 32) for limit in (2**bits - 1, -(2**bits), 1 - 2**bits)}
_OVERFLOW = 1e30
_FEWEST_REPEATS = 3
_FEWEST_READINGS = 5
# A code is this many times the readings' range away from them.
_FAR = 2


def find_missing_codes(columns: Mapping[str, Array]) -> dict[str, list[float]]:
    """Return the codes of each column of numbers that has any.

    A code that one column shows holds in every column whose readings it lies outside of, since a later file may
    have it there too.
    """
    codes: set[float] = set()
    readings = {}
    for name, values in columns.items():
        while (code := _outermost_code(values)) is not None:
            codes.add(code)
            values = values[values != code]
        readings[name] = values
    found = {name: [code for code in sorted(codes) if _is_apart(code, values)] for name, values in readings.items()}
    return {name: own for name, own in found.items() if own}


def _outermost_code(values: Array) -> float | None:
    for end in (float(np.fmin.reduce(values)), float(np.fmax.reduce(values))):
        is_usual = _is_usual(end)
        # Zero and other positive numbers may be a stopped machine, a set point or a cap.
        if not (is_usual or (end < 0 and end.is_integer())):
            continue
        rest = values[(values != end) & ~np.isnan(values)]
        is_sure = is_usual and end <= -999
        if np.count_nonzero(values == end) < (1 if is_sure else _FEWEST_REPEATS) or not len(rest):
            continue
        distinct = np.unique(rest)
        # A second code, such as -999 beside -9999, is no reading either.
        readings = distinct[1:] if len(distinct) > 1 and distinct[0] <= -999 and _is_usual(distinct[0]) else distinct
        if (is_sure or len(readings) >= _FEWEST_READINGS) and _is_apart(end, readings):
            return end
    return None


def _is_usual(number: float) -> bool:
    return abs(number) >= _OVERFLOW or number in _TYPE_LIMITS or bool(_ALL_NINES.fullmatch(f"{number:.12g}"))


def _is_apart(code: float, values: Array) -> bool:
    """Far from the readings, or well below zero where they never are."""
    values = values[~np.isnan(values)]
    if not len(values):
        return False
    low, high = values.min(), values.max()
    return bool(max(low - code, code - high) > _FAR * (high - low) or code <= -99 < -1 <= low)
