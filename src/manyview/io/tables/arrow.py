"""Arrow's columns as a table's numbers and texts.

`Array.to_numpy`, `pyarrow.array` and Python scalars as arguments all import pandas, if it is installed. That takes
longer than reading a small file, so none is used here.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from manyview.core.types import Array
from manyview.io.tables.attachments import attachment
from manyview.io.tables.table import Batch

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_number(dtype: pa.DataType) -> bool:
    types = pa.types
    if types.is_dictionary(dtype):
        return is_number(dtype.value_type)
    return any(test(dtype) for test in (types.is_floating, types.is_integer, types.is_decimal, types.is_duration))


def batch_of(n: int, numbers: Sequence[pa.Array], texts: Sequence[pa.Array]) -> Batch:
    batch = Batch(
        matrix_of(numbers) if numbers and n else np.empty((n, len(numbers))), Batch.empty(n, 0, len(texts)).texts
    )
    for k, column in enumerate(texts):
        batch.texts[:, k] = texts_of(column)
    return batch


def matrix_of(columns: Sequence[pa.Array]) -> Array:
    """Return the columns side by side as floats, with NaN for null. Durations are in seconds."""
    table = pa.RecordBatch.from_arrays(list(map(_floats, columns)), [""] * len(columns))
    matrix: Array = table.to_tensor(null_to_nan=True, row_major=False).to_numpy()
    for k, column in enumerate(columns):
        if pa.types.is_duration(column.type):
            matrix[:, k] /= _PER_SECOND[column.type.unit]
    return matrix


def _floats(column: pa.Array) -> pa.Array:
    if column.type == pa.float64():
        return column
    if pa.types.is_duration(column.type):
        column = column.view(pa.int64())
    elif pa.types.is_decimal(column.type):  # Through its digits, it rounds as the same number in a text file does.
        column = column.cast(pa.string())
    return column.cast(pa.float64(), safe=False)


def texts_of(column: pa.Array) -> Sequence[str] | Array:
    """Return a string per cell, empty for null. Times are in their own zone, with its offset."""
    dtype, types = column.type, pa.types
    if types.is_dictionary(dtype):  # Rows with one value share one string.
        codes = np.fmax(matrix_of([column.indices])[:, 0], -1).astype(int)
        return np.array([*texts_of(column.dictionary), ""], object)[codes]
    if types.is_duration(dtype) or types.is_float64(dtype):
        return ["" if value != value else repr(value) for value in matrix_of([column])[:, 0].tolist()]
    if types.is_timestamp(dtype) or types.is_time(dtype):
        column = _written_times(column)
    elif types.is_primitive(dtype) or types.is_decimal(dtype):
        column = column.cast(pa.string())
    elif not (types.is_string(dtype) or types.is_large_string(dtype)):
        return list(map(_written, column.to_pylist()))
    cells = column.to_pylist()
    if column.null_count:
        cells = [cell or "" for cell in cells]
    return cells if types.is_primitive(dtype) else list(map(str.strip, cells))


def _written_times(column: pa.Array) -> pa.Array:
    """As 2024-03-01 08:00:00.5+01:00, so that the text does not depend on the column's unit."""
    import pyarrow.compute as pc

    zone = getattr(column.type, "tz", None)
    try:
        texts = column.cast(pa.timestamp("s", zone) if pa.types.is_timestamp(column.type) else pa.time32("s"))
        texts = texts.cast(pa.string())
    except pa.ArrowInvalid:  # Some have a fraction of a second.
        texts = pc.replace_substring_regex(column.cast(pa.string()), r"(?:(\.\d*[1-9])|\.)0*([-+Z]|$)", r"\1\2")
    if zone == "UTC":
        return pc.replace_substring(texts, "Z", "+00:00")
    return pc.utf8_replace_slice(texts, -2, -2, ":") if zone else texts


def _written(cell: Any) -> str:
    if isinstance(cell, bytes):
        return attachment(cell) or cell.decode(errors="backslashreplace").strip()
    if isinstance(cell, list):
        return f"[{', '.join(map(_written, cell))}]"
    return "" if cell is None else str(cell).strip()
