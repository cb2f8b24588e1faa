"""Find the table in a file's first rows: its names, its first row of data and its columns' kinds."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from manyview.errors import InputError
from manyview.io.tables.cells import Cell, CellReader, Kind, text_of

Row = Sequence[Cell]
HEAD_ROWS = 300
_MOST_UNIT_ROWS = 3
_UNIT = re.compile(r"[\[(].*[\])]|.{0,4}|.*[/%°].*")


@dataclass
class Header:
    """`row` and `first_data` are positions among the rows; `row` is None for a table with no names."""

    names: list[str]
    kinds: list[Kind]
    row: int | None
    first_data: int


def is_blank(row: Row) -> bool:
    """An empty row, a comment or a code fence."""
    filled = [cell for cell in row if text_of(cell)]
    return not filled or (len(filled) == 1 and str(row[0]).startswith(("```", "# ")))


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields, and the largest of those that tie."""
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def find_header(rows: Sequence[Row], reader: CellReader, given: int | None) -> Header:
    """`given` is the names' position, or -1 if the user said that there are none."""
    used = [i for i, row in enumerate(rows) if not is_blank(row) and i >= (given or 0)]
    if not used:
        raise InputError(
            "It is empty." if given is None else "It has nothing on or after the line that --header names."
        )
    body = [rows[i] for i in used[len(used) // 2 :]]
    width = usual_width(body)
    kinds = _column_kinds(body, width, reader)
    counts = {i: _count_kinds(rows[i], kinds, reader) for i in used}
    if given is None:
        row = _names_row(rows, counts, kinds, reader)
    else:
        row = None if given < 0 else used[0]
    below = [i for i in used if row is None or i > row]
    if row is None:
        below = below[next((n for n, i in enumerate(below) if counts[i][0]), 0) if given is None else 0 :]
    else:
        for _ in range(_MOST_UNIT_ROWS):
            if len(below) > 1 and _is_units(rows[below[0]], *counts[below[0]]):
                below.pop(0)
    if not below:
        raise InputError("It has column names but no rows of data.")
    data = [rows[i] for i in below]
    names = _names([] if row is None else rows[row], data)
    return Header(names, _column_kinds(data, len(names), reader), row, below[0])


def _column_kinds(rows: Sequence[Row], width: int, reader: CellReader) -> list[Kind]:
    return [reader.column_kind(row[j] for row in rows if j < len(row)) for j in range(width)]


def _count_kinds(row: Row, kinds: list[Kind], reader: CellReader) -> tuple[int, int]:
    """In the columns of numbers and times: how many of the row's cells fit, and how many are words."""
    typed = [(cell, kind) for cell, kind in zip(row, kinds, strict=False) if kind in (Kind.NUMBER, Kind.TIME)]
    found = [(reader.column_kind([cell]), kind) for cell, kind in typed]
    return sum(own == kind for own, kind in found), sum(own not in (kind, Kind.EMPTY) for own, kind in found)


def _names_row(
    rows: Sequence[Row], counts: dict[int, tuple[int, int]], kinds: list[Kind], reader: CellReader
) -> int | None:
    """Of the rows above the data, the one with the most distinct names: titles and units have fewer."""
    typed = sum(kind in (Kind.NUMBER, Kind.TIME) for kind in kinds)
    used = list(counts)
    if not typed:
        first, *others = (rows[i] for i in used)
        if all(any(cell in row[j : j + 1] for row in others) for j, cell in enumerate(first)):
            return None  # Names would not come again as values.
        return next((i for i in used if 2 * _distinct(rows[i]) > len(kinds)), used[0])
    start = next((n for n, i in enumerate(used) if counts[i][0] > counts[i][1] and 2 * sum(counts[i]) > typed), 0)
    above = [i for i in used[: max(start, 1)] if counts[i][1] >= max(counts[i][0], 1)]
    # A blank line ends a block of titles or export details.
    blocks = np.cumsum([0, *(b - a > 1 for a, b in pairwise(above))])
    ranked = [(_distinct(rows[i]), block, -i) for i, block in zip(above, blocks, strict=False)]
    best = -max(ranked)[2] if ranked else None
    if best is not None and (
        2 * _distinct(rows[best]) > len(kinds) or len(rows[best]) == len(kinds) == _filled(rows[best])
    ):
        return best
    if _numbers_are_names([rows[i] for i in used[start:]], kinds, reader):
        return used[start]
    if best is not None and len(kinds) <= 2 * typed and len(kinds) == 2 and len(rows[best]) == 1:
        raise InputError(
            "It has one column name but two fields a row: pass --sep ';' if the comma is a decimal mark, "
            "or --header 0 if the first line is a title."
        )
    return best if best is not None and _filled(rows[best]) > 1 else None


def _filled(row: Row) -> int:
    return sum(bool(text_of(cell)) for cell in row)


def _distinct(row: Row) -> int:
    return len({text_of(cell) for cell in row} - {""})


def _numbers_are_names(rows: Sequence[Row], kinds: list[Kind], reader: CellReader) -> bool:
    """Whether a first row such as 400, 401, 402 names the columns."""
    columns = [j for j, kind in enumerate(kinds) if kind == Kind.NUMBER]
    first, rest = rows[0], [row for row in rows[1:] if len(row) >= len(kinds)]
    at = [j for j in columns if j < len(first) and reader.kind(first[j]) == Kind.NUMBER]
    has_words = any(reader.kind(cell) == Kind.WORD for cell in first)
    if len(at) < 3 - has_words or len(rest) < 2:
        return False
    values = np.array([[_rough_number(row[j]) for j in at] for row in (first, *rest)])
    steps = np.diff(values, axis=1)
    ordered = (steps > 0).all(1) | (steps < 0).all(1)
    if not ordered[0]:
        return False
    low, high = np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
    far = np.maximum(low - values[0], values[0] - high) > high - low
    even = np.ptp(steps, axis=1) <= 1e-6 * np.abs(steps[:, 0])
    if even[0] and not even[1:].any():
        if far.mean() > 0.5 or (not (values[0] % 1).any() and (values[1:] % 1 > 0).mean() > 0.5):
            return True
        if values[0, 0] in (0, 1) and steps[0, 0] == 1 and len(at) >= 5:
            return True
    elif far.mean() > 0.5 and len(at) >= 5 and ordered[1:].mean() < 0.5:
        return True
    if (far.mean() > 0.5 and len(rest) >= 10) or (even[0] and len(at) >= 4 and not even[1:].any()):
        raise InputError("Its first row of numbers may be column names: say so with --header 1, or pass --header 0.")
    return False


def _rough_number(cell: Cell) -> float:
    try:
        value = float(cell.replace(",", ".") if isinstance(cell, str) else cell)
    except ValueError:
        return np.nan
    return value if abs(value) < 1e150 else np.nan


def _is_units(row: Row, fitting: int, words: int) -> bool:
    if fitting or not words:
        return False
    return words > 1 or all(_UNIT.fullmatch(text_of(cell)) for cell in row if text_of(cell)) and not str(row[0]).strip()


def _names(row: Row, data: Sequence[Row]) -> list[str]:
    """Unique names, one for each field of the data."""
    names = [" ".join(text_of(cell).split()) for cell in row]
    width = usual_width(data)
    if names and names[0].startswith(("#", "%")) and len(names) > 1:  # NumPy writes its header as a comment.
        names = [names[0][1:].strip(), *names[1:]] if len(names) <= width else names[1:]
    full = [row for row in data if len(row) == width]
    if names and len(names) < width and any(text_of(row[-1]) for row in full):
        if len(names) < width - 1 or len({row[0] for row in full}) < len(full):
            raise InputError(
                f"It has {len(names)} column names but {width} fields a row: check --sep and --header, "
                "and put quotes around names or numbers that hold the separator."
            )
        names.insert(0, "")  # R writes no name above its row names.
    names += [""] * (width - len(names))
    while len(names) > width and not names[-1]:
        names.pop()
    return unique_names(names)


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
