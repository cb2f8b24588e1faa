"""Recognise a historian's export, which has one row per reading: a time, a tag and a value."""

import re
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from manyview.columns.times import Times
from manyview.columns.timing import (
    coded,
    gaps_of,
    runs_of,
    stamps_of,
    time_candidates,
    time_columns,
    times_of,
    usual_gaps,
)
from manyview.columns.types import check_decimal_mark
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.labels import label_text
from manyview.io.selection import name_key, position_of, select_one
from manyview.io.tables import names as looks
from manyview.io.tables.cells import Kind
from manyview.io.tables.numbers import PLAIN, NumberFormat
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

_MOST_COLUMNS = 12
# Names are matched without their case, spaces and underscores.
_TAG = re.compile(
    r"(.*tag|sensor|signal|var(iable)?|param(eter)?|metric|(data|pi|measurement)?point|field|measurand|node|entity|"
    r"messstelle|messpunkt|messgrösse|datenpunkt|capteur|sensore)(name|id|key|path|type|code|index|no)?"
)
_MAYBE_TAG = re.compile(
    r"name|(key|item|channel|kanal|attribute|property|series|measure(ment)?|quantity|topic|feature|register)(name|id)?"
)
_VALUE = re.compile(
    r"(tag|var|sensor|signal|metric|point|measured|process|raw|num(eric)?|float|double|avg|v)?(value|val|reading)|"
    r"(mess)?wert|valeur|valore?|waarde|measurement|avg|average|mean|pv|v"
)
_QUANTITY = re.compile(
    r"temp|flow|press|current|amps|volt|power|speed|rpm|torque|vibra|accel|level|humid|co2|druck|strom|drehzahl", re.I
)
_DETAIL = re.compile(r"ms|milli.*|min(imum)?|max(imum)?|std(dev)?|count")
_QUALITY = re.compile(r".*qualit.*|q|valid(ity)?|is(valid|good)|good|questionable|güte|statuscode")
_STATUS = re.compile(r"(tag|value|data)?(status|flags?)")
_MACHINE = re.compile(
    r"(machine|asset|device|equipment|site|plant|line|station|host|maschine|anlage|pump|turbine)(name|id|no|number)?"
)
# The evidence that it takes. A name such as `tag` gives 2; `channel` gives 1, as do `value` and each test of the rows.
_ENOUGH = 3


class Readings:
    """The rows of long tables with the same columns, end to end. `files` has each row's table.

    `values` has NaN for a word, and `words` has that. `texts` has the other columns.
    """

    def __init__(self, tables: Sequence[Table], tag: str, value: str, options: TableOptions, style: str = ""):
        first = tables[0]
        self.tables, self.tag, self.value, self.options, self._style = tables, tag, value, options, style
        names = [name for name in first.names if name != value]
        parts = [_read(table, value, names) for table in tables]
        self.files = np.repeat(np.arange(len(parts)), [len(values) for values, _, _ in parts])
        self.values = np.concatenate([values for values, _, _ in parts])
        self.words = np.concatenate([words for _, words, _ in parts])
        self.texts = {name: np.concatenate([texts[name] for _, _, texts in parts]) for name in names}
        codes, tags = coded(self.texts[tag])
        self.texts[tag] = np.array([" ".join(text.split()) for text in tags], object)[codes]
        self.timelike = [name for name in time_candidates(first, options) if name not in (tag, value)]
        self.time = time_columns(first, {name: self.texts[name] for name in self.timelike}, options)
        # A time in plain numbers is found by its order, which the readings need not be in.
        self.time = self.time or list(filter(looks.hints_at_steps, self.timelike))[:1]
        # Each of many files asks for these again.
        self.coded, self.key, self.decides = cache(self._coded), cache(self._key), cache(self._decides)
        self.commonest = cache(self._commonest)

    def qualify(self, names: Sequence[str]) -> None:
        """Name each series by its tag and by these columns too, as in `temperature.kitchen`."""
        parts = zip(*(self.texts[name] for name in (self.tag, *names)), strict=True)
        self.texts[self.tag] = np.array([".".join(filter(None, own)) for own in parts], object)
        for remembered in (self.coded, self.key, self.decides):
            remembered.cache_clear()

    def _coded(self, name: str) -> tuple[Array, list[str]]:
        return coded(self.texts[name])

    def _commonest(self, name: str) -> str:
        codes, texts = self.coded(name)
        return label_text(texts[np.bincount(codes).argmax()]).casefold()

    def _key(self, *names: str) -> Array:
        """Return one code per combination of these columns' values."""
        codes = np.zeros(len(self.values), np.int64)
        for own, distinct in map(self.coded, names):
            codes = np.unique(codes * len(distinct) + own, return_inverse=True)[1] if codes.any() else own
        return codes

    @cached_property
    def times(self) -> Array:
        return self.parsed_times.seconds

    @cached_property
    def stamps(self) -> Array:
        return stamps_of(self.tables[0], self.texts, self.time)

    @cached_property
    def parsed_times(self) -> Times:
        tags, first = self.coded(self.tag)[0], self.tables[0]
        if not self.time:
            raise InputError(
                f"{first.path} has a row per reading, but no times were found: name them with fit's `time`."
            )
        busiest = np.flatnonzero(tags == np.bincount(tags).argmax())
        return times_of(first, self.stamps, self.options, busiest, self._style)

    def _decides(self, name: str, other: str) -> bool:
        """Whether rows that agree on `name` agree on `other` too."""
        (codes, distinct), others = self.coded(name), self.coded(other)[0]
        seen = np.empty(len(distinct), np.int64)
        seen[codes] = others
        return bool((seen[codes] == others).all())

    def repeats(self, names: Sequence[str]) -> int:
        """Return how many rows have the time of an earlier one in their file, and its values in these columns."""
        keys = np.stack([self.times, self.key(*names), self.files])
        return int((np.diff(keys[:, np.lexsort(keys)]) == 0).all(axis=0).sum())


