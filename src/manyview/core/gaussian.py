"""Fill the gaps in rows from a Gaussian with mean zero, given by its precision: the inverse of its covariance."""

from collections.abc import Iterator

import numpy as np

from manyview.core.blocks import row_chunks
from manyview.core.types import Array

# So many gaps in a row are filled exactly, and more of them nearly.
_MOST_STEPS = 8


def fill_gaps(values: Array, precision: Array) -> Array:
    """Return the rows with each NaN at the value that the rest of its row makes likeliest.

    For a fit's many rounds, conjugate gradients are several times as fast as `conditioned`.
    """
    gaps = np.isnan(values)
    if not len(rows := np.flatnonzero(gaps.any(1))):
        return values
    filled, gaps = np.where(gaps, 0, values), gaps[rows]
    own, scales = filled[rows], 1 / precision.diagonal()
    pull, direction, before = -(own @ precision) * gaps, np.zeros_like(own), 1.0
    for _ in range(min(gaps.sum(1).max(), _MOST_STEPS)):
        left = np.einsum("ij,ij->i", pull, descent := pull * scales)[:, None] + 1e-20
        direction, before = descent + direction * (left / before), left
        push = (direction @ precision) * gaps
        step = left / (np.abs(np.einsum("ij,ij->i", direction, push))[:, None] + 1e-12)
        own += step * direction
        pull -= step * push
    filled[rows] = own
    return filled


def conditioned(values: Array, precision: Array) -> tuple[Array, Array]:
    """Return the rows with their gaps filled exactly, and each cell's precision given the known cells beside it."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values, precision.diagonal()
    filled, certainty = np.where(gaps, 0, values), np.tile(precision.diagonal(), (len(values), 1))
    for rows, absent, _, gains in gap_patterns(gaps, precision):
        filled[rows[:, :, None], absent[:, None]] = -filled[rows] @ gains.mT
        certainty[rows] -= np.einsum("pmd,pmd->pd", precision[absent], gains)[:, None]
    return filled, np.maximum(certainty, 1e-6 * precision.diagonal())


def gap_slopes(gaps: Array, columns: Array, precision: Array) -> Array:
    """Return, for one gap per row, the weights that turn the row into that cell's error given the known cells."""
    slopes = np.empty(gaps.shape)
    for rows, absent, _, gains in gap_patterns(gaps, precision):
        places = (absent[:, None] < columns[rows][:, :, None]).sum(2)
        slopes[rows] = gains[np.arange(len(rows))[:, None], places]
    return slopes


def gap_patterns(gaps: Array, precision: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield the patterns in the mask `gaps`, in stacks of those that have as many rows and as many gaps.

    A stack has each pattern's rows, its absent columns, their covariance given the others, and a matrix of absent x all
    columns. That matrix times a row gives the absent cells' errors: each one's value less what the known cells predict.
    """
    gapped = np.flatnonzero(gaps.any(1))
    patterns: dict[bytes, list[int]] = {}
    packed = np.packbits(np.ascontiguousarray(gaps[gapped]), axis=1)
    for row, pattern in zip(gapped.tolist(), packed.view(f"V{packed.shape[1]}").ravel().tolist(), strict=True):
        patterns.setdefault(pattern, []).append(row)
    stacks: dict[tuple[int, int], list[list[int]]] = {}
    for pattern, own in patterns.items():
        stacks.setdefault((int.from_bytes(pattern).bit_count(), len(own)), []).append(own)
    for (count, _), stack in stacks.items():
        for chunk in row_chunks(len(stack), count * len(precision)):
            rows = np.array(stack[chunk])
            absent = gaps[rows[:, 0]].nonzero()[1].reshape(len(rows), count)
            covariances = np.linalg.inv(precision[absent[:, :, None], absent[:, None]].astype(float))
            yield rows, absent, covariances, covariances @ precision[absent].astype(float)
