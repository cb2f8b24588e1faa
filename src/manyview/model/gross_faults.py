"""Find the few gross faults in rows that are called normal, which would otherwise pass for normal ever after."""

from dataclasses import dataclass

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.text import counted, numbers
from manyview.core.types import Array
from manyview.detect.faults.fences import beyond_fences
from manyview.extract.dynamics.selection import recur_regularly
from manyview.extract.missing_codes import find_missing_codes

_FEWEST_ROWS = 30
# More than this share are no few faults, but a part of how the data is.
_MOST_SHARE = 0.04
_FEWEST_IN_A_MODE = 10
_MOST_COMPARED = 500
_MOST_TOLD = 40


@dataclass
class GrossFaults:
    """The `rows`, and for each the `column` that is furthest out."""

    rows: Array
    column: Array


def without_gross_faults(records: Records, readings: dict[str, Array]) -> Records:
    """Return the records less those with a gross fault in these columns of numbers, and tell which they were."""
    names, values = list(readings), np.array(list(readings.values()), float).T
    for name, codes in find_missing_codes(readings).items():
        values[np.isin(values[:, names.index(name)], codes), names.index(name)] = np.nan
    if not len((found := find_gross_faults(values)).rows):
        return records
    cells = zip(found.rows[:_MOST_TOLD], found.column, strict=False)
    told = ", ".join(f"{records.ids[row]} ({names[j]} is {numbers(values[row, j])[0]})" for row, j in cells)
    more = f" and {len(found.rows) - _MOST_TOLD:,} more" if len(found.rows) > _MOST_TOLD else ""
    log.warning(
        f"Set aside {counted(len(found.rows), 'row')} as gross faults: {told}{more}. "
        "If such rows are normal, update can `accept` them."
    )
    return records[~np.isin(np.arange(len(records)), found.rows)]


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
    lengths, other_lengths = (np.einsum("ij,ij->i", some, some) for some in (points, others))
    alike = lengths[:, None] + other_lengths - 2 * points @ others.T < lengths[:, None] / 4
    in_a_mode[several] |= alike.sum(1) >= _FEWEST_IN_A_MODE
    return in_a_mode
