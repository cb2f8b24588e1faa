"""Formats that name their own columns: JSON, ARFF and LabVIEW's measurement files."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any

from manyview.errors import InputError
from manyview.io.tables.arff import arff_rows
from manyview.io.tables.cells import Cell, Kind, cell_of
from manyview.io.tables.header import HEAD_ROWS, Row, unique_names
from manyview.io.tables.table import Batch, CellTable
from manyview.io.tables.text_file import TextFile
from manyview.options.tables import TableOptions

_BATCH_CELLS = 2**18


class ListedTable(CellTable):
    """A subclass yields its rows, and has set `names` by the time that it yields the first."""

    def __init__(self, path: Path, options: TableOptions):
        super().__init__(path, options)
        self._file = TextFile(path, options.encoding)
        self.names = []
        if not (head := [row for _, row in islice(self._rows(), HEAD_ROWS)]) or not self.names:
            raise InputError(f"{path} has no rows of data.")
        self.kinds = [self.cell_reader.column_kind(column) for column in zip(*head, strict=True)]
        self._learn_decimal(head)

    @abstractmethod
    def _rows(self) -> Iterator[tuple[int, Row]]:
        """Yield each row, with a cell per column, after its line number."""

    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        numbered = self._rows()
        while part := list(islice(numbered, 1 + _BATCH_CELLS // len(self.names))):
            lines, rows = zip(*part, strict=True)
            yield self._batch_of(rows, lines, numbers, texts)


class JsonTable(ListedTable):
    """An object per line, or one list of objects. Nested objects and lists of numbers become several columns."""

    _keys: list[str]
    _whole: list[tuple[int, dict[str, Cell]]] | None = None

    def _rows(self) -> Iterator[tuple[int, Row]]:
        if not self.names:  # A key may first come in any row.
            self._keys = list({key: None for _, row in self._objects() for key in row})
            self.names = unique_names([" ".join(key.split()) for key in self._keys])
        return ((line, [row.get(key, "") for key in self._keys]) for line, row in self._objects())

    def _objects(self) -> Iterator[tuple[int, dict[str, Cell]]]:
        if self._whole is None:
            first = [text.strip() for _, text in islice(self._file.lines(), 2)]
            by_line = len(first) == 2 or (len(first) == 1 and ".json" not in self.path.suffixes)
            if by_line and all(text[0] + text[-1] == "{}" for text in first):
                return ((line, self._cells(self._parse(text, line), line)) for line, text in self._file.lines())
            self.row_word = "row"
            rows = _rows_in(self._parse("".join(chunk.text for chunk in self._file.chunks()) or "[]", 1))
            self._whole = [(number, self._cells(row, number)) for number, row in enumerate(rows, 1)]
        return iter(self._whole)

    def _parse(self, text: str, first_line: int) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            line = first_line + getattr(error, "lineno", 1) - 1
            raise InputError(f"{self.path}, line {line}, is not valid JSON: {getattr(error, 'msg', error)}.") from None

    def _cells(self, row: Any, line: int) -> dict[str, Cell]:
        if not isinstance(row, dict):
            raise InputError(
                f'{self.path}, {self.row_word} {line}, is not an object such as {{"flow": 31.5}}: '
                "give one object per line, or a list of objects."
            )
        return _flattened(row, "")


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


class ArffTable(ListedTable):
    """Weka's format, dense or sparse."""

    def _rows(self) -> Iterator[tuple[int, Row]]:
        names, nominal, rows = arff_rows(self._file.lines(), self.path)
        self.names = unique_names(names)
        self.categories = [unique for unique, name in zip(self.names, names, strict=True) if name in nominal]
        return ((line, list(map(cell_of, row))) for line, row in rows)


class LabviewTable(ListedTable):
    """An `.lvm` file's segments, end to end. Its comments are left out, and its `X_Value` columns become one."""

    def _rows(self) -> Iterator[tuple[int, Row]]:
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
                if fields[0]:
                    x = float(self.cell_reader.numbers(fields[:1], lambda _: str(self.path))[0])
                    # A segment may count from zero again, and would then be sorted in among the earlier ones.
                    shift = last_x + step - x if starts_segment and x + shift <= last_x else shift
                    row[0] = round(x + shift, 9)
                    step, last_x = x + shift - last_x if last_x > -inf else step, x + shift
                starts_segment = False
                yield line, row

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
