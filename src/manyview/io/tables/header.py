"""Find the table in a file's first rows: its names, its first row of data and its columns' kinds."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, islice, pairwise, zip_longest

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.tables.cells import Cell, CellReader, Kind, text_of

Row = Sequence[Cell]
HEAD_ROWS = 300
_MOST_UNIT_ROWS = 3
_UNIT = re.compile(r"[\[(].*[\])]|-*|.*[%°].*")
_ASK = "say so with `header=1` (or its line's number), or pass `header=0` if it is data"


@dataclass
class Header:
    """`row` and `first_data` are positions among the rows; `row` is None for a table with no names."""

    names: list[str]
    kinds: list[Kind]
    row: int | None
    first_data: int


def is_blank(row: Row) -> bool:
    """An empty row, a comment or a code fence."""
    if len(row) > 1 and isinstance(row[1], str) and row[1].strip():
        return False
    filled = list(islice(filter(None, map(text_of, row)), 2))
    return not filled or (len(filled) == 1 and str(row[0]).startswith(("```", "# ")))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields, and the largest of those that tie."""
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def find_header(rows: Sequence[Row], reader: CellReader, given: int | None) -> Header:
    """`given` is the names' position, or -1 if the user said that there are none."""
    used = {i: row for i, row in enumerate(rows) if not is_blank(row) and i >= (given or 0)}
    if not used:
        raise InputError("It is empty." if given is None else "It has nothing from the line that `header` names.")
    head = _Head(used, reader)
    row = head.names_row() if given is None else min(used) if given >= 0 else None
    if row is None:
        below = list(used if given else dropwhile(head.is_title, used))
    else:
        below = [i for i in used if i > row]
        for _ in range(_MOST_UNIT_ROWS):
            if len(below) > 1 and head.is_units(below[0]):
                below.pop(0)
    if not below:
        raise InputError("It has column names but no rows of data.")
    data = [rows[i] for i in below]
    names = _names([] if row is None else rows[row], data)
    return Header(names, _kinds(data, len(names), reader), row, below[0])


