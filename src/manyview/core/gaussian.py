"""Fill the gaps in rows from a Gaussian with mean zero, given by its precision: the inverse of its covariance."""

from collections.abc import Iterator

import numpy as np

from manyview.core.types import Array

# So many gaps in a row are filled exactly, and more of them nearly.
_MOST_STEPS = 8


def fill_gaps(values: Array, precision: Array) -> Array:
    """Return the rows with each NaN at the value that the rest of its row makes likeliest.

    Conjugate gradients do all the rows at once, where a solution for each pattern of gaps would take a loop.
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


def gap_patterns(gaps: Array, precision: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield, for each pattern in the mask `gaps`, its rows, its absent columns, and a matrix of absent x all columns.

    That matrix times a row gives the absent cells' errors: each one's value less what the known cells predict.
    """
    gapped = np.flatnonzero(gaps.any(1))
    patterns: dict[bytes, list[int]] = {}
    for row, pattern in zip(gapped.tolist(), np.packbits(gaps[gapped], axis=1), strict=True):
        patterns.setdefault(pattern.tobytes(), []).append(row)
    for rows in patterns.values():
        absent = np.flatnonzero(gaps[rows[0]])
        links = precision[absent].astype(float)
        yield np.array(rows), absent, np.linalg.solve(links[:, absent], links)
