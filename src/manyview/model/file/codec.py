"""Objects to JSON and named arrays, and back. Decoding sets attributes and calls no constructor."""

from collections.abc import Mapping, Set
from datetime import date, datetime
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect import METHOD_VERSION
from manyview.errors import InputError
from manyview.model.file.registry import part_of, restore
from manyview.model.file.released import format1, format2

# Numeric arrays take in the file what they take in memory. These are the sizes that a small file could inflate.
MOST_TEXT_BYTES = 2**28
LONGEST_AXIS = 2**27
_ITEM_BY_ITEM = {"O": "objects", "U": "text", "S": "byte text", "T": "strings"}


class TooLargeError(ValueError):
    """A size in a model file is past the limits."""


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """Return JSON for `value`, and add its numeric arrays to `arrays`."""

    def each(values: Any) -> list[Any]:
        return [encode(item, arrays) for item in values]

    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"item": each([np.array(value)])}
    if isinstance(value, float | np.floating) and not isfinite(value):  # JSON has no words for these.
        return {"non-finite": [np.asarray(value).dtype.name if isinstance(value, np.floating) else None, str(value)]}
    if isinstance(value, np.number):
        # NumPy and Python numbers promote arrays differently, so the type is kept.
        return {"number": [value.dtype.name, value.item()]}
    if isinstance(value, np.generic):
        return encode(value.item(), arrays)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, bytes):
        return {"bytes": [value.hex()]}
    if isinstance(value, date):
        return {"datetime" if isinstance(value, datetime) else "date": [value.isoformat()]}
    if isinstance(value, list | Set):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, slice | range):
        return {type(value).__name__: each([value.start, value.stop, value.step])}
    if isinstance(value, Mapping):
        return {"dict": [each(value), each(value.values())]}
    if isinstance(value, Path):
        return {"path": [value.as_posix()]}
    # Also a frame's column names, as `views` may hold them.
    if hasattr(value, "__array__") and not isinstance(value, Views):
        return _encode_array(np.asarray(value), arrays)
    if sparse.issparse(value):
        csr = sparse.csr_array(value)
        return {"csr": each([csr.data, csr.indices, csr.indptr, csr.shape])}
    if isinstance(value, np.random.RandomState | np.random.Generator | np.random.SeedSequence):
        return None  # Its draws are already in the fitted attributes.
    part = part_of(value)
    state = {key: encode(item, arrays) for key, item in part.state(value).items()}
    fitted = {key: state.pop(key) for key in part.fitted_keys if key in state}
    return {"part": [part.kind, part.version, state, *([fitted] if fitted else [])]}


def _encode_array(array: Array, arrays: dict[str, Array]) -> Any:
    kind = array.dtype.kind
    if kind in _ITEM_BY_ITEM:
        return {_ITEM_BY_ITEM[kind]: [encode(array.ravel().tolist(), arrays), array.shape]}
    if kind in "Mm":
        return {"times": [encode(array.astype(np.int64), arrays), array.dtype.name]}
    if kind not in "biuf" or array.itemsize > 8:
        raise InputError(f"A model file cannot hold an array of {array.dtype}.")
    arrays[key := str(len(arrays))] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return {"array": key}


class Decoder:
    """Undoes `encode` for one file, and checks each size before the memory is taken."""

    def __init__(self, arrays: dict[str, Array], format_version: int):
        self.arrays = arrays
        self.restore = format2.restore if format_version <= 2 else restore
        self.text_bytes, self.has_outdated = 0, False

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        if kind == "array":
            return self.arrays.pop(content)
        if kind == "part":
            return self._part(*content)
        if kind == "object":
            name, attributes = content
            return format1.convert(name, self._state(attributes))
        builders: dict[str, Any] = {
            "tuple": lambda *items: items,
            "dict": lambda keys, values: dict(zip(_listed(keys), values, strict=True)),
            "slice": slice,
            "range": _range,
            "path": Path,
            "number": _number,
            "non-finite": lambda dtype, text: _number(dtype, float(text)) if dtype else float(text),
            "objects": _objects,
            "text": self._text,
            "byte text": lambda items, shape: self._text(items, shape, bytes),
            "strings": lambda items, shape: _objects(items, shape).astype(np.dtypes.StringDType()),
            "times": _times,
            "item": lambda array: array[()],
            "bytes": bytes.fromhex,
            "date": date.fromisoformat,
            "datetime": datetime.fromisoformat,
            "csr": _csr,
        }
        return builders[kind](*_listed(self.decode(content)))

    def _part(self, kind: str, version: int, given: dict[str, Any], fitted: dict[str, Any] | None = None) -> Any:
        """What an older method fitted is passed over, so today's code need not know its kinds."""
        if fitted and (method := given["method_"]) not in (None, METHOD_VERSION):
            if method > METHOD_VERSION:
                raise InputError(
                    f"The model is of method {method}, and this manyview has {METHOD_VERSION}: upgrade it."
                )
            fitted = None
        part = self.restore(kind, version, self._state(given | (fitted or {})))
        self.has_outdated |= getattr(part, "is_outdated", False)
        return part

    def _state(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {key: self.decode(node) for key, node in nodes.items()}

    def _text(self, items: list[Any], shape: list[int], kind: Any = str) -> Array:
        # Every item is padded to the longest.
        self.text_bytes += 4 * len(items) * max(map(kind.__len__, items), default=0)
        if self.text_bytes > MOST_TEXT_BYTES:
            raise TooLargeError(f"more than {MOST_TEXT_BYTES >> 20} MB of text")
        return np.array(_listed(items), kind).reshape(_listed(shape))


def _listed(items: Any) -> list[Any]:
    """Only what the file spells out may be expanded, never a range."""
    if not isinstance(items, list):
        raise TypeError(type(items))
    return items


def _number(dtype: str, value: float) -> Any:
    if np.dtype(dtype).kind not in "iuf" or not isinstance(value, int | float):
        raise TypeError(dtype)
    return np.dtype(dtype).type(value)


def _times(counts: Array, dtype: str) -> Array:
    if np.dtype(dtype).kind not in "Mm":
        raise TypeError(dtype)
    return counts.astype(dtype)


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
