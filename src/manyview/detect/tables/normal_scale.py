"""Put measures of novelty on a standard normal scale, and pool them."""

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.late_fusion import LateFusion

_MOST_KNOTS = 21
_RESOLUTION = 0.03


@stored("detect.normal-deviates", knots="float[k]", deviates="float[k]")
class NormalScale:
    """A rising map under which the known ones among these values are standard normal. It is linear beyond them.

    Values that differ by less than `resolution` are tied, and lie at most a deviation apart.
    """

    def __init__(self, values: Array, resolution: float = 0):
        values = values[values == values] if (values == values).any() else np.zeros(1)
        count = min(len(values) // 4 + 1, _MOST_KNOTS)
        levels, spread = (np.arange(count) + 0.5) / count, values.std() + 1e-6
        knots, deviates = np.quantile(values, levels), scipy.special.ndtri(levels)
        least = max(resolution, 0.03 * spread) * deviates
        knots = least + np.maximum.accumulate(knots - least)
        upper_spread = max((knots[-1] - np.median(values)) / max(deviates[-1], 0.1), spread / 4, resolution)
        far = 1e9
        self.knots = np.r_[knots[0] - far * spread, knots, knots[-1] + far * upper_spread]
        self.deviates = np.r_[deviates[0] - far, deviates, deviates[-1] + far]

    def __call__(self, values: Array) -> Array:
        return np.interp(values, self.knots, self.deviates)


@stored("detect.pooled-deviates", weights="float[k]", mean=LateFusion, scale=NormalScale)
class Pool:
    """A weighted mean of deviates, which is standard normal for the `normal` rows, whichever of them are NaN.

    Beyond two deviations each counts only by its logarithm, so that no single one decides the mean.
    """

    def __init__(self, normal: Array, weights: Array):
        self.weights = weights
        self.mean = LateFusion(self._softened(normal))
        self.scale = NormalScale(self.mean(self._softened(normal)), _RESOLUTION * float(weights.mean()))

    def __call__(self, deviates: Array) -> Array:
        return self.scale(self.mean(self._softened(deviates)))

    def _softened(self, deviates: Array) -> Array:
        return np.arcsinh(deviates / 2) * self.weights


def log_mean_exp(values: Array) -> Array:
    """Return the log of the mean exponential of each row's values that are not NaN; NaN if it has none."""
    top = np.fmax.reduce(values, axis=1)
    terms = np.exp(np.fmax(values - top[:, None], -80))
    return top + np.log(terms.sum(1) / np.maximum((values == values).sum(1), 1))


def as_surprise(deviates: Array) -> Array:
    """Return minus the log of the chance that a standard normal value is higher."""
    return -scipy.special.log_ndtr(-deviates)


def as_deviations(log_odds: Array) -> Array:
    """Return about the normal deviate that has these log odds."""
    log_odds = np.maximum(log_odds, -20)
    return np.copysign(np.sqrt(2 * np.abs(log_odds) + 1) - 1, log_odds)
