"""Objects to JSON and named arrays, and back. Decoding sets attributes and calls no constructor."""

from typing import Any

import numpy as np
from scipy import sparse

from manyview.core.stored import state_of
from manyview.core.types import Array
from manyview.storage.registry import class_named, name_of


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """Return JSON for `value`, and add its numeric arrays to `arrays`."""

    def each(values: Any) -> list[Any]:
        return [encode(item, arrays) for item in values]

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
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return {"objects" if value.dtype == object else "text": [each(value.ravel().tolist()), value.shape]}
    if isinstance(value, np.ndarray):
        arrays[key := str(len(arrays))] = np.array(value, order="C", copy=None)
        return {"array": key}
    if sparse.issparse(value):
        csr = sparse.csr_array(value)
        return {"csr": each([csr.data, csr.indices, csr.indptr, csr.shape])}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # Its draws are already in the fitted attributes.
    return {"object": [name_of(type(value)), {k: encode(v, arrays) for k, v in state_of(value).items()}]}


def decode(node: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "array":
        return arrays[content]
    if kind == "object":
        instance: Any = object.__new__(class_named(content[0]))
        vars(instance).update({name: decode(item, arrays) for name, item in content[1].items()})
        return instance
    parts = decode(content, arrays)
    if kind == "dict":
        return dict(zip(*parts, strict=True))
    if kind in ("text", "objects"):
        return np.array(parts[0], str if kind == "text" else object).reshape(parts[1])
    if kind == "csr":
        matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3])
        matrix.check_format(full_check=True)
        return matrix
    return tuple(parts) if kind == "tuple" else {"slice": slice, "range": range}[kind](*parts)
