"""Run estimators that know nothing of views, such as scikit-learn's and PyOD's."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from manyview.core import blocks as ops
from manyview.core.scaling import Scaler
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.estimator import MultiViewEstimator


class Scaled(BaseEstimator):
    """An estimator on views that are each scaled from the training rows. With "none" it gets them as they are."""

    multi_view = True

    def __init__(self, estimator: Any, scaling: str = "auto"):
        self.estimator = estimator
        self.scaling = scaling

    def fit(self, X: Views, y: Any = None, groups: Any = None) -> Self:
        """Fit `estimator` in place; the benchmark hands each fit its own copy."""
        self.scalers_ = {name: Scaler(block, self.scaling) for name, block in X.blocks.items()}
        more = {"groups": groups} if groups is not None and has_fit_parameter(self.estimator, "groups") else {}
        self.estimator.fit(self._prepared(X), *([] if y is None else [y]), **more)
        return self

    def anomaly_score(self, X: Views) -> Array:
        return anomaly_scores(self.estimator, self._prepared(X))

    def predict(self, X: Views) -> Array:
        return self.estimator.predict(self._prepared(X))

    @property
    def threshold_(self) -> float | None:
        return threshold_of(self.estimator)

    def _prepared(self, views: Views) -> Any:
        if self.scaling == "none":
            return views
        blocks = {}
        for (name, block), present in zip(views.blocks.items(), views.present.T, strict=True):
            scaled = self.scalers_[name].transform(block[present], np.float64).reshape(present.sum(), *block.shape[1:])
            blocks[name] = Views.trusted({name: scaled}, {}).spread(present)[name]
        return Views.trusted(blocks, views.columns, views.named)


class Concatenated(Scaled):
    """An estimator on one dense table: the scaled views side by side, with empty cells and missing views filled."""

    def _prepared(self, views: Views) -> Any:
        return np.hstack([ops.dense(own.transform(views[name], np.float64)) for name, own in self.scalers_.items()])


def takes_views(estimator: Any) -> bool:
    """Whether it, or an estimator inside it, is manyview's, has `anomaly_score` or says `multi_view = True`."""
    return any(
        isinstance(part, MultiViewEstimator) or getattr(part, "multi_view", hasattr(part, "anomaly_score"))
        for part in [estimator, *parameters_of(estimator).values()]
    )


def parameters_of(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def anomaly_scores(fitted: Any, X: Any) -> Array:
    """Higher is more anomalous, whichever way the estimator's library counts."""
    if hasattr(fitted, "anomaly_score"):
        return np.asarray(fitted.anomaly_score(X), float)
    if hasattr(_last_step(fitted), "decision_scores_"):  # PyOD, whose sign is the opposite of scikit-learn's
        return np.asarray(fitted.decision_function(X), float)
    for name in ("score_samples", "decision_function"):
        if hasattr(fitted, name):
            return -np.asarray(getattr(fitted, name)(X), float)
    raise InputError(f"{type(fitted).__name__} has no anomaly_score, score_samples or decision_function for new rows.")


def training_scores(fitted: Any) -> Array | None:
    """The scores that a detector gave its own training rows, if it keeps them. There no row is its own neighbour."""
    detector = _last_step(fitted.estimator if isinstance(fitted, Scaled) else fitted)
    for name, sign in [("decision_scores_", 1), ("negative_outlier_factor_", -1)]:
        if hasattr(detector, name):
            return sign * np.asarray(getattr(detector, name), float)
    return None


def threshold_of(fitted: Any) -> float | None:
    """The anomaly score above which the estimator raises an alarm, if it has one."""
    detector = _last_step(fitted)
    if hasattr(detector, "threshold_"):
        return detector.threshold_
    if hasattr(detector, "offset_") and hasattr(detector, "score_samples"):
        return -float(np.ravel(detector.offset_)[0])
    return None


def _last_step(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator
