"""Turn the kernels' terms into three kinds of evidence: new in all views, far out in one, and mismatched."""

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.detect.default.facet import EMPTY
from manyview.detect.late_fusion import LateFusion


@stored("detect.normal-scale", knots="float[k]", normal="float[k]")
class Normaliser:
    """A rising map under which normal samples' values are standard normal. It is linear beyond their range."""

    def __init__(self, values: Array):
        count = min(len(values) // 4, 20) + 1
        levels, spread = (np.arange(count) + 0.5) / count, values.std() + 1e-6
        knots, normal = np.quantile(values, levels) + 1e-3 * spread * levels, scipy.special.ndtri(levels)
        upper_spread = max((knots[-1] - np.median(values)) / max(normal[-1], 0.1), spread / 4)
        far = 1e9
        self.knots = np.r_[knots[0] - far * spread, knots, knots[-1] + far * upper_spread]
        self.normal = np.r_[normal[0] - far, normal, normal[-1] + far]

    def __call__(self, values: Array) -> Array:
        return np.interp(values, self.knots, self.normal)


@stored(
    "detect.summed-odds",
    weights="float[f]",
    facet_views="int[f]",
    centre="float[f]",
    spread="float[f]",
    empty="float[f]",
    tail_start="float[f]",
    tail_scale="float[f]",
    pool=LateFusion,
    normalise=Normaliser,
    mismatch_odds=float,
    lone_fault_odds=float,
    shift=float,
    tail=float,
    softness=Added(float, 0.0),
)
class Evidence:
    """Terms are one column per facet (its novelty), then one per view (its mismatch); NaN for a missing view."""

    # Prior odds, as `mismatch_odds` are, against a sample that is new in the views taken together.
    lone_fault_odds = 0.0015
    # Such a sample is taken to lie this many deviations out.
    shift = 2.0
    tail = 0.05
    # In the pooled novelty, a facet's deviation grows only with its logarithm beyond about 1 / softness.
    softness = 0.5

    def __init__(self, normal_terms: Array, weights: Array, facet_views: Array):
        self.weights, self.facet_views = weights, facet_views
        # The fewer the rows, the less is known of how views go together.
        self.mismatch_odds = min(1.5 * len(normal_terms) / (len(normal_terms) + 1000), 1.0)
        novelty = normal_terms[:, : len(weights)]
        placed = novelty > 0
        bounded, count = np.where(placed, np.minimum(novelty, 1), 0), np.maximum(placed.sum(0), 1)
        self.centre = bounded.sum(0) / count
        self.spread = np.sqrt((((bounded - self.centre) * placed) ** 2).sum(0) / count) + 1e-3
        # An empty row says little, and more the rarer it is among normal rows.
        empty_share = ((novelty == EMPTY).sum(0) + 1) / ((~np.isnan(novelty)).sum(0) + 2)
        self.empty = -scipy.special.ndtri(empty_share / 2) / 2

        deviations = self.deviations(normal_terms)
        self.tail_start = np.nanquantile(deviations, 1 - self.tail, axis=0)
        excess = np.fmax(np.minimum(deviations, (1 - self.centre) / self.spread) - self.tail_start, 0)
        self.tail_scale = np.maximum((excess.sum(0) + 2) / ((excess > 0).sum(0) + 1), 0.5)
        tamed = self._weighted(np.minimum(deviations, np.maximum((1 - self.centre) / self.spread, self.empty)))
        self.pool = LateFusion(tamed)
        self.normalise = Normaliser(self.pool(tamed))

    def together(self, terms: Array) -> Array:
        """Return the facets' pooled novelty, which is standard normal for normal rows."""
        return self.normalise(self.pool(self._weighted(self.deviations(terms))))

    def alone(self, terms: Array) -> Array:
        """Return the log odds that some one facet is far out, whatever its weight."""
        return log_mean_exp(self.surprises(self.deviations(terms))) + np.log(self.lone_fault_odds)

    def deviations(self, terms: Array) -> Array:
        novelty = terms[:, : len(self.weights)]
        return np.where(novelty == EMPTY, self.empty, (novelty - self.centre) / self.spread)

    def surprises(self, deviations: Array) -> Array:
        """Minus the log of each facet's tail probability, with the tail continued as an exponential."""
        return (deviations - self.tail_start) / self.tail_scale - np.log(self.tail)

    def disagreement(self, terms: Array) -> Array:
        return log_mean_exp(self.mismatches(terms))

    def facet_scores(self, terms: Array) -> Array:
        """Deviations, less a handicap for a lightly weighted facet: it is to blame only when far out."""
        return self.deviations(terms) - (1 - np.minimum(self.weights / np.median(self.weights[self.weights > 0]), 1))

    def view_novelties(self, terms: Array) -> Array:
        """Return each view's worst facet's score."""
        starts = np.flatnonzero(np.diff(self.facet_views, prepend=-1))
        return np.maximum.reduceat(self.facet_scores(terms), starts, axis=1)

    def mismatches(self, terms: Array) -> Array:
        """Return the log odds that each view came from another sample."""
        return terms[:, len(self.weights) :]

    def _weighted(self, deviations: Array) -> Array:
        return (np.arcsinh(self.softness * deviations) if self.softness else deviations) * self.weights


def log_mean_exp(values: Array) -> Array:
    """Over each row's values that are not NaN. A row with none gives minus infinity."""
    if not values.size:
        return np.full(len(values), -np.inf)
    seen = ~np.isnan(values)
    return np.logaddexp.reduce(np.where(seen, values, -np.inf), axis=1) - np.log(np.maximum(seen.sum(1), 1))
