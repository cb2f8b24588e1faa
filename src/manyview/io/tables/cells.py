"""What one cell holds, and the numbers in a column of cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from enum import Enum, auto
from itertools import islice
from math import isinf, nan
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.labels import label_text
from manyview.io.tables.stamps import is_time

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
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_DIGITS = r"(?:\d[\d.,]*(?:[ ']\d{3}[\d.,]*)*|[.,]\d+)(?:[eEdD][-+]?\d+)?"
_NUMBER = re.compile(
    rf"(?P<sign>[-+(]?)(?P<currency>[$€£¥]?) ?(?P<inner_sign>-?)(?P<digits>{_DIGITS}|(?i:inf(?:inity)?)$)"
    r"(?P<after>[-)]?) ?(?P<unit>(?:[^\W\d_]|[%°$€£¥])[^\s\d]{0,8}(?:(?<=m)[23][^\s\d]{0,4})?)?"
)
_WRITTEN_WITH = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?([eEdD][-+]?\d+)?|(?i:inf(inity)?)"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?([eEdD][-+]?\d+)?|(?i:inf(inity)?)"),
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
    if isinstance(value, float | str):
        return value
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


class CellReader:
    """Reads one file's cells. The file's own numbers decide its decimal mark; `decimal` counts where they do not."""

    def __init__(self, decimal: str | None = None, missing: Iterable[str] = ()):
        self.preferred_decimal = decimal
        self.decimal: str | None = None
        self.missing_words = [*MISSING_WORDS, *missing]
        self.missing_numbers = [float(word) for word in missing if re.fullmatch(r"[-+]?\d*\.?\d+([eE].?\d+)?", word)]
        self._missing = {word.casefold() for word in self.missing_words}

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
        if (match := _match_number(cell)) and _unit(match) in ("", unit):
            return Kind.NUMBER
        return Kind.TIME if is_time(cell.strip()) else Kind.WORD

    def shared_unit(self, cells: Iterable[Cell]) -> str:
        """The unit typed beside a column's numbers, if there is just one."""
        matches = (_match_number(cell) for cell in cells if isinstance(cell, str) and not _PLAIN_NUMBER.fullmatch(cell))
        units = {_unit(match) for match in matches if match} - {""}
        return units.pop() if len(units) == 1 else ""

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
        joined = _joined(marked := list(islice(found, 200)))
        # Only a point before three digits could group thousands.
        if _PLAIN_NUMBERS.fullmatch(joined) and re.search(r"\.(?!\d{3}(?!\d))", joined):
            self.decimal = "."
            return
        marked += islice(found, 1800)
        digits = [match["digits"] for match in map(_match_number, marked) if match]
        points, commas = (sum(bool(form.fullmatch(text)) for text in digits) for form in _WRITTEN_WITH.values())
        if points != commas:
            self.decimal = "." if points > commas else ","
        elif digits:
            self.decimal = self.preferred_decimal or (None if any("," in text for text in digits) else ".")

    def numbers(self, cells: Sequence[Cell], place: Callable[[int], str]) -> Array:
        """A column's values, with NaN for the empty. `place` describes a cell for the message about it."""
        if self.decimal is None:
            self.learn_decimal(cells)
        values = self._plain_numbers(cells)
        if values is None:
            values = self._any_numbers(cells, place)
        return values

    def _plain_numbers(self, cells: Sequence[Cell]) -> Array | None:
        try:
            if self.decimal == ",":
                # A point may group thousands here, so it must not pass as a decimal mark.
                cells = [c.replace(".", "!").replace(",", ".") if isinstance(c, str) else c for c in cells]
            values = np.array([nan if cell == "" else cell for cell in cells] if "" in cells else cells, float)
        except ValueError:
            return None
        return None if np.isinf(values).any() else values

    def _any_numbers(self, cells: Sequence[Cell], place: Callable[[int], str]) -> Array:
        values: dict[Cell, float] = dict.fromkeys(cells, nan)
        filled = [cell for cell in values if self.kind(cell) != Kind.EMPTY]
        if all(text_of(cell).lower() in _TRUTH_VALUES for cell in filled):
            return np.array([_TRUTH_VALUES.get(text_of(cell).lower(), nan) for cell in cells])
        unit = self.shared_unit(filled)
        if not all(isinstance(cell, str) and (m := _match_number(cell)) and _unit(m) == unit for cell in filled):
            unit = ""
        for cell in filled:
            try:
                values[cell] = self._number(cell, unit)
            except ValueError as problem:
                raise InputError(f"{place(cells.index(cell))} holds {text_of(cell)[:40]!r}, {problem}.") from None
        return np.array([values[cell] for cell in cells])

    def _number(self, cell: Cell, unit: str) -> float:
        value = self._written_number(cell, unit) if isinstance(cell, str) else cell
        if isinf(value):
            raise ValueError("which is infinite: correct it, or pass it to `missing` to read it as empty")
        return value

    def _written_number(self, text: str, unit: str) -> float:
        if duration := _DURATION.fullmatch(text):
            return float(np.dot(list(map(float, duration.groups())), (86400, 3600, 60, 1)))
        match, mark = _match_number(text), self.decimal or "."
        if not match or _unit(match) != unit:
            raise ValueError(
                "but the column holds numbers: correct it, pass it to `missing` to read it as empty, "
                "or pass the column to `categorical` or `ignore`"
            )
        digits = match["digits"]
        if self.decimal is None and "," in digits:
            raise ValueError("in which the comma may be a decimal mark or group thousands: say which with `decimal`")
        if not _WRITTEN_WITH[mark].fullmatch(digits):
            raise ValueError(f"but the file's other numbers have the decimal mark {mark!r}: correct it")
        grouping = "," if mark == "." else "."
        value = float(re.sub(f"[ '{grouping}]", "", digits).replace(",", ".").lower().replace("d", "e"))
        return -value if match["sign"] == "-" or match["inner_sign"] or match["after"] else value
