"""Learners from pairs of samples that do or do not share a class: ITML and LDML."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy import linalg, special

from manyview.classify.base import check_counts
from manyview.classify.mahalanobis import MahalanobisLearner, descend, distance_gradient, sample_pairs
from manyview.core.blocks import squared_lengths
from manyview.core.checks import check_number
from manyview.core.stored import stored
from manyview.core.types import Array


@stored("classify.itml", n_iter_=int)
@dataclass(eq=False, repr=False)
class ITML(MahalanobisLearner):
    """Information-theoretic metric learning (Davis et al., 2007).

    It finds the matrix nearest to the identity, in LogDet divergence, that brings pairs of one class within the 5th
    percentile of the distances and puts other pairs beyond the 95th.

    - `gamma`: the price of missing those bounds.
    - `n_pairs`: how many random pairs to learn from.
    - `tol`: the sweeps over the pairs stop once the dual variables change by less than this share.
    - `max_iter`: the most sweeps.
    - `n_iter_`: after `fit`, how many were made.
    """

    gamma: float = 1.0
    _: KW_ONLY
    n_pairs: int = 1000
    max_iter: int = 20
    tol: float = 1e-3

    def _learn(self, points: Array, codes: Array, rng: np.random.Generator) -> Array:
        check_counts(n_pairs=self.n_pairs, max_iter=self.max_iter)
        check_number("gamma", self.gamma, least=1e-6)
        first, second, similar = sample_pairs(codes, min(self.n_pairs, len(codes) ** 2), rng)
        lengths = squared_lengths(points[first] - points[second])
        apart = lengths > 1e-12
        gaps, signs = (points[first] - points[second])[apart], np.where(similar[apart], 1.0, -1.0)
        matrix, duals = np.eye(points.shape[1], order="F"), np.zeros(len(gaps))
        near, far = np.percentile(lengths[apart] if apart.any() else 1, [5, 95])
        bounds = np.where(signs > 0, near, far)
        self.n_iter_, change = 0, np.inf
        while self.n_iter_ < self.max_iter and change > self.tol * duals.sum():
            before = duals.copy()
            self._project(matrix, gaps, signs, bounds, duals)
            self.n_iter_, change = self.n_iter_ + 1, np.abs(duals - before).sum()
        return linalg.cholesky(matrix)

    def _project(self, matrix: Array, gaps: Array, signs: Array, bounds: Array, duals: Array) -> None:
        """One Bregman projection per pair, in place, on the matrix's upper triangle."""
        for i, (gap, sign) in enumerate(zip(gaps, signs, strict=True)):
            image = linalg.blas.dsymv(1.0, matrix, gap)
            distance = image @ gap
            step = min(duals[i], sign * self.gamma / (self.gamma + 1) * (1 / distance - 1 / bounds[i]))
            if step:
                duals[i] -= step
                bounds[i] = 1 / (1 / bounds[i] + sign * step / self.gamma)
                linalg.blas.dsyr(sign * step / (1 - sign * step * distance), image, a=matrix, overwrite_a=True)


@stored("classify.ldml", n_iter_=int)
@dataclass(eq=False, repr=False)
class LDML(MahalanobisLearner):
    """Logistic discriminant metric learning (Guillaumin et al., 2009).

    It maximises the likelihood of pairs, where sigmoid(bias - squared distance) is the probability of sharing a class.

    - `ridge`: pulls L towards the identity, since separable pairs have no finite optimum.
    - `n_pairs`: how many random pairs to learn from.
    - `max_iter`: the most steps of L-BFGS.
    - `n_iter_`: after `fit`, how many were made.
    """

    ridge: float = 1e-3
    _: KW_ONLY
    n_pairs: int = 5000
    max_iter: int = 50

    def _learn(self, points: Array, codes: Array, rng: np.random.Generator) -> Array:
        check_counts(n_pairs=self.n_pairs)
        check_number("ridge", self.ridge)
        first, second, similar = sample_pairs(codes, min(self.n_pairs, len(codes) ** 2), rng)
        identity, signs = np.eye(points.shape[1]), np.where(similar, 1.0, -1.0)

        def loss(values: Array) -> tuple[float, Array]:
            components, bias = values[:-1].reshape(identity.shape), values[-1]
            embedding, change = points @ components.T, components - identity
            margins = signs * (bias - squared_lengths(embedding[first] - embedding[second]))
            slopes = signs * special.expit(-margins) / len(signs)
            gradient = distance_gradient(points, embedding, first, second, slopes) + 2 * self.ridge * change
            value = self.ridge * (change**2).sum() - special.log_expit(margins).mean()
            return value, np.append(gradient, -slopes.sum())

        values, self.n_iter_ = descend(loss, np.append(identity, 2.0), self.max_iter)
        return values[:-1].reshape(identity.shape)
