"""Boosted trees, for tables whose classes turn on thresholds in a few columns. A smooth kernel blurs those."""

from functools import cached_property

import numpy as np
from scipy import special

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.stored import stored
from manyview.core.trees import TreeWalker
from manyview.core.types import Array
from manyview.core.views import Views

# Trees gain little from few rows, or from many columns that mean something only together, and cost much there.
_FEWEST_ROWS = 300
_FEWEST_ROWS_PER_CLASS = 50
_MOST_MEASUREMENTS = 100
_MOST_COLUMNS = 512
_MOST_CLASSES = 32


def tabular_views(views: Views, expanded: Views, n_classes: int) -> list[str]:
    """The views that trees should see: none, unless the data is a table of moderate width.

    `expanded` is `views` with each category turned into numbers.
    """
    names = [
        name
        for name, block in views.blocks.items()
        if block.ndim == 2
        and block.shape[1] <= _MOST_COLUMNS
        and not any(field.kind in ("text", "image", "sound") for field in views.fields.get(name, ()))
    ]
    if not names or len(views) < max(_FEWEST_ROWS, _FEWEST_ROWS_PER_CLASS * n_classes) or n_classes > _MOST_CLASSES:
        return []
    sample = table_of(views[evenly_spaced(len(views), _FEWEST_ROWS)], names)
    measurements = ((sample != 0) & (sample != 1) & ~np.isnan(sample)).any(0).sum()
    return names if measurements <= _MOST_MEASUREMENTS and expanded.select(names).shape[1] <= 2 * _MOST_COLUMNS else []


@stored(
    "classify.boosted-trees",
    views=[str],
    baseline="float[outputs]",
    roots="int[_, outputs]",
    columns="int[nodes]",
    thresholds="float[nodes]",
    gaps_go_left="bool[nodes]",
    children="int[nodes, 2]",
    values="float[nodes]",
    deepest=int,
)
class Trees:
    """scikit-learn's histogram boosting, kept as arrays so that a model file can hold it. A leaf's column is -1."""

    def __init__(self, views: Views, names: list[str], codes: Array, weights: Array | None, rng: np.random.Generator):
        from sklearn.ensemble import HistGradientBoostingClassifier

        table = table_of(views, names)
        table[:, np.isnan(table).all(0)] = 0
        # Without the penalty, the steps for a rare class grow without bound.
        boosting = HistGradientBoostingClassifier(
            l2_regularization=1.0, early_stopping=False, random_state=int(rng.integers(2**31))
        ).fit(table, codes, weights)
        # scikit-learn has no public way to these trees. A test compares the predictions.
        trees = [tree.nodes for step in boosting._predictors for tree in step]
        sizes, nodes = [len(tree) for tree in trees], np.concatenate(trees)
        starts = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        self.views, self.baseline = names, boosting._baseline_prediction.ravel()
        self.deepest = int(nodes["depth"].max())
        self.roots = starts.reshape(-1, len(self.baseline))
        self.columns = np.where(nodes["is_leaf"], -1, nodes["feature_idx"]).astype(np.int32)
        self.thresholds, self.values = nodes["num_threshold"].copy(), nodes["value"].copy()
        self.gaps_go_left = nodes["missing_go_to_left"].astype(bool)
        self.children = (
            np.column_stack([nodes["right"], nodes["left"]]).astype(np.int32) + starts.repeat(sizes)[:, None]
        )

    def log_probabilities(self, views: Views) -> Array:
        """Rows x classes."""
        chunks = ops.row_chunks(len(views), self.roots.size, cells=2**16)
        sums = np.concatenate([self._sums(table_of(views[rows], self.views)) for rows in chunks])
        return special.log_softmax(sums if sums.shape[1] > 1 else np.column_stack([0 * sums, sums]), axis=1)

    def _sums(self, table: Array) -> Array:
        return self.baseline + self.values[self._walker.leaves(table)].reshape(len(table), *self.roots.shape).sum(1)

    @cached_property
    def _walker(self) -> TreeWalker:
        left_first = np.ascontiguousarray(self.children[:, ::-1])
        return TreeWalker(
            self.roots.ravel(), self.columns, self.thresholds, left_first, self.deepest, ~self.gaps_go_left
        )


def table_of(views: Views, names: list[str]) -> Array:
    """The named views side by side."""
    return np.hstack([ops.dense(views[name]) for name in names], dtype=np.float64)
