"""The check of a sensor log: it runs each machine's series through that machine's own checks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from manyview.core import blocks as ops
from manyview.core.progress import log
from manyview.core.rows import Rows
from manyview.core.stored import drop_caches, stored
from manyview.core.types import Array
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.logs.base import SeriesCheck
from manyview.detect.logs.leaps import Leaps
from manyview.detect.logs.machine import Machine
from manyview.detect.logs.novelty import Novelty
from manyview.detect.logs.residuals import Residuals
from manyview.detect.logs.rhythm import Rhythm
from manyview.detect.logs.series import LogSettings, Readings, Series, Sign, Signs
from manyview.detect.logs.stopped import Dead, Frozen, MissingRows
from manyview.detect.logs.suitability import FEWEST_ROWS
from manyview.detect.logs.switches import NewValues
from manyview.errors import listing
from manyview.extract.base import Memory

# Where several fault one sensor, the first has the word: one that has stopped fails other checks too.
_IN_ORDER: list[type[SeriesCheck]] = [MissingRows, Dead, Frozen, NewValues, Residuals, Leaps, Rhythm, Novelty]
CHECKS = {check.kind: check for check in _IN_ORDER}
# A sensor is named from this strength on, or else if it is the row's strangest.
WORTH_NAMING = 4.5
# The key of the model that is fitted on all groups together.
_FLEET = "\0"
# Fewer machines are fitted before other processes have started.
_FEWEST_IN_PARALLEL = 100


@stored("logs.check", settings=LogSettings, kinds=[str], machines={str: Machine}, views={str: [int]})
class LogCheck(Check):
    """Each group has a `Machine` of its own. One with few rows, or none in training, is held to the whole fleet's.

    The evidence's `details` are rows x columns, with the time as a last column:

    | Detail | Holds |
    |---|---|
    | `reading` | The reading; for a running total, its rise |
    | `low`, `high` | The band that it was expected in |
    | `strength` | The strongest evidence of any check, in about standard deviations |
    | `check`, `rows`, `amount` | Which of the `kinds` has the word, over how many rows, and the size that it found |

    Args:
        settings: What is known of the columns. Their names and categories are taken from the views.
        kinds: Which of the `CHECKS` to use.
    """

    remembers = True

    def __init__(self, settings: LogSettings, kinds: Sequence[str] = tuple(CHECKS)):
        self.settings, self.kinds = settings, list(kinds)
        self.machines: dict[str, Machine] = {}
        self.views: dict[str, list[int]] = {}

    @cached_property
    def shares(self) -> Mapping[str, float]:
        used = {check.kind for machine in self.machines.values() for check in machine.checks}
        return {kind: CHECKS[kind].share for kind in self.kinds if kind in used} or {"residual": 1.0}

    def fit(self, rows: Rows, split: Split) -> Evidence:
        drop_caches(self)
        fields = {view: [f for f in own if f.kind != "derived"] for view, own in rows.views.fields.items()}
        names = list(dict.fromkeys(field.name for own in fields.values() for field in own))
        states = {f.name: list(f.values) for own in fields.values() for f in own if f.kind == "category"}
        open_ended = [f.name for own in fields.values() for f in own if f.open_ended]
        self.settings = replace(self.settings, names=names, states=states, open_ended=open_ended)
        self.views = {view: [names.index(field.name) for field in own] for view, own in fields.items()}

        parts: dict[str, list[Array]] = {}
        for group, _, sequence in _sequences(rows):
            parts.setdefault(group, []).append(sequence)
        few = [group for group, own in parts.items() if sum(map(len, own)) < FEWEST_ROWS]
        members = {group: own for group, own in parts.items() if group not in few}
        if len(parts) > 1 or few:
            members = {_FLEET: [one for own in parts.values() for one in own]} | members
        readings = self._readings(rows)
        judges_all = {group: group != _FLEET or bool(few) for group in members}
        fits = _fitted([(self._new_machine(), readings.joined(own), judges_all[g]) for g, own in members.items()])
        self.machines = {group: machine for group, (machine, _) in zip(members, fits, strict=True)}
        strengths = {kind: np.full(len(rows), np.nan) for kind in self.shares}
        for own, (_, held_out) in zip(members.values(), fits, strict=True):
            for kind in strengths if held_out else ():
                strengths[kind][np.concatenate(own)] = held_out.get(kind, np.nan)
        for note in self.notes():
            log.info(note)
        return Evidence(strengths)[split.held_out]

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        readings, (n, width) = self._readings(rows), (len(rows), len(self.settings.names) + 1)
        details = {name: np.full((n, width), np.nan) for name in ("reading", "low", "high", "amount")}
        details |= {name: np.zeros((n, width), np.float32) for name in ("strength", "check", "rows")}
        found = Evidence({kind: np.full(n, np.nan) for kind in self.shares}, details=details)
        standing, unknown = np.zeros((n, width), bool), []
        for group, key, own in _sequences(rows):
            machine = self._machine(group)
            if key not in memory and group not in self.machines and _FLEET in self.machines:
                unknown.append(group)
            for part in (own[chunk] for chunk in ops.row_chunks(len(own), width, cells=2**15)):
                series, signs = machine.signs(readings[part], memory.setdefault(key, {}))
                self._record(found, standing, part, machine, series, signs)
        if unknown:
            log.warning(
                f"Training lacked the group {listing(unknown, 5)}, or had few rows of it: "
                "only what would be odd for any of the trained groups is flagged."
            )
        found.by_view = {view: details["strength"][:, own].max(1).astype(float) for view, own in self.views.items()}
        found.standing = self._named(standing)
        return found

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        strength = evidence.details["strength"]
        strongest = np.argsort(-strength, axis=1, kind="stable")[:, :MOST_FINDINGS]
        named = np.take_along_axis(strength, strongest, axis=1) > [0, *[WORTH_NAMING] * (strongest.shape[1] - 1)]
        row_numbers, columns = np.nonzero(named)[0], strongest[named]
        parts = (evidence.details[part][row_numbers, columns].tolist() for part in _SIGN_DETAILS)
        found: list[list[Finding]] = [[] for _ in range(len(rows))]
        for row, j, check, *sign in zip(row_numbers.tolist(), columns.tolist(), *parts, strict=True):
            found[row].append(self._finding(rows, row, j, CHECKS[self.kinds[int(check)]], sign))
        return found

    def longest_pause(self, group: str) -> float:
        """Return the seconds without a row after which a group's rows are missing; infinity if that is not known."""
        return next((one.longest for one in self._machine(group).checks if isinstance(one, MissingRows)), np.inf)

    def notes(self) -> list[str]:
        """Return sentences on what was learned."""
        if len(own := self.machines.keys() - {_FLEET}) > 1:
            return [f"Each of {len(own):,} groups has a model of its own."]
        machine = self.machines[next(iter(own), _FLEET)]
        return [*machine.columns.notes(), *(note for one in machine.checks for note in one.notes(machine.columns))]

    def _machine(self, group: str) -> Machine:
        return self.machines.get(group) or self.machines.get(_FLEET) or next(iter(self.machines.values()))

    def _new_machine(self) -> Machine:
        return Machine(self.settings, [CHECKS[kind]() for kind in self.kinds])

    def _readings(self, rows: Rows) -> Readings:
        records, cells = rows.records, np.empty((len(rows), len(self.settings.names)))
        for view, own in self.views.items():
            cells[:, own] = rows.views[view][:, : len(own)]
        times = np.full(len(rows), np.nan) if records.times is None else records.times
        zones = np.zeros(len(rows)) if records.zones is None else records.zones
        # Squares of larger numbers would overflow.
        return Readings(
            np.minimum(np.maximum(cells, -1e150), 1e150), times, zones, records.accepted, records.active is None
        )

    def _record(
        self, found: Evidence, standing: Array, rows: Array, machine: Machine, series: Series, signs: list[Signs]
    ) -> None:
        """Write one machine's signs into the evidence of all rows."""
        shape = len(rows), standing.shape[1]
        low, high, amount = np.full((3, *shape), np.nan)
        strength, speaker, length, claim = np.zeros((4, *shape), np.float32)
        for check, own in zip(machine.checks, signs, strict=True):
            at, place, speaks_at_all = _as_slice(check.columns), self.kinds.index(check.kind), own.strength.any()
            found.strengths[check.kind][rows] = own.strength.max(1) if speaks_at_all else 0
            if own.band:
                low[:, at], high[:, at] = own.band
            if own.standing is not None:
                standing[rows[:, None], check.columns] |= own.standing
            if speaks_at_all:
                speaks = (own.strength > claim[:, at]) & (claim[:, at] < 3)
                for detail, value in (speaker, place), (length, own.rows), (amount, own.amount), (claim, own.strength):
                    detail[:, at] = np.where(speaks, value, detail[:, at])
                # Novelty points at a sensor only roughly, so it names none where another check has.
                silent = isinstance(check, Novelty) & (strength.max(1, keepdims=True) > WORTH_NAMING)
                strength[:, at] = np.maximum(strength[:, at], own.strength * ~silent)
        found.details["reading"][rows, :-1] = series.readings
        parts = {"low": low, "high": high, "amount": amount, "strength": strength, "check": speaker, "rows": length}
        for name, values in parts.items():
            found.details[name][rows] = values

    def _named(self, mask: Array) -> Array:
        """Return each row's columns of the mask, as text."""
        if not mask.any():
            return np.full(len(mask), "", object)
        firsts, names = (
            np.flatnonzero(np.r_[True, (mask[1:] != mask[:-1]).any(1)]),
            np.array([*self.settings.names, ""]),
        )
        texts = np.array([", ".join(names[mask[row]]) for row in firsts], object)
        return np.repeat(texts, np.diff(firsts, append=len(mask)))

    def _finding(self, rows: Rows, row: int, column: int, check: type[SeriesCheck], details: list[float]) -> Finding:
        name = [*self.settings.names, self.settings.time][column]
        if name in self.settings.states:
            cell = str(rows.records.columns[name][row]) if name in rows.records.columns else None
            return Finding(name, cell, expected=self.settings.states[name][0], kind="new")
        group = "" if rows.records.groups is None else str(rows.records.groups[row])
        totals = self._machine(group).columns.totals
        sign = Sign(f"{name}'s rise" if column < len(totals) and totals[column] else name, *details)
        return Finding(name, sign.reading, sign.low, sign.high, words=check.words(sign))


_SIGN_DETAILS = ("check", "reading", "low", "high", "rows", "amount")


def _as_slice(positions: Array) -> Array | slice:
    """Rising positions with none left out between them are far quicker to take as a slice."""
    first, last = int(positions[0]), int(positions[-1])
    return slice(first, last + 1) if last - first == len(positions) - 1 else positions


def _sequences(rows: Rows) -> Iterator[tuple[str, str, Array]]:
    """Yield each sequence's group, its key in a memory, and its rows."""
    groups = rows.records.groups
    for key, own in rows.records.sequences().items():
        yield "" if groups is None else str(groups[own[0]]), key, own


def _fit(machine: Machine, readings: Readings, judges_all: bool) -> tuple[Machine, dict[str, Array]]:
    return machine, machine.fit(readings, judges_all)


def _fitted(jobs: list[tuple[Machine, Readings, bool]]) -> list[tuple[Machine, dict[str, Array]]]:
    """Many machines are fitted on all cores, or by the backend that `joblib.parallel_config` has set."""
    if len(jobs) < _FEWEST_IN_PARALLEL:
        return [_fit(*job) for job in jobs]
    from joblib import Parallel, delayed

    return list(Parallel(n_jobs=-1)(delayed(_fit)(*job) for job in jobs))
