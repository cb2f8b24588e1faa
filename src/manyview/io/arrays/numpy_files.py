"""npy, npz and Matrix Market files. Nothing is unpickled."""

from collections.abc import Callable
from io import BytesIO
from itertools import count, takewhile
from math import prod
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.arrays.variables import Variables, checked_sparse, decoded
from manyview.io.limits import Allowance

_SPARSE_FORMATS = {"csr": sparse.csr_array, "csc": sparse.csc_array}
_CSR_PARTS = ("format", "shape", "data", "indices", "indptr")


def load_npy(path: Path) -> Variables:
    with path.open("rb") as file:
        _claim(file, path.stat().st_size, Allowance(path))
        return {path.stem: _read(file)}


def load_npz(path: Path) -> Variables:
    allowance = Allowance(path)
    with ZipFile(path) as archive:
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
        for info in members.values():
            _claim(archive.open(info), info.file_size, allowance)
        arrays = {name: _read(archive.open(info)) for name, info in members.items()}
    # A sparse matrix is stored as SciPy does it: alone in the file, or here under a prefix.
    for prefix in [name.removesuffix("format") for name in arrays if name.rpartition("/")[2] == "format"]:
        if {prefix + "shape", prefix + "data"} <= arrays.keys():
            parts = {name.removeprefix(prefix): arrays.pop(name) for name in list(arrays) if name.startswith(prefix)}
            arrays[prefix.rstrip("/") or path.stem] = _sparse_matrix(parts, allowance)
    variables: Variables = dict(arrays)
    for cell in [name.removesuffix("/0") for name in arrays if name.endswith("/0")]:
        items = takewhile(arrays.__contains__, (f"{cell}/{i}" for i in count()))
        variables[cell] = [variables.pop(item) for item in items]
    return variables


def _claim(file: IO[bytes], file_bytes: int, allowance: Allowance) -> None:
    read_header: Callable[..., Any] = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            f"{allowance.path} holds pickled Python objects, which could run code: save plain arrays, one a view."
        )
    allowance.claim(prod(max(size, 1) for size in shape) * max(dtype.itemsize, 1))
    if prod(shape) * dtype.itemsize > file_bytes:
        raise EOFError


def _read(file: IO[bytes]) -> Array:
    file.seek(0)
    array = npy.read_array(file, allow_pickle=False)
    return decoded(array) if array.dtype.kind == "S" else array.astype(array.dtype.newbyteorder("="), copy=False)


def _sparse_matrix(parts: dict[str, Array], allowance: Allowance) -> Any:
    kind, shape = parts["format"].item(), tuple(parts["shape"].tolist())
    if kind == "coo":
        positions = tuple(parts["coords"]) if "coords" in parts else (parts["row"], parts["col"])
        return checked_sparse(sparse.coo_array((parts["data"], positions), shape=shape), allowance)
    if kind not in _SPARSE_FORMATS:
        raise InputError(f"{allowance.path} holds a sparse matrix in {kind!r} form: save it as CSR, CSC or COO.")
    matrix = _SPARSE_FORMATS[kind]((parts["data"], parts["indices"], parts["indptr"]), shape=shape)
    return checked_sparse(matrix, allowance)


def save_npz(variables: Variables, path: Path) -> None:
    arrays: dict[str, Any] = {}
    for name, value in variables.items():
        items = {f"{name}/{i}": item for i, item in enumerate(value)} if isinstance(value, list) else {name: value}
        for key, item in items.items():
            if sparse.issparse(item):
                arrays |= {f"{key}/{part}": getattr(item, part) for part in _CSR_PARTS}
            else:
                arrays[key] = item
    with path.open("wb") as file:
        np.savez(file, **arrays)


def load_matrix_market(path: Path) -> Variables:
    from scipy.io import mminfo, mmread

    # SciPy's parser crashes on a zero byte, and on a last line that is cut short.
    allowance, content = Allowance(path), path.read_bytes() + b"\n"
    if b"\0" in content:
        raise ValueError("not text")
    rows, columns, entries, form, *_ = mminfo(BytesIO(content))
    allowance.claim(24 * entries if form == "coordinate" else 8 * rows * columns)
    matrix = mmread(BytesIO(content), spmatrix=False)
    return {path.stem: checked_sparse(matrix, allowance) if sparse.issparse(matrix) else matrix}
