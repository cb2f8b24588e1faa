"""Clues to a category's value. Each gives a score per row and value, which is zero where it knows nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.stored import stored
from manyview.core.types import Array, Block

_SMOOTHINGS = np.array([0.03, 0.3, 3, 30])
_RIDGE = 0.5
_MOST_VALUES = 128
_MOST_WEIGHTS = 2**22
_WIDEST_SOLVED = 1024
_STEPS = 12


@dataclass
class Sources:
    """What clues are drawn from: `codes` of categories and of binned numbers, with -1 for a gap, and `blocks`."""

    codes: Array
    blocks: list[Block]
    present: Array

    def __getitem__(self, rows: Array | slice) -> "Sources":
        return Sources(self.codes[rows], [block[rows] for block in self.blocks], self.present[rows])


def shares_of(codes: Array, size: int) -> Array:
    """Return each value's probability. Those without rows each get the share of values seen once (Good and Turing)."""
    counts = np.bincount(codes[codes >= 0], minlength=size).astype(float)
    counts[counts == 0] = np.count_nonzero(counts == 1) / np.maximum(np.count_nonzero(counts == 0), 1) + 0.1
    return counts / counts.sum()


def left_out_gain(parent: Array, codes: Array, shares: Array) -> tuple[float, float]:
    """Return how many standard errors better the codes are predicted with a parent than without, and the smoothing."""
    known = (parent >= 0) & (codes >= 0)
    parent, codes = parent[known], codes[known]
    if len(codes) < 10:
        return 0, 0
    pairs = parent * len(shares) + codes
    alike, together = np.bincount(parent)[parent] - 1, np.bincount(pairs)[pairs] - 1
    gains = np.log((together / shares[codes] + _SMOOTHINGS[:, None]) / (alike + _SMOOTHINGS[:, None]))
    best = gains.sum(1).argmax()
    is_clear = gains[best].sum() > 3 + 2 * np.sqrt(len(codes)) * gains[best].std()
    return float(gains[best].sum() * is_clear), float(_SMOOTHINGS[best])


@stored("detect.count-clue", source=int, smoothing=float, counts="block[_, k]", shares="float[k]")
class CountClue:
    """How much more often than usual each value came with the row's value of another column."""

    def __init__(self, source: int, smoothing: float, sources: Sources, codes: Array, size: int):
        self.source, self.smoothing, self.shares = source, smoothing, shares_of(codes, size).astype(np.float32)
        parent = sources.codes[:, source]
        known = (parent >= 0) & (codes >= 0)
        # The last row is empty, and stands for a gap and for values that these rows lack.
        shape = parent.max(initial=0) + 2, size
        self.counts = sparse.csr_array((np.ones(known.sum(), np.float32), (parent[known], codes[known])), shape)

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

    def __init__(self, source: int, size: int):
        self.source, self.size = source, size

    def fit_held_out(self, sources: Sources, codes: Array, fold: Array, scored: Sources, scored_fold: Array) -> Array:
        """Fit once without each fold and keep the mean. Return the `scored` rows' scores by the fit without theirs."""
        usable = (codes >= 0) & sources.present[:, self.source]
        block, codes, fold = sources.blocks[self.source][usable], codes[usable], fold[usable]
        counts = np.bincount(codes, minlength=self.size)
        # One text shows some of a value's words, but one row of numbers shows nothing.
        fewest = 1 if sparse.issparse(block) else 3
        self.values = np.argsort(-counts, kind="stable")[: min(_MOST_VALUES, np.count_nonzero(counts >= fewest))]
        self.features = np.arange(block.shape[1])
        if sparse.issparse(block):
            uses = np.bincount(block.indices, minlength=block.shape[1])
            most = min(np.count_nonzero(uses), _MOST_WEIGHTS // max(len(self.values), 1))
            self.features = np.sort(np.argsort(-uses, kind="stable")[:most])
            block = block[:, self.features]
        # A rare value's indicator hardly varies, so its scores are raised.
        targets = ((codes[:, None] == self.values) * (len(codes) / counts[self.values]) ** 0.25).astype(np.float32)
        scores = np.zeros((len(scored_fold), self.size), np.float32)
        weights, offsets = np.zeros((len(self.features), len(self.values)), np.float32), np.zeros(len(self.values))
        labels = np.unique(scored_fold)
        for label in labels:
            if (fold != label).sum() > 2 and weights.size:
                self.weights, self.offsets = _ridge(block[fold != label], targets[fold != label])
                scores[scored_fold == label] = self(scored[scored_fold == label])
                weights += self.weights / len(labels)
                offsets += self.offsets / len(labels)
        # A rare word is in few of the folds, so their mean would make too little of it.
        is_sparse = sparse.issparse(block) and weights.any()
        self.weights, self.offsets = _ridge(block, targets) if is_sparse else (weights, offsets)
        return scores

    def __call__(self, sources: Sources) -> Array:
        block = sources.blocks[self.source]
        block = block if len(self.features) == block.shape[1] else block[:, self.features]
        scores = np.zeros((block.shape[0], self.size), np.float32)
        scores[:, self.values] = (block @ self.weights - self.offsets) * sources.present[:, [self.source]]
        return scores


def _ridge(block: Block, targets: Array) -> tuple[Array, Array]:
    """Return the weights, and what they give for the mean row."""
    from scipy.sparse.linalg import LinearOperator, cg

    (n, d), targets = block.shape, targets - targets.mean(0)
    mean = np.asarray(block.mean(0), np.float32)
    ridge = np.float32(_RIDGE * (ops.squared_lengths(block).mean() - mean @ mean) + 1e-6)
    if d <= _WIDEST_SOLVED and not sparse.issparse(block):
        centred = block - mean
        weights = np.linalg.solve(centred.T @ centred + ridge * np.eye(d), centred.T @ targets).astype(np.float32)
        return weights, mean @ weights

    def times_kernel(flat: Array) -> Array:
        duals = flat.reshape(n, -1)  # Their columns sum to zero, as the targets' do.
        products = block @ (block.T @ duals)
        return (products - products.mean(0) + ridge * duals).ravel()

    kernel = LinearOperator((targets.size, targets.size), times_kernel, dtype=np.float32)
    weights = block.T @ cg(kernel, targets.ravel(), rtol=0.02, maxiter=_STEPS)[0].reshape(n, -1)
    return weights, mean @ weights
