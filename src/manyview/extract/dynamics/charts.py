"""Control charts: is a residual too large, now or on average over the last rows, or too noisy?"""

from functools import cached_property

import numpy as np

from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.extract.dynamics.expectations import ALONE, GIVEN_OTHERS, GIVEN_PAST
from manyview.extract.dynamics.history import History
from manyview.extract.dynamics.series import USUAL_GAPS, WANDERS, discounted, drift, independent_rows, normal_scale

NOISE = GIVEN_PAST + 1
_LENGTHS = (1, 8, 32, 128)
_NOISE_LENGTH = 32
# Changes too small to matter, in standard deviations: of the noise, and of a level where the machine is unsettled.
_NOISE_TOLERANCE, _DRIFT_TOLERANCE = 0.1, 0.15
# Over the root of the number of rows: the margin, and more for slow sensors and for an unsettled machine.
_MARGIN, _SLOW_MARGIN, _DRIFT_MARGIN = 5.0, 13.0, 10.0
# However few rows a scale rests on, a gross fault must count.
_LEAST_FREEDOM = 4
# The scale of a chart that is not in use.
_OFF = 1e9
_BRIDGED = 3


@stored(
    "dynamics.charts",
    lengths="int[w]",
    scales="float[w, 4, s]",
    freedom="float[w, 4, s]",
    usual_size="float[s]",
    wanders="bool[s]",
    margin=float,
    largest=float,
    gross=float,
    leeway=float,
    bridged=Added(int, 0),
)
class Charts:
    """Sums each residual over windows of several `lengths`, and compares the sums with those of held-out rows.

    There is one series per sense, and a fourth for noise: the size of the residual given the past.

    Args:
        window: The longest window, if it is not to be the usual one.

    Attributes:
        scales: Windows x series x sensors, the usual size of a sum over the root of its length.
        freedom: The degrees of freedom of each scale.
        wanders: The sensors that drift even given the others.
        bridged: In a window, a gap counts as the mean of this many rows before it.
        margin: By how much the future's deviations may exceed the held-out ones, which set their own scales.
    """

    # A row adds at most this to a window, so that a spike is soon forgotten.
    largest = 6.0
    # While a short window deviates this much, the alarm is on anyway, and long windows skip the rows.
    gross = 8.0
    # A long window's mean may exceed that of its last rows by this many of their usual deviations.
    leeway = 0.5

    def __init__(self, window: int | None = None):
        self.lengths = np.array(_LENGTHS if window is None else [*(n for n in _LENGTHS if 2 * n <= window), window])

    def fit(self, residuals: Array, history: History, length: int, periods: Array) -> Array:
        """Learn from held-out residuals, rows x senses x sensors. Returns their deviations, as `deviations` does.

        `length` is a sequence's usual number of rows, and `periods` has each sensor's or 0.
        """
        self.bridged = _BRIDGED * bool(np.isnan(residuals).mean() > USUAL_GAPS)
        clipped, n = np.nan_to_num(residuals).clip(-self.largest, self.largest), len(residuals)
        self.usual_size = abs(clipped[:, GIVEN_PAST]).sum(0) / np.isfinite(residuals[:, GIVEN_PAST]).sum(0).clip(1)
        drifts = np.array([drift(clipped[:, sense], length, periods) for sense in (ALONE, GIVEN_OTHERS)])
        self.wanders = drifts[GIVEN_OTHERS] > WANDERS
        # A machine with such sensors was not in a steady state, so its other sensors may well move a little too.
        unsettled = min(1.0, 4 * self.wanders.sum() / max(len(self.wanders), 1))

        self.scales = np.full((len(self.lengths), NOISE + 1, len(self.wanders)), _OFF)
        # The short windows' scales decide which rows the long ones take, so they are measured first.
        for _ in range(2):
            sums = self._sums(residuals, history.afresh())
            self.scales = self._scales(sums, length, unsettled)
            self.scales[:, :GIVEN_PAST] *= 1 + 1.5 * (drifts - 1).clip(0) ** 2
        counts = np.reshape([independent_rows(one.reshape(n, -1)) for one in sums], self.scales.shape)
        self.freedom = np.sqrt(counts * counts[0]) / 2 + _LEAST_FREEDOM
        slowness = min(1.0, 3 * (1 - counts[0, ALONE] / n).sum() / max(len(self.wanders), 1))
        self.margin = float((_MARGIN + _SLOW_MARGIN * slowness + _DRIFT_MARGIN * unsettled) / (n * length) ** 0.25)
        return self._deviations(sums)

    def deviations(self, residuals: Array, history: History) -> Array:
        """Return windows x rows x series x sensors: each sum, in its usual sizes, with its sign."""
        return self._deviations(self._sums(residuals, history))

    def evidence(self, deviations: Array) -> Array:
        """Return the deviations as normal deviates, given that their scales are only estimates."""
        return discounted(deviations, self.freedom[:, None])

    def _scales(self, sums: Array, length: int, unsettled: float) -> Array:
        n, lengths = sums.shape[1], self.lengths[:, None, None]
        scales = np.reshape([normal_scale(abs(one).reshape(n, -1)) for one in sums], self.scales.shape)
        # Residuals sum to zero over the training rows, so the sums of long windows come out too small.
        for w in np.flatnonzero(self.lengths > max(8, min(n / 32, length / 2))):
            scales[w] = np.maximum(scales[w], scales[w - 1])
        is_noise = (np.arange(NOISE + 1) == NOISE)[:, None]
        tolerance = _DRIFT_TOLERANCE * unsettled * lengths**0.25 + _NOISE_TOLERANCE * is_noise
        scales = np.hypot(scales.clip(0.5), tolerance * np.sqrt(lengths))
        scales[self.lengths > max(n / 3, _LENGTHS[1])] = _OFF
        scales[self.lengths != self.lengths[abs(self.lengths - _NOISE_LENGTH).argmin()], NOISE] = _OFF
        return scales

    def _sums(self, residuals: Array, history: History) -> Array:
        """Return windows x rows x series x sensors. Gross rows count only while they last, so alarms end with them."""
        known, first = residuals == residuals, self._recent[0]
        residuals = np.where(known, residuals, 0)
        clipped = np.minimum(np.maximum(residuals, -self.largest), self.largest)
        noise = (abs(clipped[:, GIVEN_PAST:]) - self.usual_size) * known[:, GIVEN_PAST:]
        series = np.concatenate([clipped, noise], axis=1, dtype=np.float32)
        if self.bridged:
            series = self._with_bridges(series, np.concatenate([known, known[:, GIVEN_PAST:]], axis=1), history)
        size = (abs(residuals) / self.scales[0, :NOISE]).max(1, keepdims=True)
        both = self._window_sums("short", np.stack([series, series * (size < self.largest)], 1), 0, first, history)
        sums = np.where(size > self.largest / 2, both[:, :, 0], both[:, :, 1])
        if first < len(self.lengths):
            limits = self.gross * self.scales[first - 1] * self._roots[first - 1]
            mild = (abs(sums[-1]) <= limits).all(1, keepdims=True) & (size < 2 * self.largest)
            sums = np.concatenate([sums, self._window_sums("long", series * mild, first, None, history)])
        sums /= self._roots
        sums[0, :, :NOISE] = residuals
        return sums

    def _with_bridges(self, series: Array, known: Array, history: History) -> Array:
        """Fill short gaps. As zeros they would make training's sums smaller than those of complete rows."""
        windows = history.windows("bridge", np.where(known, series, np.nan).reshape(len(series), -1), self.bridged)
        lately = np.nan_to_num(windows.means(1, self.bridged)).reshape(series.shape)
        return np.where(known, series, lately.astype(np.float32))

    def _window_sums(self, name: str, series: Array, start: int, stop: int | None, history: History) -> Array:
        farthest = self.lengths[start:stop, None] - 1
        windows = history.windows(name, series.reshape(len(series), -1), int(farthest[-1, 0]))
        return windows.sums(0, farthest).reshape(len(farthest), *series.shape)

    def _deviations(self, sums: Array) -> Array:
        """A long window's mean counts for no more than that of its last rows, so an alarm ends soon after its cause."""
        sums[:, :, NOISE] = np.maximum(sums[:, :, NOISE], 0)
        first, recent, factors = self._recent
        limits, scales = sums[recent] * factors, self.scales[recent, None]
        leeway = self.leeway * np.where(scales < _OFF, scales, 1) * factors
        sums[first:] = np.minimum(
            np.maximum(sums[first:], np.minimum(limits - leeway, 0)), np.maximum(limits + leeway, 0)
        )
        return sums / self.scales[:, None]

    @cached_property
    def _roots(self) -> Array:
        return np.sqrt(self.lengths)[:, None, None, None]

    @cached_property
    def _recent(self) -> tuple[int, Array, Array]:
        """The first long window; and for each, the window that holds its last rows, and the ratio of their roots."""
        first = int(self.lengths.searchsorted(3 * _LENGTHS[1]))
        recent = self.lengths.searchsorted(self.lengths[first:] / 3, side="right") - 1
        return first, recent, self._roots[first:] / self._roots[recent]
