"""Join the ways of being anomalous into one score: the log of their summed odds."""

from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.detect.default.evidence import Evidence, Normaliser, log_mean_exp
from manyview.detect.late_fusion import LateFusion


class Terms(NamedTuple):
    """What a score is made from, one row per sample. Any of the four may have no columns, and NaN is unknown."""

    kernels: Array  # See `Kernels`.
    novelties: Array  # From the neighbours, and last from the categories.
    numbers: Array  # Per view, the log of its share of the cells' mean inverse tail probability.
    categories: Array  # Per category, the log odds that it is wrong.


@stored("detect.pooled-novelty", weights="float[k]", scales=[Normaliser], pool=LateFusion, normalise=Normaliser)
class PooledNovelty:
    """A weighted mean of novelties, each put on a normal scale and drawn in far out. It is standard normal too."""

    def __init__(self, normal: Array, weights: Array):
        self.weights = weights
        self.scales = [
            Normaliser(np.r_[column[column == column], 0][: max(np.sum(column == column), 1)]) for column in normal.T
        ]
        self.pool = LateFusion(self._weighted(normal))
        self.normalise = Normaliser(self.pool(self._weighted(normal)))

    def __call__(self, novelties: Array) -> Array:
        return self.normalise(self.pool(self._weighted(novelties)))

    def _weighted(self, novelties: Array) -> Array:
        deviates = np.column_stack([scale(column) for scale, column in zip(self.scales, novelties.T, strict=True)])
        return np.arcsinh(deviates / 2) * self.weights


@stored(
    "detect.odds",
    ends=[int],
    evidence=(Evidence, None),
    kernels_give_novelty=bool,
    novelty=(PooledNovelty, None),
    kernel_views="int[_]",
    number_views="int[_]",
    category_views="int[_]",
    n_views=int,
    shift=float,
    number_odds=float,
    category_odds=float,
    emphases=Added(("float[_]", None), None),
)
class Odds:
    """A row may be new as a whole, far out in one view, have views that do not go together, or have one wrong cell.

    The `..._views` say which view each of the kernels' views, the numbers' terms and the categories belongs to.
    `emphases` multiply the categories' odds in the score, where text or pictures tell some of them.
    """

    # A row that is new as a whole is taken to lie this many deviations out. The other odds are against such a row.
    shift = 2.0
    number_odds = 0.1
    category_odds = 1.0

    def __init__(
        self, terms: Terms, evidence: Evidence | None, kernels_give_novelty: bool, owners: list[Array], n_views: int
    ):
        self.ends = np.cumsum([0, *(part.shape[1] for part in terms)]).tolist()
        self.evidence, self.kernels_give_novelty = evidence, kernels_give_novelty
        self.novelty: PooledNovelty | None = None
        self.emphases: Array | None = None
        (self.kernel_views, self.number_views, self.category_views), self.n_views = owners, n_views

    def fit_novelty(self, terms: Terms, category_share: float) -> None:
        """Learn to pool the novelties of normal rows. The categories' gets the share given, and the others the rest."""
        if terms.novelties.size:
            novelties = self._novelties(terms)
            others = novelties.shape[1] - bool(category_share)
            weights = np.r_[np.full(others, (1 - category_share) / max(others, 1)), category_share]
            self.novelty = PooledNovelty(novelties, weights[: novelties.shape[1]])

    def __call__(self, joined: Array) -> Array:
        terms = self.split(joined)
        odds = self.shift * self._together(terms) - self.shift**2 / 2
        if self.evidence and self.kernels_give_novelty:
            odds = np.logaddexp(odds, self.evidence.alone(terms.kernels))
        if self.emphases is None:
            total = np.logaddexp.reduce([odds, *self.of_parts(terms)])
        else:
            terms = terms._replace(categories=terms.categories + np.log(self.emphases))
            total = np.logaddexp.reduce([odds, *self.of_parts(terms)]) - np.log(self.emphases.mean())
        # Compressed far out, where only the order matters, so that plots stay readable.
        return 10 * np.arcsinh(total / 10)

    def split(self, joined: Array) -> Terms:
        return Terms(*(joined[:, start:stop] for start, stop in zip(self.ends, self.ends[1:], strict=False)))

    def of_parts(self, terms: Terms) -> list[Array]:
        """Return the log odds of a view from another sample, of a wrong number, and of a wrong category."""
        mismatch = np.full(len(terms.kernels), -np.inf)
        if self.evidence:
            mismatch = self.evidence.disagreement(terms.kernels) + np.log(self.evidence.mismatch_odds)
        numbers = np.logaddexp.reduce(np.where(np.isnan(terms.numbers), -np.inf, terms.numbers), axis=1)
        return [
            mismatch,
            numbers + np.log(self.number_odds),
            log_mean_exp(terms.categories) + np.log(self.category_odds),
        ]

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
        cells = np.hstack([terms.numbers + np.log(self.number_odds), terms.categories])
        deviates = -scipy.special.ndtri_exp(scipy.special.log_expit(-cells.clip(-20, None)))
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
