"""What each sensor should read, in three senses, and how far from that it is."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.extract.dynamics.history import History
from manyview.extract.dynamics.regimes import Regimes
from manyview.extract.dynamics.regression import Regression, fit_regression
from manyview.extract.dynamics.series import USUAL_GAPS, WANDERS, drift

# A sensor is expected from the regime and the context alone; from the other sensors too; and from its own past too.
ALONE, GIVEN_OTHERS, GIVEN_PAST = range(3)
# Unrelated columns that wander look related, so one must explain this share of a sensor to be its predictor.
_WANDERER_HANDICAP = 0.3
_CLOCK_HANDICAP = 0.1
# Shares of the training rows.
_FEWEST_COMPLETE, _FEWEST_KNOWN = 0.25, 0.6


@dataclass
class Roles:
    """Masks over the columns. A `clock` column holds the time of day, and `given` ones are context or states."""

    sensors: Array
    given: Array
    clock: Array
    switches: Array


@dataclass
class Residuals:
    """Rows x senses x sensors, in standardised units. A missing reading has a residual of NaN.

    `slack` is what a residual may owe to inputs that were missing or doubtful. `shares` are rows x regimes, and
    `rarity`, rows x sensors, is high where the machine seldom is.
    """

    values: Array
    spreads: Array
    slack: Array
    shares: Array
    rarity: Array


class _Sensitivities(NamedTuple):
    """Squared weights on each target: by feature, by other column, by other column's past, and by lagged feature."""

    of_any: Array
    of_others: Array
    of_slow_causes: Array
    of_own_past: Array


