"""Parquet files, read a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.limits import Allowance, refusing_damage
from manyview.io.tables.arrow import is_number, matrix_of, texts_of
from manyview.io.tables.attachments import attachment
from manyview.io.tables.cells import Kind
from manyview.io.tables.header import HEAD_ROWS, unique_names
from manyview.io.tables.table import Batch, Table
from manyview.options.tables import TableOptions

BATCH_BYTES = 2**25
_BYTES_PER_STRING = 64
# Text that is stored in fewer bytes per row than this repeats, and is read as codes.
_REPEATING_BYTES = 16
_SECONDS_IN_MONTH_DAY_MILLISECOND = (30 * 86400, 86400, 0.001)


class _Source(NamedTuple):
    """Where a column is in the file: a field, or a field of a struct. A list of numbers has `width` items."""

    path: tuple[str, ...]
    dtype: Any
    width: int = 0


class ParquetTable(Table):
    """A column of lists, such as an embedding, is as many columns as its lists have items. A struct is its fields.

    With `sample_rate`, each list of numbers is a signal, and stays whole.
    """

    def __init__(self, path: Path, options: TableOptions):
        super().__init__(path, options)
        self._sample_rate = options.sample_rate
        with refusing_damage(path, "a Parquet file"), ParquetFile(path) as file:
            self._measure(file.metadata)
            self._intervals = {leaf.path for leaf in file.schema if leaf.converted_type == "INTERVAL"}
            sources = [source for field in file.schema_arrow for source in self._sources((field.name,), field.type)]
        self._columns = [(source, item) for source in sources for item in range(source.width or 1)]
        self.names = unique_names(
            [".".join(source.path).strip() + (f"_{item + 1}" if source.width else "") for source, item in self._columns]
        )
        self._typed = [bool(source.width) or is_number(source.dtype) for source, _ in self._columns]
        untyped = [j for j, typed in enumerate(self._typed) if not typed]
        head: Iterator[Array] = iter(next(self._read([], untyped, HEAD_ROWS)).texts.T if untyped else [])
        self.kinds = [Kind.NUMBER if typed else self.cell_reader.column_kind(next(head)) for typed in self._typed]

    def _measure(self, metadata: Any) -> None:
        """Find each field's bytes per row, and refuse a file that claims too much."""
        groups = [metadata.row_group(g) for g in range(metadata.num_row_groups)]
        if not (length := sum(group.num_rows for group in groups)):
            raise InputError(f"{self.path} has no rows of data.")
        self._length, self._allowance = length, Allowance(self.path, streamed=True)
        self._allowance.claim(8 * length * metadata.num_columns)
        self._row_bytes = Counter[str]()
        self._repeating = []
        for j, leaf in enumerate(metadata.schema):
            chunks = [group.column(j) for group in groups]
            stored, values = sum(c.total_uncompressed_size for c in chunks), sum(c.num_values for c in chunks)
            self._allowance.claim(max(stored, 8 * values) - 8 * length)
            self._row_bytes[leaf.path.partition(".")[0]] += max(stored, 8 * values) // length
            if leaf.physical_type == "BYTE_ARRAY" and stored < _REPEATING_BYTES * values:
                self._repeating.append(leaf.path)

    def _sources(self, path: tuple[str, ...], dtype: Any) -> list[_Source]:
        types = pa.types
        if types.is_struct(dtype):
            return [source for field in dtype for source in self._sources((*path, field.name), field.type)]
        if ".".join(path) in self._intervals:
            return [_Source(path, pa.float64())]
        if _is_list(dtype) and is_number(dtype.value_type) and self._sample_rate is None:
            parts = self._arrays([path], 0)
            lengths = {n for (lists,) in parts for n in lists.value_lengths().unique().to_pylist()} - {None}
            if len(lengths) == 1:
                self._allowance.claim(2**14 * max(lengths))
                return [_Source(path, dtype, max(lengths))]
        return [_Source(path, dtype)]

    def _arrays(self, paths: Sequence[tuple[str, ...]], strings: int, most_rows: int = 2**20) -> Iterator[list[Any]]:
        """Yield the fields at these paths, a batch at a time. `strings` is how many strings a row will become."""
        fields = list(dict.fromkeys(path[0] for path in paths))
        row_bytes = sum(self._row_bytes[name.partition(".")[0]] for name in fields) + _BYTES_PER_STRING * strings
        rows = int(np.clip(BATCH_BYTES // max(row_bytes, 1), 1, most_rows))
        allowance = Allowance(self.path, streamed=True)
        # Without a buffer Arrow would hold a whole row group, which may be the whole file.
        options = {"buffer_size": 2**16, "pre_buffer": False, "read_dictionary": self._repeating}
        with refusing_damage(self.path, "a Parquet file"), ParquetFile(self.path, **options) as file:
            read = 0
            for batch in file.iter_batches(rows, columns=fields):
                read += len(batch)
                batch.validate(full=True)
                allowance.claim(batch.nbytes)
                yield [_field(batch.column(path[0]), path[1:]) for path in paths]
            if read != self._length:
                raise EOFError

    def _read(self, numbers: list[int], texts: list[int], most_rows: int = 2**20) -> Iterator[Batch]:
        """Yield batches of columns that the file stores as numbers, and of any columns as text."""
        sources = list(dict.fromkeys(self._columns[j][0] for j in numbers + texts))
        for arrays in self._arrays([source.path for source in sources], len(texts), most_rows):
            with refusing_damage(self.path, "a Parquet file"):
                batch = self._batch(dict(zip(sources, arrays, strict=True)), numbers, texts)
            yield batch

    def _batch(self, arrays: dict[_Source, Any], numbers: list[int], texts: list[int]) -> Batch:
        n = len(next(iter(arrays.values())))
        if self.raw_durations:
            arrays |= {s: array.view(pa.int64()) for s, array in arrays.items() if pa.types.is_duration(array.type)}
        unpacked = {
            source: _items(array, source.width) if source.width else _seconds(array)
            for source, array in arrays.items()
            if source.width or ".".join(source.path) in self._intervals
        }
        batch = Batch.empty(n, len(numbers), len(texts))
        wanted = [self._columns[j] for j in numbers]
        if wanted and not unpacked:
            batch.numbers = matrix_of([arrays[source] for source, _ in wanted])
        for k, (source, item) in enumerate(wanted if unpacked else []):
            batch.numbers[:, k] = unpacked[source][:, item] if source in unpacked else matrix_of([arrays[source]])[:, 0]
        for k, (source, item) in enumerate(self._columns[j] for j in texts):
            values = unpacked[source][:, item].tolist() if source in unpacked else None
            batch.texts[:, k] = self._texts(arrays[source]) if values is None else [repr(v) * (v == v) for v in values]
        return batch

    def _texts(self, column: Any) -> Sequence[str] | Array:
        items = column.type
        while _is_list(items):
            items = items.value_type
        if self._sample_rate is None or items is column.type or not is_number(items):
            return texts_of(column)
        signals = (attachment(_signal(cell), self._sample_rate) if cell.is_valid else "" for cell in column)
        return np.fromiter(signals, object, len(column))

    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        typed = [j for j in numbers if self._typed[j]]
        written = [j for j in numbers if not self._typed[j]]
        for batch in self._read(typed, texts + written):
            values = batch.numbers
            if written or np.isinf(values).any():
                cells = dict(zip(typed + written, [*values.T, *batch.texts.T[len(texts) :]], strict=True))
                values = np.array([self._checked(cells[j], j) for j in numbers]).T
            yield Batch(values, batch.texts[:, : len(texts)])

    def _checked(self, cells: Array, column: int) -> Array:
        if cells.dtype != object and not np.isinf(cells).any():
            return cells
        return self.cell_reader.numbers(list(map(str, cells)), partial(self._place, column))

    def _place(self, column: int, row: int) -> str:
        return f"{self.path}, row {self._rows_read + row + 1}: the column {self.names[column]!r}"


def _is_list(dtype: Any) -> bool:
    return bool(pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype))


def _signal(cell: Any) -> Any:
    """Return a list's numbers as an array, or a list of lists as it is."""
    return cell.as_py() if _is_list(cell.values.type) or not len(cell) else matrix_of([cell.values])[:, 0]


def _field(array: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        array = array.flatten()[array.type.get_field_index(name)]
    return array


def _items(lists: Any, width: int) -> Array:
    """Return equally long lists as the rows of a matrix, with NaN for a null list."""
    matrix = np.full((len(lists), width), np.nan)
    if lists.null_count < len(lists):
        matrix[matrix_of([lists.is_valid()])[:, 0] == 1] = matrix_of([lists.flatten()]).reshape(-1, width)
    return matrix


def _seconds(intervals: Any) -> Array:
    """Return Parquet's INTERVAL, which Arrow leaves as bytes, as a column of seconds."""
    parts = [np.frombuffer(cell, "<u4") if cell else [np.nan] * 3 for cell in intervals.to_pylist()]
    return (np.array(parts) @ _SECONDS_IN_MONTH_DAY_MILLISECOND)[:, None]
