"""What every format's table offers, and the careful reading of rows of cells."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from manyview.core.progress import log
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.tables.cells import MISSING_WORDS, CellReader, Kind, text_of
from manyview.io.tables.footers import is_summary_word, summarises
from manyview.io.tables.header import HEAD_ROWS, Row, find_header, is_blank, usual_width
from manyview.options.tables import TableOptions


@dataclass
class Batch:
    """Some rows of the columns that were asked for: a matrix of floats and a matrix of strings."""

    numbers: Array
    texts: Array

    def __len__(self) -> int:
        return len(self.numbers)

    @classmethod
    def empty(cls, n: int, numbers: int, texts: int) -> "Batch":
        """Stored a column at a time, as they are filled and judged."""
        return cls(np.empty((n, numbers), order="F"), np.empty((n, texts), object, order="F"))

    @classmethod
    def concatenate(cls, parts: Sequence["Batch"]) -> "Batch":
        if len(parts) == 1:
            return parts[0]
        return cls(np.concatenate([part.numbers for part in parts]), np.concatenate([part.texts for part in parts]))


class Table(ABC):
    """`kinds` are a guess from the first rows. `notes` say what was skipped, and grow as the table is read.

    For each skipped row of empty cells, `empty_rows` has the number of rows of data before it.
    """

    names: list[str]
    kinds: list[Kind]
    has_header = True
    raw_durations = False
    # The columns that the table itself declares to be categories.
    categories: Sequence[str] = ()
    _empty_rows_on_top = 0

    def __init__(self, path: Path, options: TableOptions):
        self.path = path
        self.cell_reader = CellReader(options.decimal, options.missing)
        self.notes: list[str] = []
        self.empty_rows: list[int] = []
        self._rows_read = 0

    def folder_of(self, column: int) -> Path | None:
        """Return the folder from which the paths in a column start, or None if no path is to be opened."""
        return self.path.parent

    @abstractmethod
    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]: ...

    def batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        """The columns at these positions, in batches of bounded size. An empty cell is NaN or an empty string."""
        self.empty_rows, self._rows_read = [0] * self._empty_rows_on_top, 0
        for batch in self._batches(numbers, texts):
            for code in self.cell_reader.missing_numbers:
                batch.numbers[batch.numbers == code] = np.nan
            if len(batch):
                self._rows_read += len(batch)
                yield batch
        if not self._rows_read:
            raise InputError(f"{self.path} has no rows of data.")

    def whole(self, numbers: list[int], texts: list[int]) -> Batch:
        return Batch.concatenate(list(self.batches(numbers, texts)))

    def without_missing(self, texts: Array, column: int) -> Array:
        """Labels or categories, empty where absent: `NA` or `?` is so among numbers, but among words may be one."""
        words = self.cell_reader.missing_words
        absent = words if self.kinds[column] == Kind.NUMBER else words[len(MISSING_WORDS) :]
        found = set(texts.tolist()).intersection(absent) - {""}
        return np.where(np.isin(texts, list(found)), "", texts) if found else texts


class CellTable(Table, ABC):
    """A table that is read cell by cell. People may have laid it out with titles, units and totals around it."""

    row_word = "line"

    def _find_header(self, rows: Sequence[Row], lines: Sequence[int], header: int | None) -> int:
        """Set the names and kinds from the first rows and their line numbers. Returns the data's first row."""
        given = None if header is None else -1 if header == 0 else int(np.searchsorted(lines, header))
        try:
            found = find_header(rows, self.cell_reader, given)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        self.names, self.kinds, self.has_header = found.names, found.kinds, found.row is not None
        self._header_row = None if found.row is None else list(rows[found.row])
        self._head = rows[found.first_data :]
        self._empty_rows_on_top = sum(
            map(self._is_empty, rows[0 if found.row is None else found.row : found.first_data])
        )
        self._learn_decimal(self._head)
        if skipped := [lines[i] for i in range(found.first_data) if i != found.row and not is_blank(rows[i])]:
            self._note_skipped(skipped, "titles or units")
        if not self.has_header:
            self.notes.append(f"{self.path.name} has no header, so its columns are called column1, column2 and so on.")
        return found.first_data

    def _learn_decimal(self, head: Sequence[Row]) -> None:
        numeric = [j for j, kind in enumerate(self.kinds) if kind == Kind.NUMBER]
        if self.cell_reader.decimal is None:
            self.cell_reader.learn_decimal(row[j] for row in head for j in numeric if j < len(row))

    def looks_transposed(self) -> bool:
        """A wide table with no names, in which each row keeps to its own scale, has a variable in each row."""
        rows = [] if self.has_header else [r for r in self._head if len(r) == len(self.names) and not is_blank(r)]
        if not 3 <= len(rows) < len(self.names) / 2 or set(self.kinds) != {Kind.NUMBER}:
            return False
        values = np.array([self.cell_reader.numbers(row, lambda _: str(self.path)) for row in rows[:50]])
        return bool(np.median(values.std(axis=0)) > 10 * np.median(values.std(axis=1)))

    def _note_skipped(self, lines: Sequence[int], what: str) -> None:
        where = f"{self.row_word} {listing(lines, 5)}".replace("'", "")
        self.notes.append(f"{self.path.name}: skipped {where} ({what}).")

    def _read_rows(
        self, rows: Sequence[Row], lines: Sequence[int], numbers: list[int], texts: list[int], *, last: bool
    ) -> Batch:
        """`last` says that the file ends with these rows."""
        width = len(self.names)
        kept = [i for i, row in enumerate(rows) if self._is_data(row)]
        empty = [i for i in sorted(set(range(len(rows))).difference(kept)) if self._is_empty(rows[i])]
        self.empty_rows += (self._rows_read + np.searchsorted(kept, empty)).tolist()
        if last:
            self._drop_footer(rows, lines, kept)
        for i in kept:
            if len(rows[i]) != width and (len(rows[i]) < width or not is_blank(rows[i][width:])):
                raise InputError(
                    f"{self.path}, {self.row_word} {lines[i]}, has {len(rows[i])} fields where the table has {width}: "
                    "correct it, or check `sep` and `header`."
                )
        return self._batch_of([rows[i] for i in kept], [lines[i] for i in kept], numbers, texts)

    def _batch_of(self, rows: Sequence[Row], lines: Sequence[int], numbers: list[int], texts: list[int]) -> Batch:
        columns = list(zip(*rows, strict=False)) or [()] * len(self.names)
        batch = Batch.empty(len(rows), len(numbers), len(texts))
        for k, j in enumerate(numbers):
            batch.numbers[:, k] = self.cell_reader.numbers(columns[j], partial(self._place, lines, j))
        for k, j in enumerate(texts):
            batch.texts[:, k] = list(map(text_of, columns[j]))
        return batch

    def _is_data(self, row: Row) -> bool:
        """False for blank rows, and for the header again, as in logs that were joined end to end."""
        return not is_blank(row) and row != self._header_row

    def _is_empty(self, row: Row) -> bool:
        """Unlike a blank line, it has a cell for each column."""
        return len(row) == len(self.names) and is_blank(row)

    def _drop_footer(self, rows: Sequence[Row], lines: Sequence[int], kept: list[int]) -> None:
        if kept and len(rows[kept[-1]]) < len(self.names):
            log.warning(f"{self.path}: left out the last {self.row_word}, {lines[kept.pop()]}, which is incomplete.")
        while len(kept) > 1:
            (j, word), *others = ((j, text) for j, cell in enumerate(rows[kept[-1]]) if (text := text_of(cell)))
            typed = j < len(self.kinds) and self.kinds[j] in (Kind.NUMBER, Kind.TIME)
            is_remark = typed and not others and len(self.names) > 2 and self.cell_reader.kind(word) == Kind.WORD
            if not (is_summary_word(word) or is_remark) or any(word in rows[i][j : j + 1] for i in kept[:-1]):
                return
            could_be_data = not typed and j < len(self.names) <= len(rows[kept[-1]])
            if could_be_data and not self._summarises(word, j, [rows[i] for i in kept]):
                return
            self._note_skipped([lines[kept.pop()]], f"a footer, {word[:40]!r}")

    def _summarises(self, word: str, at: int, rows: Sequence[Row]) -> bool:
        """Whether the last of the rows, which has this word in the column `at`, sums up the others."""
        above = [row for row in rows[:-1] if len(row) >= len(self.names) and not is_summary_word(text_of(row[at]))]
        cells = list(zip(*above, rows[-1], strict=False))
        try:
            numeric = (column for column, kind in zip(cells, self.kinds, strict=False) if kind == Kind.NUMBER)
            columns = [self.cell_reader.numbers(column, str) for column in numeric]
        except InputError:  # A statistic may be written otherwise than the readings, as a count is beside 12 kg.
            return True
        return summarises(word, [column[-1] for column in columns], [column[:-1] for column in columns])

    def _place(self, lines: Sequence[int], column: int, row: int) -> str:
        return f"{self.path}, {self.row_word} {lines[row]}: the column {self.names[column]!r}"


class GridTable(CellTable):
    """Rows that are all in memory: a sheet, or a transposed file."""

    def __init__(self, path: Path, options: TableOptions, rows: Sequence[Row]):
        super().__init__(path, options)
        self.row_word = "column" if options.transpose else "row"
        if options.transpose and (filled := [row for row in rows if not is_blank(row)]):
            width = usual_width(filled)
            filled = filled[next(i for i, row in enumerate(filled) if len(row) == width) :]
            if any(len(row) != width for row in filled):
                raise InputError(f"{path} cannot be transposed: its lines do not all have {width} fields.")
            rows = [list(column) for column in zip(*filled, strict=True)]
        self._rows = rows
        self.first_row = self._find_header(rows[:HEAD_ROWS], range(1, HEAD_ROWS + 1), options.header)

    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        lines = range(self.first_row + 1, len(self._rows) + 1)
        yield self._read_rows(self._rows[self.first_row :], lines, numbers, texts, last=True)
