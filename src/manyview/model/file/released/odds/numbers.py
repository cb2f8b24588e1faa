"""Judge a table's numbers: how new each row is, and how surprising each cell is given the rest of its row."""

from collections.abc import Iterator

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.tables.features import Cells
from manyview.model.file.released.odds.effects import Effects
from manyview.model.file.released.odds.gauge import Gauge
from manyview.model.file.released.odds.habits import Habits


@stored(
    "detect.related-numbers", judged="int[j]", context="int[c]", bounds="float[2, c]", effects=Effects, gauges=[Gauge]
)
class Related:
    """Some `judged` columns that are predicted from each other, from the `context` columns and from the categories."""

    judged: Array
    context: Array
    bounds: Array
    effects: Effects
    gauges: list[Gauge]

    def __call__(self, cells: Cells, stretch: Array | None) -> tuple[Array, Array]:
        """Return each row's novelties, and each judged cell's surprise."""
        values = self.values(cells)
        return _joined([gauge(values, stretch) for gauge in self.gauges])

    def expected(self, cells: Cells, columns: Array, stretch: Array | None) -> tuple[Array, Array]:
        """Return the range that is expected of one cell per row, which must be NaN: the narrower of the gauges'."""
        values, places = self.values(cells), self.judged.searchsorted(columns)
        ranges = np.array([gauge.expected(values, places, stretch) for gauge in self.gauges])
        low, high = ranges[(ranges[:, 1] - ranges[:, 0]).argmin(0), :, np.arange(len(values))].T
        return low, high

    def values(self, cells: Cells, effects: Array | None = None) -> Array:
        """Return the judged columns, then the context, then the categories' effects."""
        effects = self.effects(cells.codes) if effects is None else effects
        if len(self.judged) == cells.numbers.shape[1] and not effects.size:
            return cells.numbers
        return np.hstack([cells.numbers[:, self.judged], cells.numbers[:, self.context].clip(*self.bounds), effects])


def _joined(results: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    novelties, surprises = zip(*results, strict=True)
    if len(results) == 1:
        return results[0]
    # A ruler that hides a fault must not overrule the other.
    return np.hstack(novelties), np.maximum(np.maximum(*surprises) - np.float32(0.7), sum(surprises) / 2)


@stored("detect.numbers", context="bool[d]", habits=Habits, groups=[Related], gives_novelty=bool)
class Numbers:
    """Where it `gives_novelty`, a row has three novelties per ruler. A gap's surprise is NaN."""

    context: Array
    habits: Habits
    groups: list[Related]
    gives_novelty: bool

    def __call__(self, cells: Cells, stretch: Array | None = None) -> tuple[Array, Array]:
        """Return each row's novelties and each cell's surprise. A training row is not shown its own `stretch`."""
        return self._gathered(cells, (group(cells, stretch) for group in self.groups))

    def expected(self, cells: Cells, columns: Array, stretch: Array | None) -> tuple[Array, Array]:
        """Return the lowest and highest value that the rest of each row suggests for one cell, which must be NaN."""
        low, high = self.habits.usual[columns], self.habits.usual[columns]
        for group in self.groups:
            if len(rows := np.flatnonzero(np.isin(columns, group.judged))):
                low[rows], high[rows] = group.expected(
                    cells[rows], columns[rows], None if stretch is None else stretch[rows]
                )
        least, most = self.habits.bounds[:, columns]
        # Where the rest of the row points beyond anything seen, all that is known is what was seen.
        is_beyond = (low > most + 0.1 * (most - least)) | (high < least - 0.1 * (most - least))
        return np.where(is_beyond, least, low.clip(least, most)), np.where(is_beyond, most, high.clip(least, most))

    def differences(self, cells: Cells, stretch: Array | None) -> Array:
        """Return three of rows x numbers, as `Gauge.differences` does. A column that is not judged differs by 0."""
        found = np.zeros((3, *cells.numbers.shape))
        for group in self.groups:
            found[:, :, group.judged] = group.gauges[0].differences(group.values(cells), stretch)
        return found

    def oddness(self, cells: Cells) -> Array:
        """Return how odd each cell is by itself: half its squared deviation, up to a limit."""
        oddness = np.zeros(cells.numbers.shape, np.float32)
        for group in self.groups:
            points = group.gauges[0].ruler(group.values(cells))[:, : len(group.judged)]
            oddness[:, group.judged] = np.fmin(points**2 / 2, 10) * (points == points)
        return oddness

    def _gathered(self, cells: Cells, results: Iterator[tuple[Array, Array]]) -> tuple[Array, Array]:
        surprises = np.empty(cells.numbers.shape, np.float32)
        parts = []
        for group, (own_novelties, own_surprises) in zip(self.groups, results, strict=True):
            surprises[:, slice(None) if own_surprises.shape == surprises.shape else group.judged] = own_surprises
            parts.append(own_novelties)
        self.habits.raise_surprises(cells.numbers, surprises)
        surprises[:, self.context] = np.nan
        novelties = sum(parts[1:], parts[0]) if parts and self.gives_novelty else np.empty((len(surprises), 0))
        novelties[np.isnan(np.fmax.reduce(surprises, axis=1))] = np.nan
        return novelties, surprises
