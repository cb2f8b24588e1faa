"""Nearest neighbours under a learned metric."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone

from manyview.core.calibration import Calibrator, held_out_folds
from manyview.core.estimator import MultiViewEstimator
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.metric.base import MetricLearner, encode_classes
from manyview.metric.fish import FishMML
from manyview.metric.neighbours import nearest, vote_shares


@stored("metric")
class Classifier(ClassifierMixin, MultiViewEstimator):
    """Nearest neighbours under a learned metric."""

    def __init__(
        self,
        metric: MetricLearner | None = None,
        n_neighbors: int = 5,
        *,
        views: Mapping[str, Any] | None = None,
        scaling: str = "auto",
        calibration: str | None = "auto",
        random_state: Any = None,
    ):
        self.metric = metric
        self.n_neighbors = n_neighbors
        self.views = views
        self.scaling = scaling
        self.calibration = calibration
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        views = self._training_views(X)
        self.classes_, self.codes_ = encode_classes(y, len(views))
        self.metric_ = clone(self.metric or FishMML(scaling=self.scaling)).fit(views, self.codes_)
        self.embedding_ = self.metric_.transform(views)
        if self.calibration:
            scores = []
            for fold in held_out_folds(len(views), groups, self.calibration):
                metric = self.metric_.settled().fit(views[~fold], self.codes_[~fold])
                scores.append(nearest(metric.transform(views[~fold]), metric.transform(views[fold]), 1)[0][:, 0])
            self.calibrator_ = Calibrator(np.concatenate(scores))
        return self

    def transform(self, X: Any) -> Array:
        views = self._new_views(X)
        return self.metric_.transform(views)

    def kneighbors(self, X: Any, n_neighbors: int | None = None) -> tuple[Array, Array]:
        queries = self.transform(X)
        return nearest(self.embedding_, queries, n_neighbors or self.n_neighbors)

    def predict_proba(self, X: Any) -> Array:
        found = self.kneighbors(X)[1]
        return vote_shares(self.codes_[found], len(self.classes_))

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def p_values(self, X: Any) -> Array:
        return self.calibrator_.p_values(self.kneighbors(X, 1)[0][:, 0])
