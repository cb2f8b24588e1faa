"""A table that is in memory: a pandas or Polars frame, a matrix, or dicts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np

from manyview.core.blocks import as_frame, is_frame
from manyview.core.inputs import is_table
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.tables.attachments import Attachment, attachment
from manyview.io.tables.cells import Kind, cell_of, text_of
from manyview.io.tables.header import HEAD_ROWS, unique_names, unnamed
from manyview.io.tables.table import Batch, Table
from manyview.options.tables import TableOptions

_UNNAMED_TIME = "timestamp"
_LIST = list | tuple | np.ndarray


def is_in_memory(data: Any) -> bool:
    """Return whether this is a frame, a matrix, one dict, or a list of dicts."""
    return isinstance(data, Mapping) or is_table(data) or (isinstance(data, np.ndarray) and data.ndim == 2)


class FrameTable(Table):
    """Gives what the same table would give from a file.

    Durations are seconds, a column of equally long lists is as many columns as they have items, and one of dicts is
    their keys. A pandas index counts as a column if it has a name or holds times. One dict is one row. Paths in cells
    start from `folder`, and with None there, none is opened.
    """

    def __init__(self, data: Any, options: TableOptions, *, index: bool = True, folder: Path | None = Path()):
        super().__init__(Path("The data"), options)
        self._folder = folder
        if isinstance(data, np.ndarray):
            self.has_header, matrix = False, data if data.dtype.kind in "iuf" else data.astype(object)
            given = [(unnamed(j), column) for j, column in enumerate(np.asarray(matrix).T, 1)]
        elif is_frame(data):
            given, self.categories = _frame_columns(data, index), _numbered_categories(data)
        else:
            given = _dict_columns([data] if isinstance(data, Mapping) else data)
        columns = [item for name, values in given for item in _unpacked(name, values, options)]
        if not columns or not len(columns[0][1]):
            raise InputError("The data has no rows." if columns else "The data has no columns.")
        self.names = unique_names([" ".join(name.split()) for name, _ in columns])
        self._columns = [values for _, values in columns]
        self.kinds = list(map(self._kind, self._columns))

    def folder_of(self, column: int) -> Path | None:
        return self._folder

    def _kind(self, values: Array) -> Kind:
        if values.dtype != object:
            return Kind.NUMBER
        filled = (cell for cell in map(cell_of, values) if text_of(cell))
        return self.cell_reader.column_kind(islice(filled, HEAD_ROWS))

    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        batch = Batch.empty(len(self._columns[0]), len(numbers), len(texts))
        for k, j in enumerate(numbers):
            batch.numbers[:, k] = self._numbers(j)
        for k, j in enumerate(texts):
            cells = self._columns[j].tolist()
            as_text = str.strip if set(map(type, cells)) == {str} else _text
            batch.texts[:, k] = np.fromiter(map(as_text, cells), object, len(batch))
        yield batch

    def _numbers(self, column: int) -> Array:
        values = self._columns[column]
        if values.dtype != object and not np.isinf(values).any():
            return values
        cells = list(map(cell_of, values.tolist()))
        return self.cell_reader.numbers(cells, lambda row: f"In row {row + 1}, the column {self.names[column]!r}")


def _frame_columns(data: Any, with_index: bool) -> list[tuple[str, Array]]:
    if with_index and nw.dependencies.is_pandas_like_dataframe(data):
        index = data.index
        names = [_UNNAMED_TIME] if index.dtype.kind == "M" and index.name is None else list(index.names)
        if None not in names and set(names).isdisjoint(data.columns):
            data = data.reset_index(names=names)
    return [(str(column.name), _values(column)) for column in as_frame(data, "The data").iter_columns()]


def _numbered_categories(data: Any) -> list[str]:
    """Return the pandas columns whose categories are numbers with no order, such as postcodes."""
    if not nw.dependencies.is_pandas_like_dataframe(data):
        return []
    unordered = {name: own for name, own in data.dtypes.items() if own.name == "category" and not own.ordered}
    return [" ".join(str(name).split()) for name, own in unordered.items() if own.categories.dtype.kind in "iuf"]


def _values(column: Any) -> Array:
    if column.dtype.is_integer() and not column.null_count():
        return column.to_numpy()
    if column.dtype.is_numeric() and not column.dtype.is_integer():
        return column.cast(nw.Float64).to_numpy()
    if column.dtype == nw.Datetime:
        from manyview.io.tables.arrow import texts_of

        return np.array(texts_of(column.to_arrow()), object)
    cells = np.fromiter(column.to_list(), object, len(column))
    cells[column.is_null().to_numpy()] = None
    return cells


def _dict_columns(rows: Sequence[Any]) -> list[tuple[str, Array]]:
    if strays := [i for i, row in enumerate(rows) if not isinstance(row, Mapping)]:
        raise InputError(f"Row {strays[0] + 1} is not a dict of column to value.")
    names = dict.fromkeys(name for row in rows for name in row)
    return [(str(name), np.fromiter((row.get(name) for row in rows), object, len(rows))) for name in names]


def _unpacked(name: str, values: Array, options: TableOptions) -> list[tuple[str, Array]]:
    """Return the column with stand-ins for files' bytes, images and signals, or its parts if it has dicts or lists."""
    if values.dtype != object or set(map(type, values)) <= {str, float, int, bool, type(None)}:
        return [(name, values)]
    values = np.fromiter((attachment(cell, options.sample_rate) or cell for cell in values), object, len(values))
    filled = [cell for cell in values if cell is not None and not (isinstance(cell, float) and cell != cell)]
    if filled and all(isinstance(cell, Mapping) for cell in filled):
        fields = _dict_columns([cell if isinstance(cell, Mapping) else {} for cell in values])
        return [item for key, field in fields for item in _unpacked(f"{name}.{key}", field, options)]
    if not filled or not all(isinstance(cell, _LIST) for cell in filled) or len(set(map(len, filled))) > 1:
        return [(name, values)]
    try:
        table = np.array([cell if isinstance(cell, _LIST) else [None] * len(filled[0]) for cell in values], float)
    except (TypeError, ValueError):
        return [(name, values)]
    if table.ndim != 2 or any(isinstance(item, str) for item in filled[0]):
        return [(name, values)]
    return [(f"{name}_{i}", column) for i, column in enumerate(table.T, 1)]


def _text(value: Any) -> str:
    return value if isinstance(value, Attachment) else text_of(cell_of(value))
