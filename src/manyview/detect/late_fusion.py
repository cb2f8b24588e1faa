"""Join the views' scores into one (Eq. 30 and Table IV of Wang et al.)."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.errors import unknown

LATE_FUSIONS = ("mean", "min", "max")


@stored("detect.late-fusion", rule=str, centre="float[v]", covariance="float[v, v]")
class LateFusion:
    """Scores are errors, NaN for a missing view. `normal_scores` are those of normal samples.

    As in Table IV, the rule's name refers to normality: `min` takes the largest error and `max` the smallest.
    A sample that lacks views is put on the scale of complete ones, so that one threshold serves all.
    """

    def __init__(self, normal_scores: Array, rule: str = "mean"):
        if rule not in LATE_FUSIONS:
            raise unknown("late fusion", rule, LATE_FUSIONS)
        self.rule = rule
        seen = ~np.isnan(normal_scores)
        self.centre = np.nansum(normal_scores, axis=0) / np.maximum(seen.sum(0), 1)
        centred = np.where(seen, normal_scores - self.centre, 0)
        covariance = centred.T @ centred / np.maximum(seen.T.astype(float) @ seen, 1)
        self.covariance = np.maximum(covariance, 0) + np.diag(1e-12 * self.centre**2 + 1e-30)

    def standardise(self, scores: Array) -> Array:
        """Each view's score in deviations from normal samples' scores."""
        return (scores - self.centre) / np.sqrt(np.diag(self.covariance))

    def __call__(self, scores: Array) -> Array:
        seen = scores == scores
        if self.rule == "mean" and seen.all():
            return scores.sum(1) / scores.shape[1]
        filled = np.where(seen, scores, self.centre)
        if self.rule != "mean":
            return filled.max(1) if self.rule == "min" else filled.min(1)
        fused, partial = filled.mean(1), ~seen.all(1)
        variance = np.einsum("iv,vw,iw->i", seen[partial], self.covariance, seen[partial])
        stretch = np.sqrt(self.covariance.sum() / np.maximum(variance, 1e-300))
        fused[partial] = self.centre.mean() + (filled[partial] - self.centre).mean(1) * stretch
        return fused
