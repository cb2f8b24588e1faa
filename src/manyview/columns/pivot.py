"""A long table as an ordinary one, with a column per tag and a row per reading of the most frequent tag."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from manyview.columns.long import (
    Readings,
    is_long,
    is_long_by_name,
    is_quality,
    is_status,
    machine_columns,
    named,
    names_machine,
    tag_and_value,
)
from manyview.columns.quality import NO_READING, good_code, is_bad, is_code, is_opc
from manyview.columns.timing import Timing, coded, gaps_of, runs_of, unfolded, warn_of_lost_rows
from manyview.core import arrow
from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.labels import label_text
from manyview.io.selection import name_key
from manyview.io.tables import names as looks
from manyview.io.tables.header import unique_names
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

# InfluxDB names a series by this column together with its tags.
_INFLUX_FIELD = "_field"


@stored(
    "tables.pivot",
    tag=str,
    value=str,
    machine=[str],
    tags=[str],
    good={str: str},
    one_log=bool,
    timing=Timing,
    qualifiers=Added([str], []),
)
@dataclass(kw_only=True)
class Pivot:
    """How the training tables were pivoted. `good` has what marks a good reading in each column of qualities.

    `one_log` says that the files held different tags of the same rows, and were not more rows. The `qualifiers`
    are the columns that name a series together with the tag.
    """

    tag: str
    value: str
    machine: list[str]
    tags: list[str]
    good: dict[str, str]
    one_log: bool
    timing: Timing
    qualifiers: list[str] = field(default_factory=list)


def pivoted(
    tables: Sequence[Table],
    options: TableOptions,
    known: Pivot | None = None,
    style: str = "",
    kinds: Mapping[str, str] | None = None,
) -> tuple[list[Table], Pivot | None]:
    """Return the tables with the long ones pivoted, and how; or the tables as they are, and None.

    `known` is the training tables' pivot, `style` how their dates were written, and `kinds` what their tags held.
    """
    found = [(table, columns) for table in tables if (columns := _columns(table, options, known))]
    if not found:
        return list(tables), None
    first, columns = min(found, key=lambda pair: len(pair[0].names))
    keys = set(map(name_key, first.names))
    long = [first, *(table for table, _ in found if table is not first and keys <= set(map(name_key, table.names)))]
    is_sure = bool(known or options.tag)
    try:
        readings = Readings(long, *columns, options, style)
        machine = named(known.machine, first.names) if known else machine_columns(readings)
        qualifiers = named(known.qualifiers, first.names) if known else _qualifiers(readings, machine)
        if qualifiers:
            readings.qualify(qualifiers)
            machine = [name for name in machine if name not in qualifiers]
        if not (is_sure or is_long(readings, machine, columns[0])):
            return list(tables), None
    except InputError:
        # A fault in the times does not stop an ordinary table.
        if is_sure or is_long_by_name(first, *columns):
            raise
        return list(tables), None
    if (
        known
        and len(machine) < len(set(known.machine))
        and readings.repeats([readings.tag]) > len(readings.values) / 10
    ):
        raise InputError(f"{first.path} lacks the column {listing(known.machine)}, which keeps machines apart.")
    pivot = known or replace(_learn(readings, machine, beside_others=len(long) < len(tables)), qualifiers=qualifiers)
    parts = [np.arange(len(readings.values))] if pivot.one_log else list(runs_of(readings.files).values())
    sources = [readings.tables[readings.files[rows[0]]] for rows in parts]
    wide = {
        source: _Pivoter(source, readings, rows, machine, pivot).table(kinds or {})
        for source, rows in zip(sources, parts, strict=True)
    }
    return [wide.get(table, table) for table in tables if table in wide or table not in long], pivot


def _qualifiers(readings: Readings, machine: list[str]) -> list[str]:
    """Return the tags of an InfluxDB export that name neither a machine nor the user's `group`."""
    group = named([readings.options.group], machine)
    return [name for name in machine if readings.tag == _INFLUX_FIELD and not names_machine(name) and name not in group]


