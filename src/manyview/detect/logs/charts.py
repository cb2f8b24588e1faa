"""Control charts: is an error too large, now or on average over the last rows, or too noisy?"""

from functools import cached_property

import numpy as np

from manyview.core.stored import stored
from manyview.core.threads import in_threads
from manyview.core.types import Array
from manyview.detect.logs.past import Past
from manyview.detect.logs.predictor import ALONE, GIVEN_OTHERS, GIVEN_PAST
from manyview.detect.logs.statistics import WANDERS, drift, independent_rows, normal_scale

NOISE = GIVEN_PAST + 1
_LENGTHS = (1, 8, 32, 128)
_NOISE_LENGTH = 24
# Changes too small to matter, in standard deviations: of the noise, and of a level where the machine is unsettled.
_NOISE_TOLERANCE, _DRIFT_TOLERANCE = 0.1, 0.15
# Over the root of the number of rows: the margin, and more for slow sensors and for an unsettled machine.
_MARGIN, _SLOW_MARGIN, _DRIFT_MARGIN = 9.0, 21.0, 10.0
# A sensor is slow if training holds no more independent rows of it than about this.
_FEW_SWINGS = 30
# However few rows a scale rests on, a gross fault must count.
_LEAST_FREEDOM = 4
# A row adds at most this to a window, so that a spike is soon forgotten.
LARGEST = 6.0
# While a short window deviates this much, the alarm is on anyway, and long windows skip the rows.
_GROSS = 8.0
# A long window's mean may exceed that of its last rows by this many of their usual deviations.
_LEEWAY = 0.5
# The scale of a chart that is not in use.
_OFF = 1e9
_BRIDGED = 3


