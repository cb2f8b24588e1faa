"""The one form that every research file is loaded into."""

from typing import Any, TypeAlias

from scipy import sparse

from manyview.core.types import Block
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


def checked_sparse(matrix: Any, allowance: Allowance) -> Block:
    """A CSR array. SciPy trusts a matrix's indices, so damaged ones would crash the conversion."""
    allowance.claim_sparse(matrix.shape)
    if matrix.format in ("csr", "csc"):
        matrix.check_format(full_check=True)
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("index pointers decrease")
    return sparse.csr_array(matrix)
