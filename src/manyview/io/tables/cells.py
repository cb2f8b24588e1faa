"""What one cell holds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache
from itertools import islice
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from manyview.io.labels import label_text
from manyview.io.tables.stamps import is_time
from manyview.io.tables.units import base_unit, conversion

# Numbers arrive as numbers where the format has them, and everything else as text.
Cell: TypeAlias = str | float

MISSING_WORDS = (
    *("", "NA", "N/A", "n/a", "n.a.", "NaN", "nan", "null", "NULL", "None", "<NA>", "NaT", "\\N", "?", "-", "--", "."),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#NV"),
)
_PLAIN_NUMBER = re.compile(r"-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?")
_PLAIN_NUMBERS = re.compile(rf"(?:{_PLAIN_NUMBER.pattern}\0)++", re.ASCII)
# It would pass for a number with a unit.
_NUMBERED_FILE = re.compile(r"\d+\.[A-Za-z]{3,4}")
_ISO_TIMES = re.compile(r"(?:\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d++)?)?\0)++", re.ASCII)
# A duration as pandas writes it, such as `-1 days +23:59:30.5`.
_DURATION = re.compile(r"(-?\d+) days? \+?(\d\d):(\d\d):(\d\d(?:\.\d+)?)")
_DIGITS = r"(?:\d[\d.,]*(?:[ ']\d{3}[\d.,]*)*|[.,]\d+)(?:[eEdD][-+]?\d+)?"
_NUMBER = re.compile(
    r"(?:(?P<bound>[<>≤≥])=? ?)?"
    rf"(?P<sign>[-+(]?)(?P<currency>[$€£¥]?) ?(?P<inner_sign>-?)(?P<digits>{_DIGITS}|(?i:inf(?:inity)?|∞)$)"
    r"(?P<after>[-)]?) ?(?P<unit>(?:[^\W\d_]|[%°$€£¥])[^\s\d]{0,8}(?:(?<=m)[23][^\s\d]{0,4})?)?"
)
_WRITTEN_WITH = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?([eEdD][-+]?\d+)?|(?i:inf(inity)?)|∞"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?([eEdD][-+]?\d+)?|(?i:inf(inity)?)|∞"),
}


class Kind(Enum):
    EMPTY = auto()
    NUMBER = auto()
    TIME = auto()
    WORD = auto()


def text_of(cell: Cell) -> str:
    return cell.strip() if isinstance(cell, str) else label_text(cell)


def cell_of(value: object) -> Cell:
    """Return a number, or else the text that a file would hold. Durations are seconds."""
    if isinstance(value, (float, str)):  # A union would be built anew for each cell.
        return value
    if type(value) is int and abs(value) <= 2**53:
        return float(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, timedelta):
        return value.total_seconds()
    # A long id would lose its last digits as a float.
    if isinstance(value, bool) or (isinstance(value, int | np.integer) and abs(int(value)) > 2**53):
        return str(value)
    return float(value) if isinstance(value, Real | Decimal) else str(value)


def _joined(cells: Sequence[Any]) -> str:
    """Return the filled cells, each ended by a zero, for one match in place of many. Empty unless all are text."""
    try:
        return "\0".join([*filter(None, cells), ""])
    except TypeError:
        return ""


def _match_number(text: str) -> re.Match[str] | None:
    plain = text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    match = _NUMBER.fullmatch(plain.strip())
    if not match or (match["sign"] == "(") != (match["after"] == ")"):
        return None
    return match if any(form.fullmatch(match["digits"]) for form in _WRITTEN_WITH.values()) else None


def _unit(match: re.Match[str]) -> str:
    return match["currency"] + (match["unit"] or "")


@lru_cache(maxsize=64)
def _missing(given: tuple[str, ...]) -> tuple[list[str], set[str], list[float]]:
    """Return the words for an empty cell, those in lower case, and the numbers among them."""
    words = [*MISSING_WORDS, *given]
    numbers = [float(word) for word in given if re.fullmatch(r"[-+]?\d*\.?\d+([eE].?\d+)?", word)]
    return words, {word.casefold() for word in words}, numbers


class CellReader:
    """Reads one file's cells. The file's own numbers decide its decimal mark; `decimal` counts where they do not."""

    def __init__(self, decimal: str | None = None, missing: Iterable[str] = ()):
        self.preferred_decimal = decimal
        self.decimal: str | None = None
        self.missing_words, self._missing, self.missing_numbers = _missing(tuple(missing))

    def is_missing(self, text: str) -> bool:
        return text.strip().casefold() in self._missing

    def kind(self, cell: Cell, unit: str = "") -> Kind:
        if not isinstance(cell, str):
            return Kind.EMPTY if cell != cell else Kind.NUMBER
        if _PLAIN_NUMBER.fullmatch(cell) or _DURATION.fullmatch(cell):
            return Kind.NUMBER
        if _NUMBERED_FILE.fullmatch(cell):
            return Kind.WORD
        if self.is_missing(cell):
            return Kind.EMPTY
        if (match := _match_number(cell)) and (not _unit(match) or (unit and conversion(_unit(match), unit))):
            return Kind.NUMBER
        return Kind.TIME if is_time(cell.strip()) else Kind.WORD

    def shared_unit(self, cells: Iterable[Cell]) -> str:
        """The commonest unit typed beside a column's numbers, if nearly all the others convert to it."""
        if not (odd := [cell for cell in cells if isinstance(cell, str) and not _PLAIN_NUMBER.fullmatch(cell)]):
            return ""
        matches = map(_match_number, odd)
        units = Counter(unit for match in matches if match and (unit := _unit(match)))
        usual = max(units, key=units.__getitem__, default="")
        alike = sum(count for unit, count in units.items() if base_unit(unit)[0] == base_unit(usual)[0])
        return usual if alike >= 0.9 * units.total() else ""

    def column_kind(self, cells: Iterable[Cell]) -> Kind:
        """The kind of half or more of the filled cells. Varied numbers beside a word such as OFF are numbers."""
        joined = _joined(cells := list(cells))
        if _PLAIN_NUMBERS.fullmatch(joined):
            return Kind.NUMBER
        if _ISO_TIMES.fullmatch(joined):
            return Kind.TIME
        counts = Counter(cells)
        unit = self.shared_unit(counts)
        kinds: Counter[Kind] = Counter()
        distinct: Counter[Kind] = Counter()
        for cell, count in counts.items():
            kinds[kind := self.kind(cell, unit)] += count
            distinct[kind] += 1
        if distinct[Kind.NUMBER] >= 5 * max(distinct[Kind.WORD] + distinct[Kind.TIME], 1):
            return Kind.NUMBER
        filled = kinds.total() - kinds[Kind.EMPTY]
        if not filled:
            return Kind.EMPTY
        return next((kind for kind in (Kind.NUMBER, Kind.TIME) if 2 * kinds[kind] >= filled), Kind.WORD)

    def learn_decimal(self, cells: Iterable[Cell]) -> None:
        found = (cell for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell))
        joined = _joined(marked := list(islice(found, 50)))
        # Only a point before three digits could group thousands.
        if _PLAIN_NUMBERS.fullmatch(joined) and re.search(r"\.(?!\d{3}(?!\d))", joined):
            self.decimal = "."
            return
        marked += islice(found, 2000)
        digits = [match["digits"] for match in map(_match_number, marked) if match]
        points, commas = (sum(bool(form.fullmatch(text)) for text in digits) for form in _WRITTEN_WITH.values())
        if points != commas:
            self.decimal = "." if points > commas else ","
        elif digits:
            self.decimal = self.preferred_decimal or (None if any("," in text for text in digits) else ".")

    def quantity(self, text: str) -> tuple[float, str] | None:
        """Return the number in a cell and its unit, or None. `<0.05` is half its limit, and `>90` its limit."""
        if duration := _DURATION.fullmatch(text):
            return float(np.dot(list(map(float, duration.groups())), (86400, 3600, 60, 1))), ""
        if not (match := _match_number(text)) or self.doubt(text):
            return None
        grouping = "." if self.decimal == "," else ","
        digits = re.sub(f"[ '{grouping}]", "", match["digits"]).replace(",", ".").lower().replace("d", "e")
        value = float(digits.replace("∞", "inf"))
        if match["sign"] == "-" or match["inner_sign"] or match["after"]:
            return -value, _unit(match)
        return value / 2 if match["bound"] in ("<", "≤") else value, _unit(match)

    def doubt(self, text: str) -> str | None:
        """Return what is wrong with a number's decimal mark, if anything is."""
        if not (match := _match_number(text)):
            return None
        if self.decimal is None and "," in match["digits"]:
            return "in which the comma may be a decimal mark or group thousands: say which with `decimal`"
        if not _WRITTEN_WITH[mark := self.decimal or "."].fullmatch(match["digits"]):
            return f"but the file's other numbers have the decimal mark {mark!r}: correct it"
        return None
