"""A stream's dicts and frames to records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from manyview.columns.fitted import Columns, match_names
from manyview.columns.rows import RecordReader
from manyview.core.blocks import is_frame
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.errors import InputError, listing
from manyview.io.tables.frame import read_frame
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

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
        self._readers: dict[tuple[str, ...], RecordReader] = {}

    def read(self, rows: Any, decimal: str | None = None) -> Records:
        """Return the records in time order. `decimal` is the mark that earlier rows of the same input had."""
        if isinstance(rows, dict | list) or not (is_frame(rows) or isinstance(rows, Table)):
            rows = as_dicts(rows)
            firsts = {tuple(row): number for number, row in reversed(list(enumerate(rows)))}
            for number in sorted(firsts.values()) if len(firsts) > 1 else ():
                self._reader_for(self._table(rows[number]), f"Row {number + 1}")
        table = self._table(rows)
        if decimal and table.cell_reader.decimal is None:
            table.cell_reader.preferred_decimal = decimal
        reader = self._reader_for(table, "The data")
        reader.count = 0
        return reader.records(table)

    def with_blanks(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return the row with None for the features that it lacks, as in a file of JSON Lines, unless it has none."""
        if tuple(row) in self._readers or not row or all(map(row.__contains__, self.needed)):
            return row
        found, features = match_names(self.needed, self._table(row).names), self.layout.features
        if len(absent := [name for name in features if name not in found]) in (0, len(features)):
            return row
        log.warning(f"Some rows lack {listing(absent, 5)}, which counts as empty there.")
        return row | dict.fromkeys(absent)

    def _table(self, rows: Any) -> Table:
        return read_frame(rows, self.options, folder=self.folder)

    def _reader_for(self, table: Table, subject: str) -> RecordReader:
        """Matching names to columns takes longer than reading a row, so it is done once per set of names."""
        if (names := tuple(table.names)) not in self._readers:
            found = match_names(self.needed, names)
            if absent := [name for name in self.needed if name not in found]:
                raise InputError(f"{subject} lacks the column {listing(absent, 5)}; it has {listing(names)}.")
            if len(self._readers) >= _MOST_KEY_SETS:
                self._readers.clear()
            header = table.with_cells(table.cells.schema.empty_table())
            self._readers[names] = RecordReader(header, self.layout, self.options, live=True)
        return self._readers[names]
