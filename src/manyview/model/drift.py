"""Notice training data whose level changes from its first rows to its last."""

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.columns import ColumnStats
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.types import Array
from manyview.errors import listing
from manyview.extract.drift import Drift

_FEWEST_ROWS, _MOST_ROWS = 60, 6000
# In standard deviations within a third of the rows. Steady noise gives about 0, and a pure ramp 7.
_LARGE_SHIFT = 2.0


def follow_drifts(records: Records, names: list[str], by_time: bool) -> dict[str, Drift]:
    """Return the course of each column that drifts steadily, if the rows go `by_time`, and warn of other drifts."""
    if not names or len(records) < _FEWEST_ROWS:
        return {}
    sample, drifts = records[evenly_spaced(len(records), _MOST_ROWS)], {}
    if by_time and sample.times is not None:
        drifts = {name: own for name in names if (own := Drift.of(sample.columns[name], sample.times))}
    if drifts:
        log.info(f"These drift steadily, and later rows may go on at that pace: {listing(drifts, 5)}.")
    others = [name for name in names if name not in drifts]
    if others and (moved := drifting_columns(sample.numbers(others), others)):
        more = f" and {len(moved) - 5} more" if moved[5:] else ""
        log.warning(
            f"The training data drifts from its first third to its last: {', '.join(moved[:5])}{more}. "
            "If that goes on, normal rows will be flagged: leave such columns out, or fit on their whole range."
        )
    return drifts


def drifting_columns(values: Array, names: list[str]) -> list[str]:
    """The columns whose means differ widely between the first and the last third of the rows, the worst first."""
    early, _, late = map(ColumnStats.of, np.array_split(values, 3))
    noise = np.sqrt((early.std**2 + late.std**2) / 2) + 1e-9 * np.abs(early.mean) + 1e-300
    shift = np.where((early.count > 1) & (late.count > 1), np.abs(late.mean - early.mean) / noise, 0)
    steps = np.diff(values[:, shift > _LARGE_SHIFT], axis=0)
    if (~(steps < 0).any(0) | ~(steps > 0).any(0)).any():  # The table is only sorted.
        return []
    return [
        f"{names[j]!r} from {early.mean[j]:.4g} to {late.mean[j]:.4g}"
        for j in np.argsort(-shift)
        if shift[j] > _LARGE_SHIFT
    ]
