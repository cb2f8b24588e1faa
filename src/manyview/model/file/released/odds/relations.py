"""Predict each column from all the others by ridge regression. One inverse covariance holds every regression."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyview.core.gaussian import conditioned, gap_slopes
from manyview.core.stored import stored
from manyview.core.types import Array


class Errors(NamedTuple):
    sizes: Array  # Each judged cell's absolute error given the rest of its row, in deviations.
    lengths: Array  # Each row's Mahalanobis distance per known cell.
    own_shares: Array | None  # The share of each error's variance that is not due to the row's gaps, if there are any.


@stored("detect.relations", judged=int, unit="float[d]", precision="float[d, d]")
class Relations:
    """A Gaussian model of columns whose mean is zero. A gap is NaN, and the other columns are judged without it.

    The columns after the first `judged` only explain those.
    """

    judged: int

    unit: Array
    precision: Array

    def errors(self, values: Array) -> Errors:
        return self._errors(values / self.unit, self.precision)

    def slopes(self, gaps: Array, columns: Array) -> Array:
        """Return, for one gap per row, the weights that turn the row into that cell's error given the known cells."""
        return gap_slopes(gaps, columns, self.precision) / self.unit * self.unit[columns, None]

    def _errors(self, values: Array, precision: Array) -> Errors:
        filled, pulls, certainty = _conditioned(values, precision)
        lengths, j = np.einsum("ij,ij->i", filled, pulls), self.judged
        if j < len(precision):
            alone = self._of_context if precision is self.precision else _marginal(precision, j)
            lengths -= np.einsum("ij,ij->i", *_conditioned(values[:, j:], alone)[:2])
        sizes = (np.abs(pulls) * np.sqrt(self.precision.diagonal() / precision.diagonal() / certainty))[:, :j]
        if certainty.ndim == 1:
            return Errors(sizes, np.sqrt(np.maximum(lengths, 0) / j), None)
        seen = ~np.isnan(values[:, :j])
        lengths = np.sqrt(np.maximum(lengths, 0) / np.maximum(seen.sum(1), 1))
        return Errors(np.where(seen, sizes, np.nan), lengths, (certainty / precision.diagonal())[:, :j])

    @cached_property
    def _of_context(self) -> Array:
        return _marginal(self.precision, self.judged)


def _marginal(precision: Array, start: int) -> Array:
    """The precision of the columns from `start` on, without the others."""
    links = precision[:start, start:].astype(float)
    return precision[start:, start:] - links.T @ np.linalg.solve(precision[:start, :start], links)


def _conditioned(values: Array, precision: Array) -> tuple[Array, Array, Array]:
    """Return the rows with their gaps filled, their products with the precision, and each cell's own precision."""
    filled, certainty = conditioned(values, precision)
    return filled, filled @ precision, certainty
