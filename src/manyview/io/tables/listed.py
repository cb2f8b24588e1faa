"""Formats that name their own columns: JSON, ARFF and LabVIEW's measurement files."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from math import inf
from pathlib import Path
from typing import Any

import pyarrow as pa

from manyview.errors import InputError
from manyview.io.tables.arff import arff_rows
from manyview.io.tables.cells import Cell, CellReader, Kind, cell_of
from manyview.io.tables.grid import cells_of
from manyview.io.tables.header import Row, unique_names
from manyview.io.tables.numbers import number_in
from manyview.io.tables.table import Table
from manyview.io.tables.text_file import Chunk, TextFile
from manyview.options.tables import TableOptions

_BATCH_CELLS, _JSON_BYTES = 2**18, 2**20
_NESTED = frozenset([dict, list])


def _table(
    path: Path, names: list[str], rows: Iterator[Row], reader: CellReader, categories: Sequence[str] = ()
) -> Table:
    def batches() -> Iterator[pa.Table]:
        while names and (part := list(islice(rows, 1 + _BATCH_CELLS // len(names)))):
            yield cells_of(part, names, reader)

    return Table.of(path, batches(), reader, categories=categories)


def read_json(path: Path, options: TableOptions) -> Table:
    """An object per line, or one list of objects. Nested objects and lists of numbers become several columns."""
    objects = _json_objects(TextFile(path, options.encoding))
    keys = list(dict.fromkeys(chain.from_iterable(chain.from_iterable(objects()))))  # A key may first come in any row.
    rows = chain.from_iterable(zip(*(_cells_under(key, part) for key in keys), strict=True) for part in objects())
    names = unique_names([" ".join(key.split()) for key in keys])
    return _table(path, names, rows, CellReader(options.decimal, options.missing))


def _cells_under(key: str, rows: list[dict[str, Any]]) -> list[Cell]:
    values: list[Any] = [row.get(key) for row in rows]
    return values if set(map(type, values)) <= {str, float} else list(map(cell_of, values))


def _json_objects(file: TextFile) -> Callable[[], Iterator[list[dict[str, Any]]]]:
    """Return a function that yields lists of flat rows. Lines are parsed each time, and so are never all in memory."""
    path = file.path

    def parsed(text: str, first_line: int) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            line = first_line + getattr(error, "lineno", 1) - 1
            raise InputError(f"{path}, line {line}, is not valid JSON: {getattr(error, 'msg', error)}.") from None

    def flat(row: Any, row_word: str, number: int) -> dict[str, Any]:
        if not isinstance(row, dict):
            raise InputError(
                f'{path}, {row_word} {number}, is not an object such as {{"flow": 31.5}}: '
                "give one object per line, or a list of objects."
            )
        return row if _NESTED.isdisjoint(map(type, row.values())) else _flattened(row, "")

    def lines_of(chunk: Chunk) -> list[dict[str, Any]]:
        lines = {line: text for line, text in enumerate(chunk.text.split("\n"), chunk.first_line) if text.strip()}
        # As one list they are parsed twice as fast, but then a fault has no line.
        with suppress(ValueError, RecursionError):
            rows = json.loads(f"[{','.join(lines.values())}]")
            return [flat(row, "line", line) for line, row in zip(lines, rows, strict=True)]
        return [flat(parsed(text, line), "line", line) for line, text in lines.items()]

    first = [text.strip() for _, text in islice(file.lines(), 2)]
    by_line = len(first) == 2 or (len(first) == 1 and ".json" not in path.suffixes)
    if by_line and all(text[0] + text[-1] == "{}" for text in first):
        return lambda: map(lines_of, file.chunks(_JSON_BYTES))
    rows = _rows_in(parsed("".join(chunk.text for chunk in file.chunks()) or "[]", 1))
    return [[flat(row, "row", number) for number, row in enumerate(rows, 1)]].__iter__


def _rows_in(document: Any) -> list[Any]:
    """Return the list of rows: the document, or the only list of objects in it. A flat object is one row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1:
        return lists[0]
    # A table stored by column is refused, by its first column not being an object.
    return [None if any(isinstance(value, list | dict) for value in document.values()) else document]


