"""Judge a table's numbers: how new each row is, and how surprising each cell is given the rest of its row."""

from collections.abc import Iterator

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.default.effects import Effects
from manyview.detect.default.gauge import NOVELTIES, Gauge
from manyview.detect.default.habits import Habits
from manyview.detect.default.layout import Cells
from manyview.detect.default.rulers import Ruler
from manyview.detect.default.sample import Sample

# One regression takes the cube of its columns, so a wider table is cut into several.
_MOST_RELATED = 1024


@stored(
    "detect.related-numbers", judged="int[j]", context="int[c]", bounds="float[2, c]", effects=Effects, gauges=[Gauge]
)
class Related:
    """Some `judged` columns that are predicted from each other, from the `context` columns and from the categories."""

    def __init__(self, judged: Array, context: Array):
        self.judged, self.context = judged, context

    def fit_held_out(
        self, cells: Cells, sizes: list[int], weights: Array, sample: Sample, both: bool
    ) -> tuple[Array, Array]:
        """Fit on the compressed ruler, or on `both`. Return what a call would give had each stretch been unseen."""
        context = cells.numbers[:, self.context]
        self.bounds = np.array([np.nanmin(context, axis=0), np.nanmax(context, axis=0)], float)
        self.effects, own = Effects(), cells.numbers[:, self.judged]
        effects = self.effects.fit_held_out(Ruler(own, True)(own) if sizes else own, cells.codes, sizes, sample.fold)
        values = self._values(cells, effects)
        weights = np.r_[weights[self.judged], weights[self.context], np.sqrt(self.effects.shares)]
        references = sample.references
        self.gauges = [
            Gauge(Ruler(values[references], compressed), weights, len(self.judged))
            for compressed in (True, False)[: 1 + both]
        ]
        return _joined([gauge.fit_held_out(values, sample.stretch, sample.fold, references) for gauge in self.gauges])

    def __call__(self, cells: Cells, stretch: Array | None) -> tuple[Array, Array]:
        """Return each row's novelties, and each judged cell's surprise."""
        values = self._values(cells, self.effects(cells.codes))
        return _joined([gauge(values, stretch) for gauge in self.gauges])

    def expected(self, cells: Cells, columns: Array, stretch: Array | None) -> tuple[Array, Array]:
        """Return the range that is expected of one cell per row, which must be NaN: the narrower of the gauges'."""
        values, places = self._values(cells, self.effects(cells.codes)), self.judged.searchsorted(columns)
        ranges = np.array([gauge.expected(values, places, stretch) for gauge in self.gauges])
        low, high = ranges[(ranges[:, 1] - ranges[:, 0]).argmin(0), :, np.arange(len(values))].T
        return low, high

    def _values(self, cells: Cells, effects: Array) -> Array:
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

    def __init__(self, context: Array, gives_novelty: bool):
        self.context, self.gives_novelty = context, gives_novelty

    def fit_held_out(self, cells: Cells, sizes: list[int], weights: Array, sample: Sample) -> tuple[Array, Array]:
        """Fit, and return what a call would give had each row's stretch been unseen."""
        self.habits = Habits(cells.numbers)
        varies = np.ones(len(self.context), bool)
        varies[self.habits.constant] = False
        judged, context = np.flatnonzero(varies & ~self.context), np.flatnonzero(varies & self.context)
        parts = np.array_split(judged, -(-len(judged) // _MOST_RELATED)) if len(judged) else []
        self.groups = [Related(part, context) for part in parts]
        results = (group.fit_held_out(cells, sizes, weights, sample, self.gives_novelty) for group in self.groups)
        return self._gathered(cells, results, held_out=True)

    def __call__(self, cells: Cells, stretch: Array | None = None) -> tuple[Array, Array]:
        """Return each row's novelties and each cell's surprise. A training row is not shown its own `stretch`."""
        return self._gathered(cells, (group(cells, stretch) for group in self.groups), held_out=False)

    def expected(self, cells: Cells, columns: Array, stretch: Array | None) -> tuple[Array, Array]:
        """Return the lowest and highest value that the rest of each row suggests for one cell, which must be NaN."""
        low, high = self.habits.usual[columns], self.habits.usual[columns]
        for group in self.groups:
            if len(rows := np.flatnonzero(np.isin(columns, group.judged))):
                low[rows], high[rows] = group.expected(
                    cells[rows], columns[rows], None if stretch is None else stretch[rows]
                )
        floor = np.where(np.isin(columns, self.habits.signed), 0, -np.inf)
        return np.maximum(low, floor), np.maximum(high, floor)

    def _gathered(self, cells: Cells, results: Iterator[tuple[Array, Array]], held_out: bool) -> tuple[Array, Array]:
        surprises = np.empty(cells.numbers.shape, np.float32)
        novelties = np.zeros((len(surprises), 2 * NOVELTIES * (self.gives_novelty and bool(self.groups))))
        for group, (own_novelties, own_surprises) in zip(self.groups, results, strict=True):
            surprises[:, slice(None) if own_surprises.shape == surprises.shape else group.judged] = own_surprises
            novelties += own_novelties[:, : novelties.shape[1]]
        surprises[:, self.context] = np.nan
        self.habits.raise_surprises(cells.numbers, surprises, held_out=held_out)
        surprises[:, self.context] = np.nan
        novelties[np.isnan(surprises).all(1)] = np.nan
        return novelties, surprises
