"""Clues to a category's value. Each gives a score per row and value, which is zero where it knows nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array, Block


@dataclass
class Sources:
    """What clues are drawn from: `codes` of categories and of binned numbers, with -1 for a gap, and `blocks`."""

    codes: Array
    blocks: list[Block]
    present: Array

    def __getitem__(self, rows: Array | slice) -> "Sources":
        return Sources(self.codes[rows], [block[rows] for block in self.blocks], self.present[rows])


@stored("detect.count-clue", source=int, smoothing=float, counts="block[_, k]", shares="float[k]")
class CountClue:
    """How much more often than usual each value came with the row's value of another column."""

    source: int
    smoothing: float
    counts: Block
    shares: Array

    def __call__(self, sources: Sources) -> Array:
        return self._table[np.minimum(sources.codes[:, self.source], len(self._table) - 1)]

    @cached_property
    def _table(self) -> Array:
        counts = self.counts.toarray()
        return np.log((counts / self.shares + self.smoothing) / (counts.sum(1, keepdims=True) + self.smoothing))


@stored(
    "detect.linear-clue",
    source=int,
    size=int,
    values="int[k]",
    features="int[d]",
    weights="float[d, k]",
    offsets="float[k]",
)
class LinearClue:
    """Ridge regression from some `features` of a block to indicators of the commonest `values`."""

    source: int
    size: int
    values: Array
    features: Array
    weights: Array
    offsets: Array

    def __call__(self, sources: Sources) -> Array:
        block = sources.blocks[self.source]
        block = block if len(self.features) == block.shape[1] else block[:, self.features]
        scores = np.zeros((block.shape[0], self.size), np.float32)
        scores[:, self.values] = (block @ self.weights - self.offsets) * sources.present[:, [self.source]]
        return scores
