"""Judge each category by its probability given the rest of the row."""

from functools import partial

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.fields import Field
from manyview.core.scaling import Scaler
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.detect.default.clues import CountClue, LinearClue, Sources, left_out_gain, shares_of
from manyview.detect.default.layout import Cells
from manyview.detect.default.rulers import Ruler

_MOST_PARENTS = 3
_MOST_BINNED = 64
_BINS = 12
# The share of wrong cells that hold a value never seen, and of those that hold any one of a few values alike.
_ANY_VALUE = 0.25
_FEW_VALUES = 8
_LEAST_GAIN_OF_A_LABEL = 0.15
_MOST_REGRESSED = 20_000


@stored(
    "detect.category",
    column=int,
    shares="float[k]",
    wrong="float[k]",
    doubt=float,
    clues=[(CountClue, LinearClue)],
    weights="float[_]",
    usual_surprise=float,
)
class Category:
    """One column's probabilities: its values' `shares`, times the exponential of a weighted sum of clues.

    A wrong cell is taken to hold a value with the probabilities `wrong`: mostly another row's, and else any at all.
    """

    def __init__(self, column: int):
        self.column = column

    def fit_held_out(
        self, field: Field, sources: Sources, n_wide: int, pool_fold: Array, sample: Array
    ) -> tuple[Array, Array]:
        """Fit on the pool, and return what a call would give for the `sample` rows had their folds been unseen."""
        codes, size = sources.codes[:, self.column], len(field.values) + 1
        self.shares, self.doubt = shares_of(codes, size), 1 / (len(codes) + 1)
        scored, fold = sources[sample], pool_fold[sample]
        own = scored.codes[:, self.column]
        shares = np.array([shares_of(codes[pool_fold != label], size) for label in range(pool_fold.max() + 1)])
        self.clues, scores = self._clues(sources, pool_fold, scored, fold)
        self.weights = _best_weights(np.log(shares, dtype=np.float32)[fold], scores, own)
        kept = np.flatnonzero(self.weights)
        self.clues, self.weights = [self.clues[i] for i in kept], self.weights[kept]
        total = sum(weight * scores[i] for weight, i in zip(self.weights, kept, strict=True))
        chances = self._chances(shares[fold] if len(kept) else None, total, own, shares[fold, own])

        self.usual_surprise = float(-np.log(chances[own >= 0]).mean()) if (own >= 0).any() else 0.0
        counts = np.zeros((len(shares), size + 1), int)
        np.add.at(counts, (pool_fold, codes), 1)
        counts = counts[:, :size]
        # Text and pictures seldom vouch for a rare value, so beside them rarity alone must count for little.
        wrong_shares = partial(_wrong_shares, field.open_ended, _ANY_VALUE / 10 if self.reads(n_wide) else _ANY_VALUE)
        self.wrong = wrong_shares(self.shares, counts.sum(0) > 0)
        seen = counts.sum(0) > counts  # By the other folds.
        wrong = np.array([wrong_shares(*pair) for pair in zip(shares, seen, strict=True)])
        return self._verdict(np.where(~seen[fold, own] & field.open_ended, -1, own), chances, wrong[fold, own])

    def __call__(self, sources: Sources) -> tuple[Array, Array]:
        """Return the log odds that each cell is wrong, NaN for a gap, and its surprise."""
        own = sources.codes[:, self.column]
        total = sum(weight * clue(sources) for weight, clue in zip(self.weights, self.clues, strict=True))
        chances = self._chances(self.shares if self.clues else None, total, own, self.shares[own])
        return self._verdict(own, chances, self.wrong[own])

    def reads(self, n_wide: int) -> bool:
        """Return whether a wide view is among the clues. Those are the first `n_wide` blocks."""
        return any(isinstance(clue, LinearClue) and clue.source < n_wide for clue in self.clues)

    def expected(self, sources: Sources, own: Array) -> tuple[Array, list[CountClue | LinearClue | None]]:
        """Return each row's likeliest value but its `own`, and the clue that speaks most for it, if one does."""
        rows = np.arange(len(own))
        scores = np.zeros((len(self.clues) + 1, len(rows), len(self.shares)), np.float32)
        for i, (weight, clue) in enumerate(zip(self.weights, self.clues, strict=True)):
            scores[i] = weight * clue(sources)
        total = scores.sum(0) + np.log(self.shares)
        total[rows, own] = total[:, -1] = -np.inf
        best = total.argmax(1)
        support = scores[:, rows, best] - scores[:, rows, own]
        support[-1] = 1
        return best, [[*self.clues, None][i] for i in support.argmax(0)]

    def _clues(self, sources: Sources, pool_fold: Array, scored: Sources, fold: Array) -> tuple[list, list[Array]]:
        """Return the clues, and their held-out scores for the `scored` rows."""
        codes, own, size = sources.codes[:, self.column], scored.codes[:, self.column], len(self.shares)
        clues: list[CountClue | LinearClue] = []
        scores = []
        others = [i for i in range(sources.codes.shape[1]) if i != self.column]
        gains = {i: left_out_gain(scored.codes[:, i], own, self.shares) for i in others}
        for parent in sorted((i for i in others if gains[i][0]), key=gains.__getitem__)[-_MOST_PARENTS:]:
            clues.append(CountClue(parent, gains[parent][1], sources, codes, size))
            scores.append(np.empty((len(own), size), np.float32))
            for label in np.unique(fold):
                without = CountClue(parent, gains[parent][1], sources, np.where(pool_fold == label, -1, codes), size)
                scores[-1][fold == label] = without(scored)[fold == label]
        few = evenly_spaced(len(codes), _MOST_REGRESSED)
        regressed = Sources(codes[few], [block[few] for block in sources.blocks], sources.present[few])
        for block in range(len(sources.blocks)):
            clues.append(clue := LinearClue(block, size))
            scores.append(clue.fit_held_out(regressed, codes[few], pool_fold[few], scored, fold))
        return clues, scores

    def _chances(self, shares: Array | None, total: Array | int, own: Array, own_shares: Array) -> Array:
        """Each row's own value's probability, which no clue can take below the share `doubt` of its usual one."""
        if shares is None:
            return own_shares
        odds = np.exp(total - np.max(total, axis=1, keepdims=True)) * shares.astype(np.float32)
        return (1 - self.doubt) * odds[np.arange(len(own)), own] / odds.sum(1) + self.doubt * own_shares

    def _verdict(self, own: Array, chances: Array, wrong: Array) -> tuple[Array, Array]:
        return np.where(own < 0, np.nan, np.log(wrong.clip(1e-9) / chances)), np.where(
            own < 0, self.usual_surprise, -np.log(chances)
        )


