"""Turn the novelties of the views' models into evidence: new in all the views together, and far out in one."""

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.tables.normal_scale import Pool, log_mean_exp
from manyview.detect.tables.views.model import EMPTY

_TAIL = 0.05


@stored(
    "detect.view-novelty",
    weights="float[m]",
    centre="float[m]",
    spread="float[m]",
    empty="float[m]",
    tail_start="float[m]",
    tail_scale="float[m]",
    pool=Pool,
)
class Novelty:
    """Learns from `normal` rows x models, with NaN for a missing view. `weights` say how much each model counts."""

    def __init__(self, normal: Array, weights: Array):
        self.weights, placed = weights, normal > 0
        bounded, count = np.where(placed, np.minimum(normal, 1), 0), np.maximum(placed.sum(0), 1)
        self.centre = bounded.sum(0) / count
        self.spread = np.sqrt((((bounded - self.centre) * placed) ** 2).sum(0) / count) + 1e-3
        # An empty row says little, and more the rarer it is among normal rows.
        empty_share = ((normal == EMPTY).sum(0) + 1) / ((~np.isnan(normal)).sum(0) + 2)
        self.empty = -scipy.special.ndtri(empty_share / 2) / 2

        # A novelty above 1 is beyond the kernel's reach. One such training row must not set a scale.
        deviations, reach = self.deviations(normal), (1 - self.centre) / self.spread
        self.tail_start = np.nanquantile(deviations, 1 - _TAIL, axis=0)
        excess = np.fmax(np.minimum(deviations, reach) - self.tail_start, 0)
        self.tail_scale = np.maximum((excess.sum(0) + 2) / ((excess > 0).sum(0) + 1), 0.5)
        self.pool = Pool(np.minimum(deviations, np.maximum(reach, self.empty)), weights)

    def deviations(self, novelties: Array) -> Array:
        return np.where(novelties == EMPTY, self.empty, (novelties - self.centre) / self.spread)

    def worst_surprise(self, deviations: Array) -> Array:
        """Return about minus the log of the chance that some model is as far out, whatever its weight."""
        return log_mean_exp((deviations - self.tail_start) / self.tail_scale - np.log(_TAIL))

    def blame(self, deviations: Array) -> Array:
        """Return the deviations less a handicap for a lightly weighted model: it is to blame only when far out."""
        return deviations - (1 - np.minimum(self.weights / np.median(self.weights[self.weights > 0]), 1))
