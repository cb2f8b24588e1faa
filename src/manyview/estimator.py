"""What every estimator shares: its input is validated here and nowhere else."""

from collections.abc import Mapping
from inspect import signature
from typing import Any, ClassVar

import numpy as np

from manyview.core.blocks import as_frame, is_frame
from manyview.core.inputs import Schema, as_views, is_one_row, is_table
from manyview.core.rows import Rows
from manyview.core.stored import Added, drop_caches, shared_state
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError, listing
from manyview.options.tables import TableOptions


@shared_state(
    table_views_=Added(object, None),
    schema_=Schema,
    view_names_=[str],
    n_features_in_=int,
    frame_columns_=Added(([str], None), None),
)
class MultiViewEstimator:
    """An estimator that takes any form of X. Subclasses have a `views` parameter.

    After a fit on a frame or on dicts, `table_views_` turns such tables into views, as a `Model` would.
    """

    views: Mapping[str, Any] | None
    # Whether a category may come as one code, and not as one feature per value.
    takes_category_codes: ClassVar[bool] = False

    @property
    def changed_settings(self) -> dict[str, Any]:
        """The constructor's arguments that are not at their defaults."""
        defaults = {name: parameter.default for name, parameter in sorted(signature(type(self)).parameters.items())}
        return {name: getattr(self, name) for name in defaults if repr(getattr(self, name)) != repr(defaults[name])}

    @property
    def judges_cells(self) -> bool:
        """Whether a cell that cannot be read gets its row a verdict, though the row then has no view."""
        return any(check.certain for check in getattr(getattr(self, "scorer_", None), "checks", ()))

    def _view_columns(self) -> Mapping[str, Any] | None:
        """Return how one table is split into views."""
        return self.views

    @property
    def feature_names_in_(self) -> Array:
        """The columns of the training frame, or of all the training views. It exists only if each has a name."""
        self._check_fitted()
        names = self.frame_columns_
        if names is None:
            names = [name for view in self.view_names_ for name in self.schema_.columns.get(view, [])]
        if len(names) != self.n_features_in_:
            raise AttributeError("The training columns had no names, so there is no feature_names_in_.")
        return np.array(names, object)

    def _training_views(self, X: Any, min_rows: int = 2) -> Views:
        return self._training_rows(X, min_rows).views

    def _new_views(self, X: Any) -> Views:
        return self._new_rows(X).views

    def _training_rows(self, X: Any, min_rows: int = 2) -> Rows:
        """Validate X for `fit`, and remember its layout."""
        table_views, columns = None, as_frame(X, "The data").columns if is_frame(X) else None
        if is_table(X):
            from manyview.extract.tables import TableViews  # The readers are slow to import, and arrays need none.

            table_views, X = TableViews.of_frame(X, self._view_columns() or {}, self.takes_category_codes)
        views = _with_rows(X.views if isinstance(X, Rows) else as_views(X, self._view_columns()))
        if len(views) < min_rows:
            raise InputError(f"Fitting takes at least {min_rows} rows, but there is {len(views)} sample.")
        if empty := [name for v, name in enumerate(views.names) if not views.present[:, v].any()]:
            raise InputError(f"View {listing(empty)} is missing in every training row.")
        drop_caches(self)
        self.table_views_, self.schema_ = table_views, Schema.of(views)
        self.view_names_ = views.names
        self.frame_columns_ = None if columns is None else [name for name in columns if isinstance(name, str)]
        self.n_features_in_ = views.shape[1] if columns is None else len(columns)
        return _with_views(X, views)

    def _new_rows(self, X: Any) -> Rows:
        """Validate X against the fitted layout."""
        self._check_fitted()
        X = [X] if is_one_row(X) else X
        if self.table_views_ and self.table_views_.takes(X):
            X = Rows(*self.table_views_.read(X, TableOptions()))
        elif is_table(X) and not is_frame(X):
            X = self.schema_.views_of_rows(X)
        views = X.views if isinstance(X, Rows) else as_views(X, self._view_columns())
        rows = _with_views(X, self.schema_.conform(views, type(self).__name__))
        unread = list(rows.records.unread.values())
        _with_rows(rows.views, excused=np.any(unread, axis=0) if unread and self.judges_cells else False)
        return rows

    def _check_fitted(self) -> None:
        if not hasattr(self, "schema_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")


def classifies(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba")


def _with_views(X: Any, views: Views) -> Rows:
    return Rows(X.records, views) if isinstance(X, Rows) else Rows.of(views)


def _with_rows(views: Views, excused: Array | np.bool_ | bool = False) -> Views:
    if not len(views):
        raise InputError(f"There are no rows in view {listing(views.names)}.")
    if not (has_a_view := views.present.any(1) | excused).all():
        raise InputError(f"Row {np.argmin(has_a_view)} (counting from 0) has no view at all: every value is NaN.")
    return views