def _columns(table: Table, options: TableOptions, known: Pivot | None) -> tuple[str, str] | None:
    if known and len(names := named([known.tag, known.value], table.names)) > 1 and names[0] != names[-1]:
        return names[0], names[-1]
    return tag_and_value(table, replace(options, tag=None) if known else options)


def options_for(pivot: Pivot, source: Table, options: TableOptions) -> TableOptions:
    """Return the options with the machine as the group, and without the columns that pivoting used up."""
    split = (pattern.split(",") if named([pattern], source.names) else [pattern] for pattern in options.ignore)
    parts = chain.from_iterable(split)
    ignore = [part for part in parts if not named([part], source.names)]
    return replace(options, group="/".join(pivot.machine) or options.group, ignore=ignore)


def _series(readings: Readings, rows: Array, machine: list[str]) -> tuple[Array, dict[int, dict[str, Array]]]:
    """Return these rows' times; and per machine and tag, the positions of its readings among them, earliest first."""
    codes, tags = readings.coded(readings.tag)
    runs = runs_of(readings.key(*machine)[rows] * len(tags) + codes[rows])
    times = unfolded(readings.times[rows], runs.values())
    series: dict[int, dict[str, Array]] = {}
    for key, run in runs.items():
        if tag := tags[key % len(tags)]:
            series.setdefault(key // len(tags), {})[tag] = run[np.argsort(times[run], kind="stable")]
    return times, series


def _learn(readings: Readings, machine: list[str], beside_others: bool) -> Pivot:
    codes, tags = readings.coded(readings.tag)
    files = list(runs_of(readings.files).values())
    one_log = beside_others or not set.intersection(*(set(np.unique(codes[rows]).tolist()) for rows in files))
    runs: dict[str, list[Array]] = {tag: [] for tag in tags if tag}
    for rows in [np.arange(len(codes))] if one_log else files:
        times, series = _series(readings, rows, machine)
        for tag, run in (pair for own in series.values() for pair in own.items()):
            runs[tag].append(times[run])
    gaps = {tag: gaps_of(own) for tag, own in runs.items()}
    if not any(map(len, gaps.values())):
        raise InputError(f"{readings.tables[0].path} has no tag with readings at two times.")
    ignored = named(readings.options.ignore, list(readings.texts))
    good = {name: _good_code(readings, name) for name in readings.texts if is_status(name) and name not in ignored}
    return Pivot(
        tag=readings.tag,
        value=readings.value,
        machine=machine,
        tags=list(runs),
        good={name: code for name, code in good.items() if code is not None},
        one_log=one_log,
        timing=Timing.of(max(gaps, key=lambda tag: len(gaps[tag])), gaps),
    )


def _good_code(readings: Readings, name: str) -> str | None:
    return good_code(readings.coded(name)[1], readings.commonest(name), is_quality(name))


def _bad_readings(readings: Readings, rows: Array, pivot: Pivot) -> Array:
    """Return a mask. Codes are read as in training, unless these rows show that they are OPC's."""
    options, bad = readings.options, np.zeros(len(rows), bool)
    taken = named([options.label, *options.ignore], list(readings.texts))
    known = {name_key(name): code for name, code in pivot.good.items() if is_opc(code) or is_code(code)}
    for name in filter(is_status, readings.texts.keys() - taken):
        codes, texts = readings.coded(name)
        trained, own = known.get(name_key(name)), _good_code(readings, name)
        good = own if trained is None or (is_opc(own) and not is_opc(trained)) else trained
        bad |= np.array([is_bad(text, good) for text in texts])[codes[rows]]
    return bad


def _row_readings(times: Array, series: dict[str, Array], timing: Timing) -> Array:
    """Return, for one machine, the readings whose times are those of the rows.

    There is a row per reading of the pace, and one per step while only other tags are read. A row waits up to half
    a step for tags at the pace's own rate, as one scan's readings may be stamped a moment apart.
    """
    step = timing.steps[timing.pace]
    paced = times[series.get(timing.pace, np.empty(0, int))]
    everything = np.concatenate(list(series.values()))
    everything = everything[np.argsort(times[everything], kind="stable")]
    moments, bounds = times[everything], np.r_[-np.inf, paced, np.inf]
    after = np.searchsorted(bounds, moments)
    apart = moments[np.minimum(bounds[after] - moments, moments - bounds[after - 1]) > step / 2]
    extra, k = [], 0
    while k < len(apart):
        extra.append(apart[k])
        k = max(k + 1, int(np.searchsorted(apart, apart[k] + 0.75 * step)))
    starts = np.unique(np.r_[paced, extra])
    alike = [times[run] for tag, run in series.items() if 0.75 < timing.steps.get(tag, 0) / step < 1.25]
    scans = np.sort(np.concatenate([starts, *alike]))
    ends = scans[np.searchsorted(scans, np.minimum(starts + step / 2, np.r_[starts[1:], np.inf])) - 1]
    return np.asarray(everything[np.searchsorted(moments, ends, "right") - 1])


class _Pivoter:
    """Each cell has its tag's latest reading at the row's time, and is empty if that is stale or of bad quality."""

    def __init__(self, source: Table, readings: Readings, rows: Array, machine: list[str], pivot: Pivot):
        self.path, self._timing, self._source = source.path, pivot.timing, source
        self._readings, self._pivot = readings, pivot
        timeless = readings.parsed_times.unread[rows]
        warn_of_lost_rows(source, readings.stamps[rows[timeless]])
        rows = rows[~timeless]
        self._times, series = _series(readings, rows, machine)
        present = list(dict.fromkeys(tag for own in series.values() for tag in own))
        known = {name_key(tag): tag for tag in pivot.tags}
        spelled = {tag: tag if tag in pivot.tags else known.get(name_key(tag), tag) for tag in present}
        if not set(pivot.tags).intersection(spelled.values()):
            raise InputError(
                f"{self.path} has none of the tags {listing(pivot.tags, 5)}; it has {listing(present, 5)}."
            )
        self._series = [{spelled[tag]: run for tag, run in own.items()} for own in series.values()]
        self._rows = [_row_readings(self._times, own, pivot.timing) for own in self._series]
        stamped = np.concatenate(self._rows)
        self._order = np.argsort(self._times[stamped], kind="stable")
        stamped = rows[stamped[self._order]]

        bad = _bad_readings(readings, rows, pivot)
        codes, words = coded(readings.words[rows])
        bad |= np.array([bool(NO_READING.search(word)) for word in words])[codes]
        self._values = np.append(np.where(bad, np.nan, readings.values[rows]), np.nan)
        self._words = np.append(np.where(bad, "", readings.words[rows]), "")

        self._described = {name: readings.texts[name][stamped] for name in readings.time}
        if machine:
            parts = zip(*(readings.texts[name][stamped] for name in machine), strict=True)
            self._described["/".join(pivot.machine)] = np.array(list(map("/".join, parts)), object)
        given = named([readings.options.label], source.names)
        for name in readings.texts:
            if name in given or (
                looks.is_label_name(name) and name != readings.tag and not readings.decides(readings.tag, name)
            ):
                self._described[name] = self._labels(readings.texts[name][rows])
        self._tags = list(dict.fromkeys([*pivot.tags, *named([readings.options.label], list(spelled.values()))]))
        self._new_tags, self._bad = [tag for tag in present if spelled[tag] not in self._tags], int(bad.sum())

    def table(self, kinds: Mapping[str, str]) -> Table:
        """Return the wide table. `kinds` says of the tags that training had which are numbers."""
        numeric = [tag for tag in self._tags if (kinds[tag] == "number" if tag in kinds else self._holds_numbers(tag))]
        columns = [*map(arrow.from_texts, self._described.values())]
        for tag in self._tags:
            values = self._values[self._latest(tag)] if tag in numeric else None
            columns.append(arrow.from_texts(self._texts(tag)) if values is None else arrow.from_numbers(values))
        cells = pa.Table.from_arrays(columns, unique_names([*self._described, *self._tags]))
        return Table(
            self.path,
            cells,
            self._source.cell_reader,
            folder=self._source.folder,
            notes=self._notes(numeric, not kinds),
        )

    def _readings_of(self, tag: str) -> Array:
        return np.concatenate([own.get(tag, np.empty(0, int)) for own in self._series])

    def _holds_numbers(self, tag: str) -> bool:
        own = self._readings_of(tag)
        numbers, words = self._values[own][~np.isnan(self._values[own])], self._words[own][self._words[own] != ""]
        return len(words) <= len(numbers) or len(set(numbers.tolist())) >= 5 * len(set(words.tolist()))

    def _notes(self, numeric: list[str], is_training: bool) -> list[str]:
        readings, pivot, new_tags, bad = self._readings, self._pivot, self._new_tags, self._bad
        used = {readings.tag, *pivot.machine, *pivot.qualifiers, *self._described}
        unused = [name for name in readings.texts if name not in used and not is_status(name)]
        words = {word for tag in numeric for word in self._words[self._readings_of(tag)].tolist()} - {""}
        repeats = sum(int((np.diff(self._times[run]) == 0).sum()) for own in self._series for run in own.values())
        notes = [note for table in readings.tables if pivot.one_log or table.path == self.path for note in table.notes]
        advice = f" To keep one row per reading, pass {readings.tag!r} to `categorical`." * is_training
        notes.append(f"Each {readings.tag!r} is a column, with a row per reading of {pivot.timing.pace!r}.{advice}")
        findings = {
            f"Left out {listing(unused)}: they describe single readings.": unused,
            f"{self.path.name}: left out the tags {listing(new_tags, 5)}, which training did not have.": new_tags,
            f"{self.path.name}: {bad:,} readings are marked as bad or uncertain, and are empty.": bad,
            f"{self.path.name}: {listing(sorted(words), 5)} among a tag's numbers is read as empty.": words,
            f"{self.path.name}: {repeats:,} readings repeat a tag and a time; the last of each counts.": repeats,
        }
        return notes + [note for note, found in findings.items() if found]

    def _labels(self, texts: Array) -> Array:
        """Return the rarest label among the readings since the row before, so that one faulty tag marks the row."""
        codes, labels = coded(texts)
        by_rarity = np.argsort(np.where(np.array(labels) == "", np.inf, np.bincount(codes)), kind="stable")
        ranks, rarest = np.argsort(by_rarity)[codes], []
        for own, rows in zip(self._series, self._rows, strict=True):
            run, best = np.concatenate(list(own.values())), np.full(len(rows) + 1, len(labels) - 1)
            np.minimum.at(best, np.searchsorted(self._times[rows], self._times[run]), ranks[run])
            rarest.append(best[:-1])
        return np.asarray(np.array(labels, object)[by_rarity[np.concatenate(rarest)[self._order]]])

    def _latest(self, tag: str) -> Array:
        """Return the tag's reading in each row, or -1."""
        found = []
        for own, rows in zip(self._series, self._rows, strict=True):
            run = own.get(tag, np.empty(0, int))
            found.append(np.append(run, -1)[self._timing.latest(tag, self._times[run], self._times[rows])])
        return np.asarray(np.concatenate(found)[self._order])

    def _texts(self, tag: str) -> Array:
        latest = self._latest(tag)
        values, codes = np.unique(self._values[latest], return_inverse=True)
        return np.where(
            self._words[latest] == "", np.array(list(map(label_text, values)), object)[codes], self._words[latest]
        )
