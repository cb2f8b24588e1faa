"""Turn one table's batches into records: each cell parsed once as its column's type, and the rows in time order."""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from manyview.columns.fitted import FILE_KINDS, Columns
from manyview.columns.times import Times, backward_share, column_times, joined_stamps, read_times, time_order
from manyview.columns.types import check_decimal_mark
from manyview.core import arrow
from manyview.core.blocks import has_nan
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.selection import position_of
from manyview.io.tables.attachments import contents
from manyview.io.tables.header import unique_names
from manyview.io.tables.numbers import PLAIN, NumberFormat
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

# A string takes about as much memory as this many numbers.
_TEXT_COST = 10
BATCH_CELLS = 2**21
# So many cells show something of a whole column. Fewer that cannot be read are each a mistake of their own.
_FEWEST_CELLS = 5
_OWN_COLUMNS = {
    *("id", "row", "source", "anomaly_score", "p_value", "is_anomaly", "top_view", "disagreement", "reason"),
    *("resembles", "standing", "prediction", "probability"),
}


class RecordReader:
    """Reads the batches of one table as the training table was read.

    Args:
        table: Its names are matched to the `columns`.
        source: Names its file, where there are several. `index` numbers it.
        live: The batches are a stream's rows, each of which must get the same result in any company.

    Attributes:
        found: The table's own name for each of the columns that it has.
        empty_cells: How many cells have been empty in each column of numbers.
        unread: For each column with cells that are not of its type, how often each has come.
        first_unread: The number of the first row with such a cell, from 1.
    """

    def __init__(
        self,
        table: Table,
        columns: Columns,
        options: TableOptions,
        source: str | None = None,
        index: int = 0,
        *,
        live: bool = False,
    ):
        self.table, self.columns, self._options = table, columns, options
        self._source, self._index, self._live = source, index, live
        self.found, self._label = columns.locate(table, options.label)
        self._id = self.found.get(columns.id or "") or self._own_id()
        known = {own: name for name, own in self.found.items()}
        self._names = unique_names([known.get(own, own) for own in table.names])
        self._numeric = columns.numeric
        self._own_numeric = [self.found[name] for name in self._numeric]
        self._formats = {self.found[n]: own for n, own in (columns.formats or {}).items() if n in self._numeric}
        self.count = 0
        self.empty_cells = Counter[str]()
        self.unread: dict[str, Counter[str]] = {}
        self.first_unread: dict[str, int] = {}
        self._last_time, self._warned = -np.inf, False

    def _own_id(self) -> str | None:
        """A table's own ids are kept though training had none, or a join on the results would blame the wrong row."""
        position = position_of("id", self.table.names)
        own = None if position is None else self.table.names[position]
        used = [self._label, *(self.found.get(name) for name in self.columns.features)]
        return own if self.table.has_header and own not in used else None

    def batches(self, width: int, in_order: bool) -> Iterator[Records]:
        """Yield records in batches whose views, of `width` numbers per row, fit in memory.

        A file that is far out of order comes whole, if the rows are needed `in_order`.
        """
        texts = {*self.columns.kinds, *self.columns.carried} - set(self._numeric)
        row_cost = max(width, len(self._names)) + _TEXT_COST * len(texts)
        batches = _regrouped(self.table.batches(), max(1, BATCH_CELLS // row_cost))
        start = [next(batches)]
        if in_order and (second := next(batches, None)) is not None:
            times = self._times(self.table.with_cells(start[0]))
            start.append(second)
            if times and backward_share(times.filled().seconds) > 0.1:
                start = [arrow.stacked([*start, *batches])]
        for cells in chain((start.pop(0) for _ in range(len(start))), batches):
            yield self.records(self.table.with_cells(cells))

    def records(self, part: Table) -> Records:
        """Return the records of the table's next rows."""
        columns, found, n = self.columns, self.found, len(part)
        unread: dict[str, Array] = {}
        cells = self._numbers(part, unread)
        cells |= {name: self._cells(part, name) for name, kind in columns.kinds.items() if kind != "number"}
        carried = {} if self._source is None else {"source": np.full(n, self._source, object)}
        carried |= {output_name(name): self._texts(part, name) for name in columns.carried}
        times = self._times(part)
        dates = {name: self._dates(part, name) for name in columns.date_styles}
        if times:
            dates[columns.time[0]] = times
        unread |= {name: np.flatnonzero(own.unread) for name, own in dates.items() if own.unread.any()}
        for name in list(unread):
            self._take_unread(part, name, unread)
        filled = times.filled() if times else None
        positions = np.arange(self.count, self.count + n)
        self.count += n
        masks = [one.holds(self._compared(part, one.column, cells, one.compares_numbers)) for one in columns.only]
        marks = {name: np.bincount(rows, minlength=n) > 0 for name, rows in unread.items()}
        # A cell that cannot be read does not show that a machine stood still, and its row must be flagged.
        masks = [mask | marks.get(one.column, False) for mask, one in zip(masks, columns.only, strict=True)]
        records = Records(
            columns=cells,
            ids=part.texts(self._id) if self._id else positions + 1,
            labels=None if self._label is None else part.without_missing(self._label),
            groups=part.texts(found[columns.group]) if columns.group in found else None,
            carried=carried,
            times=filled.seconds if filled else None,
            zones=filled.offset if filled else None,
            files=np.full(n, self._index),
            positions=positions,
            active=np.all(masks, axis=0) if masks else None,
            time_columns=columns.time,
            kinds=columns.types,
            written=part.cells if part.names == self._names else part.cells.rename_columns(self._names),
            unread=marks,
            dates={name: np.array([dates[name].seconds, dates[name].offset]).T for name in dates},
        )
        return self._in_time_order(records)

    def _numbers(self, part: Table, unread: dict[str, Array]) -> dict[str, Array]:
        own, formats = self._own_numeric, self._formats
        matrix, odd = part.matrix(own, formats)
        if odd and (units := self._new_units(part, odd)):
            matrix, odd = part.matrix(own, formats := formats | units)
            self._formats = self._formats if self._live else formats
        for name, column in zip(self._numeric, own, strict=True) if odd else ():
            if column in odd:
                unread[name] = odd[column]
                if not self._live and len(odd[column]) >= _FEWEST_CELLS:
                    check_decimal_mark(part, column, formats.get(column, PLAIN))
        if not self._live and has_nan(matrix):
            counts = zip(self._numeric, np.isnan(matrix).sum(axis=0).tolist(), strict=True)
            self.empty_cells.update({n: c - len(unread.get(n, ())) for n, c in counts})
        return dict(zip(self._numeric, matrix.T, strict=True))

    def _new_units(self, part: Table, unread: dict[str, Array]) -> dict[str, NumberFormat]:
        """A file may spell out a unit that the training file left unsaid. A released model does not know its units."""
        fewest = 1 if self.columns.formats is None else np.inf if self._live else _FEWEST_CELLS
        found = {}
        for name, rows in unread.items():
            written = self._formats.get(name, PLAIN)
            if not written.unit and len(rows) >= fewest and np.isnan(part.numbers(name, written).values).all():
                found[name] = replace(written, unit=part.origin(name).cell_reader.shared_unit(part.texts(name)))
        return found

    def _take_unread(self, part: Table, name: str, unread: dict[str, Array]) -> None:
        """Count a column's cells that are not of its type, and refuse a file in which they all are."""
        if self._live:
            return
        texts = part.filled_texts(self.found[name])
        cells = texts[unread[name]]
        if not self.count and _FEWEST_CELLS <= len(cells) == np.count_nonzero(texts != ""):
            problem = f"{part.path}: no cell of the column {name!r} is a {self.type_of(name)}; one is {cells[0][:40]!r}"
            if name in self._numeric:
                raise InputError(f"{problem}. Correct it, or pass a word that means an empty cell to `missing`.")
            if name in self.columns.time or name in self.columns.kinds:
                raise InputError(f"{problem}. Correct it, or describe it with `date_format`, such as '%d/%m/%Y'.")
            log.warning(f"{problem}. The column goes unchecked.")
            del unread[name]
            return
        self.first_unread.setdefault(name, self.count + int(unread[name][0]) + 1)
        counts = self.unread.setdefault(name, Counter())
        counts.update(text if text in counts or len(counts) < _FEWEST_CELLS else "" for text in cells.tolist())

    def type_of(self, name: str) -> str:
        return "number" if name in self._numeric and name not in self.columns.time else "time"

    def _texts(self, part: Table, name: str) -> Array:
        return part.texts(self.found[name]) if name in self.found else np.full(len(part), "", object)

    def _cells(self, part: Table, name: str) -> Array:
        """Return a feature's text, empty where it is absent."""
        own, kind = self.found.get(name), self.columns.kinds.get(name)
        if own is None:
            return self._texts(part, name)
        if kind in FILE_KINDS:
            return contents(part.filled_texts(own), part.origin(own).folder)
        return part.filled_texts(own) if kind in ("date", "blank") else part.without_missing(own)

    def _compared(self, part: Table, name: str, cells: dict[str, Array], as_numbers: bool) -> Array:
        return cells[name] if as_numbers else part.without_missing(self.found[name])

    def _dates(self, part: Table, name: str) -> Times:
        if name not in self.found:
            return read_times(self._texts(part, name))
        date_format, style = self.columns.date_styles[name]
        return column_times(part, self.found[name], date_format, style or "", ordered=False)

    def _times(self, part: Table) -> Times | None:
        """Return the rows' times, from one column or from several."""
        columns, date_format = self.columns, self._options.date_format
        if not columns.time or not (names := [name for name in columns.time if name in self.found]):
            return None
        try:
            if len(names) == 1:
                return column_times(part, self.found[names[0]], date_format, columns.time_style)
            stamps = joined_stamps({name: part.filled_texts(self.found[name]) for name in names})
            return read_times(np.asarray(stamps), date_format, columns.time_style)
        except InputError as error:
            raise InputError(f"{part.path}, column {names[0]!r}: {error}") from None

    def _in_time_order(self, records: Records) -> Records:
        if (times := records.times) is None:
            return records
        if not self._live:
            if times.min() < self._last_time and not self._warned and self.columns.group is None:
                log.warning(
                    f"{self.table.path} is too large to sort whole, and its times go back: it is sorted in parts."
                )
                self._warned = True
            self._last_time = times.max()
        return records[time_order(times)] if len(times) > 1 and backward_share(times) else records


def output_name(column: str) -> str:
    """Keep a carried column clear of those that manyview adds."""
    key = column.lower()  # Parquet's writer ignores case.
    return f"input_{column}" if key in _OWN_COLUMNS or key.startswith("score_") else column


def typed_times(written: pa.Table, carried: Container[str]) -> pa.Table:
    """Return the `carried` columns that have a type of times, under their names in the output."""
    timed = (own.name for own in written.schema if pa.types.is_temporal(own.type) and output_name(own.name) in carried)
    return written.select(names := list(timed)).rename_columns(list(map(output_name, names)))


def _regrouped(batches: Iterator[pa.Table], size: int) -> Iterator[pa.Table]:
    """The same rows, in batches of `size` at most."""
    held: list[pa.Table] = []
    for batch in batches:
        held.append(batch)
        while sum(map(len, held)) >= size:
            joined = arrow.stacked(held)
            held = [joined[size:]]
            yield joined[:size]
    if sum(map(len, held)):
        yield arrow.stacked(held)
