"""Arrow's columns to and from NumPy's.

`Array.to_numpy`, `pyarrow.array` and Python scalars as arguments all import pandas, if it is installed. That takes
longer than reading a small file, so none is used here.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from manyview.core.types import Array

Column: TypeAlias = pa.Array | pa.ChunkedArray

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# What stands in a column's text for a cell that holds a file's bytes, a picture or a signal.
ATTACHED = "(attached)"
# From this many cells on, it pays to make one string for all the cells that are alike.
_WORTH_SHARING = 1000


def is_number(dtype: pa.DataType) -> bool:
    """Return whether a type holds numbers. Durations count, as seconds."""
    types = pa.types
    if types.is_dictionary(dtype):
        return is_number(dtype.value_type)
    return any(test(dtype) for test in (types.is_floating, types.is_integer, types.is_decimal, types.is_duration))


def is_text(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_string(dtype) or pa.types.is_large_string(dtype))


def is_list(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype))


def is_bytes(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_binary(dtype) or pa.types.is_large_binary(dtype) or pa.types.is_fixed_size_binary(dtype))


def without_views(column: Column) -> Column:
    """Return text and bytes in their classic layouts, which all of Arrow's functions take."""
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.large_binary()) if pa.types.is_binary_view(column.type) else column


def in_one_piece(column: Column) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def from_numbers(values: Array, filled: Array | None = None) -> pa.Array:
    """Return NumPy's numbers as a column, which is null where they are not `filled`."""
    buffers = [_bits(filled), pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(texts: Sequence[str] | Array) -> pa.Array:
    """Return strings as a column, with null for an empty one."""
    cells = texts.tolist() if isinstance(texts, np.ndarray) else texts
    joined = "".join(cells)
    encoded = cells if joined.isascii() else [cell.encode(errors="replace") for cell in cells]
    data = joined.encode(errors="replace")
    offsets = np.zeros(len(cells) + 1, np.int32 if len(data) < 2**31 else np.int64)
    lengths = np.fromiter(map(len, encoded), offsets.dtype, len(cells))
    lengths.cumsum(out=offsets[1:])
    buffers = [None if lengths.all() else _bits(lengths > 0), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string() if offsets.dtype == np.int32 else pa.large_string(), len(cells), buffers)


def _bits(mask: Array | None) -> pa.Buffer | None:
    return None if mask is None else pa.py_buffer(np.packbits(mask, bitorder="little"))


def taken(cells: Any, rows: Any) -> Any:
    """Return some rows of a table or a column, chosen as in NumPy."""
    if isinstance(rows, slice) and rows.step in (None, 1):
        return cells[rows]
    positions = np.arange(len(cells))[rows]
    is_stretch = len(positions) and (np.diff(positions) == 1).all()  # It needs no copy.
    return cells.slice(positions[0], len(positions)) if is_stretch else cells.take(from_numbers(positions))


def taken_or_null(cells: Any, rows: Array) -> Any:
    """Return the rows of a table or a column at these positions, and a null for each -1."""
    return cells.take(from_numbers(np.maximum(rows, 0), rows >= 0))


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """Return the tables' rows in order. A column that some lack is null there, and one of several types is text."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    types: dict[str, set[pa.DataType]] = {}
    for field in (field for table in tables for field in table.schema if field.type != pa.null()):
        types.setdefault(field.name, set()).add(field.type)

    def alike(name: str, column: Column) -> Column:
        if len(types.get(name, ())) < 2:
            return column
        return _floats(column) if types[name] == {pa.int64(), pa.float64()} else from_texts(texts_of(column))

    tables = [pa.Table.from_arrays(list(map(alike, one.column_names, one.columns)), one.column_names) for one in tables]
    return pa.concat_tables(tables, promote_options="default")


def floats_of(column: Column) -> Array:
    """Return a column of numbers as floats, with NaN for null. Durations are in seconds."""
    values, start = np.empty(len(column)), 0
    for piece in map(_floats, filter(len, [column] if isinstance(column, pa.Array) else column.chunks)):
        (filled, data), first, n = piece.buffers(), piece.offset, len(piece)
        own = values[start : (start := start + n)]
        own[:] = np.frombuffer(data, float, n, 8 * first)
        if piece.null_count:
            bits = np.frombuffer(filled, np.uint8, offset=first // 8)
            own[np.unpackbits(bits, count=first % 8 + n, bitorder="little")[first % 8 :] == 0] = np.nan
    return values / PER_SECOND[column.type.unit] if pa.types.is_duration(column.type) else values


def _floats(column: Column) -> Column:
    if column.type == pa.float64():
        return column
    if pa.types.is_duration(column.type):
        column = column.cast(pa.int64())
    elif pa.types.is_decimal(column.type):  # Through its digits, it rounds as the same number in a text file does.
        column = column.cast(pa.string())
    return column.cast(pa.float64(), safe=False)


def coded_texts(column: Column) -> tuple[Array, Array]:
    """Return each cell's position among some texts, and those. A text may be there twice, and the last is empty."""
    coded = in_one_piece(column)
    if not pa.types.is_dictionary(coded.type):
        coded = (coded if is_text(coded.type) else from_texts(texts_of(coded))).dictionary_encode()
    texts = _objects([*_texts(coded.dictionary), ""])
    return np.fmin(floats_of(coded.indices), len(texts) - 1).astype(np.int64), texts


def texts_of(column: Column) -> Array:
    """Return the cells as a file would spell them, and "" for null. Times are in their own zone, with its offset."""
    if pa.types.is_dictionary(column.type) or (len(column) >= _WORTH_SHARING and _repeats(column)):
        codes, texts = coded_texts(column)
        return np.asarray(texts[codes])
    return _objects(_texts(column))


def _repeats(column: Column) -> bool:
    return is_text(column.type) and 2 * len(column[:_WORTH_SHARING].unique()) < _WORTH_SHARING


def _objects(cells: Sequence[Any]) -> Array:
    return np.fromiter(cells, object, len(cells))


def _texts(column: Column) -> list[str]:
    dtype, types = column.type, pa.types
    if is_text(dtype):
        if len(column) >= _WORTH_SHARING and not column.null_count:
            import pyarrow.compute as pc

            return pc.utf8_trim_whitespace(column).to_pylist()
        return [cell.strip() if cell else "" for cell in column.to_pylist()]
    if types.is_duration(dtype) or types.is_float64(dtype):
        return ["" if value != value else repr(value).removesuffix(".0") for value in floats_of(column).tolist()]
    if types.is_timestamp(dtype) or types.is_time(dtype):
        column = _written_times(column)
    elif types.is_primitive(dtype) or types.is_decimal(dtype):
        column = column.cast(pa.string())
    else:
        return list(map(_written, column.to_pylist()))
    cells: list[Any] = column.to_pylist()
    may_be_empty = column.null_count or types.is_floating(dtype)
    return ["" if cell in (None, "nan") else cell for cell in cells] if may_be_empty else cells


def _written_times(column: Column) -> Column:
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


def holds_file(cell: bytes) -> bool:
    """Text that is stored as bytes has no zero in it, and the header of every image and sound format has."""
    return b"\0" in cell[:1024]


def _written(cell: Any) -> str:
    if isinstance(cell, bytes):
        return ATTACHED if holds_file(cell) else cell.decode(errors="backslashreplace").strip()
    if isinstance(cell, list):
        return f"[{', '.join(map(_written, cell))}]"
    return "" if cell is None else str(cell).strip()
