"""One category's probabilities, given the rest of the row."""

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.fields import Field
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.tables.predictors import CountPredictor, Inputs, LinearPredictor, left_out_gain, shares_of
from manyview.detect.tables.sample import FEWEST_WITNESSES

Predictor = CountPredictor | LinearPredictor

_MOST_PARENTS = 3
_MOST_REGRESSED = 20_000
# The share of wrong cells that hold a value never seen, and of those that hold any one of a few values alike.
_ANY_VALUE, _FEW_VALUES = 0.25, 8


@stored(
    "detect.category-model",
    column=int,
    rows=int,
    shares="float[k]",
    wrong="float[k]",
    predictors=[(CountPredictor, LinearPredictor)],
    weights="float[_]",
    gain=float,
)
class CategoryModel:
    """A value's probability is its share, times the exponential of a weighted sum of predictors.

    Attributes:
        wrong: The probabilities of the values in a wrong cell, which holds mostly another row's, and else any at all.
        gain: The share of the column's entropy that the predictors remove.
    """

    def __init__(self, column: int):
        self.column = column

    def fit_held_out(self, field: Field, inputs: Inputs, n_wide: int, fold: Array, scored_rows: Array) -> Array:
        """Fit, and return what a call would give for the `scored_rows` had their folds been unseen."""
        codes, size = inputs.codes[:, self.column], len(field.values) + 1
        self.shares, self.rows = shares_of(codes, size), int(np.count_nonzero(codes >= 0))
        scored, own_fold, own = inputs[scored_rows], fold[scored_rows], codes[scored_rows]
        shares = np.array([shares_of(codes[fold != label], size) for label in range(fold.max() + 1)])
        predictors, scores = self._candidates(inputs, fold, scored, own_fold)
        weights = _best_weights(np.log(shares, dtype=np.float32)[own_fold], scores, own)
        kept = np.flatnonzero(weights)
        self.predictors, self.weights = [predictors[i] for i in kept], weights[kept]
        chances = shares[own_fold, own]
        if len(kept):
            chances = self._chances(shares[own_fold], sum(weights[i] * scores[i] for i in kept), own, chances)
        self.gain = float(1 - np.log(chances[own >= 0]).sum() / (np.log(shares[own_fold, own][own >= 0]).sum() - 1e-9))

        counts = np.zeros((len(shares), size + 1), int)
        np.add.at(counts, (fold, codes), 1)
        counts = counts[:, :size]
        seen = counts.sum(0) > counts  # By the other folds.
        # Text and pictures seldom vouch for a rare value, so beside them rarity alone must count for little.
        evenly = _ANY_VALUE / 10 if self.reads(n_wide) else _ANY_VALUE
        self.wrong = _wrong_shares(field, evenly, self.shares, counts.sum(0) > 0)
        wrong = np.array([_wrong_shares(field, evenly, *pair) for pair in zip(shares, seen, strict=True)])
        is_gap = (own < 0) | (~seen[own_fold, own] & field.open_ended)
        return np.where(is_gap, np.nan, np.log(wrong[own_fold, own].clip(1e-9) / chances))

    def __call__(self, inputs: Inputs) -> Array:
        """Return how many times likelier each cell's value is if it is wrong than if right, as a log; NaN for a gap."""
        own = inputs.codes[:, self.column]
        chances = self.shares[own]
        if self.predictors:
            total = sum(weight * one(inputs) for weight, one in zip(self.weights, self.predictors, strict=True))
            chances = self._chances(self.shares, total, own, chances)
        return np.where(own < 0, np.nan, np.log(self.wrong[own].clip(1e-9) / chances))

    def reads(self, n_wide: int) -> bool:
        """Return whether a wide view is among the predictors. Those are the first `n_wide` blocks."""
        return any(isinstance(one, LinearPredictor) and one.source < n_wide for one in self.predictors)

    def expected(self, inputs: Inputs) -> tuple[Array, Array, list[Predictor | None]]:
        """Return each row's likeliest value, whether enough rows bear it out, and the predictor most for it, if any."""
        own = inputs.codes[:, self.column]
        rows, prior = np.arange(len(own)), np.r_[np.log(self.shares[:-1]), -np.inf]
        scores = np.zeros((2, len(self.predictors) + 1, len(own), len(self.shares)), np.float32)
        for i, (weight, predictor) in enumerate(zip(self.weights, self.predictors, strict=True)):
            scores[:, i] = [weight * predictor(inputs, common_only=common_only) for common_only in (False, True)]
        best, by_common = (scores.sum(1) + prior).argmax(2)
        support = scores[0][:, rows, best] - scores[0][:, rows, own]
        support[-1] = 1
        is_borne_out = (best == by_common) & (self.shares[best] * (self.rows + 1) > FEWEST_WITNESSES - 1)
        return best, is_borne_out, [[*self.predictors, None][i] for i in support.argmax(0)]

    def _candidates(
        self, inputs: Inputs, fold: Array, scored: Inputs, own_fold: Array
    ) -> tuple[list[Predictor], list[Array]]:
        """Return predictors, and their held-out scores for the `scored` rows."""
        codes, own, size = inputs.codes[:, self.column], scored.codes[:, self.column], len(self.shares)
        predictors, scores = list[Predictor](), []
        others = [i for i in range(inputs.codes.shape[1]) if i != self.column]
        gains = {i: left_out_gain(scored.codes[:, i], own, self.shares) for i in others}
        for parent in sorted((i for i in others if gains[i][0]), key=gains.__getitem__)[-_MOST_PARENTS:]:
            predictors.append(CountPredictor(parent, gains[parent][1], inputs, codes, size))
            scores.append(np.empty((len(own), size), np.float32))
            for label in np.unique(own_fold):
                without = CountPredictor(parent, gains[parent][1], inputs, np.where(fold == label, -1, codes), size)
                scores[-1][own_fold == label] = without(scored)[own_fold == label]
        few = evenly_spaced(len(codes), _MOST_REGRESSED)
        regressed = inputs if len(few) == len(codes) else inputs[few]
        for block in range(len(inputs.blocks)):
            predictors.append(predictor := LinearPredictor(block, size))
            scores.append(predictor.fit_held_out(regressed, codes[few], fold[few], scored, own_fold))
        return predictors, scores

    def _chances(self, shares: Array, total: Array | int, own: Array, own_shares: Array) -> Array:
        """Each row's own value's probability. No predictor is surer than the number of rows can make it."""
        odds, doubt = (
            np.exp(total - np.max(total, axis=1, keepdims=True)) * shares.astype(np.float32),
            1 / (self.rows + 1),
        )
        return (1 - doubt) * odds[np.arange(len(own)), own] / odds.sum(1) + doubt * own_shares


def _wrong_shares(field: Field, evenly: float, shares: Array, seen: Array) -> Array:
    """A rare value stands out among a few. In a long list of values many are rare, and in an open one even new."""
    if field.open_ended:
        return shares
    count = max(seen.sum(), 1)
    evenly *= min(_FEW_VALUES / count, 1)
    return np.where(seen, (1 - evenly) * shares + evenly / count, _ANY_VALUE)


def _best_weights(log_shares: Array, scores: list[Array], codes: Array) -> Array:
    """Return the weights under which the held-out codes are likeliest; zeros unless that is clearly a gain."""
    from scipy.optimize import minimize  # Slow to import, and scoring does without it.

    rows = np.flatnonzero(codes >= 0)
    rows = rows[evenly_spaced(len(rows), max(1000, 2**18 // log_shares.shape[1]))]
    if not scores or not len(rows):
        return np.zeros(len(scores), np.float32)
    stacked, log_shares = np.array([own[rows] for own in scores]), log_shares[rows]
    own, spreads = (np.arange(len(rows)), codes[rows]), stacked.std((1, 2)) + 1e-9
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
