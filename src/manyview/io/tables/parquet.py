"""Parquet files, read a batch of rows at a time."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from manyview.core import arrow
from manyview.errors import InputError
from manyview.io.limits import Allowance, refusing_damage
from manyview.io.tables.streams import Widths, common_length, holds_vectors, leaves, lengths_of, read_batches
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

BATCH_BYTES = 2**25
_BYTES_PER_STRING = 64
# Text that is stored in fewer bytes per row than this repeats, and is read as codes.
_REPEATING_BYTES = 16
_SECONDS_IN_MONTH_DAY_MILLISECOND = (30 * 86400, 86400, 0.001)


def read_parquet(path: Path, options: TableOptions) -> Table:
    file = _File(path)
    return read_batches(file.batches(), options, path, file.widths() if options.sample_rate is None else {})


class _File:
    """Sizes the batches from the file's metadata, and refuses a file that claims too much."""

    def __init__(self, path: Path):
        self._path, self._allowance = path, Allowance(path, streamed=True)
        with refusing_damage(path, "a Parquet file"), ParquetFile(path) as file:
            self._measure(file.metadata)
            self._intervals = [leaf.path for leaf in file.schema if leaf.converted_type == "INTERVAL"]
            self._nested = [field.name for field in file.schema_arrow if pa.types.is_nested(field.type)]

    def _measure(self, metadata: Any) -> None:
        groups = [metadata.row_group(g) for g in range(metadata.num_row_groups)]
        self._length = length = sum(group.num_rows for group in groups)
        if not length:
            raise InputError(f"{self._path} has no rows of data.")
        self._allowance.claim(8 * length * metadata.num_columns)
        self._row_bytes, self._repeating = 1, []
        for j, leaf in enumerate(metadata.schema):
            chunks = [group.column(j) for group in groups]
            stored, values = sum(c.total_uncompressed_size for c in chunks), sum(c.num_values for c in chunks)
            self._allowance.claim(max(stored, 8 * values) - 8 * length)
            is_text = leaf.physical_type == "BYTE_ARRAY"
            self._row_bytes += max(stored, 8 * values) // length + _BYTES_PER_STRING * is_text
            if is_text and stored < _REPEATING_BYTES * values:
                self._repeating.append(leaf.path)

    def widths(self) -> Widths:
        """Return the length that all the lists of each column have."""
        lengths: dict[str, set[int]] = defaultdict(set)
        for batch in self.batches(self._nested) if self._nested else ():
            for name, column in leaves(batch):
                if holds_vectors(column.type):
                    lengths[name] |= lengths_of(column)
        widths = {name: common_length(own) for name, own in lengths.items()}
        self._allowance.claim(2**14 * sum(widths.values()))
        return widths

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        rows = int(np.clip(BATCH_BYTES // self._row_bytes, 1, 2**20))
        allowance, read = Allowance(self._path, streamed=True), 0
        # Without a buffer Arrow would hold a whole row group, which may be the whole file.
        options = {"buffer_size": 2**16, "pre_buffer": False, "read_dictionary": self._repeating}
        with refusing_damage(self._path, "a Parquet file"), ParquetFile(self._path, **options) as file:
            for batch in file.iter_batches(rows, columns=columns):
                read += len(batch)
                batch.validate(full=True)
                allowance.claim(batch.nbytes)
                yield self._with_intervals(batch) if self._intervals else batch
            if read != self._length:
                raise EOFError

    def _with_intervals(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {name: _seconds(own) if name in self._intervals else own for name, own in leaves(batch)}
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def _seconds(intervals: pa.Array) -> pa.Array:
    """Return Parquet's INTERVAL, which Arrow leaves as bytes, as seconds."""
    parts = [np.frombuffer(cell, "<u4") if cell else [np.nan] * 3 for cell in intervals.to_pylist()]
    return arrow.from_numbers(np.array(parts) @ _SECONDS_IN_MONTH_DAY_MILLISECOND)
