"""How large an error a model catches in each column, found by spoiling rows that a twin of it has not seen."""

from dataclasses import dataclass

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.records import Records
from manyview.core.splitter import held_out_share
from manyview.core.types import Array
from manyview.model.model import Model
from manyview.model.sources.tables import TableSource
from manyview.model.updating import refitted

CAUGHT = 0.9
MOST_COLUMNS = 100
_FEWEST_ROWS = 80
_HELD_OUT_SHARE, _MOST_SPOILED = 0.25, 300
# The errors that are tried, in standard deviations of their column.
_SIZES = 2 ** (np.arange(-56, 29) / 4)
# A log's error sets in after this share of the held-out rows, and lasts.
_LEAD_IN = 0.25


@dataclass
class Sensitivity:
    """What a model catches, for its first `MOST_COLUMNS` columns of each kind.

    Attributes:
        errors: Per column of numbers, the least error that is flagged nine times in ten; infinite if none is.
        spreads: Each such column's standard deviation.
        swaps: Per column of categories, the share of rows that are flagged with another of its known values.
        lasting: Whether the errors last over many rows, as in a log.
    """

    errors: dict[str, float]
    spreads: dict[str, float]
    swaps: dict[str, float]
    lasting: bool


def sensitivity(model: Model) -> Sensitivity | None:
    """Return what a detector of tables, logs or arrays catches, or None if it keeps too few of its training rows."""
    if model.kept is None or model.kept.count < _FEWEST_ROWS:
        return None
    records, is_log, source = model.kept.records(), model.encoding.remembers, model.source
    readings = source.readings(model.encoding.cleaned(records))
    categories = source.layout_.of_kind("category") if isinstance(source, TableSource) else []
    if not (readings or categories):
        return None
    held = _held_out(records, is_log)
    twin = refitted(model, records[~held], model.kept_faults.records() if model.kept_faults else None)
    rows = np.flatnonzero(held)
    trial = _Trial(twin, records[rows if is_log else rows[evenly_spaced(len(rows), _MOST_SPOILED)]], is_log)
    numbers = [name for name in readings if not np.isnan(readings[name][held]).all()][:MOST_COLUMNS]
    spreads = {name: float(np.nanstd(readings[name])) for name in numbers}
    errors = {
        name: trial.least_error(name, spreads[name] or abs(float(np.nanmean(readings[name]))) or 1) for name in numbers
    }
    categories = [name for name in categories if len(set(records.columns[name])) > 1]
    return Sensitivity(errors, spreads, {name: trial.swapped(name) for name in categories[:MOST_COLUMNS]}, is_log)


def _held_out(records: Records, is_log: bool) -> Array:
    """Of a log, the end of its longest runs; of a table, stretches from all over it."""
    if not is_log:
        return held_out_share(len(records), _HELD_OUT_SHARE, None, np.random.default_rng(0))
    held = np.zeros(len(records), bool)
    for rows in sorted(records.sequences().values(), key=len)[-3:]:
        held[rows[len(rows) - min(int(_HELD_OUT_SHARE * len(rows)), _MOST_SPOILED) :]] = True
    return held if held.any() else np.arange(len(records)) >= (1 - _HELD_OUT_SHARE) * len(records)


class _Trial:
    """Spoils one column of the held-out records at a time."""

    def __init__(self, model: Model, records: Records, is_log: bool):
        self.model, self.records, self.spoiled = model, model.encoding.cleaned(records), np.ones(len(records), bool)
        for rows in records.sequences().values() if is_log else []:
            self.spoiled[rows[: int(_LEAD_IN * len(rows))]] = False
        self.signs = [1, -1] if is_log else [np.resize([1, -1], len(records))]

    def least_error(self, name: str, spread: float) -> float:
        values, low, high = self.model.source.readings(self.records)[name], -1, len(_SIZES)
        counted = self.spoiled & ~np.isnan(values)
        while high - low > 1:
            middle = (low + high) // 2
            spoilt = (values + sign * spread * _SIZES[middle] * self.spoiled for sign in self.signs)
            caught = counted.any() and np.mean([self._flags(name, column)[counted] for column in spoilt]) >= CAUGHT
            low, high = (low, middle) if caught else (middle, high)
        return float(spread * _SIZES[high]) if high < len(_SIZES) else np.inf

    def swapped(self, name: str) -> float:
        own = self.records.columns[name]
        other = np.where(self.spoiled, np.random.default_rng(0).permutation(own), own)
        return float(self._flags(name, other)[other != own].mean()) if (other != own).any() else np.nan

    def _flags(self, name: str, column: Array) -> Array:
        views = self.model.encoding.encode(self.model.source.with_column(self.records, name, column), {})
        usable, flags = np.asarray(views.present.any(1)), np.zeros(len(views), bool)
        flags[usable] = self.model.estimator.anomaly_score(views[usable]) > self.model.threshold
        return flags
