"""A random forest, for tables of a few thousand rows. It does as well as boosting there, at a fraction of the cost."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from manyview.classify.trees import table_of
from manyview.core import blocks as ops
from manyview.core.stored import stored
from manyview.core.threads import in_threads
from manyview.core.trees import TreeWalker
from manyview.core.types import Array
from manyview.core.views import Views

# With more rows, boosting is both better and faster.
MOST_FOREST_ROWS = 4000
_TREES = 60
# Each tree goes without one of this many parts of the rows.
_PARTS = 4
_SHARE_OF_COLUMNS = 0.7
_MOST_TRIED = 32
# Added to each class's share of the votes, so that the trees alone rule no class out.
_LEAST_SHARE = 0.01


@stored(
    "classify.forest",
    views=[str],
    roots="int[_]",
    columns="int[nodes]",
    cuts="float[nodes]",
    gaps_go_second="bool[nodes]",
    children="int[nodes, 2]",
    shares="block[nodes, _]",
    depth=int,
)
class Forest:
    """Fully grown trees, kept as arrays for a `TreeWalker`. `shares` has each leaf's shares of the classes."""

    def __init__(self, views: list[str]):
        self.views = views

    def fit_held_out(
        self, views: Views, codes: Array, weights: Array | None, stretches: Array, rng: np.random.Generator
    ) -> Array:
        """Fit, and return each row's log-probabilities by the trees that did not see its stretch."""
        from sklearn.tree import DecisionTreeClassifier

        table = table_of(views, self.views)
        # scikit-learn's trees work in single precision, which would merge close values but keeps their ranks.
        levels = [np.unique(column[~np.isnan(column)]) for column in table.T]
        ranks = np.where(np.isnan(table), -1, np.transpose([*map(np.searchsorted, levels, table.T)]))
        ranks = np.ascontiguousarray(ranks, np.float32)
        options = {
            "criterion": "entropy",
            "max_features": int(np.clip(round(_SHARE_OF_COLUMNS * len(levels)), 1, _MOST_TRIED)),
            "min_weight_fraction_leaf": 1 / len(table),  # A light row gets no leaf of its own.
        }

        def one_round(seed: int) -> tuple[list[Any], Array]:
            """Return a tree without each part, and every row's votes from the one that did not see it."""
            random, trees, votes = np.random.RandomState(seed), [], np.empty((len(table), codes.max() + 1))
            parts = random.permutation(stretches.max() + 1)[stretches] % _PARTS
            with config_context(skip_parameter_validation=True):
                for unseen in parts == np.arange(_PARTS)[:, None]:
                    seen = ~unseen * (1.0 if weights is None else weights)
                    tree = DecisionTreeClassifier(**options, random_state=random).fit(ranks, codes, seen, False).tree_
                    votes[unseen] = tree.predict(ranks[unseen])
                    trees.append(tree)
            return trees, votes

        rounds = in_threads(one_round, rng.integers(2**31, size=_TREES // _PARTS))
        trees = [tree for own, _ in rounds for tree in own]

        def joined(name: str) -> Array:
            return np.concatenate([getattr(tree, name) for tree in trees])

        sizes = [tree.node_count for tree in trees]
        self.roots, self.depth = np.cumsum([0, *sizes[:-1]]), max(int(tree.max_depth) for tree in trees)
        self.columns, self.cuts = joined("feature").clip(-1).astype(np.int32), joined("threshold")
        children = np.column_stack([joined("children_left"), joined("children_right")]).clip(0)
        self.children = (children + self.roots.repeat(sizes)[:, None]).astype(np.int32)
        self.shares = sparse.csr_array(joined("value")[:, 0] * (self.columns < 0)[:, None], dtype=np.float32)
        for column, values in enumerate(levels):
            if (own := self.columns == column).any():
                self.cuts[own] = np.interp(self.cuts[own], np.arange(len(values)), values, left=-np.inf)
        # Gaps rank lowest. In a column that had none, they go with the most rows.
        first, second = joined("n_node_samples")[self.children.T]
        self.gaps_go_second = (second > first) & (ranks.min(0) >= 0)[self.columns]
        return np.log(np.mean([votes for _, votes in rounds], axis=0) + _LEAST_SHARE)

    def log_probabilities(self, views: Views) -> Array:
        """Rows x classes, but for a constant per row."""
        chunks = ops.row_chunks(len(views), len(self.roots), cells=2**16)
        return np.log(
            np.concatenate([self._votes(table_of(views[rows], self.views)) for rows in chunks]) + _LEAST_SHARE
        )

    def _votes(self, table: Array) -> Array:
        leaves = self._walker.leaves(table)
        return self.shares[leaves.ravel()].toarray().reshape(*leaves.shape, -1).mean(1, dtype=float)

    @cached_property
    def _walker(self) -> TreeWalker:
        return TreeWalker(self.roots, self.columns, self.cuts, self.children, self.depth, self.gaps_go_second)
