"""Predict each column from all the others by ridge regression. One inverse covariance holds every regression."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array

_ROUNDS = 2
# With over twice as many columns as rows, each column is judged by itself.
_HOPELESS_RIDGE = 4
# The degrees of freedom of the Student's t that is fitted, under which a stray row has little weight.
_FREEDOM = 4
_LEAST_RIDGE = 2e-4


class Errors(NamedTuple):
    sizes: Array  # Each judged cell's absolute error given the rest of its row, in deviations.
    lengths: Array  # Each row's Mahalanobis distance per known cell.
    own_shares: Array | None  # The share of each error's variance that is not due to the row's gaps, if there are any.


@stored("detect.relations", judged=int, unit="float[d]", precision="float[d, d]")
class Relations:
    """A Gaussian model of columns whose mean is zero. A gap is NaN, and the other columns are judged without it.

    The columns after the first `judged` only explain those.
    """

    unit: Array
    precision: Array

    def __init__(self, judged: int):
        self.judged = judged

    def fit_held_out(self, values: Array, fold: Array) -> Errors:
        """Fit, and return what `errors` gives for each row when its fold is left out."""
        n, d = values.shape
        seen = ~np.isnan(values)
        size = np.abs(np.where(seen, values, 0))
        size = np.minimum(size, 10 * size.mean(0))
        unit = np.sqrt((size**2).sum(0) / np.maximum(seen.sum(0), 1))
        self.unit = unit + 0.01 * unit.mean() + np.float32(1e-6)
        ridge = _LEAST_RIDGE + (d / n) ** 2
        values = values / self.unit
        weighted = np.where(seen, values, 0).clip(-10, 10)
        for _ in range(_ROUNDS):
            filled, pulls, _ = _conditioned(values, _inverse(weighted.T @ weighted / n, ridge))
            lengths = np.einsum("ij,ij->i", filled, pulls)
            usual = lengths.mean() if np.median(lengths) <= 0 else np.median(lengths)
            weights = np.minimum((1 + _FREEDOM) / (_FREEDOM + lengths / (usual + 1e-12)), 1)
            weighted = filled * np.sqrt(weights)[:, None]
        total = weighted.T @ weighted
        self.precision = _inverse(total / n, ridge)
        found = Errors(
            np.empty((n, self.judged), np.float32),
            np.empty(n),
            None if seen.all() else np.ones((n, self.judged), np.float32),
        )
        for label in np.unique(fold):
            own = fold == label
            precision = _inverse((total - weighted[own].T @ weighted[own]) / max(n - own.sum(), 1), ridge)
            for whole, part in zip(found, self._errors(values[own], precision), strict=True):
                if whole is not None and part is not None:
                    whole[own] = part
        return found

    def errors(self, values: Array) -> Errors:
        return self._errors(values / self.unit, self.precision)

    def slopes(self, gaps: Array, columns: Array) -> Array:
        """Return, for one gap per row, the weights that turn the row into that cell's error given the known cells."""
        slopes = np.empty(gaps.shape)
        for rows, absent, gain in _gains(gaps, self.precision):
            slopes[rows] = gain[absent.searchsorted(columns[rows])]
        return slopes / self.unit * self.unit[columns, None]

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
    gaps = np.isnan(values)
    if not gaps.any():
        return values, values @ precision, precision.diagonal()
    filled, certainty = np.where(gaps, 0, values), np.tile(precision.diagonal(), (len(values), 1))
    for rows, absent, gain in _gains(gaps, precision):
        filled[rows[:, None], absent] = -filled[rows] @ gain.T
        certainty[rows] -= (precision[absent] * gain).sum(0)
    return filled, filled @ precision, np.maximum(certainty, 1e-6 * precision.diagonal())


def _gains(gaps: Array, precision: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For each pattern of gaps: its rows, its absent columns, and the weights that give those columns' errors."""
    gapped = np.flatnonzero(gaps.any(1))
    patterns: dict[bytes, list[int]] = {}
    for row, pattern in zip(gapped.tolist(), np.packbits(gaps[gapped], axis=1), strict=True):
        patterns.setdefault(pattern.tobytes(), []).append(row)
    for rows in patterns.values():
        absent = np.flatnonzero(gaps[rows[0]])
        links = precision[absent].astype(float)
        yield np.array(rows), absent, np.linalg.solve(links[:, absent], links)


def _inverse(covariance: Array, ridge: float) -> Array:
    """The ridge follows each column's own variance, so that a row that is left out has no part in its scale."""
    added = ridge * (covariance.diagonal().clip(0) + 0.01)
    if ridge > _HOPELESS_RIDGE:
        return np.diag(1 / (covariance.diagonal() + added)).astype(np.float32)
    return np.linalg.inv(covariance + np.diag(added)).astype(np.float32)
