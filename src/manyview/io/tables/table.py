"""What every reader returns: Arrow batches, and what is known of where they came from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from manyview.core import arrow
from manyview.core.threads import in_threads
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.tables.attachments import Attachment, attachments_in
from manyview.io.tables.cells import MISSING_WORDS, CellReader, Kind
from manyview.io.tables.header import HEAD_ROWS
from manyview.io.tables.numbers import NONE_UNREAD, PLAIN, NumberFormat, Numbers, plain_matrix, read_numbers

_WORTH_THREADS = 2**20


@dataclass(eq=False)
class Table:
    """A table as it was parsed: text from a text file, and the source's own types from others. Null is an empty cell.

    Attributes:
        path: The file, or what messages call the source.
        cells: The rows that are in memory. They are the first ones, until `load` has read the `rest`.
        cell_reader: Knows the file's decimal mark and its words for an empty cell.
        folder: Where the paths in cells start. With None, no path is opened.
        sample_rate: If it is given, a cell's list of numbers is a signal.
        notes: What was skipped. They grow as the table is read.
        empty_rows: For each skipped row of empty cells, the number of rows of data before it.
        categories: The columns that the source itself declares to be categories.
        attached: The pictures and signals that Arrow cannot hold, by the text that stands for each in `cells`.
        origins: For each column of a joined table, the table that it came from.
    """

    path: Path
    cells: pa.Table
    cell_reader: CellReader
    rest: Iterator[pa.Table] | None = None
    has_header: bool = True
    folder: Path | None = None
    sample_rate: float | None = None
    notes: list[str] = field(default_factory=list)
    empty_rows: list[int] = field(default_factory=list)
    categories: Sequence[str] = ()
    attached: dict[str, Attachment] = field(default_factory=dict)
    origins: dict[str, "Table"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._is_spent = False
        self._texts: dict[str, Array] = {}
        self._numbers: dict[str, tuple[NumberFormat, Numbers]] = {}
        self._matrix: tuple[list[str], Mapping[str, NumberFormat], Array, dict[str, Array]] | None = None

    @classmethod
    def of(cls, path: Path, batches: Iterator[pa.Table], cell_reader: CellReader, **known: Any) -> "Table":
        """Return the table of these batches. Only the first is read yet."""
        filled = filter(len, batches)
        if (first := next(filled, None)) is None:
            raise InputError(f"{path} has no rows of data.")
        known.setdefault("folder", path.parent)
        return cls(path, first, cell_reader, filled, **known)

    def __len__(self) -> int:
        return int(self.cells.num_rows)

    @cached_property
    def names(self) -> list[str]:
        return list(self.cells.schema.names)

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """A guess from the first rows of what each column holds."""
        return {name: self.kind(name, slice(HEAD_ROWS)) for name in self.names}

    def kind(self, name: str, rows: slice | Array) -> Kind:
        """Return what these rows of a column hold."""
        column = self.cells.column(name)
        if arrow.is_number(column.type):
            return Kind.NUMBER
        return self.origin(name).cell_reader.column_kind(arrow.texts_of(arrow.taken(column, rows)).tolist())

    def origin(self, name: str) -> "Table":
        """Return the table whose folder and decimal mark hold for a column."""
        return self.origins.get(name, self)

    def load(self) -> "Table":
        """Read the rest of the rows into `cells`."""
        if self.rest is not None:
            if more := list(self._take_rest()):
                self.cells = arrow.stacked([self.cells, *more])
                self.__post_init__()
            self.rest = None
        return self

    def batches(self) -> Iterator[pa.Table]:
        """Yield the rows in batches of bounded size. Those that were not loaded come only once."""
        rest = self._take_rest()
        yield self.cells
        yield from rest

    def _take_rest(self) -> Iterator[pa.Table]:
        if self.rest is not None and self._is_spent:
            raise InputError(f"{self.path} comes as a stream, and has been read already.")
        self._is_spent = True
        return self.rest or iter(())

    def with_cells(self, cells: pa.Table) -> "Table":
        """Return a table of these rows, which came from the same source."""
        return replace(self, cells=cells, rest=None)

    def changed(self, change: Callable[[pa.Table], pa.Table]) -> "Table":
        """Return the table with a change made to each of its batches."""
        return replace(self, cells=change(self.cells), rest=self.rest and map(change, self.rest))

    def texts(self, name: str) -> Array:
        """Return a column as the file spells it: "" for an empty cell, and an `Attachment` for one that is no text."""
        if name not in self._texts:
            column = self.cells.column(name)
            texts = attachments_in(column, self.sample_rate)
            texts = arrow.texts_of(column) if texts is None else texts
            if self.attached:
                texts = np.fromiter((self.attached.get(text, text) for text in texts), object, len(texts))
            self._texts[name] = texts
        return self._texts[name]

    def without_missing(self, name: str) -> Array:
        """Labels or categories, empty where absent: `NA` or `?` is so among numbers, but among words may be one."""
        texts, words = self.texts(name), self.cell_reader.missing_words
        found = set(texts.tolist()).intersection(words) - {""}
        if found and self.kinds[name] != Kind.NUMBER:
            found.intersection_update(words[len(MISSING_WORDS) :])
        return np.where(np.isin(texts, list(found)), "", texts) if found else texts

    def filled_texts(self, name: str) -> Array:
        """Return a column's texts, with "" in place of every word for an empty cell."""
        texts, missing = self.texts(name), frozenset(self.cell_reader.missing_words) - {""}
        is_typed = pa.types.is_temporal(self.cells.schema.field(name).type)
        return (
            texts
            if is_typed or missing.isdisjoint(texts)
            else np.array(["" if t in missing else t for t in texts], object)
        )

    def numbers(self, name: str, written: NumberFormat = PLAIN) -> Numbers:
        """Return a column as numbers."""
        if name not in self._numbers and self._matrix and name in self._matrix[0]:
            names, formats, matrix, unread = self._matrix
            found = zip(names, matrix.T, strict=True)
            self._numbers |= {n: (formats.get(n, PLAIN), Numbers(own, unread.get(n, NONE_UNREAD))) for n, own in found}
        known = self._numbers.get(name)
        if known is None or (known[0] is not written and known[0] != written):
            known = written, read_numbers(self.cells.column(name), self.origin(name).cell_reader, written)
            self._numbers[name] = known
        return known[1]

    def matrix(self, names: list[str], formats: Mapping[str, NumberFormat]) -> tuple[Array, dict[str, Array]]:
        """Return columns as numbers, rows x names, and the `unread` rows of those that have any.

        `formats` has those that are not written plainly.
        """
        if self._matrix and self._matrix[:2] == (names, formats):
            return self._matrix[2:]
        unread: dict[str, Array] = {}
        is_new = not (self._matrix or self._numbers or self.origins)
        matrix = plain_matrix(self.cells.select(names), self.cell_reader) if is_new else None
        if matrix is None:
            matrix = np.empty((len(self), len(names)), order="F")

            def fill(k: int) -> None:
                matrix[:, k], rows = self.numbers(names[k], written := formats.get(names[k], PLAIN))
                self._numbers[names[k]] = written, Numbers(matrix[:, k], rows)

            # Until the decimal mark is known, one column may show it to the next.
            is_known = self.cell_reader.decimal or all(map(arrow.is_number, self.cells.select(names).schema.types))
            if matrix.size >= _WORTH_THREADS and is_new and is_known:
                in_threads(fill, range(len(names)))
            else:
                list(map(fill, range(len(names))))
            unread = {name: rows for name in names if len(rows := self._numbers[name][1].unread)}
        self._matrix = names, formats, matrix, unread
        return matrix, unread