def _flattened(row: dict[str, Any], prefix: str) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for key, value in row.items():
        if isinstance(value, dict):
            cells |= _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and all(isinstance(item, int | float | None) for item in value):
            cells |= {f"{prefix}{key}_{i}": cell_of(item) for i, item in enumerate(value, 1)}
        else:
            cells[prefix + key] = cell_of(value)
    return cells


def read_arff(path: Path, options: TableOptions) -> Table:
    """Weka's format, dense or sparse."""
    given, nominal, rows = arff_rows(TextFile(path, options.encoding).lines(), path)
    names = unique_names(given)
    categories = [unique for unique, name in zip(names, given, strict=True) if name in nominal]
    cells = (list(map(cell_of, row)) for _, row in rows)
    return _table(path, names, cells, CellReader(options.decimal, options.missing), categories)


def read_labview(path: Path, options: TableOptions) -> Table:
    """An `.lvm` file's segments, end to end. Its comments are left out, and its `X_Value` columns become one."""
    segments = _LabviewSegments(path, options)
    rows = segments.rows()
    first = list(islice(rows, 1))
    return _table(path, segments.names, chain(first, rows), segments.cell_reader)


class _LabviewSegments:
    """`names` are set by the time that the first row comes."""

    def __init__(self, path: Path, options: TableOptions):
        self.path, self._file = path, TextFile(path, options.encoding)
        self.cell_reader = CellReader(options.decimal, options.missing)
        self.names: list[str] = []

    def rows(self) -> Iterator[Row]:
        lines = self._file.lines()
        separator = "," if next(lines, (0, ""))[1].startswith("LabVIEW Measurement,") else "\t"
        header: list[str] = []
        special = starts_segment = False
        last_x, step, shift = -inf, 1.0, 0.0
        for line, text in lines:
            fields = [field.strip() for field in text.split(separator)]
            special = special or fields[0] == "***Start_Special***"
            if special:
                special = fields[0] != "***End_Special***"
            elif fields[0] == "Separator" or text.startswith("Separator,"):
                separator = text[len("Separator")]
            elif fields[0] == "Decimal_Separator":
                self.cell_reader.decimal = "," if fields[1:2] == [","] else "."
            elif fields[0] == "X_Value":
                header, starts_segment = self._segment_header(fields, line), True
            elif (
                header and any(fields[: len(header)]) and self.cell_reader.kind(fields[0]) in (Kind.NUMBER, Kind.EMPTY)
            ):
                row = self._channels(header, fields, line)
                if self.cell_reader.decimal is None:
                    self.cell_reader.learn_decimal(fields)
                if fields[0] and (x := number_in(fields[0], self.cell_reader)) is not None:
                    # A segment may count from zero again, and would then be sorted in among the earlier ones.
                    shift = last_x + step - x if starts_segment and x + shift <= last_x else shift
                    row[0] = round(x + shift, 9)
                    step, last_x = x + shift - last_x if last_x > -inf else step, x + shift
                starts_segment = False
                yield row

    def _segment_header(self, fields: list[str], line: int) -> list[str]:
        header = fields[: fields.index("Comment")] if "Comment" in fields else fields
        names = unique_names(["X_Value", *(name for name in header if name != "X_Value")])
        if self.names not in ([], names):
            raise InputError(f"{self.path}, line {line}, starts a segment with other channels: save it on its own.")
        self.names = names
        return header

    def _channels(self, header: list[str], fields: list[str], line: int) -> list[Cell]:
        pairs = list(zip(header, fields + [""] * len(header), strict=False))
        if len({field for name, field in pairs if name == "X_Value"} - {""}) > 1:
            raise InputError(f"{self.path}, line {line}, has channels at different times: save each rate on its own.")
        return [fields[0], *(field for name, field in pairs if name != "X_Value")]