class _Head:
    """The rows that are not blank, by position. The later half of them shows what a row of data looks like."""

    def __init__(self, rows: dict[int, Row], reader: CellReader):
        self.rows, self.reader = rows, reader
        self._body = list(rows.values())[len(rows) // 2 :]
        self.width, self._units = usual_width(self._body), dict[int, str]()

    @cached_property
    def typed(self) -> dict[int, Kind]:
        return dict(self._typed_columns())

    def _typed_columns(self) -> Iterator[tuple[int, Kind]]:
        kinds = (self.reader.column_kind(_column(self._body, j)) for j in range(self.width))
        return ((j, kind) for j, kind in enumerate(kinds) if kind in (Kind.NUMBER, Kind.TIME))

    def _unit(self, j: int) -> str:
        if j not in self._units:
            self._units[j] = self.reader.shared_unit(_column(self._body[-3:], j))
        return self._units[j]

    def count(self, i: int) -> tuple[int, int]:
        """In the columns of numbers and times: how many of a row's cells fit, and how many are words."""
        row = self.rows[i]
        found = [(self.reader.kind(row[j], self._unit(j)), kind) for j, kind in self.typed.items() if j < len(row)]
        return sum(own == kind for own, kind in found), sum(own not in (kind, Kind.EMPTY) for own, kind in found)

    def is_title(self, i: int) -> bool:
        row = self.rows[i]
        narrow = len(row) != self.width or len(_filled(row)) == 1 < self.width
        return _is_comment(row) or (narrow and not self.count(i)[0])

    def is_units(self, i: int) -> bool:
        row = self.rows[i]
        if any(self.reader.kind(row[j], self._unit(j)) == kind for j, kind in self._typed_columns() if j < len(row)):
            return False
        words = self.count(i)[1]
        return words > 1 or (words == 1 and not text_of(row[0])) or all(map(_UNIT.fullmatch, _filled(row)))

    def names_row(self) -> int | None:
        if not self.typed:
            return self._names_above_text()
        start = self._first_of_data()
        best = self._best_names([i for i in self.rows if i < start or i == min(self.rows)])
        named = [] if best is None else _filled(self.rows[best])
        if 2 * len(named) > self.width:
            return best
        if self._numbers_are_names(start):
            return start
        if self.width == 2 and best is not None and len(self.rows[best]) == 1:
            raise InputError(
                "It has one column name but two fields a row: pass `sep=';'` if the comma is a decimal mark, "
                "or `header=0` if the first line is a title."
            )
        # pandas leaves the index of a lone column unnamed.
        beside_index = best is not None and self.width == 2 and not text_of(self.rows[best][0])
        if len(named) > 1 or (named and len(self.typed) == 1) or beside_index:
            return best
        if self.count(start)[1]:
            raise InputError(f"Its first row has words among numbers, and may be column names: {_ASK}.")
        return None

    def _names_above_text(self) -> int | None:
        first, *others = self.rows.values()
        if all(cell in _column(others, j) for j, cell in enumerate(first)):
            return None  # Names would not come again as values.
        return next((i for i, row in self.rows.items() if 2 * len(_filled(row)) > self.width), min(self.rows))

    def _first_of_data(self) -> int:
        """The first row that is mostly data, or else the first with any: export details may hold a number too."""
        partial = []
        for i, row in self.rows.items():
            fitting, words = self.count(i)
            if fitting > words and not _is_comment(row):
                if 2 * (fitting + words) > len(self.typed):
                    return i
                partial.append(i)
        return min(partial or self.rows)

    def _best_names(self, above: list[int]) -> int | None:
        """The row with the most distinct names, since titles and units have fewer. A blank line ends a title."""
        wordy = [i for i in above if self.count(i)[1] >= max(self.count(i)[0], 1)]
        wordy = [i for i in wordy if not _is_comment(self.rows[i]) or self._could_be_names(self.rows[i])]
        blocks = np.cumsum([0, *(b - a > 1 for a, b in pairwise(wordy))])
        names = (_filled(_uncommented(self.rows[i])) for i in wordy)
        ranks = [
            (len(n) <= self.width, len(set(n)), block, -i) for i, n, block in zip(wordy, names, blocks, strict=False)
        ]
        return -max(ranks)[-1] if ranks else None

    def _could_be_names(self, comment: Row) -> bool:
        return self.width in (len(comment), len(_uncommented(comment)))

    def _numbers_are_names(self, start: int) -> bool:
        """Whether a first row such as 400, 401, 402 names the columns: it is in order, and unlike the rest."""
        first = self.rows[start]
        rest = [row for i, row in self.rows.items() if i > start and len(row) >= self.width]
        at = [j for j in self.typed if j < len(first) and self.reader.kind(first[j]) == Kind.NUMBER]
        has_words = any(self.reader.kind(cell) == Kind.WORD for cell in first)
        if len(at) < 3 - has_words or len(rest) < 2:
            return False
        names = _rough_numbers([first], at)
        if not _in_order(names)[0]:
            return False
        values = _rough_numbers(rest, at)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        far = np.mean(np.maximum(low - names, names - high) > high - low) > 0.5
        whole_above_fractions = not (names % 1).any() and np.mean(values % 1 > 0) > 0.5
        alone_even = _evenly_spaced(names)[0] and not _evenly_spaced(values).any()
        counts_columns = len(at) >= 5 and names[0, 0] in (0, 1) and names[0, 1] == names[0, 0] + 1
        if alone_even and (far or whole_above_fractions or counts_columns or len(at) >= 8):
            return True
        if far and len(at) >= 8 and _in_order(values).mean() < 0.5:
            return True
        if (far and len(rest) >= 10) or (alone_even and len(at) >= 4):
            raise InputError(f"Its first row of numbers may be column names: {_ASK}.")
        return False


def _filled(row: Row) -> list[str]:
    return [text for cell in row if (text := text_of(cell))]


def _column(rows: Sequence[Row], j: int) -> list[Cell]:
    return [row[j] for row in rows if j < len(row)]


def _kinds(rows: Sequence[Row], width: int, reader: CellReader) -> list[Kind]:
    kinds = list(map(reader.column_kind, islice(zip_longest(*rows, fillvalue=""), width)))
    return kinds + [Kind.EMPTY] * (width - len(kinds))


def _is_comment(row: Row) -> bool:
    return bool(re.match(r"#(?! of )($|\s)|%$", str(row[0])))


def _uncommented(row: Row) -> Row:
    """NumPy writes its header as a comment. A bare `#` above a column of its own is a name."""
    if not row or not _is_comment(row):
        return row
    first = str(row[0])[1:].strip()
    return [first, *row[1:]] if first else row[1:]


def _rough_numbers(rows: Sequence[Row], at: list[int]) -> Array:
    def number(cell: Cell) -> float:
        try:
            value = float(cell.replace(",", ".") if isinstance(cell, str) else cell)
        except ValueError:
            return np.nan
        return value if abs(value) < 1e150 else np.nan

    return np.array([[number(row[j]) for j in at] for row in rows])


def _in_order(rows: Array) -> Array:
    return np.abs(np.sign(np.diff(rows)).sum(axis=1)) == rows.shape[1] - 1


def _evenly_spaced(rows: Array) -> Array:
    steps = np.diff(rows)
    return _in_order(rows) & (np.ptp(steps, axis=1) <= 1e-6 * np.abs(steps[:, 0]))


def _names(row: Row, data: Sequence[Row]) -> list[str]:
    """Unique names, one for each field of the data."""
    width = usual_width(data)
    names = [
        " ".join(text_of(cell).split()) for cell in (_uncommented(row) if len(_uncommented(row)) >= width else row)
    ]
    full = [row for row in data if len(row) == width]
    if names and len(names) < width and any(text_of(row[-1]) for row in full):
        if len(names) < width - 1 or not _has_row_names(full):
            raise InputError(
                f"It has {len(names)} column names but {width} fields a row: check `sep` and `header`, "
                "and put quotes around names or numbers that hold the separator."
            )
        names.insert(0, "")
    names += [""] * (width - len(names))
    while len(names) > width and not names[-1]:
        names.pop()
    return unique_names(names)


def _has_row_names(rows: Sequence[Row]) -> bool:
    """R writes no name above its row names, which are distinct words or whole numbers."""
    firsts = {text_of(row[0]) for row in rows}
    return len(firsts) == len(rows) and not any(re.fullmatch(r"-?\d*\.\d+", text) for text in firsts)


def unique_names(names: Sequence[str]) -> list[str]:
    seen: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name or unnamed(position)
        while name in seen:
            name = f"{name}_{position}"
        seen[name] = None
    return list(seen)


def unnamed(position: int) -> str:
    return f"column{position}"
