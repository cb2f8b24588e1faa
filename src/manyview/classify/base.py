"""The metric learners' common interface."""

from abc import ABC, abstractmethod
from datetime import date
from inspect import cleandoc
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import column_or_1d

from manyview.core import blocks as ops
from manyview.core.checks import check_count
from manyview.core.stored import shared_state
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.scikit_learn import ScikitEstimator

# The widest row that a learner makes on the way from a narrow one, such as a row of kernel values.
_WORKING_WIDTH = 1024


@shared_state(classes_="any[classes]", n_features_out_=int)
class MetricLearner(TransformerMixin, ScikitEstimator, ABC):
    """A map to a space where Euclidean distance is the learned metric. A subclass supplies `_fit` and `transform`.

    A base class's `_shared_doc` is added to the docstring of each learner under it.
    """

    _shared_doc = """
    Every learner also takes, and has after `fit`:

    - `views`: splits one table into views, as a dict of name to column names, globs or positions.
    - `scaling`: how each view is scaled: "auto", "standard", "unit", "minmax" or "none".
    - `classes_`: the sorted classes.
    - `n_features_out_`: how many columns `transform` returns.
    - `view_names_`, `n_features_in_`, `feature_names_in_`: the training views' names, and the columns' count and names.
    """

    n_features_out_: int

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        parts = [cls.__doc__, *(vars(base).get("_shared_doc") for base in cls.__mro__[1:])]
        cls.__doc__ = "\n\n".join(cleandoc(part) for part in parts if part)

    @abstractmethod
    def _fit(self, views: Views, codes: Array) -> None:
        """Learn from rows and their classes, numbered from 0, and set `n_features_out_`."""

    @abstractmethod
    def transform(self, X: Any) -> Array:
        """Samples x components. A missing view is estimated from the others."""

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the metric from samples and their classes."""
        self._fit(*self._labelled(X, y))
        if not self.n_features_out_:
            raise InputError("Every column is constant, so there is no metric to learn.")
        return self

    def _labelled(self, X: Any, y: Any) -> tuple[Views, Array]:
        views = self._training_views(X)
        self.classes_, codes = encode_classes(y, len(views))
        return views, codes

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        self._check_fitted()
        return np.array([f"{type(self).__name__.lower()}{i}" for i in range(self.n_features_out_)], object)

    def settled(self) -> "MetricLearner":
        """An unfitted copy that keeps whatever settings this one searched for."""
        return clone(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def chunks(views: Views) -> list[slice]:
    """Slices of rows that are small enough to make dense, or to compare with landmarks."""
    return list(ops.row_chunks(len(views), max(views.shape[1], _WORKING_WIDTH)))


def as_labels(y: Any, n_rows: int) -> Array:
    """Check that y names a class for each row."""
    if y is None:
        raise InputError("Learning classes requires y to be passed, but the target y is None.")
    # NumPy would turn a NaN in a list of text into the label "nan".
    labels = column_or_1d(np.asarray(y, object if isinstance(y, list | tuple) else None), warn=True)
    if len(labels) != n_rows:
        raise InputError(f"There are {n_rows} rows but {len(labels)} labels.")
    if labels.dtype == object:
        if all(isinstance(label, str) for label in labels):
            return labels.astype(str) if isinstance(y, list | tuple) else labels
        if any(all(isinstance(label, kind) for label in labels) for kind in (bytes, date)):
            return labels
        if not all(isinstance(label, Real | np.bool_) for label in labels):
            raise InputError("Labels must be all text or all numbers, and none may be empty.")
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "Mm" and np.isnat(labels).any():
        raise InputError(f"The label of row {np.argmax(np.isnat(labels))} (counting from 0) is empty.")
    if labels.dtype.kind == "f":
        if not (finite := np.isfinite(labels)).all():
            raise InputError(f"The label of row {np.argmin(finite)} (counting from 0) is NaN or infinity.")
        if (labels % 1).any():
            raise InputError("Unknown label type: the labels are continuous, but they must name classes.")
    return labels


def encode_classes(y: Any, n_rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    classes, codes = np.unique(as_labels(y, n_rows), return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"It takes at least two classes, but every row is of the one class {str(classes[0])!r}.")
    return classes, codes


def rank_in_class(codes: Array, order: Array) -> Array:
    """Where each row stands in its class, from 0 to under 1, when the rows are taken in `order`."""
    sizes = np.bincount(codes)
    grouped = order[np.argsort(codes[order], kind="stable")]
    ranks = np.empty(len(codes))
    ranks[grouped] = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks / sizes[codes]


def stratified_sample(codes: Array, most: int, rng: np.random.Generator, power: float = 0.5) -> Array:
    """Up to `most` rows, sorted. A class has at least one, and a share like its size to `power`, to favour the rare."""
    if len(codes) <= most:
        return np.arange(len(codes))
    turn = rank_in_class(codes, rng.permutation(len(codes))) * np.bincount(codes)[codes] ** (1.0 - power)
    return np.sort(np.argsort(turn, kind="stable")[:most])


def check_counts(**counts: Any) -> None:
    for name, value in counts.items():
        check_count(name, value)
