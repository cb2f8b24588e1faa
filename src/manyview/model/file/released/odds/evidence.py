"""Turn the kernels' terms into three kinds of evidence: new in all views, far out in one, and mismatched."""

import numpy as np

from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.detect.late_fusion import LateFusion
from manyview.model.file.released.odds.facet import EMPTY


@stored("detect.normal-scale", knots="float[k]", normal="float[k]")
class Normaliser:
    """A rising map under which normal samples' values are standard normal. It is linear beyond their range."""

    knots: Array
    normal: Array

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

    weights: Array
    facet_views: Array
    centre: Array
    spread: Array
    empty: Array
    tail_start: Array
    tail_scale: Array
    pool: LateFusion
    normalise: Normaliser
    mismatch_odds: float

    # Prior odds, as `mismatch_odds` are, against a sample that is new in the views taken together.
    lone_fault_odds = 0.0015
    # Such a sample is taken to lie this many deviations out.
    shift = 2.0
    tail = 0.05
    # In the pooled novelty, a facet's deviation grows only with its logarithm beyond about 1 / softness.
    softness = 0.5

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
