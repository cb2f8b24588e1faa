"""The spaces in which a view's rows can be compared."""

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.columns import ColumnStats, measured_columns, quantiles
from manyview.core.scaling import Scaler
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.detect.tables.scaler import GLITCH


@stored("detect.geometry", columns=("int[d]", None), scaler=Scaler, farthest=float)
class Geometry:
    """Some of a view's columns under one scaling. With `unit` scaling it compares directions, as cosine does."""

    # Keeps squared distances finite in single precision.
    farthest = 1e6
    # Of the Gaussian process, where its own does not suit.
    noise: float | None = None

    def __init__(self, block: Block, scaling: str, columns: Array | None = None, stats: ColumnStats | None = None):
        self.columns = None if columns is None or len(columns) == block.shape[1] else columns
        usable = _without_glitches(ops.dense(self.take(block))) if scaling == "standard" else self.take(block)
        self.scaler = Scaler(usable, scaling, stats if usable is block else None)

    @property
    def kind(self) -> str:
        return self.scaler.kind

    def take(self, block: Block) -> Block:
        return block if self.columns is None else block[:, self.columns]

    def points(self, block: Block, dtype: str = "float64") -> Block:
        return self.scaler.transform(self.take(block), np.dtype(dtype).type, self.farthest)


@stored("detect.size-geometry", shortest=float)
class SizeGeometry(Geometry):
    """What a direction leaves out of a sparse row: its length, and how many of its cells are filled."""

    def __init__(self, block: Block):
        lengths = _lengths(block)
        self.shortest = float(np.median(lengths[lengths > 0])) / 100 if lengths.any() else 1.0
        super().__init__(block, "standard")

    @property
    def kind(self) -> str:
        return "size"

    def take(self, block: Block) -> Block:
        filled = ops.count_per_row(block, lambda values: np.abs(values) > 0)
        return np.log(np.column_stack([_lengths(block) + self.shortest, filled + 1]))


@stored("detect.rarity-geometry", rarity="float[_]")
class RarityGeometry(Geometry):
    """A direction in which rare words count for more (TF-IDF). It matches views better, and shows novelty worse."""

    noise = 0.4

    def __init__(self, block: Block, columns: Array | None):
        super().__init__(block, "unit", columns)
        filled = np.bincount(block.indices[block.data != 0], minlength=block.shape[1])
        self.rarity = (1 + np.log((1 + block.shape[0]) / (1 + filled))).astype(np.float32)

    def points(self, block: Block, dtype: str = "float64") -> Block:
        weighted = np.sign(block.data) * np.sqrt(np.abs(block.data)) * self.rarity[block.indices]
        return super().points(sparse.csr_array((weighted, block.indices, block.indptr), block.shape), dtype)


def _lengths(block: Block) -> Array:
    known = block.astype(np.float64)
    np.nan_to_num(known.data, copy=False)
    return np.sqrt(ops.squared_lengths(known))


def _without_glitches(block: Array) -> Array:
    low, median, high = quantiles(block, [0.05, 0.5, 0.95], most_rows=300)
    reach = np.where(high > low, GLITCH * (high - low), np.inf)
    glitches = (block > median + reach) | (block < median - reach)
    return np.where(glitches, np.float32(np.nan), block) if glitches.any() else block


def of_sparse_view(block: Block, stats: ColumnStats) -> list[Geometry]:
    """Direction and size. Measurements that sit among the words or categories are also standardised apart."""
    measured = measured_columns(stats)
    if not measured.any():
        return [Geometry(block, "unit"), SizeGeometry(block)]
    standard = Geometry(block, "standard", np.flatnonzero(measured))
    others = block[:, np.flatnonzero(~measured)]
    # A large measurement would decide the direction alone.
    large = measured & (np.hypot(stats.mean, stats.std) > 3 * np.nanmedian(np.abs(np.r_[others.data, 0])))
    return [Geometry(block, "unit", np.flatnonzero(~large)), SizeGeometry(block), standard]


def direction_of_dense_view(block: Block, stats: ColumnStats) -> Geometry | None:
    """A direction, if many columns of one unit would share in it, as in an embedding or a histogram."""
    size = np.hypot(stats.mean, stats.std)
    same_unit = np.flatnonzero(size <= 30 * np.median(size))
    variance = stats.std[same_unit] ** 2
    share = variance / max(variance.sum(), 1e-300)
    return Geometry(block, "unit", same_unit, stats) if 0 < share @ share < 1 / 8 else None
