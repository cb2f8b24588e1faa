"""Find the numbers that lie far beyond where their column's tail leads, and the gross faults among them."""

from dataclasses import dataclass

import numpy as np

from manyview.core.blocks import squared_lengths
from manyview.core.calibration import evenly_spaced
from manyview.core.fences import fences
from manyview.core.types import Array
from manyview.detect.logs.columns import recur_regularly

_FEWEST_ROWS = 30
# More than this share are no few faults, but a part of how the data is.
_MOST_SHARE = 0.04
_FEWEST_IN_A_MODE = 10
_MOST_COMPARED = 500


@dataclass
class GrossFaults:
    """The `rows`, and for each the `column` that is furthest out."""

    rows: Array
    column: Array


def find_gross_faults(values: Array) -> GrossFaults:
    """Return the rows with a number far beyond where its column's tail leads, unless they form a way of running.

    `values` is rows x columns, with NaN for an empty cell.
    """
    none = GrossFaults(np.empty(0, int), np.empty(0, int))
    if len(values) < _FEWEST_ROWS or not values.size:
        return none
    rows, far = beyond_fences(values)
    faults, furthest = ~_in_a_mode(rows, far), np.abs(far).argmax(1)
    # Where one signal is all that was measured, regular pulses are what it is made of.
    if np.count_nonzero(((values != 0) & (values != 1) & (values == values)).any(0)) == 1:
        faults &= not recur_regularly(rows)
    if faults.sum() > _MOST_SHARE * len(values):
        return none
    return GrossFaults(rows[faults], furthest[faults])


def _in_a_mode(rows: Array, far: Array) -> Array:
    """Rows that last, as a stop does, or that have many like them and move several columns together.

    `far` is in units of the distance to the fence.
    """
    run = np.cumsum(np.diff(rows, prepend=-2) > 1)
    in_a_mode = np.bincount(run)[run] >= _FEWEST_IN_A_MODE
    several = np.flatnonzero(np.count_nonzero(np.abs(far) > 0.5, axis=1) > 1)
    points = far[several].clip(-1e100, 1e100)
    others = points[evenly_spaced(len(points), _MOST_COMPARED)]
    lengths, other_lengths = squared_lengths(points), squared_lengths(others)
    alike = lengths[:, None] + other_lengths - 2 * points @ others.T < lengths[:, None] / 4
    in_a_mode[several] |= alike.sum(1) >= _FEWEST_IN_A_MODE
    return in_a_mode


def beyond_fences(values: Array) -> tuple[Array, Array]:
    """Return the rows with a number beyond its column's fence, and their cells' offsets in units of its distance.

    `values` is rows x columns, with NaN for an empty cell.
    """
    median, below, above = fences(values)
    rows = np.flatnonzero(((values < median - below) | (values > median + above)).any(1))
    offsets = np.nan_to_num(values[rows] - median)
    return rows, offsets / np.where(offsets < 0, below, above)
