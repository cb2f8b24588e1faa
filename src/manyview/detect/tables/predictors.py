"""Predictors of a category. Each gives a score per row and value, which is zero where it knows nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.ridge import ridge_regression
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.detect.tables.sample import FEWEST_WITNESSES

_SMOOTHINGS = np.array([0.03, 0.3, 3, 30])
# As a share of the rows' total variance.
_RIDGE = 0.5
# A text has many words, so each needs fewer witnesses than a column's value does.
_FEWEST_USES = FEWEST_WITNESSES // 2
_MOST_VALUES, _MOST_WEIGHTS = 128, 2**22


@dataclass
class Inputs:
    """What predictors go by: `codes` of categories and of binned numbers, with -1 for a gap, and `blocks`."""

    codes: Array
    blocks: list[Block]
    present: Array

    def __getitem__(self, rows: Array | slice) -> "Inputs":
        return Inputs(self.codes[rows], [block[rows] for block in self.blocks], self.present[rows])


def shares_of(codes: Array, size: int) -> Array:
    """Return each value's probability. Those without rows each get the share of values seen once (Good and Turing)."""
    counts = np.bincount(codes[codes >= 0], minlength=size).astype(float)
    counts[counts == 0] = np.count_nonzero(counts == 1) / np.sum(counts == 0).clip(1) + 0.1
    return counts / counts.sum()


def left_out_gain(parent: Array, codes: Array, shares: Array) -> tuple[float, float]:
    """Return the log likelihood that a parent column adds, or 0 if that is not clear, and the best smoothing."""
    known = (parent >= 0) & (codes >= 0)
    parent, codes = parent[known], codes[known]
    if len(codes) < FEWEST_WITNESSES:
        return 0, 0
    pairs = parent * len(shares) + codes
    alike, together = np.bincount(parent)[parent] - 1, np.bincount(pairs)[pairs] - 1
    gains = np.log((together / shares[codes] + _SMOOTHINGS[:, None]) / (alike + _SMOOTHINGS[:, None]))
    best = gains.sum(1).argmax()
    is_clear = gains[best].sum() > 3 + 2 * np.sqrt(len(codes)) * gains[best].std()
    return float(gains[best].sum() * is_clear), float(_SMOOTHINGS[best])


@stored("detect.count-predictor", source=int, smoothing=float, counts="block[_, k]", shares="float[k]")
class CountPredictor:
    """How much more often than usual each value came with the row's value of another column."""

    def __init__(self, source: int, smoothing: float, inputs: Inputs, codes: Array, size: int):
        self.source, self.smoothing, self.shares = source, smoothing, shares_of(codes, size).astype(np.float32)
        parent = inputs.codes[:, source]
        known = (parent >= 0) & (codes >= 0)
        # The last row is empty, and stands for a gap and for values that these rows lack.
        shape = parent.max(initial=0) + 2, size
        self.counts = sparse.csr_array((np.ones(known.sum(), np.float32), (parent[known], codes[known])), shape)

    def __call__(self, inputs: Inputs, *, common_only: bool = False) -> Array:
        """With `common_only`, a value of the other column that few rows hold says nothing."""
        parent = np.minimum(inputs.codes[:, self.source], len(self._table) - 1)
        return self._table[
            np.where(self.counts.sum(1)[parent] < FEWEST_WITNESSES, -1, parent) if common_only else parent
        ]

    @cached_property
    def _table(self) -> Array:
        counts = self.counts.toarray()
        return np.log((counts / self.shares + self.smoothing) / (counts.sum(1, keepdims=True) + self.smoothing))


@stored(
    "detect.linear-predictor",
    source=int,
    size=int,
    values="int[k]",
    features="int[d]",
    is_common="bool[d]",
    weights="float[d, k]",
    offsets="float[k]",
)
class LinearPredictor:
    """Ridge regression from some `features` of a block to indicators of the commonest `values`."""

    def __init__(self, source: int, size: int):
        self.source, self.size = source, size

    def fit_held_out(self, inputs: Inputs, codes: Array, fold: Array, scored: Inputs, scored_fold: Array) -> Array:
        """Fit once without each fold and keep the mean. Return the `scored` rows' scores by the fit without theirs."""
        usable = (codes >= 0) & inputs.present[:, self.source]
        block, codes, fold = inputs.blocks[self.source][usable], codes[usable], fold[usable]
        counts, is_sparse = np.bincount(codes, minlength=self.size), sparse.issparse(block)
        # One text shows some of a value's words, but one row of numbers shows nothing.
        fewest = 1 if is_sparse else 3
        self.values = np.argsort(-counts, kind="stable")[: min(_MOST_VALUES, np.count_nonzero(counts >= fewest))]
        self.features, self.is_common = np.arange(block.shape[1]), np.ones(block.shape[1], bool)
        if is_sparse:
            uses = np.bincount(block.indices, minlength=block.shape[1])
            most = min(np.count_nonzero(uses), _MOST_WEIGHTS // max(len(self.values), 1))
            self.features = np.sort(np.argsort(-uses, kind="stable")[:most])
            block, self.is_common = block[:, self.features], uses[self.features] >= _FEWEST_USES
        # A rare value's indicator hardly varies, so its scores are raised.
        targets = ((codes[:, None] == self.values) * (len(codes) / counts[self.values]) ** 0.25).astype(np.float32)
        scores = np.zeros((len(scored_fold), self.size), np.float32)
        weights, offsets = np.zeros((len(self.features), len(self.values)), np.float32), np.zeros(len(self.values))
        labels = np.unique(scored_fold)
        for label in labels:
            if (fold != label).sum() > 2 and weights.size:
                self.weights, self.offsets = _regressed(block[fold != label], targets[fold != label])
                scores[scored_fold == label] = self(scored[scored_fold == label])
                weights += self.weights / len(labels)
                offsets += self.offsets / len(labels)
        # A rare word is in few of the folds, so their mean would make too little of it.
        self.weights, self.offsets = _regressed(block, targets) if is_sparse and weights.any() else (weights, offsets)
        return scores

    def __call__(self, inputs: Inputs, *, common_only: bool = False) -> Array:
        """With `common_only`, a word that few rows hold says nothing."""
        block = inputs.blocks[self.source]
        block = block if len(self.features) == block.shape[1] else block[:, self.features]
        weights = self.weights * self.is_common[:, None] if common_only else self.weights
        scores = np.zeros((block.shape[0], self.size), np.float32)
        scores[:, self.values] = (block @ weights - self.offsets) * inputs.present[:, self.source, None]
        return scores


def _regressed(block: Block, targets: Array) -> tuple[Array, Array]:
    mean = np.asarray(block.mean(0), np.float32)
    return ridge_regression(block, targets, float(_RIDGE * (ops.squared_lengths(block).mean() - mean @ mean) + 1e-6))
