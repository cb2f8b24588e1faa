"""The default metric: kernel ridge regression from all views to the classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from manyview.classify.base import MetricLearner, check_counts, stratified_sample
from manyview.classify.kernel import MultiViewKernel
from manyview.classify.normal_equations import NormalEquations
from manyview.core import blocks as ops
from manyview.core.checks import check_number
from manyview.core.positive_definite import Cholesky, inverse_factor
from manyview.core.seeds import generator
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views

_PROBE_ROWS = 500
_MOST_KEPT_CELLS = 2**25
_RIDGES = (0.03, 0.1, 0.3, 1.0, 3.0)
# With this many rows per column, one fold's classes hardly show in the kernel's geometry, so all folds can share it.
_ROWS_PER_COLUMN = 50

_Fit = tuple[Callable[[], Array], Iterable["KernelRidgeMetric"]]


@stored(
    "classify.kernel-ridge",
    kernel_=MultiViewKernel,
    priors_="float[classes]",
    ridge_=float,
    weights_="float[_, classes]",
)
@dataclass(eq=False, repr=False)
class KernelRidgeMetric(MetricLearner):
    """Embeds a sample as its estimated membership of each class, by kernel ridge regression on all views.

    - `ridge`: how smooth the estimates are. By default, the value with the least leave-one-out error.
    - `n_landmarks`: how many training rows a sample is compared with. Up to twice as many, all are used and the fit is
      exact. Beyond, time is linear in the rows. These rows are kept in the model.
    - `random_state`: a seed, for a fit that can be repeated.

    After `fit`:

    - `ridge_`: the ridge that was used.
    - `view_weights_`: how much each view counts. They sum to 1.
    - `priors_`: each class's share of the training rows.
    - `weights_`: the regression's coefficients, landmarks x classes.
    """

    ridge: float | None = None
    n_landmarks: int = 2000
    _: KW_ONLY
    views: Mapping[str, Any] | None = None
    scaling: str = "auto"
    random_state: Any = None

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the training rows' embedding."""
        return self.fit_weighted(X, y)[0]()

    def fit_weighted(self, X: Any, y: Any, weights: Array | None = None, folds: Sequence[Array] = ()) -> _Fit:
        """Fit for a `Classifier`, with positive weights of mean 1.

        Returns a function that gives the training rows' embedding, and copies fitted without the rows in each mask of
        `folds`: for as many of the first ones as come at little cost.
        """
        return self._learn(*self._labelled(X, y), weights, folds)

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
        self._learn(views, codes, None, ())

    def _learn(self, views: Views, codes: Array, weights: Array | None, folds: Sequence[Array]) -> _Fit:
        check_counts(n_landmarks=self.n_landmarks)
        if self.ridge is not None:
            check_number("ridge", self.ridge, least=1e-6)
        rng, exact = generator(self.random_state), len(codes) <= 2 * self.n_landmarks
        landmarks = studied = stratified_sample(codes, len(codes) if exact else self.n_landmarks, rng)
        if exact or not folds or folds[0][landmarks].all():
            fold = np.zeros(len(codes), bool)
        else:
            fold = folds[0]
            studied = np.flatnonzero(~fold)[stratified_sample(codes[~fold], self.n_landmarks, rng)]
        probe = studied[stratified_sample(codes[studied], _PROBE_ROWS, rng)]
        self.kernel_ = MultiViewKernel(views, codes, landmarks, studied, probe, self.scaling)
        self.priors_ = np.bincount(codes) / len(codes)
        self.n_features_out_ = len(self.priors_)
        targets = (np.eye(len(self.priors_)) - self.priors_)[codes]
        shares = np.ones((len(codes), 1)) if weights is None else weights[:, None]
        # Single precision takes half the time, and its rounding must be lost in the ridge.
        least_ridge = (self.ridge or min(_RIDGES)) / shares.max()
        single = len(landmarks) > _PROBE_ROWS and least_ridge >= 0.003 and self.kernel_.suits_single_precision
        dtype = np.float32 if single else np.float64
        if exact:
            folds = folds if len(views) >= _ROWS_PER_COLUMN * views.shape[1] else ()
            # The first folds go last, where leaving them out costs least.
            landmarks = np.lexsort([landmarks, *folds[::-1]])
            self.kernel_ = self.kernel_.keeping(landmarks)
        gram = self.kernel_.among_landmarks(dtype if exact else np.float64)
        tried = (
            np.flatnonzero(np.isin(landmarks, probe))
            if exact
            else stratified_sample(codes[landmarks], _PROBE_ROWS, rng)
        )
        self.kernel_.single = bool(single)
        self.ridge_: float = self.ridge or _best_ridge(gram[np.ix_(tried, tried)], targets[landmarks[tried]])
        if not exact:
            return self._regress(views, targets, weights, gram, fold, np.flatnonzero(~fold[landmarks]), dtype, rng)
        ridges = self.ridge_ / shares
        gram[np.diag_indices_from(gram)] += ridges[landmarks, 0]
        system = Cholesky(gram)
        self.weights_ = system.solve(targets[landmarks])
        # An exact fit leaves residuals of the ridge times the weights.
        embedding = targets + self.priors_ - ridges * self.weights_[np.argsort(landmarks)]
        return lambda: embedding, (self._without(fold[landmarks], system) for fold in folds)

    def _without(self, fold: Array, system: Cholesky) -> "KernelRidgeMetric":
        """The exact fit without a fold of landmarks: move their targets so far that their weights become 0."""
        moves = np.zeros_like(self.weights_)
        moves[fold] = Cholesky(system.inverse_among(np.flatnonzero(fold))).solve(self.weights_[fold])
        return self._keeping(np.flatnonzero(~fold), (self.weights_ - system.solve(moves))[~fold])

    def _keeping(self, landmarks: Array, weights: Array) -> "KernelRidgeMetric":
        metric = copy(self)
        metric.kernel_, metric.weights_ = self.kernel_.keeping(landmarks), weights
        return metric

    def _regress(
        self,
        views: Views,
        targets: Array,
        weights: Array | None,
        gram: Array,
        fold: Array,
        outside: Array,
        dtype: type,
        rng: np.random.Generator,
    ) -> _Fit:
        """Regress all rows on the landmarks, the fold's rows last. `outside` are the landmarks that it lacks."""
        gram = np.tril(gram)
        equations = NormalEquations(gram + np.tril(gram, -1).T, targets.shape[1], rng)
        gram *= self.ridge_
        kept: list[tuple[Array, Array]] = []

        def add(positions: Array) -> None:
            for batch in ops.row_chunks(len(positions), views.shape[1], cells=2**24):
                for rows, values, _ in self.kernel_.to_landmarks(views[positions[batch]], dtype):
                    own = positions[batch][rows]
                    equations.add(values, targets[own], None if weights is None else weights[own])
                    if len(views) * len(gram) <= _MOST_KEPT_CELLS:
                        kept.append((own, values))

        def embedding() -> Array:
            embedded = np.empty(targets.shape)
            for rows, values, *_ in kept or self.kernel_.to_landmarks(views, dtype):
                embedded[rows] = values @ self.weights_.astype(dtype) + self.priors_
            return embedded

        add(np.flatnonzero(~fold))
        without_fold = []
        if fold.any():
            without_fold = [self._keeping(outside, equations.solve(gram, outside))]
            add(np.flatnonzero(fold))
        self.weights_ = equations.solve(gram)
        return embedding, without_fold


def _best_ridge(gram: Array, targets: Array) -> float:
    return min(_RIDGES, key=partial(_left_out_error, gram, targets))


def _left_out_error(lower: Array, targets: Array, ridge: float) -> float:
    """The squared error of predicting each row from the others, in closed form."""
    root = inverse_factor(lower + ridge * np.eye(len(lower))).T
    return float(((root.T @ (root @ targets) / np.einsum("ij,ij->j", root, root)[:, None]) ** 2).sum())
