"""Large-margin learners: LMNN, and HMML, which is LMNN with one block per view."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy import linalg

from manyview.classify.base import check_counts
from manyview.classify.mahalanobis import MahalanobisLearner, descend, distance_gradient
from manyview.classify.maps import squared_distances
from manyview.core.checks import check_number
from manyview.core.stored import stored
from manyview.core.types import Array


@stored("classify.lmnn", n_iter_=int)
@dataclass(eq=False, repr=False)
class LMNN(MahalanobisLearner):
    """Large-margin nearest neighbours (Weinberger and Saul, 2009).

    With j among row i's targets, and l a row of another class, it minimises

        (1 - push) sum d(i, j)^2 + push sum max(0, 1 + d(i, j)^2 - d(i, l)^2)

    - `n_targets`: how many of its class's nearest rows each row is pulled towards.
    - `push`: from 0 to 1, the weight of pushing other classes away against that pull.
    - `max_iter`: the most steps of L-BFGS.
    - `n_iter_`: after `fit`, how many were made.
    """

    n_targets: int = 3
    push: float = 0.5
    _: KW_ONLY
    max_iter: int = 30

    def _block_widths(self) -> list[int]:
        """The blocks on L's diagonal; all else stays zero."""
        return [self.n_features_out_]

    def _learn(self, points: Array, codes: Array, rng: np.random.Generator) -> Array:
        check_counts(n_targets=self.n_targets)
        check_number("push", self.push, 0, 1)
        free = linalg.block_diag(*(np.ones((width, width), bool) for width in self._block_widths()))
        rivals = codes[:, None] != codes
        within = np.where(rivals | np.eye(len(codes), dtype=bool), np.inf, squared_distances(points, points))
        # Rounded, so that the rows' order settles ties, and rounding noise does not.
        targets = np.argsort(within.round(9), axis=1, kind="stable")[:, : self.n_targets]
        real = np.isfinite(np.take_along_axis(within, targets, axis=1))
        components = 2 * np.eye(len(free))

        def loss(values: Array) -> tuple[float, Array]:
            components[free] = values
            value, gradient = margin_loss(points, components, targets, real, rivals, self.push)
            return value, gradient[free]

        components[free], self.n_iter_ = descend(loss, components[free], self.max_iter)
        return components


@stored("classify.hmml")
class HMML(LMNN):
    """Heterogeneous multi-metric learning (Zhang et al., 2011): one metric per view, under `LMNN`'s loss on their sum.

    - `n_targets`: how many of its class's nearest rows each row is pulled towards.
    - `push`: from 0 to 1, the weight of pushing other classes away against that pull.
    - `max_iter`: the most steps of L-BFGS.
    - `n_iter_`: after `fit`, how many were made.
    """

    def _block_widths(self) -> list[int]:
        return self.projector_.widths


def margin_loss(
    points: Array, components: Array, targets: Array, real: Array, rivals: Array, push: float
) -> tuple[float, Array]:
    """LMNN's loss per row, and its gradient. `real` is False where a small class has no row to fill `targets`."""
    n, count = targets.shape
    embedding = points @ components.T
    distances = squared_distances(embedding, embedding)
    to_targets = np.take_along_axis(distances, targets, axis=1)
    reach = np.where(real, 1 + to_targets, -np.inf)
    rows, impostors = np.nonzero(rivals & (distances < reach.max(1, keepdims=True)))
    hinges = np.maximum(reach[rows] - distances[rows, impostors, None], 0)
    active = hinges > 0
    pulls = (1 - push) * real + push * np.column_stack([np.bincount(rows, column, n) for column in active.T])
    first, second = np.r_[np.repeat(np.arange(n), count), rows], np.r_[targets.ravel(), impostors]
    gradient = distance_gradient(points, embedding, first, second, np.r_[pulls.ravel(), -push * active.sum(1)])
    return ((1 - push) * to_targets[real].sum() + push * hinges.sum()) / n, gradient / n
