"""Cells that hold a photograph or a recording, or name a file that does."""

import re
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from manyview.core import arrow
from manyview.core.types import Array

_URL = re.compile(r"[a-z][a-z0-9+.-]+://|data:", re.I)


class Attachment(str):
    """A cell that is no text, such as a file's bytes. It passes among a table's texts as a short stand-in."""

    value: Any


def attachment(cell: Any, sample_rate: float | None = None) -> Attachment | None:
    """Return the stand-in for a file's bytes, an image or a signal, and None for any other cell.

    A list of numbers is a signal only if there is a `sample_rate`.
    """
    if isinstance(cell, list | tuple | np.ndarray):
        values = cell
        is_image = isinstance(cell, np.ndarray) and (cell.ndim > 2 or (cell.ndim == 2 and cell.dtype == np.uint8))
        is_signal = not is_image and sample_rate is not None and _starts_with_number(cell)
        cell = {"array": values, "sampling_rate": sample_rate} if is_signal else values
        attached = is_signal or getattr(cell, "ndim", 0) > 1
    elif isinstance(cell, Mapping):
        cell = cell.get("bytes") or cell
        attached = isinstance(cell, bytes) or {"array", "sampling_rate"} <= cell.keys()
    else:
        attached = arrow.holds_file(cell) if isinstance(cell, bytes) else hasattr(cell, "getbands")
    if not attached:
        return None
    stand_in = Attachment(arrow.ATTACHED)
    stand_in.value = cell
    return stand_in


def attachments_in(column: arrow.Column, sample_rate: float | None) -> Array | None:
    """Return the texts of a column of bytes or of signals, with a stand-in for each. None for any other column."""
    dtype = items = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if arrow.is_bytes(dtype):
        pairs = zip(column.to_pylist(), arrow.texts_of(column), strict=True)
        return np.fromiter((attachment(cell) or text for cell, text in pairs), object, len(column))
    while arrow.is_list(items):
        items = items.value_type
    if sample_rate is None or items is dtype or not arrow.is_number(items):
        return None
    signals = (attachment(_signal(cell), sample_rate) if cell.is_valid else "" for cell in column)
    return np.fromiter(signals, object, len(column))


def _signal(cell: Any) -> Any:
    """Return a list's numbers as an array, or a list of lists as it is."""
    return cell.as_py() if arrow.is_list(cell.values.type) or not len(cell) else arrow.floats_of(cell.values)


def _starts_with_number(cell: Any) -> bool:
    first = cell[0] if len(cell) else 0
    return _starts_with_number(first) if isinstance(first, list | tuple | np.ndarray) else isinstance(first, Real)


def contents(cells: Array, folder: Path | None) -> Array:
    """Return what the cells stand for: what is attached, a `Path` from `folder`, or None for an empty cell.

    A URL stays text, which nothing opens. Without a folder, all text does.
    """

    def content(cell: str) -> Any:
        if isinstance(cell, Attachment):
            return cell.value
        if not cell or folder is None or is_url(cell):
            return cell or None
        # A table that was written on Windows may be read anywhere.
        return folder / cell.replace("\\", "/")

    return np.fromiter(map(content, cells), object, len(cells))


def is_url(text: str) -> bool:
    return bool(_URL.match(text))
