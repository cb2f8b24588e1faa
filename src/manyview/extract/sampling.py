"""How often a log has a row."""

import numpy as np

from manyview.core.records import Records
from manyview.core.types import Array

# A step in time of this many long but usual ones is a gap.
_GAP = 5


def time_steps(records: Records, ties: bool = False) -> Array:
    """Return the times between each sequence's rows, if they have any. `ties` keeps the zeros."""
    if records.times is None:
        return np.empty(0)
    steps = np.concatenate([np.diff(records.times[rows]) for rows in records.sequences().values()])
    return steps[steps >= 0 if ties else steps > 0]


def longest_step(records: Records) -> float | None:
    """Return the pause between two rows above which a log has a gap; None if it has no times."""
    return _GAP * float(np.quantile(steps, 0.9)) if len(steps := time_steps(records)) else None
