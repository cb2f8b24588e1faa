"""Scale one view, and fill its empty cells, from the training rows' statistics."""

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.columns import ColumnStats, is_bag_of_words, rounding_noise
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.errors import unknown

SCALINGS = ("auto", "standard", "unit", "minmax", "none")


@stored(
    "core.scaling",
    kind=str,
    fill="float[d]",
    centre="float[d]",
    factor="float[d]",
    constant="int[c]",
    tolerance="float[c]",
    surprise=float,
    largest=float,
)
class Scaler:
    """One view's scaling. The choice depends on the values, never on whether they are stored sparse.

    - `standard`: zero mean and unit variance per column, or per channel of an image. Any change in a constant
      column, beyond rounding, counts as sqrt(n) deviations, as it would as the only such row in training.
    - `unit`: rows of length one. Sparse stays sparse.
    - `auto`: `unit` for a bag of words or the like, else `standard`.
    - `minmax`: Wang et al.'s 2 (x - min) / (max - min + 1e-8) - 1, under which a change in a constant is enormous.
    - `none`: only fills empty cells. Sparse stays sparse.
    """

    # Far beyond any honest value, and still finite when squared and summed in single precision.
    largest = 1e12

    def __init__(self, block: Block, scaling: str = "auto", stats: ColumnStats | None = None):
        if scaling not in SCALINGS:
            raise unknown("scaling", scaling, SCALINGS)
        stats = stats or ColumnStats.of(block)
        if scaling == "auto":
            scaling = "unit" if block.ndim == 2 and is_bag_of_words(stats) else "standard"
        self.kind = scaling
        self.fill = np.zeros_like(stats.mean) if scaling == "unit" else stats.mean
        self.centre, self.factor = stats.mean, np.ones_like(stats.mean)
        self.constant, self.tolerance, self.surprise = np.empty(0, int), np.empty(0), float(np.sqrt(block.shape[0]))
        if scaling == "minmax":
            span = stats.high - stats.low + 1e-8
            self.centre, self.factor = stats.low + span / 2, 2 / span
        elif scaling == "standard" and block.ndim > 2:
            self._standardise_channels(stats, block.shape[1] if block.ndim == 4 else 1)
        elif scaling == "standard":
            constant, tolerance = rounding_noise(stats, block.dtype)
            self.factor = np.divide(1, stats.std, out=np.zeros_like(stats.std), where=~constant)
            self.constant = np.flatnonzero(constant & (stats.count > 0))
            self.tolerance = tolerance[self.constant]

    def _standardise_channels(self, stats: ColumnStats, channels: int) -> None:
        mean, std = stats.mean.reshape(channels, -1), stats.std.reshape(channels, -1)
        spread = np.sqrt((std**2).mean(1) + mean.var(1))
        self.centre = np.repeat(mean.mean(1), mean.shape[1])
        self.factor = np.repeat(1 / np.where(spread > 0, spread, 1), mean.shape[1])

    @property
    def keeps_sparse(self) -> bool:
        return self.kind in ("unit", "none")

    def transform(self, block: Block, dtype: type = np.float32, largest: float | None = None) -> Block:
        """Samples x features with no NaN. Unless `keeps_sparse` the result is dense, so pass wide views in chunks."""
        block, largest = ops.flat(block), largest or self.largest
        if sparse.issparse(block) and self.keeps_sparse:
            return self._transform_sparse(block, dtype, largest)
        scaled: Array = np.empty(block.shape, dtype)
        for rows in ops.row_chunks(block.shape[0], block.shape[1], cells=2**16):
            scaled[rows] = self._transform_dense(ops.dense(block[rows])).clip(-largest, largest)
        return scaled

    def _transform_dense(self, chunk: Array) -> Array:
        values = chunk.astype(np.float64)
        np.copyto(values, self.fill, where=np.isnan(values))
        if self.kind == "unit":
            lengths = np.sqrt(ops.squared_lengths(values))
            return values / np.where(lengths > 0, lengths, 1)[:, None]
        if self.kind != "none":
            values -= self.centre
            change = values[:, self.constant] if self.constant.size else None
            values *= self.factor
            if change is not None:
                values[:, self.constant] = self.surprise * np.sign(change) * (np.abs(change) > self.tolerance)
        return values

    def _transform_sparse(self, block: Block, dtype: type, largest: float) -> Block:
        values = np.where(np.isnan(block.data), self.fill[block.indices], block.data)
        if self.kind == "unit":
            rows = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
            lengths = np.sqrt(np.bincount(rows, values**2, block.shape[0]))
            values = values / np.where(lengths > 0, lengths, 1)[rows]
        values = np.clip(values, -largest, largest).astype(dtype)
        scaled = sparse.csr_array((values, block.indices.copy(), block.indptr.copy()), shape=block.shape)
        scaled.eliminate_zeros()
        return scaled
