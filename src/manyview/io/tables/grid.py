"""Rows of cells as people lay them out, with titles, units and totals around them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from manyview.core import arrow
from manyview.core.progress import log
from manyview.errors import InputError, listing
from manyview.io.tables.cells import Cell, CellReader, Kind, text_of
from manyview.io.tables.footers import is_summary_word, summarises
from manyview.io.tables.header import HEAD_ROWS, Row, find_header, is_blank, usual_width
from manyview.io.tables.numbers import number_in
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions


def column_of(cells: Sequence[Cell], reader: CellReader) -> pa.Array:
    """Return a column of numbers if each cell is one or is empty, and else one of text."""
    types = set(map(type, cells))
    if types <= {str}:
        return arrow.from_texts(cells)  # type: ignore[arg-type]
    texts = [cell for cell in cells if isinstance(cell, str) and cell]
    if not texts:
        return arrow.from_numbers(values := np.array([np.nan if c == "" else c for c in cells]), ~np.isnan(values))
    if reader.decimal is None:
        reader.learn_decimal(texts)
    if reader.decimal is None and any(not isinstance(cell, str) and cell % 1 for cell in cells):
        reader.decimal = reader.preferred_decimal or "."
    mark = reader.decimal or "."
    return arrow.from_texts([cell if isinstance(cell, str) else text_of(cell).replace(".", mark) for cell in cells])


def cells_of(rows: Sequence[Row], names: list[str], reader: CellReader) -> pa.Table:
    """Return rows, each with at least a cell per name, as a table."""
    columns: list[Any] = list(zip_longest(*rows))[: len(names)] or [()] * len(names)
    with suppress(TypeError):  # Where all are text, one array is cut into the columns.
        n, texts = len(rows), arrow.from_texts(list(chain.from_iterable(columns)))
        return pa.Table.from_arrays([texts.slice(j * n, n) for j in range(len(names))], names)
    return pa.Table.from_arrays([column_of(column, reader) for column in columns], names)


class Grid:
    """Finds the header among a file's first `rows`, which start on these `lines`, and then picks out the data.

    `first_row` is the position of the first row of data. Messages call a row by the `row_word`.
    """

    def __init__(self, path: Path, options: TableOptions, rows: Sequence[Row], lines: Sequence[int], row_word: str):
        self.path, self._row_word = path, row_word
        self.reader = CellReader(options.decimal, options.missing)
        self.notes: list[str] = []
        header = options.header
        given = None if header is None else -1 if header == 0 else int(np.searchsorted(lines, header))
        try:
            found = find_header(rows, self.reader, given)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self.names, self.kinds, self.first_row = found.names, found.kinds, found.first_data
        self.has_header = found.row is not None
        above = [i for i in range(self.first_row) if not is_blank(rows[i])]
        # They come again where files were joined end to end.
        self.heading = [list(rows[i]) for i in above] if self.has_header else []
        self._empty_rows = [0] * sum(map(self._is_empty, rows[found.row or 0 : self.first_row]))
        self.rows_read = 0
        numeric = [j for j, kind in enumerate(self.kinds) if kind == Kind.NUMBER]
        self.reader.learn_decimal(row[j] for row in rows[self.first_row :] for j in numeric if j < len(row))
        if skipped := [lines[i] for i in above if i != found.row]:
            self._note_skipped(skipped, "titles or units")
        if not self.has_header:
            self.notes.append(f"{path.name} has no header, so its columns are called column1, column2 and so on.")

    def table(self, batches: Iterator[pa.Table]) -> Table:
        known = {"has_header": self.has_header, "notes": self.notes, "empty_rows": self._empty_rows}
        table = Table.of(self.path, batches, self.reader, **known)
        table.kinds = dict(zip(self.names, self.kinds, strict=True))
        return table

    def read(self, rows: Sequence[Row], lines: Sequence[int], *, last: bool) -> pa.Table:
        """Return the rows that are data. `last` says that the file ends with these."""
        width = len(self.names)
        kept = [i for i, row in enumerate(rows) if not is_blank(row) and row not in self.heading]
        empty = [i for i in sorted(set(range(len(rows))).difference(kept)) if self._is_empty(rows[i])]
        self._empty_rows += [self.rows_read + bisect_left(kept, i) for i in empty]
        if last:
            self._drop_footer(rows, lines, kept)
        for i in kept:
            if not fits(rows[i], width):
                raise InputError(
                    f"{self.path}, {self._row_word} {lines[i]}, has {len(rows[i])} fields where the table has {width}: "
                    "correct it, or check `sep` and `header`."
                )
        self.rows_read += len(kept)
        return cells_of([rows[i] for i in kept], self.names, self.reader)

    def footer_word(self, row: Row) -> tuple[int, str] | None:
        """Return the first filled cell of a row, after its position, if that makes the row look like a footer."""
        (j, word), *others = ((j, text) for j, cell in enumerate(row) if (text := text_of(cell)))
        is_remark = self._is_typed(j) and not others and len(self.names) > 2 and self.reader.kind(word) == Kind.WORD
        return (j, word) if is_summary_word(word) or is_remark else None

    def _is_typed(self, column: int) -> bool:
        return column < len(self.kinds) and self.kinds[column] in (Kind.NUMBER, Kind.TIME)

    def _is_empty(self, row: Row) -> bool:
        """Unlike a blank line, it has a cell for each column."""
        return len(row) == len(self.names) and is_blank(row)

    def _note_skipped(self, lines: Sequence[int], what: str) -> None:
        where = f"{self._row_word} {listing(lines, 5)}".replace("'", "")
        self.notes.append(f"{self.path.name}: skipped {where} ({what}).")

    def _drop_footer(self, rows: Sequence[Row], lines: Sequence[int], kept: list[int]) -> None:
        if kept and len(rows[kept[-1]]) < len(self.names):
            log.warning(f"{self.path}: left out the last {self._row_word}, {lines[kept.pop()]}, which is incomplete.")
        while len(kept) > 1 and (found := self.footer_word(rows[kept[-1]])):
            j, word = found
            if any(word in rows[i][j : j + 1] for i in kept[:-1]):
                return
            could_be_data = not self._is_typed(j) and j < len(self.names) <= len(rows[kept[-1]])
            if could_be_data and not self._summarises(word, j, [rows[i] for i in kept]):
                return
            self._note_skipped([lines[kept.pop()]], f"a footer, {word[:40]!r}")

    def _summarises(self, word: str, at: int, rows: Sequence[Row]) -> bool:
        """Whether the last of the rows, which has this word in the column `at`, sums up the others."""
        above = [row for row in rows[:-1] if len(row) >= len(self.names) and not is_summary_word(text_of(row[at]))]
        cells = zip(zip(*above, rows[-1], strict=False), self.kinds, strict=False)
        columns = [np.array(list(map(self._number, column)), float) for column, kind in cells if kind == Kind.NUMBER]
        return summarises(word, [column[-1] for column in columns], [column[:-1] for column in columns])

    def _number(self, cell: Cell) -> float | None:
        if not isinstance(cell, str):
            return cell
        quantity = self.reader.quantity(cell)  # A statistic may lack the readings' unit.
        return quantity[0] if quantity else number_in(cell, self.reader)


def fits(row: Row, width: int) -> bool:
    """Return whether a row has a cell per column, and nothing beyond them."""
    return len(row) == width or (len(row) > width and is_blank(row[width:]))


def grid_of(path: Path, options: TableOptions, rows: Sequence[Row]) -> Grid:
    return Grid(path, options, rows[:HEAD_ROWS], range(1, HEAD_ROWS + 1), "column" if options.transpose else "row")


def read_grid(path: Path, options: TableOptions, rows: Sequence[Row]) -> Table:
    """Return the table among rows that are all in memory: a sheet, or a file that is to be transposed."""
    if options.transpose and (filled := [row for row in rows if not is_blank(row)]):
        width = usual_width(filled)
        filled = filled[next(i for i, row in enumerate(filled) if len(row) == width) :]
        if any(len(row) != width for row in filled):
            raise InputError(f"{path} cannot be transposed: its lines do not all have {width} fields.")
        rows = [list(column) for column in zip(*filled, strict=True)]
    grid = grid_of(path, options, rows)
    lines = range(grid.first_row + 1, len(rows) + 1)
    return grid.table(iter([grid.read(rows[grid.first_row :], lines, last=True)]))
