"""Classification under a learned metric, with calibrated probabilities and a test for "none of these"."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin, TransformerMixin, clone

from manyview.classify.base import MetricLearner, as_labels, check_counts, encode_classes, rank_in_class
from manyview.classify.categories import Categories
from manyview.classify.forest import MOST_FOREST_ROWS, Forest
from manyview.classify.maps import compact
from manyview.classify.neighbours import nearest, vote_shares
from manyview.classify.probabilities import Link
from manyview.classify.ridge import KernelRidgeMetric
from manyview.classify.trees import Trees, tabular_views
from manyview.classify.weights import checked_weights, split_weights
from manyview.core.calibration import MOST_HELD_OUT, Calibrator, evenly_spaced
from manyview.core.fingerprints import row_fingerprints
from manyview.core.seeds import generator
from manyview.core.splitter import group_codes, held_out_folds, stretches, without_copies
from manyview.core.stored import ABSENT, Added, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.scikit_learn import ScikitEstimator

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
    categories_=Added((Categories, None), None),
    trees_=Added((Trees, Forest, None), None),
    class_factors_=Added(("float[_]", None), None),
    row_weights_=Added(("float[n]", None), None),
    rows_=Added(("int[n]", None), None),
)
@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, TransformerMixin, ScikitEstimator):
    """Learns classes from labelled samples. It gives calibrated probabilities, and a test for "none of these".

        classifier = Classifier().fit(train, labels)
        classifier.predict(new), classifier.predict_proba(new), classifier.p_values(new)

    - `metric`: the learner of distances, such as `FishMML()`. By default, `KernelRidgeMetric()`.
    - `n_neighbors`: how many of the nearest training rows vote. By default five, but under `KernelRidgeMetric` none do:
      its estimates of the classes decide.
    - `class_weight`: a dict of class to weight, or "balanced" to make every class count the same. A class's odds are
      multiplied by its weight.
    - `trees`: whether decision trees may join those estimates, on a table of up to 100 columns and from 300 rows.
      Held-out rows decide how much they count. Without them, the embedding alone decides.
    - `views`: splits one table into views, as a dict of name to column names, globs or positions.
    - `scaling`: how each view is scaled: "auto", "standard", "unit", "minmax" or "none".
    - `calibration`: which rows are held out to calibrate probabilities and p-values. "auto" takes one fifth after
      another until it has 500 rows, "kfold" all five, "holdout" one, and None gives no p-values.
    - `random_state`: a seed, for a fit that can be repeated.

    The metric gets `views`, `scaling` and `random_state` unless it has its own. After `fit`:

    - `classes_`: the sorted classes, in the order of `predict_proba`'s columns.
    - `metric_`: the fitted metric.
    - `embedding_`, `codes_`: each training row's place under the metric, and its position in `classes_`.
    - `view_names_`, `n_features_in_`, `feature_names_in_`: the training views' names, and the columns' count and names.
    """

    takes_category_codes = True
    usual_neighbours = 5

    metric: MetricLearner | None = None
    n_neighbors: int | None = None
    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None
    trees: bool = True
    views: Mapping[str, Any] | None = None
    scaling: str = "auto"
    calibration: str | None = "auto"
    random_state: Any = None

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Learn from samples and their classes.

        Rows of one of the `groups` are held out together for calibration. `sample_weight` says how much each row
        counts, beside the others; a row of weight 0 is left out.
        """
        self.metric_ = self._unfitted_metric()
        views, groups = self._weighted_rows(self._training_views(X), y, groups, sample_weight)
        rng = generator(self.random_state)
        self.categories_: Categories | None = Categories()
        given, views = views, self.categories_.fit_transform(views, self.codes_, groups, rng)
        tabular = tabular_views(given, views, len(self.classes_)) if self.trees and not self._votes else []
        views = Views.trusted({k: compact(v) if v.ndim == 2 else v for k, v in views.blocks.items()}, views.columns)
        folds, stretch = self._folds(groups)
        without_folds = self._fit_metric(views, folds)
        forest = Forest(tabular) if tabular and len(views) <= MOST_FOREST_ROWS else None
        boosted = [] if forest else tabular
        self.link_ = Link()
        self.calibrator_: Calibrator | None = None
        held_out = self._hold_out(views, folds, without_folds, boosted, rng) if self.calibration or tabular else []
        if parts := [np.concatenate(part) for part in zip(*held_out, strict=True)]:
            rows, support, from_trees, terms = parts
            if forest:
                from_trees = forest.fit_held_out(views, self.codes_, self.row_weights_, stretch, rng)[rows]
            weights = np.ones(len(rows)) if self.row_weights_ is None else self.row_weights_[rows]
            self.link_ = Link.fitted(support, from_trees, self.codes_[rows], weights)
            self.term_weights_ = _TERM_WEIGHTS[: terms.shape[1]] / np.maximum(terms.std(0), 1e-3)
            self.calibrator_ = Calibrator(_strangeness(terms, self.term_weights_)) if self.calibration else None
        self.trees_: Forest | Trees | None = None
        if self.link_.tree_power:
            self.trees_ = forest or Trees(views, boosted, self.codes_, self.row_weights_, rng)
        return self

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Return samples x classes, in the order of `classes_`."""
        return self._assess(X)[0]

    def p_values(self, X: Any) -> Array:
        """Small where a sample is of no known class, and about uniform on unseen samples of the known ones."""
        _, p_values = self.proba_and_p_values(X)
        if self.calibrator_ is None:
            raise InputError("p_values takes held-out rows: fit with calibration on, and several rows per class.")
        return p_values

    def proba_and_p_values(self, X: Any) -> tuple[Array, Array]:
        """`predict_proba` and `p_values` for the cost of one. Without calibration the p-values are NaN."""
        probabilities, terms = self._assess(X)
        if self.calibrator_ is None:
            return probabilities, np.full(len(probabilities), np.nan)
        return probabilities, self.calibrator_.p_values(_strangeness(terms, self.term_weights_))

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
        rows = rows if self.rows_ is None else self.rows_[rows]
        return (distances, rows) if return_distance else rows

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        self._check_fitted()
        return self.metric_.get_feature_names_out()

    def _view_columns(self) -> Mapping[str, Any] | None:
        return self.metric_.views

    def _new_views(self, X: Any) -> Views:
        views = super()._new_views(X)
        return self.categories_.transform(views) if self.categories_ else views

    def _unfitted_metric(self) -> MetricLearner:
        if not isinstance(self.metric, MetricLearner | None):
            raise InputError(f"metric must be one of manyview's learners, such as FishMML(), not {self.metric!r}.")
        if self.n_neighbors is not None:
            check_counts(n_neighbors=self.n_neighbors)
        metric = KernelRidgeMetric() if self.metric is None else clone(self.metric)
        own = metric.get_params()
        unset = {"views": None, "scaling": "auto", "random_state": None}
        return metric.set_params(**{k: getattr(self, k) for k, default in unset.items() if own.get(k, ...) == default})

    def _weighted_rows(self, views: Views, y: Any, groups: Any, sample_weight: Any) -> tuple[Views, Array | None]:
        """Learn the classes and weights, and return the views and groups of the rows that have any weight."""
        labels, weights = as_labels(y, len(views)), checked_weights(sample_weight, len(views))
        groups = None if groups is None or self.calibration is None else group_codes(groups, len(views))
        self.rows_ = None if weights.all() else np.flatnonzero(weights)
        if (rows := self.rows_) is not None:
            views, labels, weights = views[rows], labels[rows], weights[rows]
            groups = None if groups is None else groups[rows]
        if groups is None and self.calibration and without_copies(views) is not None:
            groups = row_fingerprints(views)  # A held-out row's copies would give its class away.
        self.classes_, self.codes_ = encode_classes(labels, len(views))
        self.class_factors_: Array | None
        self.class_factors_, self.row_weights_ = split_weights(weights, self.class_weight, self.classes_, self.codes_)
        return views, groups

    def _folds(self, groups: Array | None) -> tuple[list[Array], Array]:
        """The folds' masks, and each row's stretch.

        Without groups, a stretch is a contiguous part of every class, even in a file sorted by class.
        """
        n = len(self.codes_)
        folds = held_out_folds(n, groups, "kfold" if self.calibration in ("auto", None) else str(self.calibration))
        if groups is not None:
            return folds, stretches(n, groups)
        turn = np.argsort(np.argsort(rank_in_class(self.codes_, np.arange(n)), kind="stable"))
        return [fold[turn] for fold in folds], stretches(n)[turn]

    def _fit_metric(self, views: Views, folds: list[Array]) -> Iterable[MetricLearner]:
        """Fit on all rows. Return copies that each did not see one of the first folds, if they come at little cost."""
        if not isinstance(self.metric_, KernelRidgeMetric):
            self.embedding_ = np.asarray(self.metric_.fit_transform(views, self.codes_))
            return []
        embed, without_folds = self.metric_.fit_weighted(views, self.codes_, self.row_weights_, folds)
        self.embedding_ = embed()
        return without_folds

    def _hold_out(
        self,
        views: Views,
        folds: list[Array],
        without_folds: Iterable[MetricLearner],
        boosted: list[str],
        rng: np.random.Generator,
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For one fold after another: its rows, their support, the trees' log-probabilities and the strangeness terms.

        `without_folds` are metrics already fitted without the first folds. Boosted trees see the views in `boosted`.
        """
        done, ready = 0, iter(without_folds)
        for fold in folds:
            if self.calibration in ("auto", None) and done >= _ENOUGH_HELD_OUT:
                return
            seen, codes = views[~fold], self.codes_[~fold]
            weights = None if self.row_weights_ is None else self.row_weights_[~fold]
            rows = np.flatnonzero(fold & np.isin(self.codes_, codes))
            rows = rows[evenly_spaced(len(rows), MOST_HELD_OUT)]
            # Without this fold there may be one class left, or no row of some view; the other folds then serve.
            with suppress(InputError):
                metric = next(ready, None) or _fitted(self.metric_.settled(), seen, codes, weights)
                gallery = np.asarray(metric.transform(seen)) if self._votes else np.empty((0, 0))
                known, terms = self._judge(metric, gallery, codes, weights, views[rows])
                support, from_trees = np.zeros((2, len(rows), len(self.classes_)))
                support[:, metric.classes_] = known
                if boosted and len(classes := np.unique(codes)) > 1:
                    from_trees[:] = -np.log(len(codes))
                    from_trees[:, classes] = Trees(seen, boosted, codes, weights, rng).log_probabilities(views[rows])
                done += len(rows)
                yield rows, support, from_trees, terms

    @property
    def _votes(self) -> bool:
        return self.n_neighbors is not None or not isinstance(self.metric_, KernelRidgeMetric)

    def _assess(self, X: Any) -> tuple[Array, Array]:
        """The classes' probabilities, and the terms of strangeness."""
        views = self._new_views(X)
        support, terms = self._judge(self.metric_, self.embedding_, self.codes_, self.row_weights_, views)
        logits = self.link_.logits(support, self.trees_.log_probabilities(views) if self.trees_ else np.zeros(1))
        if self.class_factors_ is not None:
            with np.errstate(divide="ignore"):
                logits += np.log(self.class_factors_)
        return special.softmax(logits, axis=1), terms

    def _judge(
        self, metric: MetricLearner, gallery: Array, codes: Array, weights: Array | None, views: Views
    ) -> tuple[Array, Array]:
        """The support for each of the metric's classes, and distances that say how strange each row is."""
        in_views = []
        if isinstance(metric, KernelRidgeMetric):
            embedding, remoteness = metric.transform_with_distance(views)
            in_views = [np.sqrt(remoteness)]
        else:
            embedding = np.asarray(metric.transform(views))
        if self._votes:
            distances, found = nearest(gallery, embedding, self.n_neighbors or self.usual_neighbours)
            votes = 1.0 if weights is None else weights[found]
            support = vote_shares(np.searchsorted(metric.classes_, codes[found]), len(metric.classes_), votes)
            # To compare between fits: fewer neighbours among fewer rows, in units of the embedding's spread.
            count = max(1, round(distances.shape[1] * len(gallery) / len(self.codes_)))
            in_embedding = distances[:, :count].mean(1) / (np.sqrt(gallery.var(0).sum()) or 1.0)
        else:
            support = embedding
            in_embedding = np.linalg.norm(embedding - np.eye(embedding.shape[1])[embedding.argmax(1)], axis=1)
        return support, np.column_stack([in_embedding, *in_views])


def _fitted(metric: MetricLearner, views: Views, codes: Array, weights: Array | None) -> MetricLearner:
    if isinstance(metric, KernelRidgeMetric):
        metric.fit_weighted(views, codes, weights)
        return metric
    return metric.fit(views, codes)


def _strangeness(terms: Array, weights: Array) -> Array:
    # Rounded, so that a row ties with its held-out duplicates in whatever batch it comes.
    return terms.round(5) @ weights
