"""Turn each class's support, a vote share or a regression's estimate of one, into probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from manyview.core.stored import stored
from manyview.core.types import Array

_SOFTNESS = (0.01, 0.03, 0.1, 0.3)
_FEWEST_ROWS = 10


@stored("classify.softplus-link", softness=float, power=float)
@dataclass
class Link:
    """A probability is proportional to softplus(support / softness) ** power: never 0, and in the support's order."""

    softness: float = 0.03
    power: float = 1.5

    @classmethod
    def fitted(cls, support: Array, codes: Array) -> "Link":
        """The link with the least log-loss on held-out rows."""
        n, n_classes = support.shape
        if n < _FEWEST_ROWS:
            return cls()
        # As in Platt's scaling: n rows without an error do not show that there are none.
        targets = (n * np.eye(n_classes)[codes] + 1 / n_classes) / (n + 1)
        fits = {softness: _best_power(_logits(support, softness), targets) for softness in _SOFTNESS}
        softness = min(fits, key=lambda softness: fits[softness].fun)
        return cls(softness, float(fits[softness].x))

    def __call__(self, support: Array) -> Array:
        return special.softmax(self.power * _logits(support, self.softness), axis=1)


def _logits(support: Array, softness: float) -> Array:
    return np.log(np.logaddexp(0, np.maximum(support / softness, -100)))


def _best_power(logits: Array, targets: Array) -> optimize.OptimizeResult:
    def loss(power: float) -> float:
        return -float((targets * special.log_softmax(power * logits, axis=1)).sum())

    return optimize.minimize_scalar(loss, bounds=(0.01, 20), method="bounded", options={"xatol": 1e-3})
