"""Find the separator of delimited text, and split its lines into fields."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from io import StringIO

from manyview.errors import InputError
from manyview.io.selection import name_key
from manyview.io.tables.cells import CellReader, Kind
from manyview.io.tables.header import is_blank, unique_names, usual_width

# Any run of spaces, and a run of two or more, as between aligned names of several words.
SPACES, GAPS = " ", "  "
_SEPARATORS = ("\t", ";", ",", "|", SPACES, GAPS)
_BEST_MERIT = 2
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "whitespace": SPACES}
_SPACED_FIELD = re.compile(r'"([^"]*)"|([\d./-]{8,10} \d\d?:\d\d\S*|\S+)')


def find_separator(head: str, given: str | None) -> str:
    """Return the given one, else the one that gives the most lines one width, and the most numbers or times."""
    if given:
        if len(separator := _SEPARATOR_NAMES.get(given, given)) > 1 or separator in '"\r\n':
            raise InputError(f"`sep` takes one character, tab or space, not {given!r}.")
        return separator
    if declared := re.match(r"sep=(.)\n", head):
        return declared[1]
    reader = CellReader()

    def merit(separator: str) -> float:
        try:
            rows = [row for row in split_rows(head, separator, strict=False)[0] if not is_blank(row)]
        except csv.Error:
            return 0
        if not rows or (width := usual_width(rows)) == 1:
            return 0
        kinds = [reader.kind(cell) for row in rows[-20:] for cell in row[:50]]
        if separator in (SPACES, GAPS) and Kind.NUMBER not in kinds:
            return 0
        regular = sum(len(row) == width for row in rows) / len(rows)
        # Quotes end at the separator, so text after one speaks against it.
        misquoted = bool(re.search(rf'(^|{re.escape(separator)})"[^"\n]*"[^"\s{re.escape(separator)}]', head, re.M))
        return regular + 1 - kinds.count(Kind.WORD) / len(kinds) - misquoted / 2

    present = [separator for separator in _SEPARATORS if separator in head]
    # Spaces are seldom the separator, and slow to try.
    if len(marks := [s for s in present if s.strip(" ")]) == 1 and merit(marks[0]) > 0.8 * _BEST_MERIT:
        return marks[0]
    merits = {separator: merit(separator) for separator in present}
    if delimiters := [s for s in present if s.strip(" ") and merits[s] > 0.8 * max(merits.values())]:
        return max(delimiters, key=merits.__getitem__)
    return max(present, key=merits.__getitem__) if any(merits.values()) else ";"


def header_in(line: str, expected: Sequence[str], given: str | None = None) -> tuple[str, list[str]]:
    """Return the separator under which a line has the most of the expected names, and its fields as names."""
    best: tuple[int, str, list[str]] = (-1, "", [])
    wanted = set(map(name_key, expected))
    marks = [find_separator(line, given)] if given else [one for one in _SEPARATORS if one in line] or [";"]
    for mark in marks:
        with suppress(csv.Error):
            fields = next(iter(split_rows(line, mark, strict=False)[0]), [])
            names = unique_names([" ".join(field.split()) for field in fields])
            if names == expected:
                return mark, names
            best = max(best, (len(wanted.intersection(map(name_key, names))), mark, names), key=lambda own: own[0])
    return best[1:]


def split_rows(text: str, separator: str, first_line: int = 1, *, strict: bool) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the line on which each starts. Raises csv.Error with the line of a misplaced quote."""
    if separator in (SPACES, GAPS):
        rows = [_split_spaced(line, separator) for line in text.split("\n")]
        return rows, list(range(first_line, first_line + len(rows)))
    reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    rows, lines = [], [first_line]
    try:
        for row in reader:
            rows.append(row)
            lines.append(first_line + reader.line_num)
    except csv.Error:
        raise csv.Error(lines[-1]) from None
    return rows, lines[:-1]


def _split_spaced(line: str, separator: str) -> list[str]:
    if separator == GAPS:
        return re.split(r"\s{2,}|\t", line.strip())
    if '"' in line or ":" in line:
        return [quoted or bare for quoted, bare in _SPACED_FIELD.findall(line)]
    return line.split()
