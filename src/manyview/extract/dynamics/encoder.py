"""Dynamics: the checks of a sensor log, put together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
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
from manyview.extract.dynamics.checks import Cause
from manyview.extract.dynamics.columns import Columns
from manyview.extract.dynamics.history import History
from manyview.extract.dynamics.rhythm import Rhythm, periods, spans
from manyview.extract.dynamics.selection import blocks_to_learn, spikes
from manyview.extract.dynamics.sensors import Batch, SensorChecks
from manyview.extract.sampling import longest_step


@stored(
    "dynamics.encoder",
    views={str: [str]},
    window=(int, None),
    table=Columns,
    longest_step=(float, None),
    baselines=(Baselines, None),
    sensors=(SensorChecks, None),
    rhythms=[Rhythm],
    cycles={str: int},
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
        order = np.concatenate(list(records.sequences().values()))
        tamed, spiked = _without_spikes(records, self.table.numbers)
        self.longest_step, self.baselines = longest_step(records), None
        self.table.fit(tamed)
        values = self.table.read(tamed)[0][order]
        if records.groups is not None:
            movable = ~self.table.roles.switches & ~self.table.roles.clock
            self.baselines = Baselines(values, records.groups[order], movable)
            values -= self.baselines.offsets[self.baselines.codes(records.groups[order])]
        sample = np.sort(order[blocks_to_learn(values)])
        features = self._learn(tamed if len(sample) == len(order) else tamed[sample])
        if len(sample) < len(order) or spiked.any():
            features, held_out = self._encode(records, {}), features
            features[sample[~spiked[sample]]] = held_out[~spiked[sample]]
        features[:, :, checks.EVIDENCE] += self.sensors.charts.margin if self.sensors else 0
        return self._as_views(features)

    def encode(self, records: Records, memory: Memory) -> Views:
        if self.baselines and records.groups is not None:
            self._warn_of_new_machines(records, memory)
        return self._as_views(self._encode(records, memory))

    def allow_gaps(self, rows: Mapping[str, float]) -> None:
        """Let these sensors be empty for so many rows before they count as dead."""
        if self.sensors:
            allowed = [rows.get(self.table.judged[slot], 0) for slot in self.table.sensor_slots]
            self.sensors.stuck.longest_gap = np.maximum(self.sensors.stuck.longest_gap, allowed)

    def notes(self) -> list[str]:
        notes = self.table.notes()
        if self.sensors and (count := len(self.sensors.expectations.regimes)) > 1:
            notes.append(f"The log has {count} regimes, and each is accepted as normal.")
        if self.sensors and len(wandering := self.table.sensor_slots[self.sensors.charts.wanders]):
            names = listing((self.table.judged[slot] for slot in wandering), 5)
            notes.append(f"These wander, so they are judged mainly by their changes: {names}.")
        if self.cycles:
            cycles = ", ".join(f"{name!r} every {period:,} rows" for name, period in self.cycles.items())
            notes.append(f"These repeat, so their shape is checked too: {cycles}.")
        if self.baselines:
            notes.append(f"Each of the {len(self.baselines.names):,} groups has its own baseline.")
        return notes

    def _learn(self, records: Records) -> Array:
        """Fit the checks, and return the held-out features."""
        order, batch, features = self._batch(records, {})
        cycles = self._find_cycles(batch)
        self.cycles = {self.table.numbers[j]: period for j, period in cycles.items()}
        self.sensors = SensorChecks(self.window) if len(self.table.sensor_slots) else None
        if self.sensors:
            length = int(np.median([len(rows) for rows in records.sequences().values()]))
            by_column = np.array([cycles.get(j, 0) for j in range(len(self.table.centre))])
            features[:, self.table.sensor_slots] = self.sensors.fit(
                batch, self.table, self.baselines, length, by_column
            )
        self.rhythms = []
        for rhythm in self._new_rhythms(cycles):
            if (held_out := rhythm.fit(batch.values, batch.history)) is not None:
                self.rhythms.append(rhythm)
                self._add_shape(features, rhythm, held_out)
        return features[np.argsort(order)]

    def _find_cycles(self, batch: Batch) -> dict[int, int]:
        """Return the periods of the columns that repeat, by position."""
        # A flag that is seldom raised is a command, whose timing is no concern of the machine's.
        duty = np.where(self.table.is_switch, self.table.centre[: len(self.table.numbers)], 0.5)
        judged = np.flatnonzero(self.table.is_judged_number[: len(duty)] & (abs(duty - 0.5) < 0.4))
        return {int(judged[j]): period for j, period in periods(batch.values[:, judged], batch.history.breaks).items()}

    def _new_rhythms(self, cycles: dict[int, int]) -> list[Rhythm]:
        sensors = np.flatnonzero(self.table.roles.sensors).tolist()
        wanders = self.sensors.expectations.wanders if self.sensors else np.zeros(len(self.table.centre))
        columns = dict.fromkeys([*cycles, *(sensors if len(sensors) == 1 else ())])
        return [Rhythm(j, span, bool(wanders[j])) for j in columns for span in spans(cycles.get(j))]

    def _encode(self, records: Records, memory: Memory) -> Array:
        chunks = list(ops.row_chunks(len(records), len(self.table.centre), cells=2**16))
        encoded = np.empty((len(records), len(self.table.judged), len(checks.FEATURES)))
        for chunk in chunks:
            order, batch, features = self._batch(records if len(chunks) == 1 else records[chunk], memory)
            if self.sensors:
                features[:, self.table.sensor_slots] = self.sensors(batch, self.baselines)
            for rhythm in self.rhythms:
                self._add_shape(features, rhythm, rhythm(batch.values, batch.history))
            encoded[chunk.start + order] = features
        return encoded

    def _batch(self, records: Records, memory: Memory) -> tuple[Array, Batch, Array]:
        """Return the order that sorts the rows by sequence, the sorted batch, and the features that need no past."""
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
        accepted = None if records.accepted is None else records.accepted[order]
        return order, Batch(readings, values, machines, history, accepted), features

    def _add_shape(self, features: Array, rhythm: Rhythm, evidence: Array) -> None:
        own = features[:, self.table.slot_of(rhythm.column)]
        stopped = (own[:, checks.CAUSE] == Cause.FROZEN) | (own[:, checks.CAUSE] == Cause.DEAD)
        cause = np.where(stopped, own[:, checks.CAUSE], Cause.RESHAPED)
        rows = np.where(stopped, own[:, checks.ROWS], rhythm.span)
        checks.overrule(own, evidence > own[:, checks.EVIDENCE], evidence, cause, rows)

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


def _without_spikes(records: Records, names: list[str]) -> tuple[Records, Array]:
    """Return the records with spikes as empty cells, so that they set no scale; and a mask of those rows."""
    masks = {name: mask for name in names if (mask := spikes(records.columns[name])).any()}
    columns = records.columns | {name: np.where(mask, np.nan, records.columns[name]) for name, mask in masks.items()}
    return replace(records, columns=columns), np.any([np.zeros(len(records), bool), *masks.values()], axis=0)
