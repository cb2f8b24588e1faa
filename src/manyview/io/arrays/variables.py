"""The one form that every research file is loaded into."""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from manyview.core.types import Array, Block
from manyview.io.encodings import encoding_of
from manyview.io.limits import Allowance

# A value is an array of numbers or of text, a sparse matrix, or a list of values. A struct's fields are `name.field`.
Variables: TypeAlias = dict[str, Any]
DEEPEST_NESTING = 8


def flatten_structs(variables: Variables, prefix: str = "") -> Variables:
    """Lift the fields of nested dicts to the top, and drop what could not be loaded."""
    flat: Variables = {}
    for name, value in variables.items():
        if isinstance(value, dict):
            flat |= flatten_structs(value, f"{prefix}{name}.")
        elif value is not None:
            flat[prefix + name] = value
    return flat


def decoded(values: Array) -> Array:
    """Return an array of byte strings as text."""
    cells = values.ravel().tolist()
    joined = b"\n".join(cells)
    encoding = "ascii" if joined.isascii() else encoding_of(joined)
    return np.array([cell.decode(encoding) for cell in cells], str).reshape(values.shape)


def note_on_object(path: Path, name: str = "") -> str:
    what = f"the MATLAB object {name!r}" if name else "a MATLAB object"
    return f"{path.name}: left out {what}, such as a table or a string array; save it as plain arrays to use it."


def checked_sparse(matrix: Any, allowance: Allowance) -> Block:
    """A CSR array. SciPy trusts a matrix's indices, so damaged ones would crash the conversion."""
    allowance.claim_sparse(matrix.shape)
    if matrix.format in ("csr", "csc"):
        matrix.check_format(full_check=True)
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("index pointers decrease")
    return sparse.csr_array(matrix)
