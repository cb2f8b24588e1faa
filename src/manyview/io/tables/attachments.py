"""Cells that hold a photograph or a recording, or name a file that does."""

import re
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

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
        # Text that is stored as bytes has no zero in it, and the header of every image and sound format has.
        attached = b"\0" in cell[:1024] if isinstance(cell, bytes) else hasattr(cell, "getbands")
    if not attached:
        return None
    stand_in = Attachment("(attached)")
    stand_in.value = cell
    return stand_in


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
