"""A wandering sensor that moves faster than it wanders."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.text import number
from manyview.core.types import Array
from manyview.detect.logs.base import SeriesCheck
from manyview.detect.logs.columns import Columns
from manyview.detect.logs.series import Series, Sign, Signs

_ROWS = 512
# In deviations of a random walk. Training shows few such moves, so only a gross one counts.
_LEAST = 8.0


@stored("logs.leaps", pace="float[_]")
class Leaps(SeriesCheck):
    """Its residuals show the leap itself, and then take the new level for granted.

    Attributes:
        pace: The usual move in one row, were the sensor a random walk.
    """

    kind, share = "leap", 0.05

    def fit(self, series: Series, columns: Columns) -> Signs | None:
        self.columns = columns.sensors[(columns.wanders & ~columns.settings.qualified)[columns.sensors]]
        moves, rows = self._moves(series)
        # A trend goes further than a random walk, by the root of the rows.
        further = np.sqrt(max(_ROWS / columns.length, 1))
        self.pace = np.sqrt(np.nansum(moves**2, 0) / (rows * (moves == moves)).sum(0).clip(1)) * further + 1e-9
        return Signs(np.zeros(moves.shape)) if len(self.columns) else None

    def signs(self, series: Series, columns: Columns) -> Signs:
        moves, rows = self._moves(series)
        readings, (low, high) = series.readings[:, self.columns], columns.ends[:, self.columns]
        size = np.nan_to_num(abs(moves)) / (self.pace * np.sqrt(_ROWS)) * ((readings < low) | (readings > high))
        return Signs(size * (size > _LEAST), rows, moves * columns.scale[self.columns])

    @staticmethod
    def words(sign: Sign) -> str:
        move = f"{number(sign.amount, 3)} over the last {sign.rows:,.0f} rows"
        return f"{sign.name} is {number(sign.reading)}, and has moved by {move}"

    def _moves(self, series: Series) -> tuple[Array, Array]:
        """Return how far each sensor has moved, and in how many rows: `_ROWS`, or those since the last break."""
        values, breaks = series.values[:, self.columns], series.past.breaks[:, None]
        changes = np.nan_to_num(values - series.past.previous("level", values)) * ~breaks
        sums = series.past.windows("moves", np.column_stack([changes, ~breaks]), _ROWS - 1).sums(0, _ROWS - 1)
        return np.where(values == values, sums[:, :-1], np.nan), sums[:, -1:]
