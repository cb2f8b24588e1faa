"""Type aliases."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# One view's data, samples first: a NumPy array or a SciPy CSR array. SciPy ships no types.
Block: TypeAlias = Any