def _wrong_shares(open_ended: bool, any_value: float, shares: Array, seen: Array) -> Array:
    """A rare value stands out among a few. In a long list of values many are rare, and in an open one even new."""
    if open_ended:
        return shares
    count = max(seen.sum(), 1)
    evenly = any_value * min(_FEW_VALUES / count, 1)
    return np.where(seen, (1 - evenly) * shares + evenly / count, _ANY_VALUE)


def _best_weights(log_shares: Array, scores: list[Array], codes: Array) -> Array:
    """Return the clues' weights under which the held-out codes are likeliest; zeros unless that is clearly a gain."""
    from scipy.optimize import minimize

    rows = np.flatnonzero(codes >= 0)
    rows = rows[evenly_spaced(len(rows), max(1000, 2**18 // log_shares.shape[1]))]
    if not scores or not len(rows):
        return np.zeros(len(scores), np.float32)
    stacked, log_shares, own = (
        np.array([s[rows] for s in scores]),
        log_shares[rows],
        (np.arange(len(rows)), codes[rows]),
    )
    spreads = stacked.std((1, 2)) + 1e-9
    stacked /= spreads[:, None, None]

    def loss(weights: Array) -> tuple[float, Array]:
        total = log_shares + np.tensordot(weights.astype(np.float32), stacked, 1)
        total -= total.max(1, keepdims=True)
        odds = np.exp(total)
        sums = odds.sum(1)
        misses = odds / sums[:, None]
        misses[own] -= 1
        value = (np.log(sums) - total[own]).sum(dtype=float) + 0.05 * weights @ weights
        return value / len(rows), (np.tensordot(stacked, misses, 2) + 0.1 * weights) / len(rows)

    start = np.zeros(len(scores))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(scores), options={"ftol": 1e-5})
    is_clear = (loss(start)[0] - best.fun) * len(rows) > 3 + len(scores)
    return (best.x * is_clear / spreads).astype(np.float32)


@stored(
    "detect.categories",
    ruler=(Ruler, None),
    numbers="int[d]",
    binned="int[b]",
    edges="float[_, b]",
    scalers=[Scaler],
    models=[Category],
)
class Categories:
    """A model per category that is not context. Clues come from other categories, from numbers, and from wide views."""

    def fit_held_out(
        self, fields: list[Field], cells: Cells, wide: list[Block], pool_fold: Array, sample: Array
    ) -> tuple[Array, Array]:
        """Fit on the pool's rows, and return what a call would give for the `sample` had their folds been unseen."""
        few = cells.numbers[sample]
        self.numbers = np.flatnonzero(np.fmax.reduce(few, axis=0) > np.fmin.reduce(few, axis=0))
        self.ruler = Ruler(few[:, self.numbers], compressed=True) if len(self.numbers) else None
        self.binned = self.numbers[: len(self.numbers) * (len(self.numbers) <= _MOST_BINNED)]
        bins = int(np.clip(np.sqrt(len(few)) / 3, 2, _BINS))
        self.edges = (
            np.nanquantile(few[:, self.binned], np.arange(1, bins) / bins, axis=0)
            if len(self.binned)
            else np.empty((0, 0))
        )
        self.scalers = [Scaler(block[:2], "unit") for block in wide]
        self.models = [Category(column) for column, field in enumerate(fields) if not field.context]
        sources = self.sources(cells, wide)
        return _stacked(
            [model.fit_held_out(fields[model.column], sources, len(wide), pool_fold, sample) for model in self.models]
        )

    def __call__(self, cells: Cells, wide: list[Block]) -> tuple[Array, Array]:
        """Return each judged cell's log odds of being wrong, and each row's summed surprise."""
        sources = self.sources(cells, wide)
        return _stacked([model(sources) for model in self.models])

    @property
    def labels(self) -> Array:
        """Which categories a wide view predicts, where the clues remove a good share of the surprise."""
        is_read = [model.reads(len(self.scalers)) for model in self.models]
        removed = [1 + model.usual_surprise / (model.shares @ np.log(model.shares)) for model in self.models]
        gains = np.array(removed) * is_read
        return gains > max(_LEAST_GAIN_OF_A_LABEL, gains.max() / 2)

    def sources(self, cells: Cells, wide: list[Block]) -> Sources:
        """The codes are the categories', then the `binned` numbers'. The blocks are the wide ones, then the numbers."""
        values = cells.numbers[:, self.binned]
        bins = np.where(
            np.isnan(values), -1, sum((values > edge for edge in self.edges), np.zeros(values.shape, np.int32))
        )
        blocks = [scaler.transform(block) for scaler, block in zip(self.scalers, wide, strict=True)]
        present = [ops.present_rows(block) for block in wide]
        if self.ruler:
            blocks.append(np.nan_to_num(self.ruler(cells.numbers[:, self.numbers])).clip(-4, 4).astype(np.float32))
            present.append(np.ones(len(values), bool))
        codes = np.asfortranarray(np.hstack([cells.codes, bins]))
        return Sources(codes, blocks, np.reshape(present, (len(present), len(values))).T)


def _stacked(results: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    odds, surprises = zip(*results, strict=True)
    return np.column_stack(odds), np.sum(surprises, axis=0)
