"""Fisher-HSIC multi-view metric learning (Zhang et al., 2018), linear and on kernels."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from manyview.classify.base import MetricLearner, as_labels, check_counts, stratified_sample
from manyview.classify.maps import LandmarkMap
from manyview.classify.moments import Moments
from manyview.classify.objective import maximise
from manyview.classify.projector import Projector, oriented
from manyview.classify.running_moments import RunningMoments
from manyview.classify.scatter import Maps, Scatter, linear_maps, moments_of, narrow_width
from manyview.core.checks import check_number
from manyview.core.scaling import Scaler
from manyview.core.seeds import generator
from manyview.core.stored import shared_state, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError, unknown

MOST_STREAMED_COLUMNS = 4096


@shared_state(objective_="float[_]", n_iter_=int, projector_=Projector)
class FishBase(MetricLearner):
    """Solves the objective from moments, and embeds with the result."""

    _shared_doc = """
    Every FISH-MML learner takes, and has after `fit`:

    - `max_iter`: the most sweeps over the views.
    - `tol`: the sweeps stop once the objective gains less than this share.
    - `objective_`: the objective at the start and after each sweep.
    - `n_iter_`: the sweeps that were made.
    """

    scaling: str
    max_iter: int
    tol: float

    def _solve(self, maps: Maps, moments: Moments, n_components: int | None, lambda1: float, lambda2: float) -> None:
        scatter = Scatter.of(moments, balance=self.scaling == "auto")
        count = n_components or max(1, len(self.classes_) - 1)
        bases, self.objective_ = maximise(scatter, count, lambda1, lambda2, self.max_iter, self.tol)
        self.n_iter_ = len(self.objective_) - 1
        self.projector_ = Projector(maps, scatter, oriented(scatter, bases))
        self.n_features_out_ = sum(self.projector_.widths)

    def _check_settings(self, n_components: int | None, lambda1: float, lambda2: float) -> None:
        check_counts(n_components=1 if n_components is None else n_components, max_iter=self.max_iter)
        check_number("lambda1", lambda1, -np.inf)
        check_number("lambda2", lambda2)

    def transform(self, X: Any) -> Array:
        """The projected views side by side. A missing view is estimated from the others."""
        views = self._new_views(X)
        return self.projector_(views)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        self._check_fitted()
        widths = zip(self.view_names_, self.projector_.widths, strict=True)
        return np.array([f"{name}_{i}" for name, width in widths for i in range(width)], object)


class LinearFish(FishBase):
    """Adds what only a linear map has: its matrices."""

    _shared_doc = """
    A linear one also has:

    - `max_rank`: the solution is exact for a view with at most this many columns or rows. A larger view is reduced to
      this many directions first.
    - `projections_`: each view's P, components x features.
    """

    @property
    def projections_(self) -> list[Array]:
        """Each view's P, components x features, with orthonormal rows. It acts on the scaled view."""
        self._check_fitted()
        return [to.weights.T for to in self.projector_.maps]

    def mahalanobis_matrix(self, view: str | int) -> Array:
        """P' P, features x features, for a view given by name or position."""
        projections = dict(enumerate(self.projections_)) | dict(zip(self.view_names_, self.projections_, strict=True))
        if view not in projections:
            raise unknown("view", view, self.view_names_)
        return projections[view].T @ projections[view]


