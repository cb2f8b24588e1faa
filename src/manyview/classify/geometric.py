"""Closed-form learners: GMML, and EMGMML, which is GMML per view with learned view weights."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from manyview.classify.mahalanobis import MahalanobisLearner
from manyview.classify.moments import class_means
from manyview.core.checks import check_number
from manyview.core.stored import stored
from manyview.core.types import Array


@stored("classify.gmml")
@dataclass(eq=False, repr=False)
class GMML(MahalanobisLearner):
    """Geometric mean metric learning (Zadeh et al., 2016), in closed form.

    The Mahalanobis matrix M minimises tr(M S) + tr(M^-1 D), where S and D are the mean scatter of all pairs within and
    across classes.

    - `step`: where M lies on the geodesic from S^-1 (0) to D (1).
    - `ridge`: this many times the mean variance is added to the diagonals of S and D.
    """

    step: float = 0.5
    ridge: float = 0.1

    def _learn(self, points: Array, codes: Array, rng: np.random.Generator) -> Array:
        return linalg.cholesky(_geodesic(*pair_scatters(points, codes, self.ridge), self.step))


@stored("classify.emgmml", view_weights_="float[_]")
@dataclass(eq=False, repr=False)
class EMGMML(MahalanobisLearner):
    """Efficient multi-modal GMML (Liang et al., 2017): one `GMML` matrix M per view, and a weight per view.

    The weights w minimise sum_v w_v cost_v + evenness sum_v w_v^2. A view's cost is GMML's, over that of the identity.

    - `step`: where M lies on the geodesic from S^-1 (0) to D (1).
    - `ridge`: this many times the mean variance is added to the diagonals of S and D.
    - `evenness`: larger values make the views' weights more equal.
    - `view_weights_`: after `fit`, the weights. They sum to 1.
    """

    step: float = 0.5
    ridge: float = 0.1
    evenness: float = 0.5

    def _learn(self, points: Array, codes: Array, rng: np.random.Generator) -> Array:
        check_number("evenness", self.evenness, least=1e-6)
        varying, roots, costs = np.flatnonzero(self.projector_.widths), [], []
        for v in varying:
            similar, different = pair_scatters(points[:, self.projector_.columns[v]], codes, self.ridge)
            matrix = _geodesic(similar, different, self.step)
            cost = np.trace(matrix @ similar + np.linalg.solve(matrix, different))
            costs.append(cost / np.trace(similar + different))
            roots.append(linalg.cholesky(matrix))
        self.view_weights_ = np.zeros(len(self.view_names_))
        self.view_weights_[varying] = weights = _onto_simplex(-np.array(costs) / (2 * self.evenness))
        return linalg.block_diag(*(np.sqrt(weight) * root for weight, root in zip(weights, roots, strict=True)))


def pair_scatters(points: Array, codes: Array, ridge: float) -> tuple[Array, Array]:
    """The mean outer product of the differences within classes, and across them, without listing the pairs."""
    check_number("ridge", ridge, least=1e-9)
    n, sizes = len(codes), np.bincount(codes)
    centred, residuals = points - points.mean(0), points - class_means(points, codes)[codes]
    similar = 2 * (residuals.T * sizes[codes]) @ residuals
    different = (2 * n * centred.T @ centred - similar) / (n**2 - sizes @ sizes)
    prior = ridge * (different.diagonal().mean() or 1.0) * np.eye(len(different))
    return similar / max(sizes @ sizes - n, 1) + prior, different + prior


def _geodesic(similar: Array, different: Array, step: float) -> Array:
    check_number("step", step, 0, 1)
    root = linalg.cholesky(similar, lower=True)
    values, vectors = linalg.eigh(root.T @ different @ root)
    vectors = linalg.solve_triangular(root.T, vectors)
    return (vectors * np.maximum(values, 1e-15 * values[-1]) ** step) @ vectors.T


def _onto_simplex(values: Array) -> Array:
    """The nearest point whose coordinates are not negative and sum to 1."""
    shifts = (np.cumsum(np.sort(values)[::-1]) - 1) / np.arange(1, len(values) + 1)
    return np.maximum(values - shifts.max(), 0)