@stored(
    "logs.charts",
    lengths="int[w]",
    scales="float[w, 4, s]",
    freedom="float[w, 4, s]",
    usual_size="float[s]",
    wanders="bool[s]",
    margin=float,
    bridges=bool,
)
class Charts:
    """Sums each error over windows of several `lengths`, and compares the sums with those of held-out rows.

    There is one series per sense, and a fourth for noise: the size of the error given the past.

    Args:
        window: The longest window, if it is not to be the usual one.

    Attributes:
        scales: Windows x series x sensors, the usual size of a sum over the root of its length.
        freedom: The degrees of freedom of each scale.
        wanders: The sensors that drift even given the others.
        margin: By how much the future's deviations may exceed the held-out ones, which set their own scales.
        bridges: Whether, in a window, an empty cell counts as the mean of the few before it.
    """

    def __init__(self, window: int | None = None):
        self.lengths = np.array(_LENGTHS if window is None else [*(n for n in _LENGTHS if 2 * n <= window), window])

    def fit(self, errors: Array, past: Past, length: int, periods: Array, tolerance: Array) -> Array:
        """Learn from held-out errors, rows x senses x sensors. Returns their deviations, as `deviations` does.

        `length` is a sequence's usual number of rows, `periods` has each sensor's or 0, and `tolerance`, senses x
        sensors, is the mean error that is too small to matter.
        """
        self.bridges = bool(np.isnan(errors).mean() > 0.02)
        clipped, n = np.nan_to_num(errors).clip(-LARGEST, LARGEST), len(errors)
        self.usual_size = abs(clipped[:, GIVEN_PAST]).sum(0) / np.isfinite(errors[:, GIVEN_PAST]).sum(0).clip(1)
        self.usual_size = np.maximum(self.usual_size, tolerance[GIVEN_PAST])
        drifts = np.array([drift(clipped[:, sense], length, periods) for sense in (ALONE, GIVEN_OTHERS)])
        self.wanders = drifts[GIVEN_OTHERS] > WANDERS
        # A machine with such sensors was not in a steady state, so its other sensors may well move a little too.
        unsettled = min(1.0, 4 * self.wanders.mean())
        tolerance = np.vstack([tolerance, np.full(len(self.wanders), _NOISE_TOLERANCE)])
        tolerance = tolerance + _DRIFT_TOLERANCE * unsettled * self.lengths[:, None, None] ** 0.25

        self.scales = np.full((len(self.lengths), NOISE + 1, len(self.wanders)), _OFF)
        # The short windows' scales decide which rows the long ones take, so they are measured first.
        for _ in range(2):
            sums = self._sums(errors, past.afresh())
            self.scales = self._scales(sums, length, tolerance)
            self.scales[:, :GIVEN_PAST] *= 1 + 1.5 * (drifts - 1).clip(0) ** 2
        counts = np.reshape(in_threads(independent_rows, sums.reshape(len(sums), n, -1)), self.scales.shape)
        self.freedom = np.sqrt(counts * counts[0]) / 2 + _LEAST_FREEDOM
        swings = counts[0, ALONE]
        slowness = min(1.0, 3 * (_FEW_SWINGS / (_FEW_SWINGS + swings)).mean()) * min(1.0, 2 * (1 - swings / n).mean())
        self.margin = float((_MARGIN + _SLOW_MARGIN * slowness + _DRIFT_MARGIN * unsettled) / (n * length) ** 0.25)
        return self._deviations(sums)

    def deviations(self, errors: Array, past: Past) -> Array:
        """Return windows x rows x series x sensors: each sum, in its usual sizes, with its sign."""
        return self._deviations(self._sums(errors, past))

    @cached_property
    def usual(self) -> Array:
        """Two rows over senses and sensors: the usual size of the steadiest mean of errors, and of one error."""
        means = (self.scales / np.sqrt(self.lengths)[:, None, None]).min(0)
        return np.array([means[:NOISE].ravel(), self.scales[0, :NOISE].ravel().clip(1)])

    def _scales(self, sums: Array, length: int, tolerance: Array) -> Array:
        n = sums.shape[1]
        scales = np.reshape(in_threads(normal_scale, abs(sums).reshape(len(sums), n, -1)), self.scales.shape)
        # Errors sum to zero over the training rows, so the sums of long windows come out too small.
        for w in np.flatnonzero(self.lengths > max(8, min(n / 32, length / 2))):
            scales[w] = np.maximum(scales[w], scales[w - 1])
        scales = np.hypot(scales.clip(0.5), tolerance * self._roots[:, 0])
        scales[self.lengths > max(n / 3, _LENGTHS[1])] = _OFF
        scales[self.lengths < min(_NOISE_LENGTH, self.lengths[-1]), NOISE] = _OFF
        return scales

    def _sums(self, errors: Array, past: Past) -> Array:
        """Return windows x rows x series x sensors. Gross rows count only while they last, so alarms end with them."""
        known, first = errors == errors, self._recent[0]
        errors = errors if known.all() else np.where(known, errors, 0)
        clipped = errors.clip(-LARGEST, LARGEST)
        noise = (abs(clipped[:, GIVEN_PAST:]) - self.usual_size) * known[:, GIVEN_PAST:]
        series = np.concatenate([clipped, noise], axis=1)
        if self.bridges:
            # As zeros, empty cells would make training's sums smaller than those of complete rows.
            known = np.concatenate([known, known[:, GIVEN_PAST:]], axis=1)
            windows = past.windows("bridge", np.where(known, series, np.nan).reshape(len(series), -1), _BRIDGED)
            series = np.where(known, series, np.nan_to_num(windows.means(1, _BRIDGED)).reshape(series.shape))
        size = (abs(errors) / self.scales[0, :NOISE]).max(1, keepdims=True)
        sums = np.empty((len(self.lengths), *series.shape), np.float32)
        sums[0] = series
        if first > 1:
            both = self._window_sums("short", np.stack([series, series * (size < LARGEST)], 1), 1, first, past)
            sums[1:first] = np.where(size > LARGEST / 2, both[:, :, 0], both[:, :, 1])
        if first < len(self.lengths):
            limits = _GROSS * self.scales[first - 1] * self._roots[first - 1]
            mild = (abs(sums[first - 1]) <= limits).all(1, keepdims=True) & (size < 2 * LARGEST)
            sums[first:] = self._window_sums("long", series * mild, first, None, past)
        sums /= self._roots
        sums[0, :, :NOISE] = errors
        return sums

    def _window_sums(self, name: str, series: Array, start: int, stop: int | None, past: Past) -> Array:
        farthest = self.lengths[start:stop, None] - 1
        windows = past.windows(name, series.reshape(len(series), -1), int(farthest[-1, 0]))
        return windows.sums(0, farthest).reshape(len(farthest), *series.shape)

    def _deviations(self, sums: Array) -> Array:
        """A long window's mean counts for no more than that of its last rows, so an alarm ends soon after its cause."""
        sums[:, :, NOISE] *= sums[:, :, NOISE] > 0
        first, recent, factors = self._recent
        limits = sums[recent] * factors
        low, high = (limits - self._leeway).clip(-np.inf, 0), (limits + self._leeway).clip(0, np.inf)
        np.minimum(np.maximum(sums[first:], low, out=low), high, out=sums[first:])
        return np.divide(sums, self.scales[:, None].astype(sums.dtype), out=sums)

    @cached_property
    def _leeway(self) -> Array:
        _, recent, factors = self._recent
        scales = self.scales[recent, None]
        return (_LEEWAY * np.where(scales < _OFF, scales, 2) * factors).astype(np.float32)

    @cached_property
    def _roots(self) -> Array:
        return np.sqrt(self.lengths, dtype=np.float32)[:, None, None, None]

    @cached_property
    def _recent(self) -> tuple[int, Array, Array]:
        """The first long window; and for each, the window that holds its last rows, and the ratio of their roots."""
        first = int(self.lengths.searchsorted(3 * _LENGTHS[1]))
        recent = self.lengths.searchsorted(self.lengths[first:] / 3, side="right") - 1
        return first, recent, self._roots[first:] / self._roots[recent]