@stored("classify.fish", stream_=(RunningMoments, None))
@dataclass(eq=False, repr=False)
class FishMML(LinearFish):
    """Learns one projection per view that separates the classes and makes the views agree (Zhang et al., 2018).

    With S_b and S_t a view's between-class and total scatter, the orthonormal projections P maximise

        sum_v tr(P_v S_b P_v') + lambda1 sum_v tr(P_v S_t P_v') + lambda2 sum_{v != w} HSIC(P_v X_v, P_w X_w)

    - `n_components`: the components per view. By default, one less than the number of classes.
    - `lambda1`: the weight of a view's total scatter. A negative one gives Fisher's classical trade-off.
    - `lambda2`: the weight of the dependence between the projected views.
    """

    n_components: int | None = None
    lambda1: float = 0.1
    lambda2: float = 0.01
    _: KW_ONLY
    max_iter: int = 30
    tol: float = 1e-8
    max_rank: int = 2048
    views: Mapping[str, Any] | None = None
    scaling: str = "auto"

    def _fit(self, views: Views, codes: Array) -> None:
        settings = self.n_components, self.lambda1, self.lambda2
        self._check_settings(*settings)
        check_counts(max_rank=self.max_rank)
        self.stream_: RunningMoments | None = None
        if views.shape[1] <= MOST_STREAMED_COLUMNS and max(views.widths) <= narrow_width(len(views), self.max_rank):
            self.stream_ = RunningMoments(views, self.scaling, len(self.classes_))
            self.stream_.add(views, codes)
            self._solve(self.stream_.scalers, self.stream_.moments, *settings)
        else:
            maps = linear_maps(views, codes, self.scaling, self.max_rank)
            self._solve(maps, moments_of(maps, views, codes, len(self.classes_)), *settings)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn from one more batch, which may bring new classes. The views may have 4,096 columns in all."""
        settings = self.n_components, self.lambda1, self.lambda2
        self._check_settings(*settings)
        first = not hasattr(self, "stream_")
        views = self._training_views(X, min_rows=1) if first else self._new_views(X)
        if views.shape[1] > MOST_STREAMED_COLUMNS:
            raise InputError(
                f"partial_fit takes up to {MOST_STREAMED_COLUMNS:,} columns in all, not {views.shape[1]:,}: use fit."
            )
        labels = as_labels(y, len(views))
        if first:
            self.classes_, self.stream_ = labels[:0], RunningMoments(views, self.scaling, 0)
        if self.stream_ is None:
            raise InputError("fit kept no covariances of views this wide: give every batch to partial_fit instead.")
        if (labels.dtype.kind in "biuf") != (self.classes_.dtype.kind in "biuf"):
            raise InputError("Labels must be all text or all numbers, in every batch.")
        classes = np.union1d(self.classes_, labels)
        self.stream_.moments.renumber(np.searchsorted(classes, self.classes_), len(classes))
        self.classes_ = classes
        self.stream_.add(views, np.searchsorted(classes, labels))
        self._solve(self.stream_.scalers, self.stream_.moments, *settings)
        return self


@stored("classify.kernel-fish")
@dataclass(eq=False, repr=False)
class KernelFishMML(FishBase):
    """`FishMML` on a Gaussian kernel map of each view, for classes that no linear map separates.

    - `n_components`: the components per view. By default, one less than the number of classes.
    - `lambda1`: the weight of a view's total scatter. A negative one gives Fisher's classical trade-off.
    - `lambda2`: the weight of the dependence between the projected views.
    - `bandwidth`: the kernel's width, in units of the view's mean squared distance.
    - `n_landmarks`: how many training rows span each kernel map. They are kept in the model.
    - `random_state`: a seed, for a fit that can be repeated.
    """

    n_components: int | None = None
    lambda1: float = -0.5
    lambda2: float = 0.01
    _: KW_ONLY
    bandwidth: float = 1.0
    n_landmarks: int = 300
    max_iter: int = 30
    tol: float = 1e-6
    views: Mapping[str, Any] | None = None
    scaling: str = "auto"
    random_state: Any = None

    def _fit(self, views: Views, codes: Array) -> None:
        settings = self.n_components, self.lambda1, self.lambda2
        self._check_settings(*settings)
        check_counts(n_landmarks=self.n_landmarks)
        check_number("bandwidth", self.bandwidth, least=1e-6)
        rng, maps = generator(self.random_state), []
        for block, present in zip(views.blocks.values(), views.present.T, strict=True):
            rows = np.flatnonzero(present)[stratified_sample(codes[present], self.n_landmarks, rng)]
            scaler = Scaler(block, self.scaling)
            maps.append(LandmarkMap.spanning(scaler, scaler.transform(block[rows], np.float64), self.bandwidth))
        self._solve(maps, moments_of(maps, views, codes, len(self.classes_)), *settings)
