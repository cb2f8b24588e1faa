"""Nearest neighbours in an embedding, and their votes."""

import numpy as np

from manyview.core.neighbours import NeighbourIndex
from manyview.core.types import Array

_TIE_BREAK = 1e-6


def nearest(gallery: Array, queries: Array, count: int) -> tuple[Array, Array]:
    """Distances to each query's nearest rows of the gallery, and their positions, nearest first."""
    found = NeighbourIndex(gallery, on_grid=False).nearest(queries, count)
    return np.sqrt(found.squared), found.positions


def vote_shares(neighbour_codes: Array, n_classes: int, row_weights: Array | float = 1.0) -> Array:
    """Queries x classes, from the neighbours' classes. Of tied classes, the one with the nearest member leads."""
    n, count = neighbour_codes.shape
    weights = np.broadcast_to(row_weights * (1 + _TIE_BREAK * 0.5 ** np.arange(count)), (n, count))
    shares = weights / weights.sum(1, keepdims=True)
    cells = neighbour_codes + n_classes * np.arange(n)[:, None]
    return np.bincount(cells.ravel(), shares.ravel(), n * n_classes).reshape(n, n_classes)
