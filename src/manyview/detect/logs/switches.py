"""A category, a constant or a 0/1 column that takes a value which training lacked."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.text import numbers
from manyview.core.types import Array
from manyview.detect.logs.base import SeriesCheck
from manyview.detect.logs.columns import Columns
from manyview.detect.logs.series import Series, Sign, Signs

_NEW = 14.0


@stored("logs.new-values", seen="bool[_, _]")
class NewValues(SeriesCheck):
    """A column is standing once its new values have kept coming for the time to settle.

    Attributes:
        seen: Codes x columns: which values of a category this machine had in training. A column of numbers has none.
    """

    kind, share = "new value", 0.05

    def fit(self, series: Series, columns: Columns) -> Signs | None:
        names, states = columns.settings.names, columns.settings.states
        pairs = zip(names, series.readings.T, strict=True)
        closed = [(own == own).any() and not (name in states and _keeps_changing(own)) for name, own in pairs]
        self.columns = np.flatnonzero(columns.switches & columns.judged & closed)
        self.seen = np.zeros((max(map(len, states.values()), default=0) + 1, len(self.columns)), bool)
        for place, (name, own) in enumerate((names[j], series.readings[:, j]) for j in self.columns):
            if name in states:
                self.seen[own[own == own].astype(int), place] = True
        return Signs(np.zeros((len(series), len(self.columns)))) if len(self.columns) else None

    def signs(self, series: Series, columns: Columns) -> Signs:
        readings, ends = series.readings[:, self.columns], columns.ends[:, None, self.columns]
        change = readings - np.clip(readings, *ends)
        away = np.fmin.reduce(abs(readings - ends))
        settings = columns.settings
        direction, least = (
            settings.by_column(own)[self.columns] for own in (settings.directions, settings.least_changes)
        )
        new = (away > np.maximum(1e-6 * columns.scale[self.columns], least)) & (change * direction >= 0)
        if (coded := self.seen.any(0)).any():
            codes = np.nan_to_num(readings[:, coded]).astype(int)
            new[:, coded] = ~np.take_along_axis(self.seen[:, coded], codes, axis=0) & ~np.isnan(readings[:, coded])
        quiet = series.past.counts("usual values", ~new, new, min(columns.settle, 1e9))
        ended = quiet >= columns.settle / 8
        standing = series.past.runs("new values", ~ended) > columns.settle
        strength = (new & ~standing) * (_NEW + np.log1p(np.nan_to_num(away) / columns.scale[self.columns]))
        return Signs(strength, standing=standing, band=(ends[0] + 0 * strength, ends[1] + 0 * strength))

    @staticmethod
    def words(sign: Sign) -> str:
        value, *usual = numbers(sign.reading, sign.low, sign.high)
        return f"{sign.name} is {value}; it was always {' or '.join(dict.fromkeys(usual))}"


def _keeps_changing(codes: Array) -> bool:
    """Return whether at least three values, and a third of all, first appear in the second half of the log."""
    _, first_rows = np.unique(codes[codes == codes], return_index=True)
    return bool(np.count_nonzero(first_rows > len(codes) / 2) >= max(3, len(first_rows) / 3))
