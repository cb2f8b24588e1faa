"""Dicts and frames to records, quickly enough for one row at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from manyview.columns.fitted import Columns, match_names
from manyview.columns.rows import RowStream
from manyview.core.blocks import is_frame
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.labels import label_text
from manyview.io.tables.cells import Kind
from manyview.io.tables.frame import FrameTable
from manyview.io.tables.header import unique_names
from manyview.io.tables.table import Batch, Table
from manyview.options.tables import TableOptions

_NUMBERS = {float, int, type(None), np.float64}
_PLAIN = _NUMBERS | {str}
_PLAIN_KINDS = {"number", "category", "blank", "date", "text"}
_MOST_KEY_SETS = 64


def as_dicts(rows: Any) -> Sequence[Mapping[str, Any]]:
    """Return one dict, or a list of them, as a list."""
    listed = [rows] if isinstance(rows, Mapping) else rows
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError("A stream takes one dict, a list of one or more dicts, or a frame.")
    for number, row in enumerate(listed, 1):
        if not isinstance(row, dict | Mapping):
            raise InputError(f"Row {number} is not a dict of column to value.")
    return listed


class RowReader:
    """Reads rows as the training table was read. Each row must have the columns in `needed`, and all features.

    Paths in cells start from `folder`. With None there, none is opened.
    """

    def __init__(self, layout: Columns, options: TableOptions, needed: Sequence[str], folder: Path | None):
        self.folder = folder
        self.layout, self.options = replace(layout, has_header=True), replace(options, label=None)
        self.needed = list(dict.fromkeys([*layout.features, *(one.column for one in layout.only), *needed]))
        self._is_plain = set(layout.kinds.values()) <= _PLAIN_KINDS
        self._streams: dict[tuple[str, ...], RowStream] = {}

    def read(self, rows: Any, decimal: str | None = None) -> Records:
        """Return the records in time order. `decimal` is the mark that earlier rows of the same input had."""
        if not isinstance(rows, dict | list) and is_frame(rows):
            return self._records(self._table(rows))
        rows = as_dicts(rows)
        key_sets = {tuple(row): row for row in rows}
        cells = [list(row.values()) for row in rows]
        if self._is_plain and len(key_sets) == 1 and {type(cell) for row in cells for cell in row} <= _PLAIN:
            stream = copy(self._stream_for(*key_sets))
            stream.table = copy(stream.table)
            stream.table.take(cells, decimal or self.options.decimal)  # type: ignore[attr-defined]
            return stream.records(stream.whole())
        for keys, row in key_sets.items() if len(key_sets) > 1 else []:
            if keys not in self._streams:
                self._check(self._table(row).names, f"Row {_number_of(row, rows)}")
        return self._records(self._table(rows))

    def with_blanks(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return the row with None for the features that it lacks, as in a file of JSON Lines, unless it has none."""
        if tuple(row) in self._streams or not row or all(map(row.__contains__, self.needed)):
            return row
        found, features = match_names(self.needed, self._table(row).names), self.layout.features
        if len(absent := [name for name in features if name not in found]) in (0, len(features)):
            return row
        log.warning(f"Some rows lack {listing(absent, 5)}, which counts as empty there.")
        return row | dict.fromkeys(absent)

    def _table(self, rows: Any) -> Table:
        try:
            return FrameTable(rows, self.options, folder=self.folder)
        except InputError:
            raise
        except (ValueError, TypeError, OverflowError):
            rows = as_dicts(rows)
            if len(names := dict.fromkeys(name for row in rows for name in row)) > 1:
                for name in names:
                    self._table([{name: row.get(name)} for row in rows])
            raise InputError(f"The column {listing(names)} holds values that cannot be read.") from None

    def _check(self, names: Sequence[str], subject: str = "The data") -> None:
        found = match_names(self.needed, names)
        if absent := [name for name in self.needed if name not in found]:
            raise InputError(f"{subject} lacks the column {listing(absent, 5)}; it has {listing(names) or 'none'}.")

    def _records(self, table: Table) -> Records:
        self._check(table.names)
        stream = RowStream(table, self.layout, self.options)
        return stream.records(stream.whole())

    def _stream_for(self, keys: tuple[str, ...]) -> RowStream:
        """Matching names to columns takes longer than reading a row, so it is done once per set of keys."""
        if keys not in self._streams:
            table = _PlainTable(keys, self.options)
            self._check(table.names)
            if len(self._streams) >= _MOST_KEY_SETS:
                self._streams.clear()
            self._streams[keys] = RowStream(table, self.layout, self.options)
        return self._streams[keys]


def _number_of(row: Any, rows: Sequence[Any]) -> int:
    return next(number for number, other in enumerate(rows, 1) if other is row)


class _PlainTable(Table):
    """Rows of numbers, text and None, under the same keys. It gives what a `FrameTable` of them would."""

    def __init__(self, keys: Sequence[str], options: TableOptions):
        super().__init__(Path("The data"), options)
        self.names = unique_names([" ".join(str(key).split()) for key in keys])
        self.kinds = [Kind.WORD] * len(keys)
        self._rows: list[list[Any]] = []

    def take(self, rows: list[list[Any]], decimal: Any) -> None:
        self._rows = rows
        self.cell_reader.decimal, self.cell_reader.preferred_decimal = None, decimal

    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        words = np.array([[_text(row[j]) for j in texts] for row in self._rows], object)
        yield Batch(self._numbers(numbers), words.reshape(len(self._rows), len(texts)))

    def _numbers(self, columns: list[int]) -> Array:
        cells = [row[j] for row in self._rows for j in columns]
        with suppress(InputError, OverflowError):
            values = np.array(cells, float) if set(map(type, cells)) <= _NUMBERS else self._parsed(cells, columns[0])
            if not np.isinf(values).any():
                return values.reshape(len(self._rows), len(columns))
        # Column by column, each may have its own unit, and an error has its place.
        return np.column_stack([self._parsed([row[j] for row in self._rows], j) for j in columns])

    def _parsed(self, cells: list[Any], column: int) -> Array:
        texts = [cell if type(cell) is float else _text(cell) for cell in cells]
        return self.cell_reader.numbers(texts, lambda row: f"In row {row + 1}, the column {self.names[column]!r}")


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else label_text(cell)
    return "" if cell is None else str(cell).strip()
