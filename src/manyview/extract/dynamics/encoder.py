"""Dynamics: the checks of a sensor log, put together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from manyview.core import blocks as ops
from manyview.core.fields import Field
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.stored import drop_caches, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import listing
from manyview.extract.base import Encoder, Memory
from manyview.extract.dynamics import checks
from manyview.extract.dynamics.baselines import Baselines
from manyview.extract.dynamics.charts import Charts
from manyview.extract.dynamics.checks import Cause
from manyview.extract.dynamics.columns import Columns
from manyview.extract.dynamics.expectations import GIVEN_OTHERS, GIVEN_PAST, Expectations, Residuals
from manyview.extract.dynamics.history import History
from manyview.extract.dynamics.rhythm import Rhythm, periods, spans
from manyview.extract.dynamics.stuck import Stuck
from manyview.extract.sampling import longest_step

# A longer log is learned from in evenly spaced blocks.
_MOST_CELLS, _MOST_ROWS, _FEWEST_ROWS, _BLOCKS = 1_500_000, 60_000, 4_000, 50


@dataclass
class _Batch:
    """Rows that are sorted by sequence: the sensors' readings, all columns standardised, and the rows' machines."""

    readings: Array
    values: Array
    machines: Array
    history: History


@stored(
    "dynamics.encoder",
    views={str: [str]},
    window=(int, None),
    table=Columns,
    longest_step=(float, None),
    baselines=(Baselines, None),
    expectations=Expectations,
    charts=Charts,
    stuck=Stuck,
    rhythms=[Rhythm],
    cycles={str: int},
    band=float,
)
class Dynamics(Encoder):
    """Checks each column of a sensor log against the other columns and the past.

    Each judged column becomes the features of `checks.FEATURES`, in its view, for a `LogDetector`.

    Args:
        views: The columns of each view.
        states: An encoder that gives a code for each column of categories, if there are any.
        context: The columns that explain others, and are not judged.
        window: The most rows to average over, if not the usual 128.

    Attributes:
        longest_step: After a longer pause between two rows, the past is forgotten.
        cycles: The period, in rows, of each column whose shape is checked.
    """

    remembers = True
    # The half-width of an expected band, in standard deviations.
    band = 3.0

    def __init__(
        self,
        views: Mapping[str, Sequence[str]],
        states: Encoder | None = None,
        context: Sequence[str] = (),
        window: int | None = None,
    ):
        super().__init__(list(dict.fromkeys(name for names in views.values() for name in names)), "")
        self.views = {view: [name for name in names if name not in context] for view, names in views.items()}
        self.table, self.window = Columns(self.columns, states, context), window

    def fit(self, records: Records) -> Self:
        self.fit_encode(records)
        return self

    def fit_encode(self, records: Records) -> Views:
        """Fit, and return held-out features, with the evidence that future normal rows may be expected to get."""
        drop_caches(self)
        sequences = records.sequences()
        order = np.concatenate(list(sequences.values()))
        self.longest_step = longest_step(records)
        self.table.fit(records)
        self.baselines = None
        if records.groups is not None:
            movable = ~self.table.roles.switches & ~self.table.roles.clock
            self.baselines = Baselines(self.table.read(records)[0][order], records.groups[order], movable)
        sample = np.sort(order[_blocks(len(order), len(self.table.centre))])
        features, margin = self._learn(records if len(sample) == len(order) else records[sample])
        if len(sample) < len(order):
            features, held_out = self._encode(records, {}), features
            features[sample] = held_out
        features[:, :, checks.EVIDENCE] *= margin
        return self._as_views(features)

    def encode(self, records: Records, memory: Memory) -> Views:
        if self.baselines and records.groups is not None:
            self._warn_of_new_machines(records, memory)
        return self._as_views(self._encode(records, memory))

    def notes(self) -> list[str]:
        names = np.array(self.table.sensor_names, object)
        wandering = names[self.expectations.wanders[self.expectations.sensors] & self.charts.wanders]
        notes = self.table.notes()
        if (count := len(self.expectations.regimes)) > 1:
            notes.append(f"The log has {count} regimes, and each is accepted as normal.")
        if len(wandering):
            notes.append(f"These wander, so they are judged mainly by their changes: {listing(wandering, 5)}.")
        if self.cycles:
            cycles = ", ".join(f"{name!r} every {period:,} rows" for name, period in self.cycles.items())
            notes.append(f"These repeat, so their shape is checked too: {cycles}.")
        if self.baselines:
            notes.append(f"Each of the {len(self.baselines.names):,} groups has its own baseline.")
        return notes

    def _learn(self, records: Records) -> tuple[Array, float]:
        """Fit the checks. Returns the held-out features, and the `margin` for their evidence."""
        order, batch, new = self._batch(records, {})
        length = int(np.median([len(rows) for rows in records.sequences().values()]))
        roles, history = self.table.roles, batch.history
        self.expectations, self.charts, self.stuck = Expectations(), Charts(self.window), Stuck()
        residuals = self.expectations.fit(batch.values, history, roles, length, self.table.resolution)
        if self.baselines:
            effects = self.expectations.effect_of(self.baselines.offsets[:-1])
            self.baselines.fit(residuals, batch.machines, effects)
        deviations = self.charts.fit(_scaled(residuals), history, length)
        self.stuck.fit(batch.readings, residuals.shares.argmax(1), len(self.expectations.regimes), history)
        shapes = self._learn_rhythms(batch)
        still = np.zeros_like(batch.readings)
        features = self._features(batch, residuals, deviations, abs(deviations), shapes, (still, still), new)
        return features[np.argsort(order)], self.charts.margin

    def _learn_rhythms(self, batch: _Batch) -> list[Array]:
        judged = np.flatnonzero(self.table.is_judged_number)
        cycles = periods(batch.values[:, judged], batch.history.breaks)
        found: dict[int, int | None] = {int(judged[j]): p for j, p in cycles.items()}
        self.cycles = {self.table.numbers[j]: period for j, period in found.items() if period}
        if len(sensors := self.expectations.sensors) == 1:
            found.setdefault(int(sensors[0]), None)
        wanders = self.expectations.wanders
        rhythms = [Rhythm(j, span, bool(wanders[j])) for j, period in found.items() for span in spans(period)]
        fitted = [(rhythm, rhythm.fit(batch.values, batch.history)) for rhythm in rhythms]
        self.rhythms = [rhythm for rhythm, held_out in fitted if held_out is not None]
        return [held_out for _, held_out in fitted if held_out is not None]

    def _encode(self, records: Records, memory: Memory) -> Array:
        chunks = list(ops.row_chunks(len(records), len(self.table.centre), cells=2**16))
        features = np.empty((len(records), len(self.table.judged), len(checks.FEATURES)))
        for chunk in chunks:
            order, batch, new = self._batch(records if len(chunks) == 1 else records[chunk], memory)
            residuals = self.expectations(batch.values, batch.history)
            if self.baselines:
                self.baselines.correct(residuals, batch.machines)
            deviations = self.charts.deviations(_scaled(residuals), batch.history)
            shapes = [rhythm(batch.values, batch.history) for rhythm in self.rhythms]
            stuck = self.stuck(batch.readings, residuals.shares.argmax(1), batch.history)
            evidence = self.charts.evidence(deviations)
            features[chunk.start + order] = self._features(batch, residuals, deviations, evidence, shapes, stuck, new)
        return features

    def _batch(self, records: Records, memory: Memory) -> tuple[Array, _Batch, Array]:
        """Return the order that sorts the rows by sequence, the sorted batch, and its columns' first features."""
        sequences = records.sequences()
        order = np.concatenate(list(sequences.values()))
        values, features = (part[order] for part in self.table.read(records))
        machines = np.full(len(order), len(self.baselines.names) if self.baselines else 0)
        if self.baselines and records.groups is not None:
            machines = self.baselines.codes(records.groups[order])
            values -= self.baselines.offsets[machines]
        times = None if records.times is None else records.times[order]
        history = History({key: len(rows) for key, rows in sequences.items()}, times, self.longest_step, memory)
        readings = features[:, self.table.sensor_slots, checks.READING]
        return order, _Batch(readings, values, machines, history), features

    def _features(
        self,
        batch: _Batch,
        residuals: Residuals,
        deviations: Array,
        evidence: Array,
        shapes: list[Array],
        stuck: tuple[Array, Array],
        features: Array,
    ) -> Array:
        """Fill in rows x judged columns x features: the band, and the strongest check with what it found."""
        n, count = batch.readings.shape
        rows, each, unit = np.arange(n)[:, None], np.arange(count), self.table.sensor_scale
        own = np.empty((n, count, len(checks.FEATURES)))
        own[..., checks.READING] = batch.readings
        own[..., checks.LOW], own[..., checks.HIGH] = self._band(batch, residuals, evidence[0, :, :-1])

        flat = evidence.swapaxes(0, 1).reshape(n, -1, count)
        window, series = np.divmod(flat.argmax(1), evidence.shape[2])
        lengths = own[..., checks.ROWS] = self.charts.lengths[window]
        own[..., checks.EVIDENCE] = evidence[window, rows, series, each]
        causes = np.array([Cause.SHIFTED, Cause.SHIFTED, Cause.DRIFTING, Cause.NOISY])
        own[..., checks.CAUSE] = np.where(window > 0, causes[series], Cause.OUT_OF_BAND)
        mean = deviations[window, rows, series, each] * self.charts.scales[window, series, each] / np.sqrt(lengths)
        own[..., checks.AMOUNT] = mean * residuals.spreads[rows, series.clip(max=GIVEN_PAST), each] * unit

        # Where the machine seldom is, a regime is no excuse for a reading far from the usual ones.
        values = batch.values[:, self.expectations.sensors]
        rare = residuals.rarity[:, None] * abs(values) * ~self.expectations.wanders[self.expectations.sensors]
        if (seldom := rare > np.maximum(own[..., checks.EVIDENCE], self.band)).any():
            centre = batch.readings - values * unit
            for place, side in ((checks.LOW, -1), (checks.HIGH, 1)):
                own[..., place][seldom] = (centre + side * self.band * unit)[seldom]
            _overrule(own, seldom, rare, Cause.OUT_OF_BAND, 1)
        features[:, self.table.sensor_slots] = own
        for rhythm, shape in zip(self.rhythms, shapes, strict=True):
            column = features[:, self.table.slot_of(rhythm.column)]
            _overrule(column, shape > column[:, checks.EVIDENCE], shape, Cause.RESHAPED, rhythm.span)
        if stuck[0].any():
            # A sensor that has stopped fails other checks too, but this is what its engineer needs to know.
            own = features[:, self.table.sensor_slots]
            named = (stuck[0] > self.band) | (stuck[0] > own[..., checks.EVIDENCE])
            _overrule(own, named, stuck[0], np.where(np.isnan(batch.readings), Cause.DEAD, Cause.FROZEN), stuck[1])
            features[:, self.table.sensor_slots] = own
        return features

    def _band(self, batch: _Batch, residuals: Residuals, evidence: Array) -> tuple[Array, Array]:
        """Return the readings' expected band: given the other sensors, unless only another sense finds them odd."""
        rows, each = np.arange(len(evidence))[:, None], np.arange(evidence.shape[2])
        usual = np.where(self.charts.wanders, GIVEN_PAST, GIVEN_OTHERS)
        other = (evidence[rows, usual, each] < self.band) & (evidence.max(1) > self.band)
        sense = np.where(other, evidence.argmax(1), usual)
        unit, at = self.table.sensor_scale, (rows, sense, each)
        expected = batch.readings - residuals.values[at] * unit
        reach = (self.band * self.charts.scales[0, sense, each] * residuals.spreads[at] + residuals.slack[at]) * unit
        return expected - reach, expected + reach

    def _as_views(self, features: Array) -> Views:
        slots, names, fields = self._layout
        blocks = {view: features[:, own].reshape(len(features), -1) for view, own in slots.items()}
        return Views.trusted(blocks, names, fields=fields)

    @cached_property
    def _layout(self) -> tuple[dict[str, list[int]], dict[str, list[str]], dict[str, list[Field]]]:
        """For each view: its columns' positions among the judged ones, its features' names, and its fields."""
        width, slots, names, fields = len(checks.FEATURES), {}, {}, {}
        slot_of = {name: slot for slot, name in enumerate(self.table.judged)}
        for view, columns in self.views.items():
            if columns := [name for name in columns if name in slot_of]:
                slots[view] = [slot_of[name] for name in columns]
                names[view] = [f"{c} ({part})" if i else c for c in columns for i, part in enumerate(checks.FEATURES)]
                fields[view] = [
                    Field(name, "check", j * width, (j + 1) * width, self.table.values_of(name))
                    for j, name in enumerate(columns)
                ]
        return slots, names, fields

    def _warn_of_new_machines(self, records: Records, memory: Memory) -> None:
        assert self.baselines and records.groups is not None
        firsts = records.groups[[rows[0] for key, rows in records.sequences().items() if key not in memory]]
        if len(firsts) and len(new := firsts[self.baselines.codes(firsts) == len(self.baselines.names)]):
            log.warning(
                f"Training lacked the group {listing(new, 5)}, so it has no baseline: "
                "only what would be odd for any of the trained groups is flagged."
            )


def _blocks(n: int, width: int) -> Array:
    most = int(np.clip(_MOST_CELLS // width, _FEWEST_ROWS, _MOST_ROWS))
    if n <= most:
        return np.arange(n)
    count = min(_BLOCKS, most // 400)
    return (np.linspace(0, n - most // count, count).astype(int)[:, None] + np.arange(most // count)).ravel()


def _scaled(residuals: Residuals) -> Array:
    """Return the residuals less their slack, in their usual sizes."""
    return (residuals.values - residuals.values.clip(-residuals.slack, residuals.slack)) / residuals.spreads


def _overrule(features: Array, where: Array, evidence: Array, cause: Array | int, rows: Array | int) -> None:
    """Name another check as the strongest, at these places."""
    np.copyto(features[..., checks.EVIDENCE], np.maximum(evidence, features[..., checks.EVIDENCE]), where=where)
    np.copyto(features[..., checks.CAUSE], cause, where=where)
    np.copyto(features[..., checks.ROWS], rows, where=where)
