"""Find the numbers, such as -999, that a logger writes where it has no reading."""

from collections.abc import Mapping

import numpy as np

from manyview.core.types import Array

_NINES = [float(f"{'9' * whole}.{'9' * decimals}") for whole in range(2, 11) for decimals in range(5)]
_REPEATED_DIGITS = [float(digit * count) for digit in "78" for count in (3, 4, 5)]
# The ends of the integer types, also as registers that hold tenths or hundredths.
_TYPE_LIMITS = [(2**15 - 1) / scale for scale in (1, 10, 100)] + [(2**16 - 1) / scale for scale in (1, 10, 100)]
_TYPE_LIMITS += [-(2**15) / scale for scale in (1, 10, 100)] + [2**31 - 1, -(2**31), 2**32 - 1, 255, -127, -128]
_UNSIGNED = [*_NINES, *_REPEATED_DIGITS]
_WRITTEN = np.array([*_UNSIGNED, *np.negative(_UNSIGNED), *_TYPE_LIMITS, -32767, -200, -273.15, -999.25])
_USUAL = np.unique([_WRITTEN, _WRITTEN.astype(np.float32)])
_OVERFLOW = 1e20
_SAMPLE_ROWS = 2000
_FEWEST_REPEATS = 3
# With fewer distinct values, a column is a choice of levels, such as prices or set points, and those may lie far apart.
_FEWEST_READINGS = 20


def find_missing_codes(columns: Mapping[str, Array]) -> dict[str, list[float]]:
    """Return the codes of each column of numbers that has any.

    A code that one column shows holds in every column whose readings it lies outside of, since a later file may
    have it there too.
    """
    own = {name: _Column(values).codes() for name, values in columns.items() if _may_hold_codes(values)}
    if not (shared := _shared(own)):
        return {name: codes for name, codes in own.items() if codes}
    found = {}
    for name, values in columns.items():
        column = _Column(values)
        if codes := {*own.get(name, ()), *filter(column.takes, shared)}:
            found[name] = sorted(codes)
    return found


def find_matrix_codes(matrix: Array) -> list[float]:
    """Return the codes that hold in all the columns of a matrix."""
    found = find_missing_codes({str(j): column.astype(float) for j, column in enumerate(matrix.T)})
    return sorted(_shared(found))


def _shared(found: dict[str, list[float]]) -> set[float]:
    """Return the codes that are too unlike any reading to be one column's alone, as -1 and 99 may be."""
    return {code for codes in found.values() for code in codes if code <= -99 or code >= 999}


def _may_hold_codes(values: Array) -> bool:
    return bool(np.fmin.reduce(values) <= -1 or np.fmax.reduce(values) >= 99)


def _is_usual(numbers: Array) -> Array:
    nearest = _USUAL[np.searchsorted(_USUAL, numbers).clip(max=len(_USUAL) - 1)]
    return (nearest == numbers) | (np.abs(numbers) >= _OVERFLOW)


class _Column:
    """A column's readings span `low` to `high`, without the usual codes and the outermost distinct values."""

    def __init__(self, values: Array):
        sample = values[:: 1 + len(values) // _SAMPLE_ROWS]
        distinct = np.unique(np.append(sample, [np.fmin.reduce(values), np.fmax.reduce(values)]))
        self.values, self.distinct = values, distinct[~np.isnan(distinct)]
        self.usual = _is_usual(self.distinct)
        readings = self.distinct[~self.usual]
        strays = len(readings) // _FEWEST_READINGS
        self.low, self.high = map(float, readings[[strays, -1 - strays]] if len(readings) else (np.nan, np.nan))
        self.has_levels = not strays

    def codes(self) -> list[float]:
        """Return the codes that the column shows by itself."""
        if np.isnan(self.low):
            return self.distinct[self.distinct <= -999].tolist()
        distinct, span = self.distinct, self.high - self.low
        # Zero and other positive numbers may be a stopped machine, a set point or a cap.
        far_below = (distinct < min(0, self.low - 2.5 * span)) & (distinct == np.round(distinct))
        candidates = (self.usual & ((distinct < self.low) | (distinct > self.high))) | far_below
        return [code for code in distinct[candidates].tolist() if self._shows(code)]

    def takes(self, code: float) -> bool:
        """Return whether another column's code is no reading in this one either."""
        if np.isnan(self.low):
            return code in self.distinct
        return self._is_apart(code, 0.5 if code in self.distinct else 2) and self._stands_alone(code)

    def _shows(self, code: float) -> bool:
        if code <= -999 and _is_usual(np.array(code)):
            return self._is_apart(code, 0.5) and self._stands_alone(code)
        is_repeated = np.count_nonzero(self.values == code) >= _FEWEST_REPEATS
        return bool(is_repeated) and self._is_apart(code, 10 if self.has_levels else 1) and self._stands_alone(code)

    def _gap(self, code: float) -> float:
        return float(max(self.low - code, code - self.high))

    def _is_apart(self, code: float, spans: float) -> bool:
        """So many spans from the readings, or well below zero where they never are."""
        wrong_sign = code <= -99 < -1 <= self.low and -code != self.high
        return bool(wrong_sign or self._gap(code) > spans * (self.high - self.low))

    def _stands_alone(self, code: float) -> bool:
        """A real reading would have others around it."""
        near = self.values[np.abs(self.values - code) < self._gap(code) / 2]
        others = np.count_nonzero((near != code) & ~_is_usual(near))
        return bool(_FEWEST_REPEATS * others <= np.count_nonzero(near == code))
