"""Class means and covariances of all views side by side, gathered in one pass."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from manyview.classify.base import chunks
from manyview.classify.maps import ViewMap
from manyview.core import blocks as ops
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.core.views import Views


def spans(widths: Sequence[int]) -> list[slice]:
    """Each view's columns, where views of these widths lie side by side."""
    return [slice(int(start), int(stop)) for start, stop in pairwise(np.cumsum([0, *widths]))]


def class_sums(values: Block, codes: Array, n_classes: int) -> Block:
    n = len(codes)
    return sparse.csr_array((np.ones(n), (codes, np.arange(n))), shape=(n_classes, n)) @ values


def class_means(points: Block, codes: Array) -> Array:
    sizes = np.bincount(codes)
    return ops.dense(class_sums(points, codes, len(sizes))) / np.maximum(sizes, 1)[:, None]


@stored(
    "classify.moments",
    columns=[slice],
    origin="float[d]",
    counts="float[c]",
    sums="float[c, d]",
    products="float[d, d]",
)
class Moments:
    """Sums about an origin near the mean, so that a large offset does not cancel the variance."""

    def __init__(self, widths: Sequence[int], n_classes: int):
        self.columns, width = spans(widths), sum(widths)
        self.origin = np.zeros(width)
        self.counts = np.zeros(n_classes)
        self.sums = np.zeros((n_classes, width))
        self.products = np.zeros((width, width))

    def add(self, maps: Sequence[ViewMap], views: Views, codes: Array, only: Array | None = None) -> None:
        """Count the rows, or `only` some, in the coordinates that `maps` give them."""
        # A large product matrix is costly to add to, so it is updated with many rows at a time.
        for stretch in ops.row_chunks(len(views) if only is None else len(only), 1, cells=2048):
            batch = stretch if only is None else only[stretch]
            part = views[batch]
            values = np.empty((len(part), len(self.origin)))
            for rows in chunks(part):
                for to, columns, block in zip(maps, self.columns, part.blocks.values(), strict=True):
                    values[rows, columns] = ops.dense(to.transform(block[rows], np.float64))
            if not self.counts.any():
                self.origin = values.mean(0)
            values -= self.origin
            self.counts += np.bincount(codes[batch], minlength=len(self.counts))
            self.sums += class_sums(values, codes[batch], len(self.counts))
            self.products += values.T @ values

    def rescale(self, factor: Array, shift: Array) -> None:
        """Become the moments of `factor * x + shift`."""
        self.origin = factor * self.origin + shift
        self.sums *= factor
        self.products *= factor
        self.products *= factor[:, None]

    def renumber(self, positions: Array, n_classes: int) -> None:
        """Make room for new classes; `positions` says where the known ones go."""
        self.counts, self.sums = (class_sums(sums, positions, n_classes) for sums in (self.counts, self.sums))

    @property
    def n(self) -> float:
        return float(self.counts.sum())

    def _offset(self, view: int) -> Array:
        return self.sums[:, self.columns[view]].sum(0) / self.n

    def mean(self, view: int) -> Array:
        return self.origin[self.columns[view]] + self._offset(view)

    def covariance(self, first: int, second: int) -> Array:
        """Between two views' columns, over n."""
        products = self.products[self.columns[first], self.columns[second]]
        return products / self.n - np.outer(self._offset(first), self._offset(second))

    def between(self, view: int) -> Array:
        """Columns x classes: a factor F of the between-class scatter F F'."""
        counts = self.counts[:, None]
        means = self.sums[:, self.columns[view]] / np.maximum(counts, 1)
        return (np.sqrt(counts / self.n) * (means - self._offset(view))).T
