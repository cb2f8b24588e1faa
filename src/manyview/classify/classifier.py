"""Nearest neighbours under a learned metric, with calibrated probabilities and a test for "none of these"."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, TransformerMixin, clone

from manyview.classify.base import MetricLearner, check_counts, encode_classes, rank_in_class
from manyview.classify.maps import compact
from manyview.classify.neighbours import nearest, vote_shares
from manyview.classify.probabilities import Link
from manyview.classify.ridge import KernelRidgeMetric
from manyview.core.calibration import MOST_HELD_OUT, Calibrator, evenly_spaced
from manyview.core.splitter import held_out_folds
from manyview.core.stored import ABSENT, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.estimator import MultiViewEstimator

_ENOUGH_HELD_OUT = 500
# Distance in the embedding says more about an unknown class than distance in the views does.
_TERM_WEIGHTS = np.array([1.0, 0.5])


@stored(
    "classify.classifier",
    metric_=MetricLearner,
    classes_="any[_]",
    codes_="int[n]",
    embedding_="block[n, _]",
    link_=Link,
    calibrator_=(Calibrator, None),
    term_weights_=("float[_]", ABSENT),
    usual_neighbours=int,
)
@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, TransformerMixin, MultiViewEstimator):
    """Classifies by nearness under `metric`, which is `KernelRidgeMetric` by default.

    `n_neighbors` training rows vote, five by default. But under `KernelRidgeMetric` each class is one point,
    and by default the nearest of those wins. Probabilities and p-values are calibrated on rows that a copy of the
    metric did not see; `calibration=None` saves those fits. `views`, `scaling` and `random_state` go to the metric.
    """

    usual_neighbours = 5

    metric: MetricLearner | None = None
    n_neighbors: int | None = None
    _: KW_ONLY
    views: Mapping[str, Any] | None = None
    scaling: str = "auto"
    calibration: str | None = "auto"
    random_state: Any = None

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from samples and their classes. Rows of one group are held out together for calibration."""
        self.metric_ = self._unfitted_metric()
        views = self._training_views(X)
        self.classes_, self.codes_ = encode_classes(y, len(views))
        folds = self._folds(groups)
        views = Views.trusted({k: compact(v) if v.ndim == 2 else v for k, v in views.blocks.items()}, views.columns)
        self.embedding_ = np.asarray(self.metric_.fit_transform(views, self.codes_))
        self.link_ = Link()
        self.calibrator_: Calibrator | None = None
        if held_out := list(self._hold_out(views, folds)):
            support, terms, codes = (np.concatenate(parts) for parts in zip(*held_out, strict=True))
            self.link_ = Link.fitted(support, codes)
            self.term_weights_ = _TERM_WEIGHTS[: terms.shape[1]] / np.maximum(terms.std(0), 1e-3)
            self.calibrator_ = Calibrator(_strangeness(terms, self.term_weights_))
        return self

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Samples x classes, in the order of `classes_`."""
        support, _ = self._assess(X)
        return self.link_(support)

    def p_values(self, X: Any) -> Array:
        """Small where a sample is of no known class, and about uniform on unseen samples of the known ones."""
        _, p_values = self.proba_and_p_values(X)
        if self.calibrator_ is None:
            raise InputError("p_values takes held-out rows: fit with calibration on, and several rows a class.")
        return p_values

    def proba_and_p_values(self, X: Any) -> tuple[Array, Array]:
        """`predict_proba` and `p_values` for the cost of one. Without calibration the p-values are NaN."""
        support, terms = self._assess(X)
        if self.calibrator_ is None:
            return self.link_(support), np.full(len(support), np.nan)
        return self.link_(support), self.calibrator_.p_values(_strangeness(terms, self.term_weights_))

    def transform(self, X: Any) -> Array:
        """The embedding, in which Euclidean distance is the learned metric."""
        views = self._new_views(X)
        return np.asarray(self.metric_.transform(views))

    def kneighbors(self, X: Any, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Distances to the nearest training rows, and those rows' positions; samples x neighbours, nearest first."""
        queries = np.asarray(self.transform(X))
        count = (self.n_neighbors or self.usual_neighbours) if n_neighbors is None else n_neighbors
        check_counts(n_neighbors=count)
        distances, rows = nearest(self.embedding_, queries, count)
        return (distances, rows) if return_distance else rows

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        self._check_fitted()
        return self.metric_.get_feature_names_out()

    def _view_columns(self) -> Mapping[str, Any] | None:
        return self.metric_.views

    def _unfitted_metric(self) -> MetricLearner:
        if not isinstance(self.metric, MetricLearner | None):
            raise InputError(f"metric must be one of manyview's learners, such as FishMML(), not {self.metric!r}.")
        if self.n_neighbors is not None:
            check_counts(n_neighbors=self.n_neighbors)
        metric = KernelRidgeMetric() if self.metric is None else clone(self.metric)
        own = metric.get_params()
        unset = {"views": None, "scaling": "auto", "random_state": None}
        return metric.set_params(**{k: getattr(self, k) for k, default in unset.items() if own.get(k, ...) == default})

    def _folds(self, groups: Any) -> list[Array]:
        """Without groups, a fold takes contiguous stretches of every class, even from a file sorted by class."""
        if self.calibration is None:
            return []
        n = len(self.codes_)
        folds = held_out_folds(n, groups, "kfold" if self.calibration == "auto" else self.calibration)
        if groups is not None:
            return folds
        turn = np.argsort(np.argsort(rank_in_class(self.codes_, np.arange(n)), kind="stable"))
        return [fold[turn] for fold in folds]

    def _hold_out(self, views: Views, folds: list[Array]) -> Iterator[tuple[Array, Array, Array]]:
        """For a fold at a time: the classes' support, the terms of strangeness and the classes of its rows."""
        done = 0
        for fold in folds:
            if self.calibration == "auto" and done >= _ENOUGH_HELD_OUT:
                return
            rows = np.flatnonzero(fold & np.isin(self.codes_, self.codes_[~fold]))
            rows = rows[evenly_spaced(len(rows), MOST_HELD_OUT)]
            # Without this fold there may be one class left, or no row of some view; the other folds then serve.
            with suppress(InputError):
                metric, seen = self.metric_.settled(), views[~fold]
                metric.fit(seen, self.codes_[~fold])
                gallery = np.asarray(metric.transform(seen)) if self._votes else np.empty((0, 0))
                known, terms = self._judge(metric, gallery, self.codes_[~fold], views[rows])
                support = np.zeros((len(rows), len(self.classes_)))
                support[:, metric.classes_] = known
                done += len(rows)
                yield support, terms, self.codes_[rows]

    @property
    def _votes(self) -> bool:
        return self.n_neighbors is not None or not isinstance(self.metric_, KernelRidgeMetric)

    def _assess(self, X: Any) -> tuple[Array, Array]:
        views = self._new_views(X)
        return self._judge(self.metric_, self.embedding_, self.codes_, views)

    def _judge(self, metric: MetricLearner, gallery: Array, codes: Array, views: Views) -> tuple[Array, Array]:
        """The support for each of the metric's classes, and distances that say how strange each row is."""
        in_views = []
        if isinstance(metric, KernelRidgeMetric):
            embedding, remoteness = metric.transform_with_distance(views)
            in_views = [np.sqrt(remoteness)]
        else:
            embedding = np.asarray(metric.transform(views))
        if self._votes:
            distances, found = nearest(gallery, embedding, self.n_neighbors or self.usual_neighbours)
            support = vote_shares(np.searchsorted(metric.classes_, codes[found]), len(metric.classes_))
            # To compare between fits: fewer neighbours among fewer rows, in units of the embedding's spread.
            count = max(1, round(distances.shape[1] * len(gallery) / len(self.codes_)))
            in_embedding = distances[:, :count].mean(1) / (np.sqrt(gallery.var(0).sum()) or 1.0)
        else:
            support = embedding
            in_embedding = np.linalg.norm(embedding - np.eye(embedding.shape[1])[embedding.argmax(1)], axis=1)
        return support, np.column_stack([in_embedding, *in_views])


def _strangeness(terms: Array, weights: Array) -> Array:
    # Rounded, so that a row ties with its held-out duplicates in whatever batch it comes.
    return terms.round(5) @ weights
