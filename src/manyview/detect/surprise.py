"""The one scale on which all evidence is compared."""

from functools import cached_property

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array

_KNOTS = 48
# The tail's slope is measured on this share of the highest strengths, and on at least so many.
_TAIL_SHARE, _FEWEST_IN_TAIL = 0.05, 10
# Strengths are in deviations or log odds, so a tail that ends faster than this is made of ties and rounding.
_STEEPEST_TAIL = 0.2
_FAR = 1e100


@stored("detect.surprise-scale", strengths="float[k]", surprises="float[k]", tail_scale=float)
class SurpriseScale:
    """Turns a strength into its surprise: minus the log of the share of held-out normal rows that reach it.

    Beyond the highest few of those the tail goes on as an exponential one. No opinion, NaN, is no surprise.
    """

    def __init__(self, held_out: Array):
        known = np.sort(held_out[np.isfinite(held_out)]).astype(float)
        known = known if len(known) else np.zeros(1)
        n = len(known)
        self.strengths = np.unique(
            known[n - np.geomspace(np.clip(n // 300, 1, _FEWEST_IN_TAIL), n, _KNOTS).round().astype(int)]
        )
        surprises = np.log(n / (n - known.searchsorted(self.strengths)))
        # Strengths that differ only by rounding are tied, and get nearly the same surprise.
        rise = (self.strengths - self.strengths[0]) / _STEEPEST_TAIL
        self.surprises = np.minimum(surprises, rise + np.minimum.accumulate(surprises - rise))
        tail = known[-max(int(_TAIL_SHARE * n), _FEWEST_IN_TAIL) :]
        # The median, so that one gross fault among the rows does not flatten the tail.
        scale = float(np.median(tail - tail[0]) / np.log(2))
        self.tail_scale = max(scale, _STEEPEST_TAIL) if scale else 1.0

    def __call__(self, strengths: Array) -> Array:
        return np.fmax(np.interp(strengths, *self._line), 0)

    @cached_property
    def _line(self) -> tuple[Array, Array]:
        """The knots, and one more that is far out in the tail."""
        return np.append(self.strengths, self.strengths[-1] + _FAR), np.append(self.surprises, _FAR / self.tail_scale)
