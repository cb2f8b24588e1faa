"""What the learners that FISH-MML is compared with share: their input, their pairs and their optimiser."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse

from manyview.classify.base import MetricLearner, check_counts, stratified_sample
from manyview.classify.projector import Projector, oriented
from manyview.classify.scatter import Scatter, linear_maps, moments_of
from manyview.core.seeds import generator
from manyview.core.stored import shared_state
from manyview.core.types import Array
from manyview.core.views import Views

_MAX_RANK = 1024


@shared_state(projector_=Projector, components_="float[k, k]")
@dataclass(eq=False, repr=False, kw_only=True)
class MahalanobisLearner(MetricLearner):
    """Learns a square matrix `components_`, L, on each view's leading `n_axes` principal components, side by side.

    The Mahalanobis matrix on those components is L' L. A subclass supplies `_learn`, which sees up to `max_rows` rows.
    """

    _shared_doc = """
    It works on each view's leading principal components, side by side:

    - `n_axes`: how many components to keep per view.
    - `max_rows`: how many training rows to learn from. More are sampled, class by class.
    - `random_state`: a seed, for a fit that can be repeated.
    - `components_`: after `fit`, the square matrix L. The Mahalanobis matrix on those components is L' L.
    """

    n_axes: int = 50
    max_rows: int = 2000
    views: Mapping[str, Any] | None = None
    scaling: str = "auto"
    random_state: Any = None

    @abstractmethod
    def _learn(self, points: Array, codes: Array, rng: np.random.Generator) -> Array:
        """L, from centred points."""

    def _fit(self, views: Views, codes: Array) -> None:
        check_counts(n_axes=self.n_axes, max_rows=self.max_rows)
        maps = linear_maps(views, codes, self.scaling, max(_MAX_RANK, self.n_axes))
        scatter = Scatter.of(moments_of(maps, views, codes, len(self.classes_)), self.scaling == "auto", self.n_axes)
        self.projector_ = Projector(maps, scatter, oriented(scatter, [np.eye(rank) for rank in scatter.ranks]))
        self.n_features_out_ = sum(scatter.ranks)
        if self.n_features_out_:
            rng = generator(self.random_state)
            rows = stratified_sample(codes, max(self.max_rows, 2 * len(self.classes_)), rng)
            points = self.projector_(views[rows])
            # Margins and ridges are then relative to the data's spread.
            spread = np.sqrt(points.var(0).sum()) or 1.0
            self.components_ = self._learn((points - points.mean(0)) / spread, codes[rows], rng) / spread

    def transform(self, X: Any) -> Array:
        views = self._new_views(X)
        return self.projector_(views) @ self.components_.T


def sample_pairs(codes: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Pairs of different rows in random order, about half within a class: the two rows, and whether they share it."""
    sizes, by_class = np.bincount(codes), np.argsort(codes, kind="stable")
    first = rng.integers(len(codes), size=count)
    start, size = (np.cumsum(sizes) - sizes)[codes[first]], sizes[codes[first]]
    # In `by_class` a row's class is one run, and the other classes are the rest, going round from its end.
    place = np.argsort(by_class)[first] - start
    within = start + (place + 1 + rng.integers(np.maximum(size - 1, 1))) % size
    across = (start + size + rng.integers(len(codes) - size)) % len(codes)
    similar = (np.arange(count) % 2 == 0) & (size > 1)
    return first, by_class[np.where(similar, within, across)], similar


def distance_gradient(points: Array, embedding: Array, first: Array, second: Array, slopes: Array) -> Array:
    """The gradient in L of the sum of `slopes` times the pairs' squared distances, where embedding = points L'."""
    weights = sparse.csr_array((slopes, (first, second)), shape=(len(points), len(points)))
    weights = weights + weights.T
    return 2 * (weights.sum(axis=1)[:, None] * embedding - weights @ embedding).T @ points


def descend(loss: Callable[[Array], tuple[float, Array]], start: Array, max_iter: int) -> tuple[Array, int]:
    """Minimise a function that returns its value and gradient; return the minimum's place and the steps taken."""
    check_counts(max_iter=max_iter)
    result = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": max_iter, "maxcor": 5})
    return result.x, max(1, result.nit)
