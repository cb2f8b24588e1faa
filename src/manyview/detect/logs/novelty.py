"""How far the last rows are from the most similar earlier ones, in training or since."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.neighbours import NeighbourIndex
from manyview.core.stored import stored
from manyview.core.text import number
from manyview.core.types import Array
from manyview.detect.logs.base import SeriesCheck
from manyview.detect.logs.columns import Columns
from manyview.detect.logs.series import Series, Sign, Signs
from manyview.detect.logs.statistics import carried_forward, independent_rows

# A row is described by each sensor's means over these numbers of rows. A lone sensor has only its past to go by.
_SPANS, _LONE_SPANS = (1, 8), (1, 4, 16)
_NEIGHBOURS = 3
# Of each block of rows, so many evenly spaced ones are remembered, and as many of the strangest, one block later.
_BLOCK, _KEPT = 64, 4
_EXAMPLES, _RECENT = 512, 384
_SMOOTHED = 8
# A sensor's range is this wide, and its means are cut off that far from its centre.
_RANGE, _FARTHEST = 4, 8
_WANDERING_SPAN = 128
# Over the number of independent rows: a short log of slow sensors has not shown where they go.
_MARGIN = 10.0
# The same in moves over a block, and over the square of the number of blocks.
_WANDERING_MARGIN = 16.0
# With fewer training rows, most of what several sensors do together is still new.
_FEWEST_ROWS, _FEWEST_LONE_ROWS = 1000, 160


@stored("logs.novelty", weights="float[s]", examples="float[_, _]", usual=float, scale=float)
class Novelty(SeriesCheck):
    """Sees what no single sensor shows. It learns from the rows that it scores, so it reports a change only at first.

    Attributes:
        weights: What turns each standardised sensor into a share of its range.
        examples: Usual, unusual and accepted points of training.
    """

    kind, share = "novelty", 0.7

    def fit(self, series: Series, columns: Columns) -> Signs | None:
        self.columns = columns.sensors[~columns.settings.qualified[columns.sensors]]
        # New weather or load makes all the sensors new, and only their residuals allow for it.
        if not len(self.columns) or columns.settings.context:
            return None
        if len(series) < (_FEWEST_ROWS if len(self.columns) > 1 else _FEWEST_LONE_ROWS):
            return None
        self.weights = (columns.scale / np.ptp(columns.ends, axis=0).clip(1e-300))[self.columns] * _RANGE
        points = self._points(series if series.spiked is None else replace(series, values=series.spiked), columns)
        self.examples = np.nan_to_num(points[:_BLOCK:2])
        # A training row sees only earlier ones, but about as many as a later row will.
        every = int(np.clip(round(len(points) / _RECENT), 1, _BLOCK // _KEPT))
        distances, gaps = self._distances(points, series, _EXAMPLES + _RECENT, every)
        distances[: 2 * _BLOCK] = np.resize(distances[2 * _BLOCK :], 2 * _BLOCK)
        strangest = np.argsort(-distances, kind="stable")[: min(2 * _EXAMPLES, len(points) // 4) : 4]
        accepted = np.flatnonzero([] if series.accepted is None else series.accepted)
        chosen = [rows[evenly_spaced(len(rows), _EXAMPLES // 2)] for rows in (np.arange(len(points)), accepted)]
        self.examples = np.nan_to_num(points[np.unique(np.concatenate([strangest, *chosen]))])
        self.usual, high = np.quantile(distances, [0.5, 0.9]).tolist()
        self.scale = max(high - self.usual, 0.1 * self.usual, 0.01)
        swings = independent_rows(carried_forward(series.values[:, self.columns])).mean()
        margin = _MARGIN / swings
        if len(self.columns) == 1 and columns.wanders[self.columns[0]]:
            # Its level counts, and will leave the range, however often it came back by chance in training.
            move = float(np.sqrt(np.fmax((points[_BLOCK:] - points[:-_BLOCK]) ** 2, 0).sum(1).mean()))
            margin = max(margin, _WANDERING_MARGIN * move / (len(points) / _BLOCK) ** 2 / self.scale)
        return replace(self._signs(distances, gaps, series), margin=margin)

    def signs(self, series: Series, columns: Columns) -> Signs:
        return self._signs(*self._distances(self._points(series, columns), series, _RECENT), series)

    @staticmethod
    def words(sign: Sign) -> str:
        now = "" if np.isnan(sign.reading) else f", and is {number(sign.reading)}"
        return f"{sign.name} has not run like this before{now}"

    def _points(self, series: Series, columns: Columns) -> Array:
        """Return rows x (spans x sensors). A sensor that wanders is taken from its own recent level."""
        values, spans = series.values[:, self.columns] * self.weights, _SPANS if len(self.columns) > 1 else _LONE_SPANS
        if series.grains is not None:
            values = np.where(series.grains[:, self.columns] > columns.scale[self.columns] / 4, np.nan, values)
        # A spike counts in full for its own row alone.
        tame = np.minimum(np.maximum(values, -_FARTHEST), _FARTHEST)
        windows = series.past.windows("novelty", tame, _WANDERING_SPAN - 1)
        means = windows.means(0, np.array(spans)[:, None] - 1)
        means[0] += values - tame
        if len(self.columns) > 1 and (wanders := columns.wanders[self.columns]).any():
            means -= np.where(wanders, windows.means(0, _WANDERING_SPAN - 1), 0)
        return np.hstack(list(means)).astype(np.float32)

    def _distances(self, points: Array, series: Series, most: int, every: int = _BLOCK // _KEPT) -> tuple[Array, Array]:
        """Return each point's distance to its nearest earlier ones, and how it differs from the very nearest."""
        nothing = points[:0]
        kept = series.past.memory.setdefault("points", {"recent": nothing, "waiting": nothing, "block": nothing})
        edges = series.past.blocks("novelty rows", _BLOCK).tolist()
        distances, gaps = np.empty(len(points)), np.empty_like(points)
        for block, (start, stop) in enumerate(pairwise(edges)):
            if start == stop:
                continue
            references, own = np.concatenate([self.examples, kept["recent"]]), points[start:stop]
            found = NeighbourIndex(references).nearest(own, _NEIGHBOURS)
            distances[start:stop], nearest = np.sqrt(found.squared).mean(1), references[found.positions[:, 0]]
            gaps[start:stop] = own - nearest
            rows = np.column_stack([distances[start:stop], np.where(own == own, own, nearest)]).astype(np.float32)
            kept["block"] = rows = np.concatenate([kept["block"], rows]) if len(kept["block"]) else rows
            if block < len(edges) - 2:
                strangest = np.argsort(-rows[:, 0], kind="stable")[:_KEPT]
                kept["recent"], kept["block"] = np.concatenate([kept["recent"], kept["waiting"]])[-most:], nothing
                kept["waiting"] = np.concatenate([rows[::every, 1:], rows[strangest, 1:]])
        return distances, gaps

    def _signs(self, distances: Array, gaps: Array, series: Series) -> Signs:
        parts = np.fmax(gaps**2, 0).reshape(len(gaps), -1, len(self.columns)).sum(1)
        sums = series.past.windows("distances", np.column_stack([distances, parts]), _SMOOTHED - 1).sums(
            0, _SMOOTHED - 1
        )
        strength = np.full(parts.shape, -9.0)
        smooth = np.minimum(sums[:, 0] / _SMOOTHED, 2 * distances)
        strength[np.arange(len(parts)), sums[:, 1:].argmax(1)] = (smooth - self.usual) / self.scale
        return Signs(strength)
