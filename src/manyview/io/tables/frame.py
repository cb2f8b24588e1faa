"""A table that is in memory: a pandas or Polars frame, a matrix, dicts, or a stream of Arrow batches."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from manyview.core import arrow
from manyview.core.blocks import as_frame, is_frame
from manyview.core.inputs import is_table
from manyview.errors import InputError
from manyview.io.tables.attachments import Attachment, attachment
from manyview.io.tables.cells import CellReader, cell_of
from manyview.io.tables.grid import column_of
from manyview.io.tables.header import unique_names, unnamed
from manyview.io.tables.streams import read_batches
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

IN_MEMORY = Path("The data")
_UNNAMED_TIME = "timestamp"
_LIST = list | tuple | np.ndarray
_ARROW_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), np.float64: pa.float64(), type(None): pa.null()}
_PLAIN = set(_ARROW_TYPES)
_ARROW_REFUSES = (pa.ArrowException, OverflowError, UnicodeError, TypeError)


def is_in_memory(data: Any) -> bool:
    """Return whether this is a table already, a frame, a matrix, one dict, a list of dicts, or Arrow batches."""
    if isinstance(data, np.ndarray):
        return data.ndim == 2
    return isinstance(data, Mapping | Table) or is_table(data) or is_stream(data)


def is_stream(data: Any) -> bool:
    """Return whether this offers Arrow batches, as a database's answer does, and is no frame."""
    return hasattr(data, "__arrow_c_stream__") and not is_frame(data)


def read_frame(data: Any, options: TableOptions, *, index: bool = True, folder: Path | None = Path()) -> Table:
    """Return what the same table would give from a file.

    A column of equally long lists is as many columns as they have items, and one of dicts is their keys. A pandas
    index counts as a column if it has a name or holds times. One dict is one row. Paths in cells start from `folder`,
    and with None there, none is opened.
    """
    if isinstance(data, Table):
        return data
    reader = CellReader(options.decimal, options.missing)
    data = [data] if isinstance(data, Mapping) else data
    if isinstance(data, list | tuple) and (cells := _plain_rows(data)) is not None:
        return Table(IN_MEMORY, cells, reader, folder=folder)
    if is_stream(data):
        return read_batches(pa.RecordBatchReader.from_stream(data), options, IN_MEMORY, folder=folder)
    given: Sequence[tuple[str, Any]]
    if isinstance(data, np.ndarray):
        given = [(unnamed(j), column) for j, column in enumerate(np.asarray(data).T, 1)]
    else:
        given = _frame_columns(data, index) if is_frame(data) else _dict_columns(data)
    converter = _Converter(reader, options.sample_rate)
    columns = [item for name, values in given for item in converter.columns(name, values)]
    if not columns or not len(columns[0][1]):
        raise InputError("The data has no rows." if columns else "The data has no columns.")
    return Table(
        IN_MEMORY,
        pa.Table.from_arrays([column for _, column in columns], _names(tuple(name for name, _ in columns))),
        reader,
        has_header=not isinstance(data, np.ndarray),
        folder=folder,
        categories=_numbered_categories(data),
        attached=converter.attached,
    )


@lru_cache(maxsize=64)
def _names(keys: tuple[str, ...]) -> list[str]:
    return unique_names([" ".join(key.split()) for key in keys])


@lru_cache(maxsize=64)
def _row_type(keys: tuple[str, ...], types: tuple[type, ...]) -> pa.DataType:
    return pa.struct(zip(keys, map(_ARROW_TYPES.get, types), strict=True))


def _plain_rows(rows: Sequence[Any]) -> pa.Table | None:
    """Return dicts of numbers and text as a table in one step; None if any column needs a closer look."""
    if not rows or not all(type(row) is dict and row and _PLAIN.issuperset(map(type, row.values())) for row in rows):
        return None
    keys = tuple(rows[0]) if len(rows) == 1 else tuple({key: None for row in rows for key in row})
    with suppress(*_ARROW_REFUSES):
        # To work out the types takes Arrow longer than to read one row.
        known = _row_type(keys, tuple(map(type, rows[0].values()))) if len(rows) == 1 else None
        cells = pa.Table.from_batches([pa.RecordBatch.from_struct_array(pa.array(rows, known))])
        if (names := _names(keys)) == cells.schema.names:
            return cells
        return cells.select(keys).rename_columns(names)
    return None


