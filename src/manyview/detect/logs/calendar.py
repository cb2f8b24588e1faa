"""What each sensor usually reads at this hour, on this weekday and on this day of the month."""

import numpy as np
import scipy  # Its submodules load when first used.
from scipy import sparse

from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.detect.logs.columns import DAY, EARLIEST_DATE
from manyview.detect.logs.series import Series
from manyview.extract.base import Memory

_HOUR = 3600
_MOST_SLOTS = 96
_FOLDS = 5
# The terms, each with its number of kinds of day, and the days of training that it takes.
_TERMS = {"hour": (1, 4), "weekend": (2, 13), "weekday": (7, 14), "day of the month": (32, 56)}
# A term must lower the error on held-out days by this share, and all of them together by that.
_WORTH_A_TERM, _WORTH_A_PROFILE = 0.1, 0.25
# The days of the year, from 0, on which some country's clocks may change.
_CLOCK_CHANGES = np.r_[65:99, 265:312]
# A profile is moved by an hour where that has left this share of its squared error, over about so many seconds.
_WORTH_AN_HOUR, _RECENT = 0.5, 8 * _HOUR


@stored(
    "logs.calendar",
    slots=int,
    zone=float,
    sensors="int[p]",
    tables={str: "float[_, _, p]"},
    clocks_change=Added((float, None), None),
)
class Calendar:
    """A sensor's profile is a sum of terms, each a table of means by kind of day and time of day.

    Attributes:
        slots: Into how many parts a day is cut.
        zone: The offset from UTC that the last training row had.
        sensors: The positions of those that have a profile.
        tables: For each term, kinds of day x slots x those sensors.
        clocks_change: The first time, since training began, at which summer time may have started or ended.
    """

    def fit(self, values: Array, times: Array, zones: Array, step: float) -> Array:
        """Learn from standardised sensors. Returns rows x profiles, each row's from the other days."""
        self.slots, self.zone, self.sensors, self.tables = 1, float(zones[-1]), np.zeros(0, int), {}
        self.clocks_change: float | None = None
        if not (times.min() > EARLIEST_DATE and step > 0):
            return values[:, :0]
        self.slots = int(np.clip(round(DAY / step), 1, _MOST_SLOTS))
        local, known = times + zones, values == values
        days, day = np.unique(local // DAY, return_inverse=True)
        ahead = (days[0] + np.arange(366)).astype("datetime64[D]")
        in_year = (ahead - ahead.astype("datetime64[Y]")).astype(int)
        self.clocks_change = float(days[0] + np.isin(in_year, _CLOCK_CHANGES).argmax()) * DAY
        held_out, fitted = np.zeros((2, *values.shape))
        for term, (_, fewest_days) in _TERMS.items():
            if len(days) < fewest_days:
                continue
            left, trial = np.where(known, values - fitted, 0), held_out.copy()
            for fold in range(_FOLDS):
                rows = day % _FOLDS == fold
                others = self._table(term, local[~rows], (values - held_out)[~rows], known[~rows])
                trial[rows] += self._look_up(term, others, local[rows])
            errors = [_error(values - own, day if term == "hour" else None) for own in (trial, held_out)]
            if (helps := errors[0] < (1 - _WORTH_A_TERM) * errors[1]).any():
                self.tables[term] = self._table(term, local, left, known) * helps
                held_out = np.where(helps, trial, held_out)
                fitted += self._look_up(term, self.tables[term], local)
        gains = [_error(values - held_out, by) / (_error(values, by) + 1e-9) for by in (day, None)]
        self.sensors = np.flatnonzero(
            held_out.any(0) & (np.min(gains[self.slots == 1 :], axis=0) < 1 - _WORTH_A_PROFILE)
        )
        kept = {term: table[..., self.sensors] for term, table in self.tables.items()}
        self.tables = {term: table for term, table in kept.items() if table.any()}
        return held_out[:, self.sensors]

    def profiles(self, series: Series, sensors: Array, step: float) -> tuple[Array, Array | float]:
        """Return rows x profiles, and how far off each may be. `sensors` are the columns that `fit` was given."""
        times, zones = series.times, series.zones
        if not self.tables:
            return np.zeros((len(times), 0)), 0.0
        by_clock, values = self._profiles(times + zones), series.values[:, sensors[self.sensors]]
        by_readings = self._in_step(by_clock, times + zones, values, step, series.past.memory)
        # Once summer time starts or ends, nothing yet says which sensors follow the sun and which the wall clock.
        if not (shifted := (zones != self.zone) & (abs(zones - self.zone) <= _HOUR)).any():
            return by_readings, 0.0
        by_sun = self._profiles(times + np.where(shifted, self.zone, zones))
        middle = np.where(shifted[:, None], (by_clock + by_sun) / 2, by_readings)
        return middle, abs(by_clock - by_sun) / 2

    def _in_step(self, profiles: Array, local: Array, values: Array, step: float, memory: Memory) -> Array:
        """Return the profiles, each moved by an hour while that fits its sensor's latest readings far better.

        Stamps in UTC or with no zone do not show summer time, which moves either the sun or people against them.
        """
        if self.clocks_change is None or self.slots < 24 or not (late := local >= self.clocks_change).any():
            return profiles
        choices = np.stack([profiles[late], *(self._profiles(local[late] + own) for own in (-_HOUR, _HOUR))], axis=1)
        # A gross fault must soon be forgotten.
        squares = np.nan_to_num((values[late, None] - choices) ** 2).clip(max=4)
        before = memory.get("hour errors", np.zeros_like(squares[:1]))
        errors, memory["hour errors"] = scipy.signal.lfilter([1], [1, -np.exp(-step / _RECENT)], squares, 0, before)
        errors[:, 0] *= _WORTH_AN_HOUR
        moved = profiles.copy()
        moved[late] = np.take_along_axis(choices, errors.argmin(1)[:, None], axis=1)[:, 0]
        return moved

    def _profiles(self, local: Array) -> Array:
        dated = local == local
        total = sum(self._look_up(term, table, np.where(dated, local, 0)) for term, table in self.tables.items())
        return np.where(dated[:, None], total, np.nan)

    def _table(self, term: str, local: Array, values: Array, known: Array) -> Array:
        kinds, slot = _TERMS[term][0], np.rint(local % DAY / DAY * self.slots).astype(int) % self.slots
        cells = _kind_of_day(term, local) * self.slots + slot
        member = sparse.csr_array(
            (np.ones(len(cells)), (cells, np.arange(len(cells)))), (kinds * self.slots, len(cells))
        )
        values, counts = np.where(known, values, 0), member @ known.astype(float)
        means = member @ values / counts.clip(1)
        if kinds > 2:  # Most days are like the others, and a mean of few rows would only add noise.
            usual = np.median(means[counts.any(1)], axis=0)
            noise = ((values - means[cells]) ** 2 * known).sum(0) / (counts - 1).clip(0).sum(0).clip(1)
            means = np.where((means - usual) ** 2 * counts > 9 * noise, means, usual)
        return np.asarray(means).reshape(kinds, self.slots, -1)

    def _look_up(self, term: str, table: Array, local: Array) -> Array:
        kind, place = _kind_of_day(term, local), local % DAY / DAY * self.slots
        slot, part = place.astype(int) % self.slots, (place % 1)[:, None]
        return np.asarray(table[kind, slot] * (1 - part) + table[kind, (slot + 1) % self.slots] * part)


def _kind_of_day(term: str, local: Array) -> Array:
    days = (local // DAY).astype(int)
    if term == "day of the month":
        # The last day of a month is one kind, whatever its number.
        dates = (days + 1).astype("datetime64[D]")
        tomorrow = (dates - dates.astype("datetime64[M]")).astype(int)
        return np.asarray(tomorrow)
    weekday = (days + 3) % 7  # Day 0 was a Thursday.
    return weekday if term == "weekday" else (weekday >= 5) * (term == "weekend") * 1


def _error(residuals: Array, day: Array | None) -> Array:
    """Return each column's mean square; with `day`, about each day's own mean, since a drift would hide a cycle."""
    known = residuals == residuals
    residuals = np.where(known, residuals, 0)
    if day is not None:
        member = sparse.csr_array((np.ones(len(day)), (day, np.arange(len(day)))))
        residuals = (residuals - (member @ residuals / (member @ known.astype(float)).clip(1))[day]) * known
    return np.asarray((residuals**2).mean(0))
