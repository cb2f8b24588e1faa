"""Each sensor against what the others, its own past and the calendar lead one to expect."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from manyview.core.stored import stored
from manyview.core.text import number, numbers
from manyview.core.types import Array
from manyview.detect.logs.base import SeriesCheck
from manyview.detect.logs.charts import LARGEST, NOISE, Charts
from manyview.detect.logs.columns import Columns
from manyview.detect.logs.predictor import ALONE, GIVEN_OTHERS, GIVEN_PAST, Predictions, Predictor
from manyview.detect.logs.series import Series, Sign, Signs
from manyview.detect.logs.standing import given_standing
from manyview.detect.logs.statistics import discounted
from manyview.errors import listing

# The half-width of an expected band, in standard deviations.
BAND = 3.0
# A sensor whose drift has widened its band by this factor is shown against its own past.
_WIDE_BAND = 1.7


@stored("logs.residuals", predictor=Predictor, charts=Charts)
class Residuals(SeriesCheck):
    """Follows the errors of the `predictor` on `charts`, and blames the sensor that best explains them all."""

    kind, share = "residual", 0.7

    def fit(self, series: Series, columns: Columns) -> Signs | None:
        self.columns, self.predictor, self.charts = columns.sensors, Predictor(), Charts(columns.settings.window)
        if not len(self.columns):
            return None
        found = self.predictor.fit(series, columns)
        tolerance = columns.tolerance[self.columns] / np.median(found.spreads, axis=0)
        deviations = self.charts.fit(
            _scaled(found), series.past, columns.length, columns.periods[self.columns], tolerance
        )
        # These rows set the scales, so their deviations are normal deviates as they stand.
        return replace(self._signs(series, columns, found, deviations, abs(deviations), 0.0), margin=self.charts.margin)

    def signs(self, series: Series, columns: Columns) -> Signs:
        found = self.predictor(series, columns)
        scaled = _scaled(found)
        errors, changes = given_standing(
            self.kind, scaled.reshape(len(scaled), -1), series.past, columns.settle, self.charts.usual
        )
        errors = errors.reshape(scaled.shape)
        deviations = self.charts.deviations(errors, series.past)
        strengths = discounted(deviations, self.charts.freedom[:, None])
        shift = (scaled - errors) * found.spreads
        signs = self._signs(series, columns, found, deviations, strengths, shift)
        if changes is not None:
            signs.standing = self._causes(changes.reshape(scaled.shape), columns)
            signs.shift = signs.shift + np.nan_to_num(shift[:, ALONE])
        return signs

    @staticmethod
    def words(sign: Sign) -> str:
        # A reading that is only just out of its band is not what a longer window has found.
        outside = max(sign.low - sign.reading, sign.reading - sign.high) > 0.1 * (sign.high - sign.low)
        if outside or sign.rows == 1:
            return "{} is {}; expected {} to {}".format(
                sign.name, *numbers(sign.reading, sign.low, sign.high, digits=3)
            )
        lately = f"over the last {sign.rows:,.0f} rows"
        if np.isnan(sign.amount):
            return f"{sign.name} is noisier than usual {lately}"
        side = "above" if sign.amount > 0 else "below"
        return f"{sign.name} has averaged at least {number(abs(sign.amount), 2)} {side} expected {lately}"

    def notes(self, columns: Columns) -> list[str]:
        names, calendar, notes = np.array(columns.settings.names)[self.columns], self.predictor.calendar, []
        if (count := len(self.predictor.regimes)) > 1:
            notes.append(f"The log has {count} regimes, and each is accepted as normal.")
        if len(wandering := names[self.charts.wanders]):
            notes.append(f"These wander, so they are judged mainly by their changes: {listing(wandering, 5)}.")
        if calendar.tables:
            notes.append(
                f"These follow the calendar ({', '.join(calendar.tables)}): {listing(names[calendar.sensors], 5)}."
            )
        return notes

    def _signs(
        self,
        series: Series,
        columns: Columns,
        found: Predictions,
        deviations: Array,
        strengths: Array,
        shift: Array | float,
    ) -> Signs:
        units, (n, count) = columns.scale[self.columns], (len(series), len(self.columns))
        strength, place = _highest(strengths)
        each, (window, chart) = np.arange(count), np.divmod(place, strengths.shape[2])
        # Flat positions, among rows x senses x sensors and among the deviations.
        firsts, lengths = np.arange(n)[:, None] * NOISE * count + each, self.charts.lengths.take(window)
        cells = (window * n + np.arange(n)[:, None]) * strengths[0, 0].size + chart * count + each
        mean = deviations.take(cells) * self.charts.scales.take(place * count + each) / np.sqrt(lengths)
        amount = mean * found.spreads.take(firsts + np.minimum(chart, GIVEN_PAST) * count) * units

        # The band is the one given the other sensors, unless only another sense finds the reading odd.
        usual = np.where(self.charts.scales[0, GIVEN_OTHERS] > _WIDE_BAND, GIVEN_PAST, GIVEN_OTHERS)
        sense, single = np.tile(usual, (n, 1)), strengths[0, :, :NOISE]
        if (odd := single.max(1) > BAND).any():
            rows, sensors = odd.nonzero()
            own = single[rows, :, sensors]
            sense[odd] = np.where(own[np.arange(len(own)), usual[sensors]] > BAND, usual[sensors], own.argmax(1))
        readings, (low, high), cells = (
            series.readings[:, self.columns],
            columns.ends[:, self.columns],
            firsts + sense * count,
        )
        expected = readings - (found.errors - shift).take(cells) * units
        reach = (BAND * self.charts.scales[0, :NOISE] * found.spreads + found.slack).take(cells) * units

        matters = self._matters(amount, chart == NOISE, columns)
        if len(alarming := np.flatnonzero((strength > BAND).any(1))):
            own = deviations[:, alarming, :NOISE]
            # Windows leave gross rows out, so those are judged by themselves.
            largest = abs(own).max((2, 3))
            pattern = own[np.where(largest[0] > LARGEST, 0, largest.argmax(0)), np.arange(len(alarming))]
            suspicion = self._suspicion(pattern, found.regime[alarming])
            is_far = np.maximum(low - readings[alarming], readings[alarming] - high) > high - low
            strength[alarming] = self._blamed(strength[alarming], suspicion, is_far)
        amount = np.where(chart == NOISE, np.nan, amount)
        by_calendar = np.zeros((n, count))
        by_calendar[:, self.predictor.calendar.sensors] = found.profiles
        return Signs(strength * matters, lengths, amount, band=(expected - reach, expected + reach), shift=by_calendar)

    def _matters(self, amount: Array, is_noise: Array, columns: Columns) -> Array:
        """Return a mask of the changes that have the direction and the size that the user cares about."""
        settings = columns.settings
        if not (settings.directions or settings.least_changes):
            return np.array(True)
        direction, least = (
            settings.by_column(own)[self.columns] for own in (settings.directions, settings.least_changes)
        )
        return np.asarray(np.where(is_noise, direction == 0, amount * direction >= 0) & (abs(amount) >= least))

    def _suspicion(self, pattern: Array, regime: Array) -> Array:
        """Return rows x sensors: how well an error in each sensor alone explains the deviations of all."""
        suspicion = abs(pattern).max(1)
        for k in np.unique(regime):
            explained = abs(pattern[regime == k].reshape(-1, pattern[0].size) @ self._signatures[k])
            suspicion[regime == k] = np.maximum(explained, 0.7 * suspicion[regime == k])
        return suspicion

    @cached_property
    def _signatures(self) -> list[Array]:
        """For each regime, errors x sensors: the direction in which a lasting error of a sensor moves them."""
        effects = (
            self.predictor.effects(k) / self.charts.scales[0, :NOISE] for k in range(len(self.predictor.regimes))
        )
        flat = [own.reshape(len(own), -1) for own in effects]
        return [(own / np.linalg.norm(own, axis=1, keepdims=True)).T for own in flat]

    def _blamed(self, strength: Array, suspicion: Array, is_far: Array) -> Array:
        """Move the strength to the most suspect sensor, from those whose predictions it has spoiled.

        A spoiled prediction does not excuse a reading that `is_far` outside its own range.
        """
        rows, sizes = np.arange(len(strength)), suspicion * (strength > BAND)
        culprit = sizes.argmax(1)
        spoiled = self.predictor.predicts[culprit] & (sizes > 0) & ~is_far
        strongest = np.maximum(strength[rows, culprit], (strength * spoiled).max(1))
        share = sizes / (sizes[rows, culprit][:, None] + 1e-9)
        strength = np.where(spoiled, np.minimum(strength, strongest[:, None] * share**4), strength)
        strength[rows, culprit] = strongest
        return strength

    def _causes(self, changes: Array, columns: Columns) -> Array:
        """Return a mask of the sensors with a standing change that no more suspect one explains."""
        firsts = np.flatnonzero(np.r_[True, (changes[1:] != changes[:-1]).any((1, 2))])
        pattern = changes[firsts] / self.charts.scales[0, :NOISE]
        regime = np.full(len(firsts), self.predictor.regimes.sizes.argmax())
        suspicion = self._suspicion(pattern, regime) * (changed := pattern.any(1))
        explained = (0.9 * suspicion[:, :, None] * self.predictor.predicts > suspicion[:, None]).any(1)
        amount = changes[firsts] * self.predictor.regression.spread[regime].reshape(pattern.shape)
        matters = self._matters(amount * columns.scale[self.columns], np.array(False), columns) & (amount != 0)
        return np.repeat(changed & ~explained & matters.any(1), np.diff(firsts, append=len(changes)), axis=0)


def _highest(strengths: Array) -> tuple[Array, Array]:
    """Return, of windows x rows x series x sensors, each cell's highest and its first place among windows and series.

    `argmax` would take several times as long.
    """
    highest, (windows, _, series, _) = strengths.max(0).max(1), strengths.shape
    from_the_end = np.arange(windows * series, 0, -1, dtype=np.uint8).reshape(windows, 1, series, 1)
    found = ((strengths == highest[:, None]) * from_the_end).max(0).max(1)
    return highest.astype(float), windows * series - found.astype(np.intp)


def _scaled(found: Predictions) -> Array:
    """Return the errors less their slack, in their usual sizes."""
    return (found.errors - found.errors.clip(-found.slack, found.slack)) / found.spreads