def _frame_columns(data: Any, with_index: bool) -> list[tuple[str, Any]]:
    if with_index and nw.dependencies.is_pandas_like_dataframe(data):
        index = data.index
        names = [_UNNAMED_TIME] if index.dtype.kind == "M" and index.name is None else list(index.names)
        if None not in names and set(names).isdisjoint(data.columns):
            data = data.reset_index(names=names)
    is_pandas = nw.dependencies.is_pandas_dataframe(data)
    if (
        is_pandas
        and data.columns.is_unique
        and all(isinstance(own, np.dtype) and own.kind in "iuf" for own in data.dtypes)
    ):
        return [(str(name), column.to_numpy()) for name, column in data.items()]  # Far quicker with many columns.
    return [(str(column.name), _values(column)) for column in as_frame(data, "The data").iter_columns()]


def _numbered_categories(data: Any) -> list[str]:
    """Return the pandas columns whose categories are numbers with no order, such as postcodes."""
    if not nw.dependencies.is_pandas_like_dataframe(data):
        return []
    unordered = {name: own for name, own in data.dtypes.items() if own.name == "category" and not own.ordered}
    return [" ".join(str(name).split()) for name, own in unordered.items() if own.categories.dtype.kind in "iuf"]


def _values(column: Any) -> Any:
    """Return a frame's column as Arrow's, or else as Python's objects."""
    dtype = column.dtype
    if dtype in (nw.Int128, nw.UInt128):  # Arrow has no such type, and as floats ids would lose their last digits.
        return pa.array([None if value is None else str(value) for value in column.to_list()], pa.string())
    if not (dtype.is_nested() or dtype in (nw.Object, nw.Unknown)):
        with suppress(*_ARROW_REFUSES):
            return column.to_arrow()
    cells = np.fromiter(column.to_list(), object, len(column))
    cells[column.is_null().to_numpy()] = None
    return cells


def _dict_columns(rows: Sequence[Any]) -> list[tuple[str, Any]]:
    if strays := [i for i, row in enumerate(rows) if not isinstance(row, Mapping)]:
        raise InputError(f"Row {strays[0] + 1} is not a dict of column to value.")
    names = dict.fromkeys(name for row in rows for name in row)
    return [(str(name), [row.get(name) for row in rows]) for name in names]


class _Converter:
    """Turns columns of Python's objects into Arrow's, and keeps what is `attached` to cells."""

    def __init__(self, reader: CellReader, sample_rate: float | None):
        self._reader, self._sample_rate, self._numbers = reader, sample_rate, count(1)
        self.attached: dict[str, Attachment] = {}

    def columns(self, name: str, values: Any) -> Iterator[tuple[str, arrow.Column]]:
        """Yield the column by its name, or its parts if it holds dicts or lists."""
        if isinstance(values, pa.Array | pa.ChunkedArray):
            yield name, arrow.without_views(values)
        elif isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
            yield name, arrow.from_numbers(values if values.dtype.kind != "f" else values.astype(float, copy=False))
        else:
            yield from self._parts(name, list(values))

    def _parts(self, name: str, cells: list[Any]) -> Iterator[tuple[str, arrow.Column]]:
        if not _PLAIN.issuperset(map(type, cells)):
            cells = list(map(self._stand_in, cells))
            filled = [cell for cell in cells if cell is not None and not (isinstance(cell, float) and cell != cell)]
            if filled and all(isinstance(cell, Mapping) for cell in filled):
                for key, field in _dict_columns([cell if isinstance(cell, Mapping) else {} for cell in cells]):
                    yield from self._parts(f"{name}.{key}", field)
                return
            if (matrix := _matrix(cells, filled)) is not None:
                yield from ((f"{name}_{i}", arrow.from_numbers(column)) for i, column in enumerate(matrix.T, 1))
                return
            if _are_times(filled):
                yield name, pa.array(cells, from_pandas=True)
                return
        try:
            yield name, column_of(list(map(cell_of, cells)), self._reader)
        except (ValueError, OverflowError):
            raise InputError(f"The column {name!r} holds values that cannot be read.") from None

    def _stand_in(self, cell: Any) -> Any:
        if not (attached := attachment(cell, self._sample_rate)):
            return cell
        self.attached[text := f"(attached {next(self._numbers)})"] = attached
        return text


def _are_times(filled: list[Any]) -> bool:
    """Return whether the cells are all dates, or all moments in one zone."""
    if not filled or not all(isinstance(cell, date) for cell in filled):
        return False
    return len({str(cell.tzinfo) if isinstance(cell, datetime) else "date" for cell in filled}) == 1


def _matrix(cells: list[Any], filled: list[Any]) -> Any:
    """Return equally long lists of numbers as the rows of a matrix, or else None."""
    if not filled or not all(isinstance(cell, _LIST) for cell in filled) or len(set(map(len, filled))) > 1:
        return None
    try:
        table = np.array([cell if isinstance(cell, _LIST) else [None] * len(filled[0]) for cell in cells], float)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if table.ndim != 2 or any(isinstance(item, str) for item in filled[0]) else table
