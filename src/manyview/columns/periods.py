"""Find the columns that name the period of a row, such as `pickup_month` or `2024-Q1`, whatever the rows' order.

Training covers only some periods, so as features these would make every later row look new.
"""

import re
from collections.abc import Callable, Iterable

import numpy as np

from manyview.columns.moving import is_even
from manyview.core.calibration import evenly_spaced
from manyview.core.types import Array
from manyview.io.labels import label_text
from manyview.io.tables import names as looks
from manyview.io.tables.cells import MISSING_WORDS
from manyview.io.tables.stamps import MONTHS

_CYCLES = {"month": 12, "quarter": 4, "week": 53, "day of year": 366, "day": 31}
# With no month beside them, more years than this are a trait of the rows, as a house's or a wine's is.
_MOST_YEARS = 10
_YEARS = (1900, 2100)
# Excel's numbers for the days from 1982 to 2064.
_EXCEL_DAYS = (30_000, 60_000)
_LEAST_COMPACT_PERIOD = 190001
_SAMPLE_ROWS = 2000
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|"
    r"sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_YEAR, _TWO_DIGITS = r"(19|20)\d\d", r"(0[1-9]|1[0-2])"
_WRITTEN_PERIOD = re.compile(
    rf"{_YEAR}{_TWO_DIGITS}([0-3]\d)?|{_YEAR}[/m]{_TWO_DIGITS}|(0?[1-9]|1[0-2])[-/]{_YEAR}|"
    rf"(fy ?\d\d|(fy ?)?{_YEAR})[-/ _]?(q[1-4]|h[12]|[ck]?w[0-5]?\d|{_MONTH})|fy ?({_YEAR}|\d\d)|"
    rf"(q[1-4]|{_MONTH})[-/ ']+(fy ?)?({_YEAR}|\d\d)|[ck]?w[0-5]?\d[-/ ]{_YEAR}",
    re.I,
)


def find_periods(names: Iterable[str], columns: Callable[[str], list[Array]]) -> set[str]:
    """Return those of the named columns that hold periods. `columns` gives one's values per file."""
    parts = {name: looks.period_part(name) for name in names}
    found = set()
    for name, (owner, part) in parts.items():
        if part is None and _holds_years(columns(name)) and not looks.is_trait_name(name):
            found.add(name)
        elif cells := _distinct(columns(name), is_named=part is not None):
            beside = {other for own, other in parts.values() if own == owner} - {part}
            if all(map(_WRITTEN_PERIOD.fullmatch, cells)) or _is_period(_numbered(cells), part, beside):
                found.add(name)
    return found


def _holds_years(files: list[Array]) -> bool:
    """Whether the values alone show years: a few in a row, each with about as many rows."""
    if files[0].dtype == object or not _YEARS[0] <= files[0][0] <= _YEARS[1]:
        return False
    values = np.concatenate([own[np.isfinite(own)] for own in files])
    years = np.unique(values)
    return 3 <= len(years) <= _MOST_YEARS and not years[0] % 1 and (np.diff(years) == 1).all() and is_even(values)


def _distinct(files: list[Array], is_named: bool) -> set[str]:
    """Return the texts of filled cells from all over a column, or none for numbers that cannot be periods."""
    if not is_named and files[0].dtype != object and files[0][0] < _LEAST_COMPACT_PERIOD:
        return set()
    values = np.concatenate([own[evenly_spaced(len(own), 2 + _SAMPLE_ROWS // len(files))] for own in files])
    if values.dtype == object:
        return set(values.tolist()).difference(MISSING_WORDS)
    return set(map(label_text, set(values.tolist()))) - {""}


def _numbered(cells: set[str]) -> list[int]:
    """Return the number that each of `3`, `Q3`, `W03`, `March` or `45000.5` is; none if any cell is no such thing."""
    numbers = []
    for cell in cells:
        if digits := re.fullmatch(r"(?:q|[ck]?w|week )?(\d{1,4})(?:[.,]0+)?|(\d{5})(?:[.,]\d+)?", cell, re.I):
            numbers.append(int(digits[1] or digits[2]))
        elif re.fullmatch(_MONTH, cell, re.I):
            numbers.append(MONTHS.index(cell[:3].lower()) + 1)
        else:
            return []
    return numbers


def _is_period(numbers: list[int], part: str | None, beside: set[str | None]) -> bool:
    """`beside` has the other parts of the same date that the table has."""
    if not numbers or part is None:
        return False
    low, high = min(numbers), max(numbers)
    if part == "date":
        return _EXCEL_DAYS[0] <= low and high <= _EXCEL_DAYS[1]
    if part == "year":
        return low >= _YEARS[0] and high <= _YEARS[1] and (high - low < _MOST_YEARS or "month" in beside)
    if low < 1 or high > _CYCLES[part] or (part == "day" and "month" not in beside):
        return False
    # A cycle that training saw all of is a feature like any other. One unbroken stretch of it is a period.
    slots = min(_CYCLES[part], 12)
    seen = {(number - 1) * slots // _CYCLES[part] for number in numbers}
    return sum((slot + 1) % slots not in seen for slot in seen) == 1
