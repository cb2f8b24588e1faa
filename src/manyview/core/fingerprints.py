"""Recognise a row again from a hash of its values."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.types import Array, Block
from manyview.core.views import Views


def row_fingerprints(views: Views) -> Array:
    """A 64-bit hash of each row's values in single precision, the same for sparse and dense."""
    total, start = np.zeros(len(views), np.uint64), 1
    for block, width in zip(views.blocks.values(), views.widths, strict=True):
        total += _weighted_sums(ops.flat(block), _weights(start, width))
        start += width
    return mix(total)


@lru_cache(maxsize=64)
def _weights(start: int, width: int) -> Array:
    return mix(np.arange(start, start + width, dtype=np.uint64)) | np.uint64(1)


def _weighted_sums(block: Block, weights: Array) -> Array:
    if sparse.issparse(block):
        return sparse.csr_array((_bits(block.data), block.indices, block.indptr), block.shape) @ weights
    sums = np.empty(len(block), np.uint64)
    for rows in ops.row_chunks(len(block), block.shape[1], cells=2**16):
        sums[rows] = _bits(block[rows]) @ weights
    return sums


def _bits(values: Array) -> Array:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) + np.float32(0)  # Adding zero turns -0.0 into 0.0.
    single[np.isnan(single)] = np.nan
    return single.view(np.uint32).astype(np.uint64)


def mix(numbers: Array) -> Array:
    """SplitMix64's finaliser. NumPy's generators would not do: their streams may change, and these are stored."""
    numbers = (numbers ^ (numbers >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> 27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> 31)
