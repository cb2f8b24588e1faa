"""Join the ways of being anomalous into one score: the log of their summed odds."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.late_fusion import LateFusion
from manyview.model.file.released.odds.evidence import Evidence, Normaliser, log_mean_exp


class Terms(NamedTuple):
    """What a score is made from, one row per sample. Any of the four may have no columns, and NaN is unknown."""

    kernels: Array  # See `Kernels`.
    novelties: Array  # From the neighbours, and last from the categories.
    numbers: Array  # Per view, the log of its share of the cells' mean inverse tail probability.
    categories: Array  # Per category, the log odds that it is wrong.


@stored("detect.pooled-novelty", weights="float[k]", scales=[Normaliser], pool=LateFusion, normalise=Normaliser)
class PooledNovelty:
    """A weighted mean of novelties, each put on a normal scale and drawn in far out. It is standard normal too."""

    weights: Array
    scales: list[Normaliser]
    pool: LateFusion
    normalise: Normaliser

    def __call__(self, novelties: Array) -> Array:
        return self.normalise(self.pool(self._weighted(novelties)))

    def _weighted(self, novelties: Array) -> Array:
        deviates = np.array([scale(column) for scale, column in zip(self.scales, novelties.T, strict=True)]).T
        return np.arcsinh(deviates / 2) * self.weights


@stored(
    "detect.odds",
    ends=[int],
    evidence=(Evidence, None),
    kernels_give_novelty=bool,
    novelty=(PooledNovelty, None),
    kernel_views="int[_]",
    number_views="int[_]",
    category_views="int[c]",
    n_views=int,
    shift=float,
    number_scale=float,
    number_shift=float,
    doubts_numbers=bool,
    category_odds=float,
    labels="bool[c]",
    weak_odds=float,
    weak_discount=float,
)
class Odds:
    """A row may be new as a whole, far out in one view, have views that do not go together, or have one wrong cell.

    The `..._views` say which view each of the kernels' views, the numbers' terms and the categories belongs to.
    """

    # A row that is new as a whole is taken to lie this many deviations out. The other odds are against such a row.
    shift = 2.0
    category_odds = 1.0
    # A category that a text or a picture predicts is its label, and the one thing that can be checked closely. Beside
    # `labels`, other log odds count for less, by this much for each unit that they fall short of `weak_odds`.
    weak_odds = 6.0
    weak_discount = 3.0

    def __init__(
        self, terms: Terms, evidence: Evidence | None, kernels_give_novelty: bool, owners: list[Array], n_views: int
    ):
        self.ends = np.cumsum([0, *(part.shape[1] for part in terms)]).tolist()
        self.evidence, self.kernels_give_novelty = evidence, kernels_give_novelty
        self.doubts_numbers = False
        self.labels = np.zeros(terms.categories.shape[1], bool)
        self.number_scale, self.number_shift = 1.0, 0.0
        self.novelty: PooledNovelty | None = None
        (self.kernel_views, self.number_views, self.category_views), self.n_views = owners, n_views

    def __call__(self, joined: Array) -> Array:
        terms = self.split(joined)
        if self.evidence and self.labels.any():
            # To a kernel every dear item is a gross fault, so it is left to the cells to say how far out a number is.
            has_cells = np.isin(self.kernel_views[self.evidence.facet_views], self.number_views)
            bounds = np.r_[np.where(has_cells, 1, np.inf), np.full(len(self.kernel_views), np.inf)]
            terms = terms._replace(kernels=np.minimum(terms.kernels, bounds))
        odds = self.shift * self._together(terms) - self.shift**2 / 2
        if self.evidence and self.kernels_give_novelty:
            odds = np.logaddexp(odds, self.evidence.alone(terms.kernels))
        if self.labels.any():
            of_labels = log_mean_exp(terms.categories[:, self.labels]) + np.log(self.category_odds)
            parts = np.array([odds, *self.of_parts(terms._replace(categories=terms.categories[:, ~self.labels]))])
            odds = np.logaddexp.reduce([of_labels, *parts - self.weak_discount * (self.weak_odds - parts).clip(0, 10)])
        else:
            odds = np.logaddexp.reduce([odds, *self.of_parts(terms)])
        # Compressed far out, where only the order matters, so that plots stay readable.
        return 10 * np.arcsinh(odds / 10)

    def split(self, joined: Array) -> Terms:
        return Terms(*[joined[:, start:stop] for start, stop in pairwise(self.ends)])

    def of_parts(self, terms: Terms) -> list[Array]:
        """Return the log odds of a view from another sample, of a wrong number, and of a wrong category."""
        mismatch = np.full(len(terms.kernels), -np.inf)
        if self.evidence:
            mismatch = self.evidence.disagreement(terms.kernels) + np.log(self.evidence.mismatch_odds)
        numbers = np.logaddexp.reduce(np.fmax(terms.numbers, -np.inf), axis=1)
        return [
            mismatch,
            self.of_numbers(numbers),
            log_mean_exp(terms.categories) + np.log(self.category_odds),
        ]

    def of_numbers(self, surprises: Array) -> Array:
        """Return the log odds of a wrong number, given its surprise less the log of the number of cells."""
        odds = surprises / self.number_scale + self.number_shift
        return np.minimum(odds, 2 * np.arcsinh(odds / 10)) if self.doubts_numbers else odds

    def of_worst_view(self, terms: Terms, is_whole: list[bool]) -> tuple[Array, Array, Array]:
        """Return the log odds that a view is at fault as a whole, which view, and whether it is for a mismatch.

        Only the views that are `is_whole` can be blamed for being new. In the others it is the cells that are.
        """
        n = len(terms.kernels)
        if not self.evidence:
            return np.full(n, -np.inf), np.zeros(n, int), np.zeros(n, bool)
        novelties = np.nan_to_num(self.evidence.view_novelties(terms.kernels), nan=-np.inf)
        novelties[:, ~np.array(is_whole)[self.kernel_views]] = -np.inf
        new, mismatch = self.shift * novelties.max(1) - self.shift**2 / 2, self.of_parts(terms)[0]
        mismatches = np.nan_to_num(self.evidence.mismatches(terms.kernels), nan=-np.inf)
        worst = np.where(mismatch > new, mismatches.argmax(1), novelties.argmax(1))
        return np.maximum(new, mismatch), self.kernel_views[worst], mismatch > new

    def disagreement(self, terms: Terms) -> Array:
        """Return the log odds that a row's parts, whether views or cells, do not belong together."""
        prior = self.evidence.mismatch_odds if self.evidence else 1
        return np.maximum(np.logaddexp.reduce(self.of_parts(terms)) - np.log(prior), -50)

    def view_scores(self, terms: Terms) -> Array:
        """Return each view's worst sign in deviations from normal rows, raised by its mismatch; NaN where missing."""
        scores = np.full((len(terms.kernels), self.n_views), np.nan)
        if self.evidence:
            scores[:, self.kernel_views] = self.evidence.view_novelties(terms.kernels)
        elif len(self.number_views):
            scores[:, self.number_views] = self._together(terms)[:, None]
        cells = np.maximum(np.concatenate([self.of_numbers(terms.numbers), terms.categories], axis=1), -20)
        deviates = np.copysign(np.sqrt(2 * np.abs(cells) + 1) - 1, cells)  # Near the normal deviate with these odds.
        for view, column in zip([*self.number_views, *self.category_views], deviates.T, strict=True):
            scores[:, view] = np.fmax(scores[:, view], column)
        if self.evidence:
            scores[:, self.kernel_views] += np.maximum(self.evidence.mismatches(terms.kernels), 0) / self.shift
        return scores

    def _together(self, terms: Terms) -> Array:
        if self.novelty:
            return self.novelty(self._novelties(terms))
        return self._novelties(terms).sum(1)

    def _novelties(self, terms: Terms) -> Array:
        if not (self.evidence and self.kernels_give_novelty):
            return terms.novelties
        return np.column_stack([self.evidence.together(terms.kernels), terms.novelties])