def _read(table: Table, value: str, names: list[str]) -> tuple[Array, Array, dict[str, Array]]:
    """Return the values as numbers, those that are words, and the other columns."""
    own = table.load().names[select_one(value, table.names, "value")]
    values, unread = table.numbers(own)
    if len(unread) and np.isnan(values).all():
        values, unread = table.numbers(own, written := NumberFormat(table.cell_reader.shared_unit(table.texts(own))))
        check_decimal_mark(table, own, written)
    elif len(unread):
        check_decimal_mark(table, own, PLAIN)
    words = np.full(len(values), "", object)
    words[unread] = table.texts(own)[unread] if len(unread) else []
    return values, words, {name: table.texts(table.names[select_one(name, table.names, "tag")]) for name in names}


def is_quality(name: str) -> bool:
    return bool(_QUALITY.fullmatch(name_key(name)))


def is_status(name: str) -> bool:
    return is_quality(name) or bool(_STATUS.fullmatch(name_key(name)))


def names_machine(name: str) -> bool:
    return bool(_MACHINE.fullmatch(name_key(name)))


def named(patterns: Sequence[str | None], names: Sequence[str]) -> list[str]:
    """Return the columns that these options' values name outright."""
    parts = (part for pattern in patterns if pattern for part in (pattern, *pattern.split(",")))
    return list(dict.fromkeys(names[j] for part in parts if (j := position_of(part, names)) is not None))


def tag_and_value(table: Table, options: TableOptions) -> tuple[str, str] | None:
    """Return the columns that would be the tag and the value, if their names leave that possible."""
    names, kinds = table.names, table.kinds
    if options.tag is None and (len(names) > _MOST_COLUMNS or named(options.categorical, names)):
        return None
    taken = named([options.id, options.label, options.group, *options.ignore], names)
    times = time_candidates(table, options)
    free = [name for name in names if name not in taken + times and not is_status(name)]
    values = [name for name in free if _VALUE.fullmatch(name_key(name))]
    values.sort(key=lambda name: (kinds[name] != Kind.NUMBER, name_key(name) != "value"))
    tags = [name for name in free if name not in values[:1] and (_tag_evidence(name) or kinds[name] == Kind.WORD)]
    tags = [name for name in tags if not names_machine(name) and not looks.is_label_name(name)]
    tags.sort(key=lambda name: (-_tag_evidence(name), kinds[name] != Kind.WORD, looks.is_id_name(name)))
    if options.tag is not None:
        tags = [names[select_one(options.tag, names, "tag")]]
    numbers = [n for n in free if kinds[n] == Kind.NUMBER and n not in tags[:1] and not _describes_reading(n)]
    values = values or (numbers if len(numbers) == 1 else [])
    if options.tag is not None and not (times and values):
        raise InputError(f"`tag` needs a time and one column of values, and {table.path} has {listing(names)}.")
    if not (times and tags and values) or (options.tag is None and not _name_evidence(table, tags[0], values[0])):
        return None
    return tags[0], values[0]


def _tag_evidence(name: str) -> int:
    return 2 if _TAG.fullmatch(name_key(name)) else 1 if _MAYBE_TAG.fullmatch(name_key(name)) else 0


def _name_evidence(table: Table, tag: str, value: str) -> int:
    """`item` or `channel` is as usual in a table of sales, so it counts only beside a name such as `value`."""
    if not table.has_header:
        return 1
    if _VALUE.fullmatch(name_key(value)):
        return _tag_evidence(tag) + 1
    return 2 * (_tag_evidence(tag) == 2 or _names_quantities(table, tag))


def _names_quantities(table: Table, tag: str) -> bool:
    """Whether the column's first values are words such as `flow` and `oil_temp`, and not all the same quantity."""
    cells = set(table.texts(tag).tolist())
    quantities = [match[0].lower() for cell in cells if (match := _QUANTITY.search(cell))]
    return len(quantities) > len(cells) / 2 and len(set(quantities)) > 1


