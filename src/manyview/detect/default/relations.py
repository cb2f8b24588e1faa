"""Predict each column from all the others by ridge regression. One inverse covariance holds every regression."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array

_ROUNDS = 2
# The degrees of freedom of the Student's t that is fitted, under which a stray row has little weight.
_FREEDOM = 4
_LEAST_RIDGE = 1e-4


@stored("detect.relations", unit="float[d]", precision="float[d, d]")
class Relations:
    """A Gaussian model of columns whose mean is zero. A gap is NaN, and the other columns are judged without it."""

    unit: Array
    precision: Array

    def fit_held_out(self, values: Array, fold: Array) -> tuple[Array, Array]:
        """Fit, and return what `errors` gives for each row when its fold is left out."""
        n, d = values.shape
        seen = ~np.isnan(values)
        size = np.abs(np.where(seen, values, 0))
        size = np.minimum(size, 10 * size.mean(0))
        unit = np.sqrt((size**2).sum(0) / np.maximum(seen.sum(0), 1))
        self.unit = unit + 0.01 * unit.mean() + np.float32(1e-6)
        ridge = (_LEAST_RIDGE + (d / n) ** 2) * np.eye(d)
        values = values / self.unit
        weighted = np.where(seen, values, 0).clip(-10, 10)
        for _ in range(_ROUNDS):
            filled, pulls, _ = _conditioned(values, _inverse(weighted.T @ weighted / n + ridge))
            lengths = np.einsum("ij,ij->i", filled, pulls)
            usual = lengths.mean() if np.median(lengths) <= 0 else np.median(lengths)
            weights = np.minimum((1 + _FREEDOM) / (_FREEDOM + lengths / (usual + 1e-12)), 1)
            weighted = filled * np.sqrt(weights)[:, None]
        total = weighted.T @ weighted
        self.precision = _inverse(total / n + ridge)
        errors, lengths = np.empty_like(values), np.empty(n)
        for label in np.unique(fold):
            own = fold == label
            precision = _inverse((total - weighted[own].T @ weighted[own]) / max(n - own.sum(), 1) + ridge)
            errors[own], lengths[own] = _errors(values[own], precision, self.precision.diagonal())
        return errors, lengths

    def errors(self, values: Array) -> tuple[Array, Array]:
        """Return each cell's error given the rest of its row, in deviations, and each row's Mahalanobis distance."""
        return _errors(values / self.unit, self.precision, self.precision.diagonal())

    def filled(self, values: Array) -> Array:
        """Return the rows with each gap's expected value."""
        return _conditioned(values / self.unit, self.precision)[0] * self.unit

    def slopes(self, columns: Array) -> Array:
        """Return, for each of these columns, the weights that turn a row into that column's error."""
        return self.precision[columns] / self.unit * (self.unit / self.precision.diagonal())[columns, None]


def _errors(values: Array, precision: Array, usual: Array) -> tuple[Array, Array]:
    filled, pulls, certainty = _conditioned(values, precision)
    seen = ~np.isnan(values)
    lengths = np.einsum("ij,ij->i", filled, pulls).clip(0) / np.maximum(seen.sum(1), 1)
    return np.where(seen, pulls * np.sqrt(usual / precision.diagonal() / certainty), np.nan), np.sqrt(lengths)


def _conditioned(values: Array, precision: Array) -> tuple[Array, Array, Array]:
    """Return the rows with their gaps filled, their products with the precision, and each cell's own precision."""
    gaps = np.isnan(values)
    gapped = np.flatnonzero(gaps.any(1))
    if not len(gapped):
        return values, values @ precision, precision.diagonal()
    filled, certainty = np.where(gaps, 0, values), np.tile(precision.diagonal(), (len(values), 1))
    patterns: dict[bytes, list[int]] = {}
    for row, pattern in zip(gapped.tolist(), np.packbits(gaps[gapped], axis=1), strict=True):
        patterns.setdefault(pattern.tobytes(), []).append(row)
    for rows in patterns.values():
        absent = np.flatnonzero(gaps[rows[0]])
        links = precision[absent].astype(float)
        gain = np.linalg.solve(links[:, absent], links)
        filled[np.array(rows)[:, None], absent] = -filled[rows] @ gain.T
        certainty[rows] -= (links * gain).sum(0)
    return filled, filled @ precision, np.maximum(certainty, 1e-6 * precision.diagonal())


def _inverse(covariance: Array) -> Array:
    return np.linalg.inv(covariance).astype(np.float32)
