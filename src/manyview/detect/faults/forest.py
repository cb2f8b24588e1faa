"""Extremely randomised trees that tell known faults from normal rows, kept as plain arrays."""

from functools import cached_property

import numpy as np

from manyview.core.stored import stored
from manyview.core.trees import TreeWalker
from manyview.core.types import Array

_ROWS_PER_TREE = 256
_SHARE_OF_COLUMNS = 0.4
_MOST_TRIED = 64


@stored(
    "detect.fault-forest",
    roots="int[_]",
    columns="int[n]",
    cuts="float[n]",
    children="int[n, 2]",
    votes="float[n]",
    kinds="int[n]",
    depth=int,
)
class Forest:
    """All trees' nodes in one table. A leaf is its own child, and `votes` for a fault of one of the `kinds`."""

    def fit_held_out(self, normal: Array, faults: Array, kinds: Array, trees: int, rng: np.random.Generator) -> Array:
        """Fit, and return each normal row's mean vote among the trees that did not see it."""
        from sklearn.tree import ExtraTreeClassifier  # Slow to import, and scoring does without it.

        tried = int(np.clip(round(_SHARE_OF_COLUMNS * normal.shape[1]), 1, _MOST_TRIED))
        unseen, self.depth = np.ones((len(normal), trees), bool), 0
        nodes: list[tuple[Array, ...]] = []
        for t in range(trees):
            rows = rng.permutation(len(normal))[: min(_ROWS_PER_TREE, len(normal) // 2)]
            some = rng.permutation(len(faults))[:_ROWS_PER_TREE]
            classes = np.r_[np.zeros(len(rows), int), 1 + kinds[some]]
            weights = np.r_[np.full(len(rows), 1 / len(rows)), np.full(len(some), 1 / len(some))]
            learner = ExtraTreeClassifier(max_features=tried, random_state=int(rng.integers(2**31)))
            tree = learner.fit(np.r_[normal[rows], faults[some]], classes, weights).tree_
            unseen[rows, t], self.depth = False, max(self.depth, int(tree.max_depth))
            own, first = np.arange(tree.node_count)[:, None], sum(len(part[0]) for part in nodes)
            children = np.column_stack([tree.children_left, tree.children_right])
            shares = tree.value[:, 0]
            kind = learner.classes_[1:][shares[:, 1:].argmax(1)] - 1
            links = first + np.where(children < 0, own, children)
            nodes.append((tree.feature.clip(0), tree.threshold, links, 1 - shares[:, 0] / shares.sum(1), kind))
        self.roots = np.cumsum([0, *(len(part[0]) for part in nodes[:-1])])
        self.columns, self.cuts, self.children, self.votes, self.kinds = map(np.concatenate, zip(*nodes, strict=True))
        return (self.votes[self.leaves(normal)] * unseen).sum(1) / unseen.sum(1).clip(1)

    def vote(self, rows: Array) -> Array:
        """Return each row's mean vote over all the trees."""
        return self.votes[self.leaves(rows)].mean(1)

    def leaves(self, rows: Array) -> Array:
        """Return the node at which each row ends in each tree."""
        return self._walker.leaves(rows)

    @cached_property
    def _walker(self) -> TreeWalker:
        is_leaf = self.children[:, 0] == np.arange(len(self.children))
        return TreeWalker(self.roots, np.where(is_leaf, -1, self.columns), self.cuts, self.children, self.depth)
