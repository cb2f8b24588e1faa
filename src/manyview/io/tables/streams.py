"""Any source of Arrow record batches as a table: a Parquet file, a database's answer, or a reader in memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from manyview.core import arrow
from manyview.errors import InputError
from manyview.io.tables.cells import CellReader
from manyview.io.tables.header import unique_names
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

# For each column of lists of numbers, how many columns it becomes; 0 if its lists differ in length.
Widths = dict[str, int]


def read_batches(
    batches: Iterable[pa.RecordBatch], options: TableOptions, name: Path, widths: Widths | None = None, **known: Any
) -> Table:
    """Return the table of these batches, which are read once and as they are needed. Messages call it by `name`.

    A struct becomes its fields. A column of equally long lists, such as an embedding, becomes as many columns as they
    have items; the first batch shows how many, unless `widths` does. With `sample_rate`, each list is a signal.
    `known` are other attributes of the `Table`.
    """
    found = {} if widths is None else widths

    def flat(batch: pa.RecordBatch) -> pa.Table:
        columns = []
        for title, column in leaves(batch):
            if holds_vectors(column.type) and options.sample_rate is None:
                if title not in found:
                    found[title] = common_length(lengths_of(column))
                if found[title]:
                    columns += _items(title, column, found[title], name)
                    continue
            columns.append((title, arrow.without_views(column)))
        return pa.Table.from_arrays([own for _, own in columns], unique_names([own.strip() for own, _ in columns]))

    reader = CellReader(options.decimal, options.missing)
    return Table.of(name, map(flat, filter(len, batches)), reader, sample_rate=options.sample_rate, **known)


def leaves(batch: pa.RecordBatch | pa.StructArray, prefix: str = "") -> Iterator[tuple[str, pa.Array]]:
    """Yield the columns by name, with a struct's fields in place of it as `outer.inner`."""
    is_batch = isinstance(batch, pa.RecordBatch)
    fields, columns = (batch.schema, batch.columns) if is_batch else (batch.type, batch.flatten())
    for field, column in zip(fields, columns, strict=True):
        if pa.types.is_struct(column.type):
            yield from leaves(column, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, column


def holds_vectors(dtype: pa.DataType) -> bool:
    return arrow.is_list(dtype) and arrow.is_number(dtype.value_type)


def lengths_of(lists: pa.Array) -> set[int]:
    return set(lists.value_lengths().unique().to_pylist()) - {None}


def common_length(lengths: set[int]) -> int:
    return max(lengths) if len(lengths) == 1 else 0


def _items(title: str, lists: pa.Array, width: int, name: Path) -> list[tuple[str, pa.Array]]:
    if lengths_of(lists) - {width}:
        raise InputError(f"In {name}, the first lists of {title!r} have {width} items, and a later one has not.")
    items = np.full((width, len(lists)), np.nan)
    items[:, arrow.floats_of(lists.is_valid()) == 1] = arrow.floats_of(lists.flatten()).reshape(-1, width).T
    return [(f"{title}_{i}", arrow.from_numbers(values)) for i, values in enumerate(items, 1)]