def _describes_reading(name: str) -> bool:
    return (
        looks.is_id_name(name)
        or looks.is_label_name(name)
        or is_status(name)
        or any(pattern.fullmatch(name_key(name)) for pattern in (_MACHINE, _DETAIL))
    )


def machine_columns(readings: Readings) -> list[str]:
    """Return the columns that tell apart series of one tag. One that tells the tags apart too becomes the tag."""
    options, table = readings.options, readings.tables[0]
    machine = named([options.group], table.names)
    taken = [*readings.timelike, *named([options.label, options.id, *options.ignore], table.names)]
    free = [n for n in readings.texts if n not in taken and not is_status(n) and not looks.is_label_name(n)]
    repeats = readings.repeats([readings.tag, *machine])
    # A series' number comes last, as the next export may number them otherwise.
    for name in sorted(free, key=lambda name: (not names_machine(name), table.kinds[name] == Kind.NUMBER)):
        if name in (readings.tag, *machine) or readings.decides(readings.tag, name):
            continue
        if len(readings.coded(name)[1]) > len(readings.values) / 5 or any(readings.decides(m, name) for m in machine):
            continue
        fewer = readings.repeats([readings.tag, *machine, name])
        if (not machine and names_machine(name)) or repeats - fewer > len(readings.values) / 10:
            if options.tag is None and readings.decides(name, readings.tag):
                readings.tag = name
            else:
                machine.append(name)
            repeats = fewer
    return machine


def is_long_by_name(table: Table, tag: str, value: str) -> bool:
    return _name_evidence(table, tag, value) >= _ENOUGH


def is_long(readings: Readings, machine: list[str], named_tag: str) -> bool:
    """Whether names and rows together show series of readings, and not a table of a time, a category and a number."""
    table, tag, options = readings.tables[0], readings.tag, readings.options
    evidence = _name_evidence(table, named_tag, readings.value)
    given = named([options.label, options.id, *options.ignore], table.names)
    for name in readings.texts.keys() - {tag, *machine, *readings.timelike, *given}:
        explained = _describes_reading(name) or _VALUE.fullmatch(name_key(name)) or readings.decides(tag, name)
        is_remark = evidence >= _ENOUGH and table.kinds[name] != Kind.NUMBER
        if not (explained or is_remark or any(readings.decides(own, name) for own in machine)):
            return False
    tags = list(runs_of(readings.coded(tag)[0]).values())
    spans = [np.ptp(readings.times[run]) for run in tags]
    if any(readings.decides(name, tag) for name in machine):
        return False
    if len(tags) < 2 or len(readings.values) < 3 * len(tags) or sum(spans) <= 1.2 * np.ptp(readings.times):
        return False
    if evidence >= _ENOUGH:
        return True
    if readings.repeats([tag, *machine]) > len(readings.values) / 20:
        return False
    return (
        evidence
        + _is_sampled(readings, machine, _tag_evidence(named_tag) > 0)
        + _differ([readings.values[run] for run in tags])
        >= _ENOUGH
    )


def are_tags(tables: Sequence[Table], options: TableOptions) -> bool:
    """Whether files of a time and a `value` each hold a tag of one log: they overlap in time, and differ in level."""
    if options.combine or len(tables) < 2:
        return False
    spans: list[Array] = []
    values = []
    for table in tables:
        times = time_candidates(table, options)
        others = [name for name in table.names if name not in times and not is_status(name)]
        if not times or len(others) != 1 or not _VALUE.fullmatch(name_key(others[0])):
            return False
        numbers, _, texts = _read(table, others[0], times)
        if not (time := time_columns(table, texts, options)):
            return False
        seconds = times_of(table, stamps_of(table, texts, time), options, np.arange(len(numbers))).seconds
        spans.append(np.array([seconds.min(), seconds.max()]))
        if spans[-1][0] >= spans[0][1] or spans[-1][1] <= spans[0][0]:
            return False
        values.append(numbers)
    return _differ(values)


def _is_sampled(readings: Readings, machine: list[str], may_take_turns: bool) -> bool:
    """Whether tags are read together, or else each keeps to a clock of its own all through the log."""
    n = len(readings.values)
    if len(np.unique(np.stack([readings.times, readings.key(*machine)]), axis=1).T) < 0.8 * n:
        return True
    runs = runs_of(readings.key(readings.tag, *machine)).values()
    gaps = [gaps_of([np.sort(readings.times[run])]) for run in runs]
    on_clock = [usual for own in gaps if len(usual := usual_gaps(own)) and usual.sum() > 0.8 * own.sum()]
    return may_take_turns and sum(map(len, on_clock)) > 0.8 * n


def _differ(tags: list[Array]) -> bool:
    """Whether the tags' values are so far apart that they seem to be different quantities."""
    filled = [own for values in tags if len(own := values[~np.isnan(values)])]
    if len(filled) < 2:
        return False
    low, middle, high = np.array([np.percentile(values, [10, 50, 90]) for values in filled]).T
    return bool(np.ptp(middle) > 3 * np.median(high - low))
