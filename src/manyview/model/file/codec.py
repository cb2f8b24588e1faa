"""Objects to JSON and named arrays, and back. Decoding sets attributes and calls no constructor."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from manyview.core.types import Array
from manyview.model.file import format1
from manyview.model.file.registry import part_of, restore

# Numeric arrays take in the file what they take in memory. These are the sizes that a small file could inflate.
MOST_TEXT_BYTES = 2**28
LONGEST_AXIS = 2**27


class TooLargeError(ValueError):
    """A size in a model file is past the limits."""


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """Return JSON for `value`, and add its numeric arrays to `arrays`."""

    def each(values: Any) -> list[Any]:
        return [encode(item, arrays) for item in values]

    if isinstance(value, np.number):
        # NumPy and Python numbers promote arrays differently, so the type is kept.
        return {"number": [value.dtype.name, value.item()]}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, slice | range):
        return {type(value).__name__: each([value.start, value.stop, value.step])}
    if isinstance(value, dict):
        return {"dict": [each(value), each(value.values())]}
    if isinstance(value, Path):
        return {"path": [value.as_posix()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return {"objects" if value.dtype == object else "text": [each(value.ravel().tolist()), value.shape]}
    if isinstance(value, np.ndarray):
        arrays[key := str(len(arrays))] = np.asarray(value, value.dtype.newbyteorder("="), order="C")
        return {"array": key}
    if sparse.issparse(value):
        csr = sparse.csr_array(value)
        return {"csr": each([csr.data, csr.indices, csr.indptr, csr.shape])}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # Its draws are already in the fitted attributes.
    part = part_of(value)
    return {"part": [part.kind, part.version, {key: encode(item, arrays) for key, item in part.state(value).items()}]}


class Decoder:
    """Undoes `encode` for one file, and checks each size before the memory is taken."""

    def __init__(self, arrays: dict[str, Array]):
        self.arrays = arrays
        self.text_bytes = 0

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        if kind == "array":
            return self.arrays.pop(content)
        if kind in ("part", "object"):
            *name, state = content
            build: Any = restore if kind == "part" else format1.convert
            return build(*name, {key: self.decode(item) for key, item in state.items()})
        builders: dict[str, Any] = {
            "tuple": lambda *items: items,
            "dict": lambda keys, values: dict(zip(_listed(keys), values, strict=True)),
            "slice": slice,
            "range": _range,
            "path": Path,
            "number": _number,
            "objects": _objects,
            "text": self._text,
            "csr": _csr,
        }
        return builders[kind](*_listed(self.decode(content)))

    def _text(self, items: list[str], shape: list[int]) -> Array:
        # Every item is padded to the longest.
        self.text_bytes += 4 * len(items) * max(map(str.__len__, items), default=0)
        if self.text_bytes > MOST_TEXT_BYTES:
            raise TooLargeError(f"more than {MOST_TEXT_BYTES >> 20} MB of text")
        return np.array(_listed(items), str).reshape(_listed(shape))


def _listed(items: Any) -> list[Any]:
    """Only what the file spells out may be expanded, never a range."""
    if not isinstance(items, list):
        raise TypeError(type(items))
    return items


def _number(dtype: str, value: float) -> Any:
    if np.dtype(dtype).kind not in "iuf" or not isinstance(value, int | float):
        raise TypeError(dtype)
    return np.dtype(dtype).type(value)


def _objects(items: list[Any], shape: list[int]) -> Array:
    return np.fromiter(_listed(items), object, len(items)).reshape(_listed(shape))


def _range(*bounds: int) -> range:
    _check_axis(len(range(*bounds)))
    return range(*bounds)


def _csr(data: Array, indices: Array, row_starts: Array, shape: tuple[int, int]) -> Any:
    rows, columns = shape
    _check_axis(max(rows, columns))
    if not all(isinstance(part, np.ndarray) for part in (data, indices, row_starts)):
        raise TypeError("A sparse matrix is made of arrays.")
    matrix = sparse.csr_array((data, indices, row_starts), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


def _check_axis(length: int) -> None:
    if length > LONGEST_AXIS:
        raise TooLargeError(f"an axis of {length:,} items, where the limit is {LONGEST_AXIS:,}")