@stored(
    "dynamics.expectations",
    lags="int[b, 2]",
    sensors="int[_]",
    given="bool[d]",
    wanders="bool[d]",
    precision="float[d, d]",
    usual_change="float[b, d]",
    largest_jump="float[d]",
    limits="float[2, d]",
    regimes=Regimes,
    regression=Regression,
    jump=float,
    mistrust=float,
    brief=float,
    vague=float,
    often_empty=Added(("bool[d]", None), None),
)
class Expectations:
    """Predicts each sensor from the columns now and their means over the windows of `lags`.

    The last window is no predictor. It shows whether a sensor that follows others slowly may still be settling.

    A column that `wanders` enters by its changes, so that its own future does not depend on where it has got to.
    """

    lags = np.array([[1, 1], [2, 3], [4, 11], [12, 40], [41, 140]])
    # A change of this many usual ones is a jump. What it does to other sensors is known only to within `mistrust`.
    jump = 5.0
    mistrust = 0.5
    # A regime is brief below this share of the rows, and vague above this share of a sensor's whole spread.
    brief, vague = 0.02, 0.5

    def fit(
        self,
        values: Array,
        history: History,
        roles: Roles,
        length: int,
        periods: Array,
        floor: Array,
        accepted: Array | None,
    ) -> Residuals:
        """Learn from standardised columns, and return their held-out residuals.

        `length` is a sequence's usual number of rows, `periods` has each column's or 0, and `floor` is each sensor's
        smallest spread. The regimes of `accepted` rows count however brief they are.
        """
        self.sensors, self.given = np.flatnonzero(roles.sensors), roles.given
        known = values == values
        self.often_empty: Array | None = (~known).mean(0) > USUAL_GAPS
        centred = np.where(known, values, 0)
        self.precision = np.linalg.inv(_covariance(centred, known) + 1e-4 * np.eye(len(known.T)))
        now, past = self._filled(values)[0], self._past(values, history)
        self.wanders = (drift(_carried_forward(values), length, periods) > WANDERS) & ~roles.switches & ~roles.clock
        self.limits = np.array([now.min(0), now.max(0)])
        change = abs(past - values)
        self.usual_change = np.nansum(change, 1) / (change == change).sum(1).clip(1) + 1e-3
        self.largest_jump = np.fmax(change[-2] - self.jump * self.usual_change[-2], 0).max(0)
        jitter = np.where(roles.switches, np.sqrt(((now[1:] - now[:-1]) ** 2).mean(0)), self.usual_change[0])
        self.regimes = Regimes(now, jitter, ~self.wanders & ~roles.clock, accepted)
        features, shares = self._features(now, past), self.regimes.weigh(now)[0]
        usable = np.repeat(known[:, None, self.sensors], 3, axis=1)
        usable[:, GIVEN_PAST] &= (past[0] == past[0])[:, self.sensors] | ~self.wanders[self.sensors]
        targets, handicap = self._targets(roles)
        # A guess is made from the rest of its row, and would give that away: such rows are left out, or such columns.
        sparse = known.mean(0) < _FEWEST_KNOWN
        handicap[:, sparse[self._owners]] = np.inf
        if (complete := known[:, ~sparse].all(1)).mean() < _FEWEST_COMPLETE:
            complete[:] = True
        self.regression, held_out = fit_regression(
            features, shares, complete, targets, handicap, usable.reshape(len(now), -1), np.tile(floor, 3)
        )
        return self._residuals(values, past, held_out)

    def __call__(self, values: Array, history: History) -> Residuals:
        """Return the residuals of standardised columns."""
        return self._residuals(values, self._past(values, history))

    def effect_of(self, offsets: Array, shares: Array) -> Array:
        """Return rows x senses x sensors: how lasting offsets of the columns move the residuals, in these regimes."""
        past = np.broadcast_to(offsets, (len(self.lags), *offsets.shape))
        shares = np.tile(shares, (len(offsets), 1))
        moved = self.regression.residuals(self._features(offsets, past), shares) + shares @ self.regression.bias
        return moved.reshape(len(offsets), 3, -1)

    def _past(self, values: Array, history: History) -> Array:
        return history.windows("readings", values, int(self.lags.max())).means(self.lags[:, :1], self.lags[:, 1:])

    def _residuals(self, values: Array, past: Array, held_out: Array | None = None) -> Residuals:
        now, doubt = self._filled(values)
        shares, density = self.regimes.weigh(now)
        found = self.regression.residuals(self._features(now, past), shares) if held_out is None else held_out
        shape = len(now), 3, len(self.sensors)
        found = np.where(np.isnan(values[:, None, self.sensors]), np.nan, found.reshape(shape))
        spreads = self.regression.spreads(shares)
        slack = np.sqrt(self._variance_of_jumps(now, past) + self._variance_of_guesses(past, doubt))
        rarity = shares @ self._unproven
        if len(self.regimes) > 1:
            rarity *= self.regimes.rarity(density)[:, None]
        return Residuals(found, spreads.reshape(shape), slack.reshape(shape), shares, rarity)

    def _features(self, now: Array, past: Array) -> Array:
        """Return the columns now, then at each lag, then the wanderers' levels. A nearer lag stands in for a gap."""
        blocks = [now]
        for block in past[:-1]:
            blocks.append(np.where(block == block, block, blocks[-1]))
        base = blocks[1] * self.wanders
        return np.hstack([*(block - base for block in blocks), now[:, self.wanders]])

    def _filled(self, values: Array) -> tuple[Array, Array]:
        """Return the values with each gap at what the rest of its row suggests, and the doubt about each guess."""
        missing, doubt = np.isnan(values), np.zeros_like(values)
        if not missing.any():
            return values, doubt
        filled, rows_of = np.where(missing, 0, values), dict[bytes, list[int]]()
        for row in np.flatnonzero(missing.any(1)).tolist():
            rows_of.setdefault(missing[row].tobytes(), []).append(row)
        for rows in map(np.array, rows_of.values()):
            gaps = np.flatnonzero(missing[rows[0]])
            covariance = np.linalg.inv(self.precision[gaps[:, None], gaps])
            filled[np.ix_(rows, gaps)] = -filled[rows] @ self.precision[:, gaps] @ covariance
            doubt[np.ix_(rows, gaps)] = 2 * np.sqrt(np.diag(covariance))
        return filled, doubt

    def _variance_of_jumps(self, now: Array, past: Array) -> Array:
        """Return the square of how far inputs that are unlike training's may move each prediction."""
        weights, usual = self._sensitivities, self.usual_change[:, None]
        jumps = np.fmax(abs(past - now) - self.jump * usual, 0)
        beyond = np.maximum(np.maximum(self.limits[0] - now, now - self.limits[1]), 0) * self.given
        # A sensor's own past says little once it holds a jump, as it does after a fault.
        stale = np.fmax(abs(past[:-1] - past[0]) - self.jump * usual[:-1], 0)
        variance = np.zeros((len(now), weights.of_any.shape[1]))
        # A file may begin just after a jump.
        lately = np.maximum(jumps.max(0), np.isnan(past[-1]) * self.largest_jump)
        if lately.any() or beyond.any():
            variance += (self.mistrust * jumps[:-1].max(0) + beyond) ** 2 @ weights.of_others
            variance += (self.mistrust * lately) ** 2 @ weights.of_slow_causes
        if stale.any():
            variance += np.hstack(stale) ** 2 @ weights.of_own_past
        return variance

    def _variance_of_guesses(self, past: Array, doubt: Array) -> Array | float:
        """Return the square of how far inputs that are missing may move each prediction."""
        if not ((gaps := np.isnan(past[:-1])).any() or doubt.any()):
            return 0.0
        if self.often_empty is not None:
            # The usual errors include these guesses'. Slack would hide them, and set limits that complete rows exceed.
            gaps &= ~self.often_empty | gaps[-1]
            doubt = doubt * ~self.often_empty
        stand_in = gaps * (2 * self.usual_change[:-1, None] + doubt)
        doubts = np.hstack([doubt + stand_in[0] * self.wanders, *stand_in, doubt[:, self.wanders]])
        return np.asarray(doubts**2 @ self._sensitivities.of_any)

    @cached_property
    def predicts(self) -> Array:
        """Sensors x sensors: whether the first is among the second's predictors."""
        return self._sensitivities.of_others[self.sensors].reshape(len(self.sensors), 3, -1).sum(1) > 0

    @cached_property
    def _unproven(self) -> Array:
        """Regimes x sensors: 1 where a regime was too brief or too vague in training to vouch for a far reading."""
        vague = self.regression.spread[:, : len(self.sensors)] > self.vague
        unproven = (vague | (self.regimes.sizes < self.brief)[:, None]) & ~self.regimes.vouched[:, None]
        return 1.0 * unproven * ~self.wanders[self.sensors] * (len(vague) > 1)

    @cached_property
    def _owners(self) -> Array:
        """The column that each feature comes from."""
        columns = np.arange(len(self.wanders))
        return np.r_[np.tile(columns, len(self.lags)), columns[self.wanders]]

    @cached_property
    def _sensitivities(self) -> _Sensitivities:
        width, count = len(self.wanders), len(self.sensors)
        weights = self.regression.sensitivity(len(self._owners))
        own, lagged = self._owners[:, None] == np.tile(self.sensors, 3), np.s_[width : width * len(self.lags)]
        of_others = np.zeros((width, 3 * count))
        np.add.at(of_others, self._owners, weights**2 * ~own)
        # Whatever a sensor follows late also keeps it from its new regime's level, and for longer than the lags reach.
        late = weights[lagged, count : 2 * count].reshape(-1, width, count)
        slow = np.hstack([2 * late.sum(0), late[-1], np.zeros((width, count))])
        return _Sensitivities(weights**2, of_others, slow**2, (weights**2 * own)[lagged])

    def _targets(self, roles: Roles) -> tuple[Array, Array]:
        """Return the feature that each sense predicts for each sensor, and the handicaps of its predictors."""
        owners, width = self._owners, len(self.wanders)
        is_level = np.arange(len(owners)) >= width * len(self.lags)
        level_of = np.arange(width)
        level_of[self.wanders] = np.flatnonzero(is_level)
        own, now = owners == self.sensors[:, None], np.arange(len(owners)) < width
        barred = [own | ~(roles.given | roles.clock)[owners], own, (own & now) | is_level]
        usual = _WANDERER_HANDICAP * (is_level & ~roles.given[owners]) + _CLOCK_HANDICAP * roles.clock[owners]
        handicap = np.where(np.concatenate(barred) | (roles.clock[owners] & ~now), np.inf, usual)
        return np.r_[level_of[self.sensors], level_of[self.sensors], self.sensors], handicap


def _covariance(centred: Array, known: Array) -> Array:
    """Return the covariance over the rows that each pair of columns shares, made positive semi-definite."""
    pairs = centred.T @ centred / (known.T @ known.astype(float)).clip(1)
    if known.all():
        return pairs
    strengths, axes = np.linalg.eigh(pairs)
    return (axes * strengths.clip(max(-strengths.min(), 1e-3))) @ axes.T


def _carried_forward(values: Array) -> Array:
    last_known = np.maximum.accumulate(np.where(values == values, np.arange(len(values))[:, None], 0))
    return np.nan_to_num(np.take_along_axis(values, last_known, axis=0))
