"""The default metric: kernel ridge regression from all views to the classes."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from manyview.classify.base import MetricLearner, check_counts, check_range, encode_classes, stratified_sample
from manyview.classify.kernel import MultiViewKernel
from manyview.core.inputs import as_views
from manyview.core.seeds import generator
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views

_PROBE_ROWS = 500
_RIDGES = (0.03, 0.1, 0.3, 1.0, 3.0)


@stored(
    "classify.kernel-ridge",
    kernel_=MultiViewKernel,
    priors_="float[classes]",
    ridge_=float,
    weights_="float[_, classes]",
)
@dataclass(eq=False, repr=False)
class KernelRidgeMetric(MetricLearner):
    """Embeds a sample as its estimated membership of each class, so that a class lies around one unit vector.

    Up to twice `n_landmarks` rows it is exact, which then costs no more. Beyond, every row is regressed on that many
    landmarks, in time that is linear in the rows. `ridge` is by default the one with the least leave-one-out error.
    `view_weights_` says how much each view counts.
    """

    ridge: float | None = None
    n_landmarks: int = 2000
    _: KW_ONLY
    views: Mapping[str, Any] | None = None
    scaling: str = "auto"
    random_state: Any = None

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        views = as_views(X, self.views)
        self.fit(X, y)
        if len(views) > len(self.weights_):
            return self.transform(views)
        # An exact fit leaves residuals of the ridge times the weights.
        return np.eye(len(self.classes_))[encode_classes(y, len(views))[1]] - self.ridge_ * self.weights_

    def transform_with_distance(self, X: Any) -> tuple[Array, Array]:
        """The embedding, and each sample's squared distance over all views to the nearest landmark."""
        views = self._new_views(X)
        embedding, distances = np.empty((len(views), self.n_features_out_)), np.empty(len(views))
        for rows, values, nearest in self.kernel_.to_landmarks(views):
            embedding[rows], distances[rows] = values @ self.weights_ + self.priors_, nearest
        return embedding, distances

    def transform(self, X: Any) -> Array:
        return self.transform_with_distance(X)[0]

    @property
    def view_weights_(self) -> Array:
        self._check_fitted()
        return self.kernel_.view_weights

    def settled(self) -> MetricLearner:
        return super().settled().set_params(ridge=self.ridge_)

    def _fit(self, views: Views, codes: Array) -> None:
        check_counts(n_landmarks=self.n_landmarks)
        if self.ridge is not None:
            check_range("ridge", self.ridge, low=1e-6)
        rng, exact = generator(self.random_state), len(codes) <= 2 * self.n_landmarks
        landmarks = stratified_sample(codes, len(codes) if exact else self.n_landmarks, rng)
        probe = stratified_sample(codes[landmarks], _PROBE_ROWS, rng)
        self.kernel_ = MultiViewKernel(views, codes, landmarks, probe, self.scaling)
        self.priors_ = np.bincount(codes) / len(codes)
        self.n_features_out_ = len(self.priors_)
        targets = np.eye(len(self.priors_)) - self.priors_
        gram = self.kernel_.among_landmarks()
        probed = partial(_left_out_error, gram[np.ix_(probe, probe)], targets[codes[landmarks][probe]])
        self.ridge_: float = self.ridge or min(_RIDGES, key=probed)
        if exact:
            self.weights_ = _solve(gram, self.ridge_, targets[codes])
            return
        gram *= self.ridge_
        moments = np.zeros((len(landmarks), len(targets)))
        for rows, values, _ in self.kernel_.to_landmarks(views):
            gram = linalg.blas.dsyrk(1.0, values.T, 1.0, gram.T, overwrite_c=True).T
            moments += values.T @ targets[codes[rows]]
        # Duplicated landmarks make the system singular but for this.
        self.weights_ = _solve(gram, 1e-13 * np.trace(gram), moments)


def _solve(lower: Array, ridge: float, targets: Array) -> Array:
    """Solve with a symmetric matrix, given by its lower triangle and overwritten, plus `ridge` on the diagonal."""
    lower[np.diag_indices_from(lower)] += ridge
    return linalg.cho_solve(
        linalg.cho_factor(lower.T, overwrite_a=True, check_finite=False), targets, check_finite=False
    )


def _left_out_error(lower: Array, targets: Array, ridge: float) -> float:
    """The squared error of predicting each row from the others, in closed form."""
    factor = linalg.cholesky(lower + ridge * np.eye(len(lower)), lower=True, check_finite=False)
    root = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return float(((root.T @ (root @ targets) / np.einsum("ij,ij->j", root, root)[:, None]) ** 2).sum())
