"""The checks of every sensor, reduced to its expected band and its strongest finding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.extract.dynamics import checks
from manyview.extract.dynamics.baselines import Baselines
from manyview.extract.dynamics.charts import Charts
from manyview.extract.dynamics.checks import Cause
from manyview.extract.dynamics.columns import Columns
from manyview.extract.dynamics.excursions import Excursions
from manyview.extract.dynamics.expectations import GIVEN_OTHERS, GIVEN_PAST, Expectations, Residuals
from manyview.extract.dynamics.history import History
from manyview.extract.dynamics.stuck import Stuck

# A sensor whose drift has widened its band by this factor is shown against its own past.
_WIDE_BAND = 1.7
# By the series of a chart.
_CAUSES = np.array([Cause.SHIFTED, Cause.SHIFTED, Cause.DRIFTING, Cause.NOISY])


@dataclass
class Batch:
    """Rows that are sorted by sequence: the sensors' readings, all columns standardised, and the rows' machines.

    `accepted` marks the training rows that the user has vouched for.
    """

    readings: Array
    values: Array
    machines: Array
    history: History
    accepted: Array | None


@stored(
    "dynamics.sensors",
    units="float[_]",
    expectations=Expectations,
    charts=Charts,
    stuck=Stuck,
    excursions=(Excursions, None),
    band=float,
)
class SensorChecks:
    """Gives rows x sensors x the features of `checks.FEATURES`.

    Args:
        window: The most rows to average over, if not the usual number.
    """

    # The half-width of an expected band, in standard deviations.
    band = 3.0

    def __init__(self, window: int | None):
        self.expectations, self.charts, self.stuck = Expectations(), Charts(window), Stuck()

    def fit(self, batch: Batch, table: Columns, baselines: Baselines | None, length: int, periods: Array) -> Array:
        """Learn, and return the held-out features.

        `length` is a sequence's usual number of rows, and `periods` has each column's or 0.
        """
        self.units = table.scale[table.roles.sensors]
        residuals = self.expectations.fit(
            batch.values, batch.history, table.roles, length, periods, table.resolution, batch.accepted
        )
        if baselines:
            baselines.fit(
                residuals,
                batch.machines,
                self.expectations.effect_of(baselines.offsets[:-1], self.expectations.regimes.sizes),
            )
        deviations = self.charts.fit(_scaled(residuals), batch.history, length, periods[table.roles.sensors])
        self.stuck.fit(batch.readings, residuals.shares.argmax(1), len(self.expectations.regimes), batch.history)
        excursions = Excursions(self.expectations.sensors[self.charts.wanders])
        self.excursions = (
            excursions if self.charts.wanders.any() and excursions.fit(batch.values, batch.history) else None
        )
        # These rows set the scales, so their deviations are normal deviates as they stand.
        return self._features(batch, residuals, deviations, abs(deviations))

    def __call__(self, batch: Batch, baselines: Baselines | None) -> Array:
        residuals = self.expectations(batch.values, batch.history)
        if baselines:
            baselines.correct(residuals, batch.machines)
        deviations = self.charts.deviations(_scaled(residuals), batch.history)
        features = self._features(batch, residuals, deviations, self.charts.evidence(deviations))
        if self.excursions:
            evidence, changes = self.excursions(batch.values, batch.history)
            own = features[:, self.charts.wanders]
            far = evidence > own[..., checks.EVIDENCE]
            checks.overrule(own, far, evidence, Cause.MOVED, self.excursions.farthest)
            np.copyto(own[..., checks.AMOUNT], changes * self.units[self.charts.wanders], where=far)
            features[:, self.charts.wanders] = own
        if stuck := self.stuck(batch.readings, residuals.shares.argmax(1), batch.history):
            # A sensor that has stopped fails other checks too, but this is what its engineer needs to know.
            evidence, rows = stuck
            named = evidence > np.minimum(features[..., checks.EVIDENCE], self.band)
            checks.overrule(
                features, named, evidence, np.where(np.isnan(batch.readings), Cause.DEAD, Cause.FROZEN), rows
            )
        return features

    def _features(self, batch: Batch, residuals: Residuals, deviations: Array, evidence: Array) -> Array:
        n, count = batch.readings.shape
        rows, each = np.arange(n)[:, None], np.arange(count)
        window, series = np.divmod(evidence.swapaxes(0, 1).reshape(n, -1, count).argmax(1), evidence.shape[2])
        strongest, lengths = (window, rows, series, each), self.charts.lengths[window]
        mean = deviations[strongest] * self.charts.scales[window, series, each] / np.sqrt(lengths)
        amount = mean * residuals.spreads[rows, np.minimum(series, GIVEN_PAST), each] * self.units
        cause = np.where(window > 0, _CAUSES[series], Cause.OUT_OF_BAND)
        found = batch.readings, *self._band(batch, residuals, evidence[0, :, :-1]), evidence[strongest]
        features = np.array([*found, cause, lengths, amount]).transpose(1, 2, 0)
        if features[..., checks.EVIDENCE].max() > self.band:
            self._blame(features[..., checks.EVIDENCE], self._suspicion(deviations[:, :, :-1], residuals.shares))
        if residuals.rarity.any():
            self._add_rare_readings(features, batch, residuals)
        return features

    def _band(self, batch: Batch, residuals: Residuals, evidence: Array) -> tuple[Array, Array]:
        """Return the readings' expected band: given the other sensors, unless only another sense finds them odd."""
        rows, each = np.arange(len(evidence))[:, None], np.arange(evidence.shape[2])
        sense = np.where(self.charts.scales[0, GIVEN_OTHERS] > _WIDE_BAND, GIVEN_PAST, GIVEN_OTHERS)
        if (odd := evidence > self.band).any():
            sense = np.where(odd.any(1) & ~odd[rows, sense, each], evidence.argmax(1), sense)
        at = rows, sense, each
        expected = batch.readings - residuals.values[at] * self.units
        reach = self.band * self.charts.scales[0, sense, each] * residuals.spreads[at] + residuals.slack[at]
        return expected - reach * self.units, expected + reach * self.units

    def _suspicion(self, deviations: Array, shares: Array) -> Array:
        """Return rows x sensors: how well an error in each sensor alone would explain all the residuals."""
        largest = abs(deviations).max((2, 3), initial=0)
        # Windows leave gross rows out, so those are judged by themselves.
        window = np.where(largest[0] > self.charts.largest, 0, largest.argmax(0))
        pattern, regime = deviations[window, np.arange(len(window))], shares.argmax(1)
        suspicion = abs(pattern).max(1)
        for k in np.unique(regime):
            explained = abs(pattern[regime == k].reshape(-1, pattern[0].size) @ self._signatures[k])
            suspicion[regime == k] = np.maximum(explained, 0.7 * suspicion[regime == k])
        return suspicion

    @cached_property
    def _signatures(self) -> list[Array]:
        """For each regime, residuals x sensors: the direction in which a lasting error of a sensor moves them."""
        known, found = self.expectations, []
        errors = np.eye(len(known.wanders))[known.sensors]
        for shares, spread in zip(np.eye(len(known.regimes)), known.regression.spread, strict=True):
            moved = (known.effect_of(errors, shares) / self.charts.scales[0, :-1]).reshape(len(errors), -1) / spread
            found.append((moved / np.linalg.norm(moved, axis=1, keepdims=True)).T)
        return found

    def _blame(self, evidence: Array, suspicion: Array) -> None:
        """Move evidence, in place, to the most suspect sensor, from those that are predicted from it.

        One wrong sensor spoils their predictions too, and a long window can make much of a small error.
        """
        rows, sizes = np.arange(len(evidence)), suspicion * (evidence > self.band)
        culprit = sizes.argmax(1)
        spoiled = self.expectations.predicts[culprit] & (sizes > 0)
        strongest = np.maximum(evidence[rows, culprit], (evidence * spoiled).max(1))
        share = sizes / (sizes[rows, culprit][:, None] + 1e-9)
        np.copyto(evidence, np.minimum(evidence, strongest[:, None] * share**4), where=spoiled)
        evidence[rows, culprit] = strongest

    def _add_rare_readings(self, features: Array, batch: Batch, residuals: Residuals) -> None:
        """Where the machine seldom is, a regime is no excuse for a reading far from the usual ones. A stop is."""
        values = batch.values[:, self.expectations.sensors]
        centre = batch.readings - values * self.units
        rare = residuals.rarity * abs(values) * (abs(batch.readings) > abs(centre))
        seldom = rare > np.maximum(features[..., checks.EVIDENCE], self.band)
        np.copyto(features[..., checks.LOW], centre - self.band * self.units, where=seldom)
        np.copyto(features[..., checks.HIGH], centre + self.band * self.units, where=seldom)
        checks.overrule(features, seldom, rare, Cause.OUT_OF_BAND, 1)


def _scaled(residuals: Residuals) -> Array:
    """Return the residuals less their slack, in their usual sizes."""
    return np.copysign(np.maximum(abs(residuals.values) - residuals.slack, 0), residuals.values) / residuals.spreads
