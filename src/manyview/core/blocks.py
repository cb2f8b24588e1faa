"""One view's data: checking it, and the operations that differ between dense and sparse."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from manyview.core.types import Array, Block
from manyview.errors import InputError

_CHUNK_CELLS = 2**21
# From this width, a sparse row of NaN would take more memory than a hundred real rows.
WIDE_SPARSE = 2**14


def is_frame(data: object) -> bool:
    return not isinstance(data, np.ndarray) and nw.dependencies.is_into_dataframe(data)


def as_block(data: Any, name: str) -> tuple[Block, list[str] | None]:
    """Check one view, and return it with its column names, if it has any. Arrays of numbers are not copied."""
    columns = None
    if is_frame(data):
        data, columns = _frame_values(data, name)
    block = _as_csr(data) if sparse.issparse(data) else _as_array(data, name)
    if block.dtype.kind == "c":
        raise InputError(f"Complex data not supported: view {name!r} must hold real numbers.")
    if block.ndim not in (2, 3, 4):
        raise InputError(
            f"View {name!r} has shape {block.shape}: Reshape your data to samples x features, or N x C x H x W."
        )
    if width(block) == 0:
        raise InputError(f"View {name!r} has 0 feature(s) (shape={block.shape}) while a minimum of 1 is required.")
    if has_nan(block) and count_per_row(block, np.isinf).any():
        row = int(np.flatnonzero(count_per_row(block, np.isinf))[0])
        raise InputError(f"View {name!r} holds infinity, first in row {row} (counting from 0).")
    return block, columns


def as_frame(data: Any, name: str) -> Any:
    """Return a pandas or Polars frame as a Narwhals one. `name` is what an error calls it."""
    try:
        return nw.from_native(data, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"{name} has two columns with one name.") from error


def holds_numbers(column: Any) -> bool:
    return bool(column.dtype.is_numeric() or column.dtype == nw.Boolean or column.null_count() == len(column))


def _frame_values(data: Any, name: str) -> tuple[Array, list[str]]:
    frame = as_frame(data, f"View {name!r}")
    schema = frame.schema
    if not all(dtype.is_float() for dtype in schema.values()):
        frame = frame.with_columns(_as_floats(frame.get_column(column), name) for column in schema)
    # pandas gives the cells of Arrow-backed and nullable columns as objects, with gaps that are not NaN.
    by_column = frame.head(0).to_numpy().dtype == object and len(schema) > 0
    values = np.column_stack([column.to_numpy() for column in frame.iter_columns()]) if by_column else frame.to_numpy()
    return values, [str(column) for column in schema]


def _as_floats(column: Any, name: str) -> Any:
    if holds_numbers(column):
        return column.cast(nw.Float64)
    raise InputError(
        f"Column {column.name!r} of view {name!r} holds {column.dtype}, not numbers: give one frame, split by `views`."
    )


def _as_csr(data: Any) -> Block:
    block = sparse.csr_array(data)
    if block.dtype.kind in "biu":
        block = block.astype(np.result_type(block.dtype, np.float32))
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def _as_array(data: Any, name: str) -> Array:
    try:
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
        if array.dtype.kind in "OUS":
            return array.astype(np.float64)
    except ValueError as error:
        raise InputError(f"View {name!r} is not a table of numbers ({error}).") from error
    if array.dtype.kind not in "biufc":
        raise InputError(f"View {name!r} holds {array.dtype}, not numbers.")
    return array.astype(np.float32) if array.dtype == np.float16 else array


def has_nan(block: Block) -> bool:
    """Whether any cell is NaN or infinite, found without a large mask. Checked views hold no infinity."""
    values = block.data if sparse.issparse(block) else block
    if values.dtype.kind != "f" or not values.size:
        return False
    if values.size < _CHUNK_CELLS // 8:
        return np.count_nonzero(np.isfinite(values)) < values.size
    return not (np.isfinite(values.min()) and np.isfinite(values.max()))


def width(block: Block) -> int:
    return prod(block.shape[1:])


def flat(block: Block) -> Block:
    """The view as samples x features."""
    return block if block.ndim == 2 else block.reshape(block.shape[0], width(block))


def dense(block: Block) -> Array:
    return block.toarray() if sparse.issparse(block) else block


def as_sparse(block: Block) -> Block:
    """Return the view as CSR, several times faster than SciPy's own conversion."""
    if sparse.issparse(block):
        return block
    cells = np.flatnonzero(block != 0)
    rows, columns = np.divmod(cells, block.shape[1])
    values = block[rows, columns].astype(np.result_type(block.dtype, np.float32), copy=False)
    index = np.int32 if max(len(cells), *block.shape) < 2**31 else np.int64
    starts = rows.searchsorted(np.arange(len(block) + 1))
    return sparse.csr_array((values, columns.astype(index), starts.astype(index)), shape=block.shape)


def squared_lengths(block: Block) -> Array:
    if not sparse.issparse(block):
        return np.einsum("ij,ij->i", block, block)
    block = block.tocsr()
    rows = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
    return np.bincount(rows, block.data**2, block.shape[0]).astype(block.dtype)


def count_per_row(block: Block, test: Any) -> Array:
    """How many cells of each row pass `test`, which must fail for zero."""
    if sparse.issparse(block):
        return np.diff(np.r_[0, np.cumsum(test(block.data))][block.indptr])
    return np.count_nonzero(test(flat(block)), axis=1)


def present_rows(block: Block) -> Array:
    """False where a row is all NaN, which marks the view as missing. In a wide sparse view, all its stored cells."""
    if not has_nan(block):
        return np.ones(block.shape[0], bool)
    is_wide = sparse.issparse(block) and width(block) >= WIDE_SPARSE
    return count_per_row(block, np.isnan) < (np.diff(block.indptr).clip(1) if is_wide else width(block))


def missing_rows(missing: Array, columns: int) -> Block:
    """Return a wide sparse view that is missing in these rows, and zero in the others."""
    count, starts = np.count_nonzero(missing), np.r_[0, np.cumsum(missing)].astype(np.int32)
    cells = np.full(count, np.nan, np.float32), np.zeros(count, np.int32), starts
    return sparse.csr_array(cells, shape=(len(missing), columns))


def stack_rows(blocks: Sequence[Block]) -> Block:
    if any(sparse.issparse(block) for block in blocks):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.concatenate(blocks)


def row_chunks(n_rows: int, row_width: int, cells: int = _CHUNK_CELLS) -> Iterator[slice]:
    """Slices of rows that are small enough to make dense."""
    step = max(1, cells // max(1, row_width))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
