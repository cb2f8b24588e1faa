"""Walk rows down decision trees that are kept as plain arrays."""

from dataclasses import dataclass

import numpy as np

from manyview.core import blocks as ops
from manyview.core.types import Array


@dataclass
class TreeWalker:
    """All the trees' nodes in one table.

    Attributes:
        roots: Each tree's first node.
        columns: The column that each node looks at, or -1 for a leaf.
        cuts: A value above a node's cut goes to the second of its `children`, and any other to the first.
        depth: That of the deepest leaf.
        gaps_go_second: Where a NaN does so too, if anywhere.
    """

    roots: Array
    columns: Array
    cuts: Array
    children: Array
    depth: int
    gaps_go_second: Array | None = None

    def leaves(self, table: Array) -> Array:
        """Return rows x trees: the node at which each row ends."""
        chunks = ops.row_chunks(len(table), len(self.roots), cells=2**16)
        return np.concatenate([self._walk(np.ascontiguousarray(table[rows])) for rows in chunks])

    def _walk(self, table: Array) -> Array:
        """A level at a time, for the pairs of a row and a tree that have not reached a leaf."""
        reached = np.tile(self.roots.astype(np.intp), len(table))
        walking, has_gaps = np.flatnonzero(self.columns[reached] >= 0), ops.has_nan(table)
        for _ in range(self.depth):
            nodes = reached[walking]
            cells = table.take(walking // len(self.roots) * table.shape[1] + self.columns[nodes])
            second = cells > self.cuts[nodes]
            if has_gaps and self.gaps_go_second is not None:
                second |= np.isnan(cells) & self.gaps_go_second[nodes]
            nodes = reached[walking] = self.children.take(2 * nodes + second)
            walking = walking[self.columns.take(nodes) >= 0]
        return reached.reshape(len(table), len(self.roots))
