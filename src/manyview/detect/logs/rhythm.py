"""The shape of a signal that repeats: how far its last stretch is from the most similar stretch of training."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.neighbours import NeighbourIndex
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.logs.base import SeriesCheck
from manyview.detect.logs.columns import DAY, Columns
from manyview.detect.logs.series import Series, Sign, Signs
from manyview.detect.logs.standing import given_standing
from manyview.detect.logs.statistics import discounted, independent_rows, normal_scale

_MOST_SIGNALS = 4
_EXAMPLES = 768
_PIECES = 16
_LONGEST_SPAN = 512
_STRETCHES = 5
# Over the root of the number of rows: a few cycles have not shown how much cycles differ.
_MARGIN = 30.0


@stored(
    "logs.shape",
    column=int,
    span=int,
    limits="float[2]",
    examples="float[_, _]",
    usual=float,
    scale=float,
    freedom=float,
)
class Shape:
    """Compares one column's last `span` rows, as the means of up to 16 pieces, with examples from training.

    Attributes:
        limits: The range that readings are cut to, so that a spike does not linger for a whole span. It is endless
            for a column that wanders, whose shape is compared whatever its level.
    """

    def __init__(self, column: int, span: int):
        self.column, self.span = column, span

    def fit(self, series: Series, wanders: bool) -> Array | None:
        """Return the held-out deviations, or None if few windows are whole."""
        own = series.values[:, self.column]
        self.limits = np.array([-np.inf, np.inf] if wanders else [np.nanmin(own), np.nanmax(own)])
        shapes = self._shapes(series)
        whole = np.flatnonzero(np.isfinite(shapes).all(1))
        if len(whole) < max(_STRETCHES * self.span, len(shapes) // 4):
            return None
        # At random, since even steps can fall on the same few phases of every cycle.
        rows = np.sort(np.random.default_rng(0).permutation(whole)[:_EXAMPLES])
        self.examples = shapes[rows].astype(np.float32)
        stretch = np.arange(len(shapes)) * _STRETCHES // len(shapes)
        distances = self._distances(shapes, (stretch, stretch[rows]))
        self.usual = float(np.median(distances[whole]))
        excess = (distances[whole, None] - self.usual).clip(0)
        self.scale = float(np.hypot(1.1 * normal_scale(excess)[0], 0.1 * self.usual + 0.01))
        self.freedom = float(min(len(whole) / self.span, independent_rows(distances[whole, None])[0] / 2) + 2)
        return (distances - self.usual).clip(0) / self.scale

    def deviations(self, series: Series, scale: float) -> Array:
        rounding = 0 if series.grains is None else series.grains[:, self.column] / 2 / scale
        return (self._distances(self._shapes(series)) - self.usual - rounding).clip(0) / self.scale

    def _shapes(self, series: Series) -> Array:
        edges, own = evenly_spaced(self.span + 1, _PIECES + 1)[:, None], series.values[:, [self.column]]
        windows = series.past.windows(f"shape {self.column} {self.span}", own.clip(*self.limits), self.span - 1)
        shapes = windows.means(edges[:-1], edges[1:] - 1, whole=True)[:, :, 0].T
        return shapes - shapes.mean(1, keepdims=True) if np.isinf(self.limits[0]) else shapes

    def _distances(self, shapes: Array, apart: tuple[Array, Array] | None = None) -> Array:
        return np.sqrt(self._index.nearest(shapes, 1, apart).squared[:, 0] / shapes.shape[1] + 1e-6)

    @cached_property
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self.examples)


@stored("logs.rhythm", shapes=[Shape])
class Rhythm(SeriesCheck):
    """Each signal has a short span, which reacts and recovers quickly, and one that holds a whole cycle.

    Cycles of whole days are left to the calendar.
    """

    kind, share = "rhythm", 0.15

    def fit(self, series: Series, columns: Columns) -> Signs | None:
        days = columns.periods * columns.step / DAY
        daily = (days > 0.9) & (abs(days - np.rint(days)) < 0.1) & ~columns.switches
        self.shapes, held_out = [], []
        for j in np.flatnonzero((columns.periods > 0) & ~daily & ~columns.settings.qualified)[:_MOST_SIGNALS].tolist():
            whole = int(np.clip(columns.periods[j], _PIECES, _LONGEST_SPAN))
            for shape in (Shape(j, whole // 4), Shape(j, whole)):
                if (deviations := shape.fit(series, bool(columns.wanders[j]))) is not None:
                    self.shapes.append(shape)
                    held_out.append(deviations)
        self.columns = np.unique([shape.column for shape in self.shapes]).astype(int)
        if not self.shapes:
            return None
        return replace(self._signs(np.transpose(held_out), None), margin=_MARGIN / np.sqrt(len(series)))

    def signs(self, series: Series, columns: Columns) -> Signs:
        deviations = np.transpose([shape.deviations(series, columns.scale[shape.column]) for shape in self.shapes])
        usual = np.repeat([[1.2], [2.0]], len(self.shapes), axis=1)
        deviations, changes = given_standing(self.kind, deviations, series.past, columns.settle, usual)
        return self._signs(discounted(deviations.clip(0), np.array([own.freedom for own in self.shapes])), changes)

    @staticmethod
    def words(sign: Sign) -> str:
        return f"{sign.name} has an unusual shape or rhythm over the last {sign.rows:,.0f} rows"

    def notes(self, columns: Columns) -> list[str]:
        cycles = ", ".join(f"{columns.settings.names[j]!r} every {columns.periods[j]:,} rows" for j in self.columns)
        return [f"These repeat, so their shape is checked too: {cycles}."]

    def _signs(self, strengths: Array, changes: Array | None) -> Signs:
        owns = self.columns[:, None] == [shape.column for shape in self.shapes]
        by_column, spans = strengths[:, None] * owns, np.array([shape.span for shape in self.shapes])
        standing = None if changes is None else (changes != 0) @ owns.T
        return Signs(by_column.max(2), spans[by_column.argmax(2)], standing=standing)
