"""Turn the codes of categories into numbers between which distance means something."""

import numpy as np

from manyview.classify.moments import class_sums
from manyview.core import blocks as ops
from manyview.core.splitter import group_codes
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views

_MOST_INDICATORS = 16
_MOST_WITHOUT_SHARES = 2
_PARTS = 10
# Among this many rows of a value, one row's class hardly shows in the shares.
_COMMON_ROWS = 50
# A value's class shares are shrunk as if it also had this many rows of the usual mix.
_PRIOR_ROWS = 2.0


@stored("classify.categories", tables={str: {int: "float[_, _]"}})
class Categories:
    """Gives a category indicators of its commonest values and, if it has over two, each value's class shares.

    `tables` has, by view and column, a row of features for each code. The last row is for a new value.
    """

    def __init__(self) -> None:
        self.tables: dict[str, dict[int, Array]] = {}

    def fit_transform(self, views: Views, classes: Array, groups: Array | None, rng: np.random.Generator) -> Views:
        """Learn the tables. A training row's shares come from other rows and groups, lest they give its class away."""
        units = np.arange(len(views)) if groups is None else group_codes(groups, len(views))
        features: dict[str, dict[int, Array]] = {}
        for view, fields in views.fields.items():
            for field in (field for field in fields if field.kind == "category"):
                parts = rng.permutation(units.max() + 1)[units] % _PARTS
                codes, count = _codes(views, view, field.start, len(field.values)), len(field.values) + 1
                table = self.tables.setdefault(view, {})[field.start] = _table(codes, classes, count, codes >= 0)
                own = features.setdefault(view, {})[field.start] = _looked_up(table, codes)
                telling = (groups is not None) | (np.bincount(codes + 1)[codes + 1] < _COMMON_ROWS)
                for part in np.unique(parts[telling]):
                    rows = telling & (parts == part)
                    others = _table(codes, classes, count, (codes >= 0) & (parts != part))
                    own[rows] = _looked_up(others, codes[rows])
        return _replaced(views, features)

    def transform(self, views: Views) -> Views:
        features = {
            view: {j: _looked_up(table, _codes(views, view, j, len(table) - 1)) for j, table in tables.items()}
            for view, tables in self.tables.items()
        }
        return _replaced(views, features)


def _codes(views: Views, view: str, column: int, new: int) -> Array:
    """One column's codes as whole numbers, with -1 for a gap."""
    return np.nan_to_num(ops.dense(views[view][:, [column]])[:, 0], nan=-1).clip(-1, new).astype(int)


def _table(codes: Array, classes: Array, count: int, counted: Array) -> Array:
    commonest = np.argsort(-np.bincount(codes[codes >= 0], minlength=count)[:-1], kind="stable")[:_MOST_INDICATORS]
    indicators = np.arange(count)[:, None] == commonest
    if count <= _MOST_WITHOUT_SHARES + 1 and commonest.size:
        return indicators.astype(np.float32)
    priors = np.bincount(classes) / len(classes)
    rows = class_sums(np.eye(len(priors))[classes[counted]], codes[counted], count) + _PRIOR_ROWS * priors
    return np.hstack([indicators, rows / rows.sum(1, keepdims=True)], dtype=np.float32)


def _looked_up(table: Array, codes: Array) -> Array:
    return np.where(codes[:, None] < 0, np.float32(np.nan), table[codes])


def _replaced(views: Views, features: dict[str, dict[int, Array]]) -> Views:
    if not features:
        return views
    blocks = dict(views.blocks)
    for view, columns in features.items():
        blocks[view] = np.hstack([np.delete(ops.dense(blocks[view]), list(columns), axis=1), *columns.values()])
    return Views.trusted(blocks, {view: names for view, names in views.columns.items() if view not in features})
