"""Notice training data whose level changes from its first rows to its last."""

import numpy as np

from manyview.core.columns import ColumnStats
from manyview.core.types import Array

_FEWEST_ROWS = 60
# In standard deviations within a third of the rows. Steady noise gives about 0, and a pure ramp 7.
_LARGE_SHIFT = 2.0


def drifting_columns(values: Array, names: list[str]) -> list[str]:
    """The columns whose means differ widely between the first and the last third of the rows, the worst first."""
    if len(values) < _FEWEST_ROWS:
        return []
    early, _, late = map(ColumnStats.of, np.array_split(values, 3))
    noise = np.sqrt((early.std**2 + late.std**2) / 2) + 1e-9 * np.abs(early.mean) + 1e-300
    shift = np.where((early.count > 1) & (late.count > 1), np.abs(late.mean - early.mean) / noise, 0)
    return [
        f"{names[j]!r} from {early.mean[j]:.4g} to {late.mean[j]:.4g}"
        for j in np.argsort(-shift)
        if shift[j] > _LARGE_SHIFT
    ]
