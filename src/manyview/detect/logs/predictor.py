"""What each sensor should read, in three senses, and how far from that it is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manyview.core.gaussian import gap_patterns
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.logs.calendar import Calendar
from manyview.detect.logs.columns import Columns
from manyview.detect.logs.regimes import Regimes
from manyview.detect.logs.regression import Regression, fit_regression
from manyview.detect.logs.series import Series

# A sensor is expected from regime, context and calendar alone; from the other sensors too; and from its own past too.
ALONE, GIVEN_OTHERS, GIVEN_PAST = range(3)
# The nearest and farthest row of each stretch of the past whose mean is a predictor.
_LAGS = np.array([[1, 1], [2, 3], [4, 11], [12, 40]])
# Unrelated columns that wander or follow the clock look related, so one must explain this share to be a predictor.
_WANDERER_HANDICAP, _CALENDAR_HANDICAP = 0.3, 0.1
# Shares of the training rows: a column with more gaps often has them, and one with fewer readings predicts nothing.
_USUAL_GAPS, _FEWEST_KNOWN, _FEWEST_COMPLETE = 0.02, 0.6, 0.25
_MOST_STATES, _MOST_VISITS = 12, 16


@dataclass
class Predictions:
    """Rows x senses x sensors, in standardised units. A missing reading has an error of NaN.

    `slack` is what an error may owe to inputs that were missing, rounded or unlike training's. `profiles` are
    the calendar's.
    """

    errors: Array
    spreads: Array
    slack: Array | float
    regime: Array
    profiles: Array


@stored(
    "logs.predictor",
    calendar=Calendar,
    sources="int[i]",
    codes="float[i]",
    centre="float[i]",
    scale="float[i]",
    sensors="int[_]",
    wanders="bool[d]",
    precision="float[d, d]",
    usual_change="float[b, d]",
    limits="float[2, d]",
    often_empty="bool[d]",
    regimes=Regimes,
    regression=Regression,
)
class Predictor:
    """Predicts each sensor from the inputs now and their means over the last rows, with weights by regime.

    The inputs are the numbers, one column for each common value of a category, and the calendar's profiles. One that
    `wanders` enters by its changes, so that its own future does not depend on where it has got to.

    Attributes:
        sources, codes: The column that each input comes from and, for a category, the code that it stands for.
        sensors: The sensors' positions among the inputs.
        limits: The range of each input in training; a sensor's is endless.
    """

    def fit(self, series: Series, columns: Columns) -> Predictions:
        """Learn, and return the held-out predictions."""
        states = columns.settings.states
        inputs = [
            (j, code)
            for j, name in enumerate(columns.settings.names)
            if columns.ends[0, j] < columns.ends[1, j]
            for code in (range(min(len(states[name]), _MOST_STATES)) if name in states else [np.nan])
        ]
        self.sources, self.codes = np.array([j for j, _ in inputs]), np.array([code for _, code in inputs], float)
        self.centre, self.scale = np.zeros(len(inputs)), np.ones(len(inputs))
        if (coded := self.codes == self.codes).any():
            hot = self._own_inputs(series, columns)[:, coded]
            self.centre[coded], self.scale[coded] = np.nanmean(hot, 0), np.nanstd(hot, 0).clip(0.01)
        self.sensors, self.calendar = self.sources.searchsorted(columns.sensors), Calendar()
        profiles = self.calendar.fit(series.values[:, columns.sensors], series.times, series.zones, columns.step)
        values = np.hstack([self._own_inputs(series, columns), profiles])

        def by_input(mask: Array) -> Array:
            return np.r_[mask[self.sources], np.zeros(profiles.shape[1], bool)]

        known, is_profile = values == values, np.arange(values.shape[1]) >= len(inputs)
        self.wanders, self.often_empty = by_input(columns.wanders), (~known).mean(0) > _USUAL_GAPS
        self.precision = np.linalg.inv(_covariance(np.where(known, values, 0), known) + 1e-4 * np.eye(len(known.T)))
        now, past = self._filled(values)[0], self._past(values, series)
        self.limits = np.array([now.min(0), now.max(0)])
        self.limits[:, self.sensors] = [[-np.inf], [np.inf]]
        change = abs(past - values)
        self.usual_change = np.nansum(change, 1) / (change == change).sum(1).clip(1) + 1e-3
        jitter = np.where(
            by_input(columns.switches), np.sqrt((np.diff(now, axis=0) ** 2).mean(0)), self.usual_change[0]
        )
        self.regimes = Regimes(now, jitter, ~self.wanders & ~by_input(columns.settings.qualified), _visits(series))

        usable = np.repeat(known[:, None, self.sensors], 3, axis=1)
        usable[:, GIVEN_PAST] &= (past[0] == past[0])[:, self.sensors] | ~self.wanders[self.sensors]
        targets, handicap = self._targets(is_profile)
        # A guess is made from the rest of its row, and would give that away: such rows are left out, or such columns.
        sparse = known.mean(0) < _FEWEST_KNOWN
        handicap[:, sparse[self._owners]] = np.inf
        # A change that the user calls harmless must not spoil the other sensors' predictions.
        of_others = self._owners != np.tile(self.sensors, 3)[:, None]
        handicap[by_input(columns.settings.qualified)[self._owners] & of_others] = np.inf
        if (complete := known[:, ~sparse].all(1)).mean() < _FEWEST_COMPLETE:
            complete[:] = True
        floor = np.tile(columns.tolerance[columns.sensors], 3)
        self.regression, held_out = fit_regression(
            self._features(now, past),
            self.regimes.weigh(now),
            complete,
            targets,
            handicap,
            usable.reshape(len(now), -1),
            floor,
        )
        return self._predictions(values, past, np.zeros_like(values), held_out)

    def __call__(self, series: Series, columns: Columns) -> Predictions:
        profiles, vague = self.calendar.profiles(series, columns.sensors, columns.step)
        values = np.hstack([self._own_inputs(series, columns), profiles])
        rounding = np.zeros_like(values)
        rounding[:, len(self.sources) :] = vague
        if series.grains is not None:
            rounding[:, : len(self.sources)] = (series.grains / 2 / columns.scale)[:, self.sources]
        found = self._predictions(values, self._past(values, series), rounding)
        if np.ndim(vague):  # Of a vague profile, the part nearest to the reading.
            own = np.nan_to_num(values[:, self.sensors[self.calendar.sensors]])
            found.profiles = np.nan_to_num(np.clip(own, profiles - vague, profiles + vague))
        return found

    @cached_property
    def predicts(self) -> Array:
        """Sensors x sensors: whether the first is among the second's predictors."""
        uses = (self._owners == self.sensors[:, None]) @ self._sensitivity
        return (uses.reshape(len(self.sensors), 3, -1).sum(1) > 0) & ~np.eye(len(self.sensors), dtype=bool)

    def effects(self, regime: int) -> Array:
        """Return sensors x senses x sensors: how a lasting error of the first moves each error, in its spreads."""
        offsets = np.eye(len(self.wanders))[self.sensors]
        shares = np.tile(np.eye(len(self.regimes))[regime], (len(offsets), 1))
        features = self._features(offsets, np.broadcast_to(offsets, (len(_LAGS), *offsets.shape)))
        moved = self.regression.residuals(features, shares) + self.regression.bias[regime]
        return (moved / self.regression.spread[regime]).reshape(len(offsets), 3, -1)

    def _own_inputs(self, series: Series, columns: Columns) -> Array:
        values = series.values[:, self.sources]
        if (switches := columns.switches[self.sources]).any():
            own, (low, high) = series.readings[:, self.sources], columns.ends[:, self.sources]
            coded = self.codes == self.codes
            values = np.where(coded, ((own == self.codes) - self.centre) / self.scale, values)
            # What a new value does to the sensors is unknown, as it is for an empty cell.
            values[switches & ~np.where(coded, own <= high, (own == low) | (own == high))] = np.nan
        return values

    def _past(self, values: Array, series: Series) -> Array:
        return series.past.windows("inputs", values, int(_LAGS.max())).means(_LAGS[:, :1], _LAGS[:, 1:])

    def _predictions(self, values: Array, past: Array, rounding: Array, held_out: Array | None = None) -> Predictions:
        now, doubt = self._filled(values)
        shares, shape = self.regimes.weigh(now), (len(now), 3, len(self.sensors))
        errors = self.regression.residuals(self._features(now, past), shares) if held_out is None else held_out
        errors = np.where(np.isnan(values[:, None, self.sensors]), np.nan, errors.reshape(shape))
        beyond = np.maximum(np.maximum(self.limits[0] - now, now - self.limits[1]), 0)
        slack = self._slack(past, doubt * ~self.often_empty + beyond, rounding)
        return Predictions(
            errors, self.regression.spreads(shares).reshape(shape), slack, shares.argmax(1), now[:, len(self.sources) :]
        )

    def _slack(self, past: Array, doubt: Array, rounding: Array) -> Array | float:
        """Return how far each prediction may be moved by what is not known of its inputs."""
        gaps = np.isnan(past)
        if not len(rows := np.flatnonzero(gaps.any((0, 2)) | doubt.any(1) | rounding.any(1))):
            return 0.0
        # The usual errors include the guesses for usual gaps. Slack there would set limits that complete rows exceed.
        gaps, doubt, rounding = gaps[:, rows] & (~self.often_empty | gaps[-1, rows]), doubt[rows], rounding[rows]
        lagged = gaps * (2 * self.usual_change[:, None] + doubt) + rounding
        doubts = np.hstack([doubt + rounding + lagged[0] * self.wanders, *lagged, (doubt + rounding)[:, self.wanders]])
        slack = np.zeros((past.shape[1], 3, len(self.sensors)))
        slack[rows] = np.sqrt(doubts**2 @ self._sensitivity).reshape(len(rows), 3, -1)
        return slack

    def _features(self, now: Array, past: Array) -> Array:
        """Return the inputs now, then at each lag, then the wanderers' levels. A nearer lag stands in for a gap."""
        blocks = [now]
        for block in past:
            blocks.append(np.where(block == block, block, blocks[-1]))
        if not self.wanders.any():
            return np.hstack(blocks)
        base = blocks[1] * self.wanders
        return np.hstack([*(block - base for block in blocks), now[:, self.wanders]])

    def _filled(self, values: Array) -> tuple[Array, Array]:
        """Return the values with each gap at what the rest of its row suggests, and the doubt about each guess."""
        missing, doubt = np.isnan(values), np.zeros_like(values)
        if not missing.any():
            return values, doubt
        filled = np.where(missing, 0, values)
        for rows, absent, covariances, gains in gap_patterns(missing, self.precision):
            cells = rows[:, :, None], absent[:, None]
            filled[cells], doubt[cells] = -filled[rows] @ gains.mT, 2 * np.sqrt(covariances.diagonal(0, 1, 2))[:, None]
        return filled, doubt

    @cached_property
    def _owners(self) -> Array:
        """The input that each feature comes from."""
        inputs = np.arange(len(self.wanders))
        return np.r_[np.tile(inputs, len(_LAGS) + 1), inputs[self.wanders]]

    @cached_property
    def _sensitivity(self) -> Array:
        """Features x predictions: the squared weights."""
        return self.regression.sensitivity(len(self._owners)) ** 2

    def _targets(self, is_profile: Array) -> tuple[Array, Array]:
        """Return the feature that each sense predicts for each sensor, and the handicaps of its predictors."""
        owners, width = self._owners, len(self.wanders)
        is_level = np.arange(len(owners)) >= width * (len(_LAGS) + 1)
        level_of = np.arange(width)
        level_of[self.wanders] = np.flatnonzero(is_level)
        own, now, of_sensor = (
            owners == self.sensors[:, None],
            np.arange(len(owners)) < width,
            np.isin(owners, self.sensors),
        )
        barred = np.concatenate([own | of_sensor, own, (own & now) | is_level])
        handicap = _WANDERER_HANDICAP * (is_level & of_sensor) + _CALENDAR_HANDICAP * is_profile[owners]
        return np.r_[level_of[self.sensors], level_of[self.sensors], self.sensors], np.where(barred, np.inf, handicap)


def _covariance(centred: Array, known: Array) -> Array:
    """Return the covariance over the rows that each pair of columns shares, made positive semi-definite."""
    pairs = centred.T @ centred / (known.T @ known.astype(float)).clip(1)
    if known.all():
        return pairs
    strengths, axes = np.linalg.eigh(pairs)
    return (axes * strengths.clip(max(-strengths.min(), 1e-3))) @ axes.T


def _visits(series: Series) -> Array:
    """Return rows x stretches: a mask of each of the last few stretches of accepted rows."""
    stretch = np.cumsum(series.past.breaks) * (False if series.accepted is None else series.accepted)
    return stretch[:, None] == np.unique(stretch[stretch > 0])[-_MOST_VISITS:]
