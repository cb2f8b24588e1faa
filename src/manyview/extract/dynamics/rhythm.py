"""The shape of a signal that repeats: how far its last stretch is from the most similar stretch in training."""

from functools import cached_property

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.extract.dynamics.history import History
from manyview.extract.dynamics.series import autocorrelation, discounted, independent_rows, normal_scale

_MOST_SIGNALS = 8
_EXAMPLES = 768
_PIECES = 16
_LONGEST_SPAN = 512
_FEWEST_CYCLES = 5
_MOST_RUNS = 5
_LEAST_CORRELATION = 0.4
# The span for a log's only sensor if it has no period, since nothing else can vouch for it.
_PLAIN_SPAN = 64


@stored(
    "dynamics.rhythm",
    column=int,
    span=int,
    floats=bool,
    limits="float[2]",
    examples="float[_, _]",
    usual=float,
    scale=float,
    freedom=float,
)
class Rhythm:
    """Compares one column's last `span` rows, as the means of up to 16 pieces, with examples from training.

    Args:
        column: The column's position.
        span: The number of rows to compare.
        floats: Whether to compare the shape alone, whatever its level.
    """

    def __init__(self, column: int, span: int, floats: bool):
        self.column, self.span, self.floats = column, span, floats

    def fit(self, values: Array, history: History) -> Array | None:
        """Learn from standardised columns. Returns the held-out deviations, or None if few windows are whole."""
        # A spike is for the other checks to find, and must not linger here for a whole span.
        low, high = np.nanmin(values[:, self.column]), np.nanmax(values[:, self.column])
        self.limits = np.array([-np.inf, np.inf] if self.floats else [low, high])
        shapes = self._shapes(values, history)
        whole = np.flatnonzero(np.isfinite(shapes).all(1))
        if len(whole) < max(3 * self.span, len(shapes) // 4):
            return None
        # At random, since even steps can fall on the same few phases of every cycle.
        rows = np.sort(np.random.default_rng(0).permutation(whole)[:_EXAMPLES])
        self.examples = shapes[rows].astype(np.float32)
        distances = self._distances(shapes, rows, max(self.span, len(whole) // 4))
        self.usual = float(np.median(distances[whole]))
        excess = (distances[whole, None] - self.usual).clip(0)
        self.scale = float(np.hypot(1.1 * normal_scale(excess)[0], 0.1 * self.usual + 0.01))
        self.freedom = float(min(len(whole) / self.span, independent_rows(distances[whole, None])[0] / 2) + 2)
        return (distances - self.usual).clip(0) / self.scale

    def __call__(self, values: Array, history: History) -> Array:
        """Return each row's evidence, as a normal deviate."""
        excess = (self._distances(self._shapes(values, history)) - self.usual).clip(0)
        return discounted(excess / self.scale, self.freedom)

    def _shapes(self, values: Array, history: History) -> Array:
        edges = evenly_spaced(self.span + 1, _PIECES + 1)[:, None]
        windows = history.windows(
            f"shape {self.column} {self.span}", values[:, [self.column]].clip(*self.limits), self.span - 1
        )
        shapes = windows.means(edges[:-1], edges[1:] - 1, whole=True)[:, :, 0].T
        if self.floats:
            shapes -= np.nansum(shapes, 1, keepdims=True) / np.isfinite(shapes).sum(1, keepdims=True).clip(1)
            shapes[np.isnan(shapes).any(1)] = np.nan
        return shapes

    def _distances(self, shapes: Array, example_rows: Array | None = None, apart: int = 0) -> Array:
        """Return the root mean square distances to the nearest example; in training, one that is far in time."""
        known = shapes == shapes
        filled, nearest = np.where(known, shapes, 0), np.empty(len(shapes))
        for rows in ops.row_chunks(len(shapes), len(self.examples), cells=2**18):
            squares = np.hstack([filled[rows], known[rows]]) @ self._terms
            if example_rows is not None:
                squares[abs(np.arange(rows.start, rows.stop)[:, None] - example_rows) < apart] = np.inf
            nearest[rows] = squares.min(1)
        return np.sqrt((nearest + (filled**2).sum(1)).clip(0) / shapes.shape[1] + 1e-6)

    @cached_property
    def _terms(self) -> Array:
        examples = self.examples.astype(float).T
        return np.vstack([-2 * examples, examples**2])


def periods(values: Array, breaks: Array) -> dict[int, int]:
    """Return the period, in rows, of the columns that repeat most clearly. `breaks` marks each run's first row."""
    starts = np.flatnonzero(breaks)
    lengths = np.diff(starts, append=len(values))
    # Rows on two sides of a gap say nothing of a period, and only runs of several cycles show one.
    longest = np.argsort(-lengths)[:_MOST_RUNS]
    length = lengths[longest[-1]] if lengths[longest[-1]] > lengths.max() / 2 else lengths.max()
    if length < 4 * _FEWEST_CYCLES or not values.size:
        return {}
    runs = [np.nan_to_num(values[starts[i] : starts[i] + length]) for i in longest if lengths[i] >= length]
    whole = np.mean([autocorrelation(run) for run in runs], axis=0)
    correlation = whole[: length // _FEWEST_CYCLES]
    lowest, again = np.minimum.accumulate(correlation), whole[: 2 * len(correlation) : 2]
    rebound = np.where((lowest < 0.2) & (correlation > _LEAST_CORRELATION) & (again > 0.1), correlation - lowest, 0)
    peaks = np.where((rebound >= np.roll(rebound, 1, 0)) & (rebound > np.roll(rebound, -1, 0)), rebound, 0)[:-1]
    heights = peaks.max(0)
    clear = [int(j) for j in np.argsort(-heights, kind="stable")[:_MOST_SIGNALS] if heights[j] > _LEAST_CORRELATION]
    return {j: int(np.argmax(peaks[:, j] > 0.9 * heights[j])) for j in clear}


def spans(period: int | None) -> tuple[int, int]:
    """Return a short span, which reacts and recovers quickly, and one that holds a whole cycle."""
    whole = int(np.clip(period or _PLAIN_SPAN, _PIECES, _LONGEST_SPAN))
    return whole // 4, whole
