"""Turn each class's support, a vote share or a regression's estimate of one, into probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from manyview.core.stored import Added, stored
from manyview.core.types import Array

_SOFTNESS = (0.01, 0.03, 0.1, 0.3)
_FEWEST_ROWS = 10


@stored("classify.softplus-link", softness=float, power=float, tree_power=Added(float, 0.0))
@dataclass
class Link:
    """A probability is proportional to softplus(support / softness) ** power: never 0, and in the support's order.

    Where there are trees, it is also proportional to their probability ** tree_power.
    """

    softness: float = 0.03
    power: float = 1.5
    tree_power: float = 0.0

    @classmethod
    def fitted(cls, support: Array, from_trees: Array, codes: Array, weights: Array) -> "Link":
        """The link with the least weighted log-loss on held-out rows. `from_trees` is log-probabilities, or zeros."""
        n, n_classes = support.shape
        if n < _FEWEST_ROWS:
            return cls()
        # As in Platt's scaling: n rows without an error do not show that there are none.
        targets = (n * np.eye(n_classes)[codes] + 1 / n_classes) / (n + 1) * (weights / weights.sum())[:, None]
        fits = {one: _best_powers(np.stack([_logits(support, one), from_trees], 2), targets) for one in _SOFTNESS}
        softness = min(fits, key=lambda softness: fits[softness].fun)
        return cls(softness, *fits[softness].x.tolist())

    def logits(self, support: Array, from_trees: Array) -> Array:
        """The logs of the probabilities, but for a constant per row."""
        return self.power * _logits(support, self.softness) + self.tree_power * from_trees


def _logits(support: Array, softness: float) -> Array:
    return np.log(np.logaddexp(0, np.maximum(support / softness, -100)))


def _best_powers(logits: Array, targets: Array) -> optimize.OptimizeResult:
    weights = targets.sum(1, keepdims=True)

    def loss(powers: Array) -> tuple[float, Array]:
        logs = special.log_softmax(logits @ powers, axis=1)
        return -float((targets * logs).sum()), np.tensordot(weights * np.exp(logs) - targets, logits, 2)

    # L-BFGS-B would wake SciPy's own threads, which then compete with NumPy's.
    return optimize.minimize(loss, [1.0, 0.0], jac=True, method="TNC", bounds=[(0.01, 20), (0, 20)])
