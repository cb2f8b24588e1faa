"""Results as JSON."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manyview.core.types import Array

_strict_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def as_json(content: Any) -> str:
    """Return compact JSON. NaN and infinity, which JSON lacks, become null."""
    try:
        return _strict_json(content)
    except ValueError:  # Looking for them first would double the time that a row takes.
        return _strict_json(with_nulls(content))


def with_nulls(content: Any) -> Any:
    """Return nested dicts and lists with None in place of NaN and infinity."""
    if isinstance(content, dict):
        return {key: with_nulls(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return list(map(with_nulls, content))
    return None if isinstance(content, float) and not math.isfinite(content) else content


def row_dicts(columns: dict[str, Array]) -> list[dict[str, Any]]:
    """Return a dict per row, of plain values. An empty result is None."""
    lists = [_plain(values, name == "is_anomaly") for name, values in columns.items()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _plain(values: Array, is_flag: bool) -> list[Any]:
    if values.dtype.kind == "f":  # Flags are floats in a batch that has unscored rows.
        return [None if value - value else int(value) if is_flag else value for value in values.tolist()]
    if values.dtype.kind == "M":
        return list(np.where(np.isnat(values), "", values.astype(str)).tolist())
    return list(values.tolist())


class JsonRows:
    """Turns batches of columns into JSON Lines."""

    def __init__(self, write: Callable[[str], object]):
        self.write = write

    def __call__(self, columns: dict[str, Array]) -> None:
        self.write("".join(as_json(row) + "\n" for row in row_dicts(columns)))
