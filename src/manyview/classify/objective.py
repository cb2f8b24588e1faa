"""FISH-MML's objective (Zhang et al., 2018, Eq. 7), maximised one view at a time."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from manyview.classify.scatter import Scatter
from manyview.core.types import Array

_LANCZOS_FROM = 400


def maximise(
    scatter: Scatter, n_components: int, lambda1: float, lambda2: float, max_iter: int, tol: float
) -> tuple[list[Array], Array]:
    """Each view's directions, as columns, and the objective at the start and after each sweep over the views.

    The start is the best solution without the HSIC term.
    """
    # HSIC takes covariances over n - 1, and the scatter's are over n.
    weight = lambda2 * (scatter.n / max(scatter.n - 1, 1)) ** 2
    views = range(len(scatter.ranks))
    diagonals = [lambda1 * variances for variances in scatter.variances]
    bases = [_leading(diagonals[v], scatter.between[v], n_components) for v in views]
    history = [_objective(scatter, bases, diagonals, weight)]
    for _ in range(max_iter):
        for v in views:
            pulls = [np.sqrt(2 * weight) * (scatter.covariance(v, w) @ bases[w]) for w in views if w != v]
            bases[v] = _leading(diagonals[v], np.hstack([scatter.between[v], *pulls]), n_components)
        history.append(_objective(scatter, bases, diagonals, weight))
        if history[-1] - history[-2] <= tol * abs(history[-1]):
            break
    return bases, np.array(history)


def _objective(scatter: Scatter, bases: Sequence[Array], diagonals: Sequence[Array], weight: float) -> float:
    total = 0.0
    for basis, between, diagonal in zip(bases, scatter.between, diagonals, strict=True):
        total += ((between.T @ basis) ** 2).sum() + (diagonal @ basis**2).sum()
    for v, w in combinations(range(len(bases)), 2):
        total += 2 * weight * ((bases[v].T @ scatter.covariance(v, w) @ bases[w]) ** 2).sum()
    return float(total)


def _leading(diagonal: Array, factor: Array, count: int) -> Array:
    """The top eigenvectors of diag(diagonal) + factor factor', best first."""
    size = len(diagonal)
    count = min(count, size)
    if not size:
        return np.empty((0, 0))
    # Lanczos never forms the matrix, but is slow where the wanted eigenvalues crowd at zero.
    if size >= max(_LANCZOS_FROM, 10 * count) and diagonal.min() > 0:
        matrix = LinearOperator((size, size), lambda x: diagonal * x + factor @ (x @ factor), dtype=float)
        vectors = eigsh(matrix, count, which="LA", v0=np.ones(size))[1]
    else:
        matrix = factor @ factor.T + np.diag(diagonal)
        vectors = linalg.eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)[1]
    return vectors[:, ::-1]
