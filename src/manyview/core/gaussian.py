"""Fill the gaps in rows from a Gaussian with mean zero, given by its precision: the inverse of its covariance."""

from collections.abc import Iterator

import numpy as np

from manyview.core.types import Array


def fill_gaps(values: Array, precision: Array) -> Array:
    """Return the rows with each NaN at the value that the rest of its row makes likeliest."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    filled = np.where(gaps, 0, values)
    for rows, absent, gain in gap_patterns(gaps, precision):
        filled[rows[:, None], absent] = -filled[rows] @ gain.T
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
