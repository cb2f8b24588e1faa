"""Lines of CSV or JSON Lines to rows. No later line is waited for: the model's columns show which is the header."""

import csv
import json
from collections.abc import Iterator
from typing import Any

from manyview.columns.fitted import Columns, match_names
from manyview.errors import InputError, listing
from manyview.io.encodings import encoding_of
from manyview.io.live.lines import Lines
from manyview.io.tables.cells import CellReader, Kind
from manyview.io.tables.fields import find_separator, header_in, split_rows
from manyview.io.tables.grid import fits
from manyview.io.tables.header import HEAD_ROWS, is_blank
from manyview.options.tables import TableOptions

# A line's number, and its row or what is wrong with it.
Parsed = tuple[int, dict[str, Any] | str]


class LineParser:
    """`header` is the line that named the columns. It stays in force for a later file that has none."""

    def __init__(self, layout: Columns, options: TableOptions):
        self.layout, self.options = layout, options
        self.header: str | None = None
        self._names: list[str] = []
        self._separator = ","
        self._form: str | None = None
        self._titles: list[str] = []
        self._cells = CellReader(options.decimal, options.missing)

    @property
    def decimal(self) -> str | None:
        """The decimal mark, once a number has shown it."""
        return self._cells.decimal

    def go_on_with(self, header: str | None) -> None:
        """Take the header that an earlier run read."""
        if header is not None:
            self._take_header(header)

    def rows(self, lines: Lines) -> Iterator[Parsed]:
        texts = self._decoded(lines.data).removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
        if lines.first == 1:
            self._form = None
        start = 0
        while self._form is None and start < len(texts):
            self._form = self._form_of(texts[start].strip("\r"))
            start += self._form is None
        if self._form == "json":
            yield from _json_rows(texts[start:], lines.first + start)
        elif self._form == "delimited":
            yield from self._delimited_rows(texts[start:], lines.first + start)

    def check_understood(self) -> None:
        """Refuse input that has had lines, but neither a header nor a row."""
        if self._titles and not self._names and self._form is None:
            raise InputError(
                f"No line names the columns {listing(self.layout.features, 5)}; the first is {self._titles[0][:60]!r}."
            )

    def _decoded(self, data: bytes) -> str:
        try:
            return data.decode("ascii" if data.isascii() else encoding_of(data, self.options.encoding))
        except (UnicodeError, LookupError):
            return data.decode(errors="replace")

    def _form_of(self, line: str) -> str | None:
        """Return "json" or "delimited" at the first row of data, and None for a header, a title or units."""
        if line.lstrip().startswith(("{", "[{")):
            return "json"
        if is_blank([line]) or self._take_header(line):
            return None
        separator = self._separator if self.header else find_separator(line, self.options.sep)
        kinds = [self._cells.kind(field) for field in _fields(line, separator)]
        is_data = Kind.NUMBER in kinds or Kind.TIME in kinds or not self.layout.numeric
        if self.header:
            return "delimited" if is_data and len(kinds) > len(self._names) / 2 else None
        # As in a file, rows with no header are matched by position, and may lack the label.
        for names in (self.layout.names, [name for name in self.layout.names if name != self.layout.label]):
            if is_data and len(kinds) == len(names) and kinds.count(Kind.NUMBER) >= len(self.layout.numeric) / 2:
                self._names, self._separator = names, separator
                return "delimited"
        self._titles.append(line)
        if len(self._titles) > HEAD_ROWS or kinds.count(Kind.NUMBER) >= max(len(self.layout.numeric), 3):
            self.check_understood()
        return None

    def _take_header(self, line: str) -> bool:
        wanted = self.layout.features
        separator, names = header_in(line, wanted, self.options.sep)
        found = match_names(wanted, names)
        if len(found) < (len(wanted) / 2 if self.layout.has_header else len(wanted)):
            return False
        if absent := [name for name in wanted if name not in found]:
            raise InputError(f"The input lacks the column {listing(absent, 5)}; it has {listing(names)}.")
        self.header, self._names, self._separator = line, names, separator
        return True

    def _delimited_rows(self, texts: list[str], first: int) -> Iterator[Parsed]:
        try:
            rows, numbers = split_rows("\n".join(texts), self._separator, first, strict=True)
        except csv.Error as error:
            bad = error.args[0] - first
            yield from self._delimited_rows(texts[:bad], first)
            yield first + bad, "It has a quote that is not closed, or text after one."
            for number, text in enumerate(texts[bad + 1 :], first + bad + 1):
                yield from self._delimited_rows([text], number)
            return
        features = set(self.layout.features)
        for number, fields in zip(numbers, rows, strict=True):
            if is_blank(fields) or (not features.isdisjoint(fields) and self._take_header(texts[number - first])):
                continue
            width = len(self._names)
            if not fits(fields, width):
                yield number, f"It has {len(fields)} fields where the table has {width}."
            else:
                if self._cells.decimal is None:
                    self._cells.learn_decimal(fields)
                yield number, dict(zip(self._names, fields, strict=False))


def _fields(line: str, separator: str) -> list[str]:
    try:
        return next(iter(split_rows(line, separator, strict=False)[0]), [])
    except csv.Error:
        return []


def _json_rows(texts: list[str], first: int) -> Iterator[Parsed]:
    for number, text in enumerate(texts, first):
        try:
            value = json.loads(text) if text.strip() else []
        except (ValueError, RecursionError):
            yield number, "It is not valid JSON."
            continue
        for row in value if isinstance(value, list) else [value]:
            yield number, row if isinstance(row, dict) else 'It is not an object such as {"flow": 31.5}.'
