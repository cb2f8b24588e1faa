"""Statistics of a view's columns, computed in bounded memory and ignoring NaN."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.types import Array, Block

_WIDEST_TABLE = 4096


@dataclass
class ColumnStats:
    count: Array
    nonzero: Array
    mean: Array
    std: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, block: Block) -> "ColumnStats":
        block = ops.flat(block)
        count, nonzero, mean, squares, low, high = (_sparse_sums if sparse.issparse(block) else _dense_sums)(block)
        seen = count > 0
        std = np.sqrt(squares / np.maximum(count, 1))
        return cls(count, nonzero, mean, std, np.where(seen, low, 0.0), np.where(seen, high, 0.0))

    def __getitem__(self, columns: Array) -> "ColumnStats":
        return ColumnStats(*(values[columns] for values in vars(self).values()))


def _dense_sums(block: Array) -> tuple[Array, ...]:
    count, nonzero, total, squares = np.zeros((4, block.shape[1]))
    low, high = np.fmin.reduce(block, axis=0).astype(float), np.fmax.reduce(block, axis=0).astype(float)
    gaps = ops.has_nan(block)
    for rows in ops.row_chunks(len(block), block.shape[1], cells=2**17):
        # Measuring from the minimum keeps a large offset from cancelling the variance.
        chunk = block[rows] - low
        absent = np.isnan(chunk) if gaps else np.zeros((1, 1), bool)
        if gaps:
            chunk[absent] = 0
        count += len(chunk) - absent.sum(0)
        nonzero += (block[rows] != 0).sum(0, dtype=np.int32) - absent.sum(0)
        total += chunk.sum(0)
        squares += np.einsum("ij,ij->j", chunk, chunk)
    offset = total / np.maximum(count, 1)
    return count, nonzero, np.nan_to_num(low) + offset, np.maximum(squares - total * offset, 0), low, high


def _sparse_sums(block: Block) -> tuple[Array, ...]:
    n, d = block.shape
    absent = np.isnan(block.data)
    count = n - np.bincount(block.indices[absent], minlength=d)
    kept = ~absent & (block.data != 0)
    columns, values = block.indices[kept], block.data[kept].astype(float)
    nonzero = np.bincount(columns, minlength=d)
    mean = np.bincount(columns, values, d) / np.maximum(count, 1)
    squares = np.bincount(columns, (values - mean[columns]) ** 2, d) + (count - nonzero) * mean**2
    low, high = np.where(nonzero < count, 0, np.inf), np.where(nonzero < count, 0, -np.inf)
    np.minimum.at(low, columns, values)
    np.maximum.at(high, columns, values)
    return count, nonzero, mean, squares, low, high


def quantiles(block: Block, levels: Sequence[float], most_rows: int) -> Array:
    """Levels x columns, from an even sample of the rows. Each is a value that occurs, rounded away from the median."""
    sample = ops.flat(block if block.shape[0] <= most_rows else block[evenly_spaced(block.shape[0], most_rows)])
    sample = sample.tocsc() if sparse.issparse(sample) else sample
    found, wanted = np.empty((len(levels), sample.shape[1])), np.array(levels)
    for columns in ops.row_chunks(sample.shape[1], sample.shape[0]):
        ordered = np.array(ops.dense(sample[:, columns]).T, order="C")
        ordered.sort(axis=1)  # NaN sorts last.
        ranks = np.maximum(np.count_nonzero(ordered == ordered, axis=1) - 1, 0)[:, None] * wanted
        ranks = np.where(wanted < 0.5, np.floor(ranks), np.ceil(ranks)).astype(int)
        found[:, columns] = np.take_along_axis(ordered, ranks, axis=1).T
    return found


def mostly_zero(stats: ColumnStats, fullest: float) -> bool:
    """Whether a view has many columns, and less than the share `fullest` of its cells filled."""
    return len(stats.mean) >= 50 and stats.nonzero.sum() < fullest * stats.count.sum()


def measured_columns(stats: ColumnStats) -> Array:
    """The columns that are nearly always filled, as a measurement is and a word or a category is not."""
    return stats.nonzero > 0.95 * stats.count


def is_bag_of_words(stats: ColumnStats) -> bool:
    """Words, links or the like. Not measurements among categories, where the largest would drown the rest."""
    return mostly_zero(stats, 0.2) and (len(stats.mean) > _WIDEST_TABLE or not measured_columns(stats).any())


def rounding_noise(stats: ColumnStats, dtype: np.dtype) -> tuple[Array, Array]:
    """Which columns are constant but for rounding, and how far a value may stray and still be that constant."""
    size = np.maximum(np.abs(stats.low), np.abs(stats.high))
    unit = min(1.0, float(size.max(initial=0))) or 1.0
    single = 2 * float(np.finfo(np.float32).eps)
    constant = stats.high - stats.low <= np.maximum((single if dtype == np.float32 else 1e-13) * size, 1e-13 * unit)
    # New rows may have passed through single precision, whatever the training rows did.
    return constant, np.maximum(2 * single * size, 1e-9 * unit)
