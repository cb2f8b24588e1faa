"""Predict each column from all the others by ridge regression. One inverse covariance holds every regression."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from manyview.core.gaussian import conditioned, fill_gaps, gap_slopes
from manyview.core.positive_definite import inverse
from manyview.core.stored import stored
from manyview.core.types import Array

# A Student's t with these degrees of freedom is fitted, in so many rounds. Under it a stray row has little weight.
_FREEDOM, _ROUNDS = 4, 2
_LEAST_RIDGE = 2e-4


class Residuals(NamedTuple):
    sizes: Array  # Each judged cell's absolute error given the rest of its row, in deviations.
    lengths: Array  # Each row's squared Mahalanobis length, given its context.
    own_shares: Array | None  # The share of each error's variance that is not due to the row's gaps, if there are any.


@stored("detect.column-regression", judged=int, context=int, unit="float[d]", precision="float[d, d]")
class Regression:
    """A Gaussian model of columns whose mean is zero. A gap is NaN, and the other columns are judged without it.

    Only the first `judged` columns get errors of their own. Those from the position `context` on only explain others.
    """

    unit: Array
    precision: Array

    def __init__(self, judged: int, context: int):
        self.judged, self.context = judged, context

    def fit_held_out(self, values: Array, fold: Array, least: Array) -> Residuals:
        """Fit, and return what a call gives for each row when its fold is left out.

        No column's errors are taken to have a deviation below `least`, however exactly it is predicted.
        """
        n, d = values.shape
        seen = ~np.isnan(values)
        filled = values if seen.all() else np.where(seen, values, 0)
        size = np.abs(filled)
        np.minimum(size, 10 * size.mean(0), out=size)
        unit = np.sqrt(np.einsum("ij,ij->j", size, size) / np.maximum(seen.sum(0), 1))
        self.unit = (unit + 0.01 * unit.mean() + least + 1e-6).astype(np.float32)
        values = values / self.unit
        rows_per_pair = max(n * seen.mean() ** 2, 1)
        ridge = _LEAST_RIDGE + (d / rows_per_pair) ** 2
        precision_of = partial(_precision, ridge=ridge, noise=(least / self.unit) ** 2)
        weighted = (filled / self.unit).clip(-10, 10)
        for _ in range(_ROUNDS):
            precision = precision_of(weighted.T @ weighted / n)
            filled = fill_gaps(values, precision)
            lengths = np.einsum("ij,ij->i", filled, filled @ precision)
            usual = lengths.mean() if np.median(lengths) <= 0 else np.median(lengths)
            weights = np.minimum((1 + _FREEDOM) / (_FREEDOM + lengths / (usual + 1e-12)), 1)
            weighted = filled * np.sqrt(weights)[:, None]
        self.precision = precision_of(weighted.T @ weighted / n)
        sizes = np.empty((n, self.judged), np.float32)
        found = Residuals(sizes, np.empty(n), None if seen.all() else np.ones_like(sizes))
        folds, is_whole = [fold == label for label in np.unique(fold)], seen.all(1)
        products = [part.T @ part for part in (weighted[own & is_whole] for own in folds)]
        total = np.sum(products, axis=0)
        for own, product in zip(folds, products, strict=True):
            # Gaps are filled anew. As they are, they would pass on what the fold's own rows taught.
            gapped, count = ~own & ~is_whole, max(n - np.count_nonzero(own), 1)
            others = values[gapped] * np.sqrt(weights[gapped, None])
            part = np.nan_to_num(others)
            for _ in range(_ROUNDS if len(others) else 0):
                part = fill_gaps(others, precision_of((total - product + part.T @ part) / count))
            precision = precision_of((total - product + part.T @ part) / count)
            residuals = self._residuals(values[own], precision, _marginal(precision, self.context))
            for whole, part in zip(found, residuals, strict=True):
                if whole is not None and part is not None:
                    whole[own] = part
        return found

    def __call__(self, values: Array) -> Residuals:
        return self._residuals(values / self.unit, self.precision, self._of_context)

    @cached_property
    def deviations(self) -> Array:
        """The deviation of each judged column's errors."""
        return (self.unit / np.sqrt(self.precision.diagonal()))[: self.judged]

    def slopes(self, gaps: Array, columns: Array) -> Array:
        """Return, for one gap per row, the weights that turn the row into that cell's error given the known cells."""
        return gap_slopes(gaps, columns, self.precision) / self.unit * self.unit[columns, None]

    def _residuals(self, values: Array, precision: Array, of_context: Array) -> Residuals:
        filled, certainty = conditioned(values, precision)
        pulls, j = filled @ precision, self.judged
        lengths = np.einsum("ij,ij->i", filled, pulls)
        if of_context.size:
            context = conditioned(values[:, self.context :], of_context)[0]
            lengths -= np.einsum("ij,ij->i", context, context @ of_context)
        # A fold's errors are put in the whole fit's deviations, as a new row's are.
        sizes = np.abs(pulls[:, :j]) * np.sqrt(self.precision.diagonal() / precision.diagonal() / certainty)[..., :j]
        if certainty.ndim == 1:
            return Residuals(sizes, lengths, None)
        sizes[np.isnan(values[:, :j])] = np.nan
        return Residuals(sizes, lengths, (certainty / precision.diagonal())[:, :j])

    @cached_property
    def _of_context(self) -> Array:
        return _marginal(self.precision, self.context)


def _marginal(precision: Array, start: int) -> Array:
    """The precision of the columns from `start` on, without the others."""
    links = precision[:start, start:].astype(float)
    return (
        precision[start:, start:] - links.T @ np.linalg.solve(precision[:start, :start], links) if links.size else links
    )


def _precision(covariance: Array, ridge: float, noise: Array) -> Array:
    """The ridge follows each column's own variance, so that a row that is left out has no part in its scale."""
    diagonal = ridge * (covariance.diagonal().clip(0) + 0.01) + noise
    return inverse(covariance + np.diag(diagonal.astype(float))).astype(np.float32)
