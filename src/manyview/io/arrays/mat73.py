"""MAT 7.3 files, which are HDF5 with each array's axes reversed, and plain HDF5."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.arrays.variables import (
    DEEPEST_NESTING,
    Variables,
    checked_sparse,
    decoded,
    flatten_structs,
    note_on_object,
)
from manyview.io.limits import Allowance

_HEADER = b"MATLAB 7.3 MAT-file, written by manyview. HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\x00\x02IM"
_MATLAB_CLASSES = {"float64": "double", "float32": "single", "bool": "logical"}
# Claimed for every node, so that references which fan out run into the limit.
_NODE_BYTES = 2048


def load_hdf5(path: Path, notes: list[str]) -> Variables:
    with h5py.File(path, "r") as file:
        _claim_all(file, Allowance(path))
        return flatten_structs(_load(file, Allowance(path), notes, 0))


def _claim_all(file: h5py.File, allowance: Allowance) -> None:
    file.visititems(lambda _, node: allowance.claim(node.nbytes) if getattr(node, "size", None) else None)


def _load(node: Any, allowance: Allowance, notes: list[str], depth: int) -> Any:
    allowance.claim(_NODE_BYTES)
    if depth > DEEPEST_NESTING:
        raise RecursionError
    if "MATLAB_object_decode" in node.attrs:
        notes.append(note_on_object(allowance.path, "" if "#" in node.name else node.name[1:].replace("/", ".")))
        return None
    if node.attrs.get("MATLAB_empty") or isinstance(node, h5py.Datatype) or getattr(node, "shape", ()) is None:
        return None
    if isinstance(node, h5py.Dataset):
        return _load_array(node, allowance, notes, depth)
    own = [name for name in node if name[0] != "#" and isinstance(node.get(name, getlink=True), h5py.HardLink)]
    members = {name: _load(node[name], allowance, notes, depth + 1) for name in own}
    if "MATLAB_sparse" not in node.attrs:
        return members
    parts = members.get("data", np.empty(0)), members.get("ir", np.empty(0, int)), members["jc"]
    shape = int(node.attrs["MATLAB_sparse"]), parts[2].size - 1
    return checked_sparse(sparse.csc_array(tuple(part.ravel() for part in parts), shape=shape), allowance)


def _load_array(node: h5py.Dataset, allowance: Allowance, notes: list[str], depth: int) -> Any:
    if node.external or node.is_virtual:
        raise InputError(f"{allowance.path} keeps {node.name!r} in other files, which are not followed.")
    allowance.claim(max(node.nbytes, int(np.prod(node.chunks or 0)) * node.dtype.itemsize))
    if h5py.check_ref_dtype(node.dtype):
        return [_load(node.file[at], allowance, notes, depth + 1) if at else None for at in np.ravel(node[()])]
    if h5py.check_string_dtype(node.dtype):
        return decoded(np.atleast_1d(node[()]))
    if node.dtype.kind not in "biuf":
        notes.append(f"{allowance.path.name}: left out {node.name[1:]!r}, which holds neither real numbers nor text.")
        return None
    values = np.asarray(node[()], node.dtype.newbyteorder("="))
    matlab_class = node.attrs.get("MATLAB_class")
    if matlab_class == b"char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in np.atleast_2d(values.T)])
    if matlab_class == b"logical":
        values = values.astype(bool)
    return values if matlab_class is None else values.T


def save_mat73(variables: Variables, path: Path) -> None:
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            _save(file, name, value)
    with path.open("r+b") as raw:
        raw.write(_HEADER)


def _save(group: h5py.Group, name: str, value: Any) -> Any:
    if isinstance(value, list):
        cells = group.file.require_group("#refs#")
        references = [[_save(cells, str(len(cells)), item).ref] for item in value]
        node, matlab_class = group.create_dataset(name, data=np.array(references, h5py.ref_dtype)), "cell"
    elif sparse.issparse(value):
        node, matlab_class, matrix = group.create_group(name), "double", sparse.csc_array(value, dtype=float)
        node.update(data=matrix.data, ir=matrix.indices.astype("u8"), jc=matrix.indptr.astype("u8"))
        node.attrs["MATLAB_sparse"] = np.uint64(matrix.shape[0])
    elif value.dtype.kind == "U":
        node, matlab_class = group.create_dataset(name, data=_characters(value).T), "char"
        node.attrs["MATLAB_int_decode"] = np.int32(2)
    else:
        matrix = value[:, None] if value.ndim == 1 else value
        node = group.create_dataset(name, data=(matrix.view("u1") if value.dtype == bool else matrix).T)
        matlab_class = _MATLAB_CLASSES.get(value.dtype.name, value.dtype.name)
    node.attrs["MATLAB_class"] = np.bytes_(matlab_class)
    return node


def _characters(texts: Array) -> Array:
    """A row of UTF-16 units a text, padded with zeros."""
    encoded = [text.encode("utf-16-le") for text in texts.tolist()]
    return np.array(encoded, f"S{max(2, *map(len, encoded))}").view("<u2").reshape(len(encoded), -1)
