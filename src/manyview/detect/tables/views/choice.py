"""Choose each view's geometries from its normal rows."""

import numpy as np

from manyview.core import blocks as ops
from manyview.core.columns import ColumnStats, mostly_zero
from manyview.core.splitter import spread_over
from manyview.core.types import Array, Block
from manyview.detect.tables.features import FULLEST_SPARSE_VIEW
from manyview.detect.tables.views.geometry import Geometry, RarityGeometry, direction_of_dense_view, of_sparse_view
from manyview.detect.tables.views.process import GaussianProcess, centred

_ROWS = 200
_CLEARLY_BETTER = 1.1


def choose_geometries(
    blocks: list[Block], present: Array, scaling: str, rng: np.random.Generator
) -> tuple[list[list[Geometry]], list[Block]]:
    """Each view's geometries, the main one first, and the blocks stored as their values suit: sparse or dense.

    A dense view's direction becomes its main geometry where it agrees with another view clearly better than the
    standardised columns do. Those stay, since a direction cannot see a fault in a column of small values.
    """
    chosen, stored_as, directions = [], [], {}
    for view, block in enumerate(blocks):
        stats = ColumnStats.of(block)
        is_sparse = mostly_zero(stats, FULLEST_SPARSE_VIEW)
        stored_as.append(ops.as_sparse(block) if is_sparse else ops.dense(block))
        own = stored_as[-1] if present[:, view].all() else stored_as[-1][present[:, view]]
        if scaling != "auto":
            chosen.append([Geometry(own, scaling)])
        elif is_sparse:
            chosen.append(of_sparse_view(own, stats))
            if len(blocks) > 1 and block.shape[1] < ops.WIDE_SPARSE:  # A text's encoder has weighed its words.
                chosen[-1].insert(0, RarityGeometry(own, chosen[-1][0].columns))
        else:
            chosen.append([Geometry(own, "standard", stats=stats if own is block else None)])
            if len(blocks) > 1 and (direction := direction_of_dense_view(own, stats)):
                directions[view] = direction
    if directions:
        rows = spread_over(len(present), _ROWS, rng)
        few = [(block[rows], seen) for block, seen in zip(stored_as, present[rows].T, strict=True)]
        patterns = np.array([_similarity_pattern(own[0], *part) for own, part in zip(chosen, few, strict=True)])
        turned = np.array([_similarity_pattern(direction, *few[view]) for view, direction in directions.items()])
        as_it_is, as_direction = patterns @ patterns.T, turned @ patterns.T
        for (view, direction), alignments in zip(directions.items(), as_direction, strict=True):
            if np.delete(alignments, view).max() > _CLEARLY_BETTER * max(np.delete(as_it_is[view], view).max(), 0):
                chosen[view].insert(0, direction)
    return chosen, stored_as


def _similarity_pattern(geometry: Geometry, block: Block, present: Array) -> Array:
    """Which rows resemble which, as a unit vector: the product of two is their centred kernel alignment."""
    pattern = np.zeros((len(present), len(present)))
    if present.sum() > 2:
        similarity = centred(GaussianProcess(geometry.points(block[present], "float32")).gram)
        np.fill_diagonal(similarity, 0)
        pattern[np.ix_(present, present)] = similarity - similarity.mean()
    return pattern.ravel() / (np.linalg.norm(pattern) + 1e-12)
