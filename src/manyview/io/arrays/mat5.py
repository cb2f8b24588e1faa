"""MAT files up to version 7.2. SciPy parses them, once their sizes and types have been checked."""

import struct
import zlib
from collections.abc import Iterator
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import loadmat

from manyview.io.arrays.variables import DEEPEST_NESTING, Variables, checked_sparse, flatten_structs, note_on_object
from manyview.io.limits import Allowance

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _CHAR, _SPARSE = 1, 2, 4, 5
_PLAIN_CLASSES = {_CELL, _STRUCT, *range(_CHAR, 16)}
_COMPLEX_FLAG = 0x800


def load_mat5(path: Path, notes: list[str]) -> Variables:
    content, allowance = memoryview(path.read_bytes()), Allowance(path)
    header = bytes(content[:_HEADER_BYTES])
    order = {b"IM": "<", b"MI": ">"}[header[-2:]]
    stored = list(_stored_variables(content, order, notes))
    sizes = [_unpacked_size(element, order) for element in stored]
    allowance.claim(sum(sizes))
    variables: Variables = {}
    for element, size in zip(stored, sizes, strict=True):
        if _tag(element, order)[0] == _COMPRESSED:
            element = _inflate(element[8:], size)
        if _is_plain(element[8:], order, allowance):
            loaded = loadmat(BytesIO(header + element), spmatrix=False)
            variables |= {name: _simple(value, allowance) for name, value in loaded.items() if name[:2] != "__"}
        else:
            notes.append(note_on_object(path))
    return flatten_structs(variables)


def _tag(data: memoryview | bytes, order: str) -> tuple[int, int]:
    kind, size = struct.unpack_from(order + "II", data)
    return kind, size


def _stored_variables(content: memoryview, order: str, notes: list[str]) -> Iterator[memoryview]:
    rest = content[_HEADER_BYTES:]
    while len(rest) >= 8 and (tag := _tag(rest, order))[0] in (_MATRIX, _COMPRESSED):
        if 8 + tag[1] > len(rest):
            raise EOFError
        yield rest[: 8 + tag[1]]
        rest = rest[8 + tag[1] :]
    if rest:
        notes.append(f"Ignored {len(rest)} stray bytes after the file's last whole variable.")


def _unpacked_size(element: memoryview, order: str) -> int:
    if _tag(element, order)[0] == _MATRIX:
        return len(element)
    return 8 + _tag(zlib.decompressobj().decompress(element[8:4096], 8), order)[1]


def _inflate(packed: memoryview, size: int) -> memoryview:
    inflater = zlib.decompressobj()
    data = inflater.decompress(packed, size + 8)
    if not inflater.eof or len(data) < size:
        raise EOFError
    return memoryview(data)[:size]


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    while data:
        kind, size = _tag(data, order)
        start = 8
        if kind >> 16:  # Up to four bytes share a tag's eight.
            kind, size, start = kind & 0xFFFF, kind >> 16, 4
        if start + size > len(data) or (start == 4 and size > 4):
            raise EOFError
        yield kind, data[start : start + size]
        data = data[-(-(start + size) // 8) * 8 :]


def _is_plain(matrix: memoryview, order: str, allowance: Allowance, depth: int = 0) -> bool:
    """Whether a matrix is free of objects. Raises if it is malformed, which could crash SciPy or exhaust memory."""
    if not matrix:
        return True
    parts = list(_elements(matrix, order))
    flags = _tag(parts[0][1], order)[0]
    mx_class = flags & 0xFF
    if mx_class not in _PLAIN_CLASSES:
        return False
    shape = np.frombuffer(parts[1][1], order + "i4").tolist()
    own = {_CELL: 0, _STRUCT: 2, _CHAR: 1, _SPARSE: 3}.get(mx_class, 1)
    own += bool(flags & _COMPLEX_FLAG) and mx_class >= _SPARSE
    fields, children = parts[: 3 + own], parts[3 + own :]
    well_formed = (
        depth <= DEEPEST_NESTING
        and len(parts[0][1]) == 8
        and len(shape) >= 2
        and min(shape) >= 0
        and len(fields) == 3 + own
        and all(kind in _DATA_TYPES for kind, _ in fields)
        and all(kind == _MATRIX for kind, _ in children)
    )
    if not well_formed or len(children) != prod(shape) * _children_per_item(mx_class, fields, order):
        raise ValueError("malformed matrix")
    if mx_class in (_CHAR, _STRUCT):
        allowance.claim(8 * prod(max(size, 1) for size in shape))
    return all(_is_plain(child, order, allowance, depth + 1) for _, child in children)


def _children_per_item(mx_class: int, fields: list[tuple[int, memoryview]], order: str) -> int:
    if mx_class == _STRUCT:
        return len(fields[4][1]) // max(int(np.frombuffer(fields[3][1], order + "i4")[0]), 1)
    return int(mx_class == _CELL)


def _simple(value: Any, allowance: Allowance) -> Any:
    if sparse.issparse(value):
        return checked_sparse(value, allowance)
    if value is None or not value.size:
        return None
    if value.dtype.names:
        fields = {name: _simple(value[name], allowance) for name in value.dtype.names}
        return {name: items[0] for name, items in fields.items()} if value.size == 1 else fields
    if value.dtype == object:
        return [_simple(item, allowance) for item in value.ravel(order="F")]
    return value.astype(value.dtype.newbyteorder("="), copy=False)
