"""Read training tables, and then read other tables the same way."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pyarrow as pa

from manyview.columns.aligned import side_by_side, side_by_side_like
from manyview.columns.fitted import Columns, match_names
from manyview.columns.label_file import with_labels
from manyview.columns.long import are_tags, named
from manyview.columns.moving import keeps_pace
from manyview.columns.pivot import options_for, pivoted
from manyview.columns.roles import Recognise, Roles
from manyview.columns.rows import RecordReader
from manyview.core import arrow
from manyview.core.progress import log
from manyview.core.records import Records, concatenate
from manyview.core.text import counted
from manyview.errors import InputError, listing
from manyview.io.dataset import source_names
from manyview.io.selection import best_pairs, first_that_works
from manyview.io.tables.cells import Kind
from manyview.io.tables.files import are_more_rows, open_table
from manyview.io.tables.frame import IN_MEMORY
from manyview.io.tables.inputs import TableInputs
from manyview.io.tables.partitions import keys_to_learn, with_partitions
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions


def find_layout(
    inputs: TableInputs,
    options: TableOptions,
    recognise: Recognise,
    *,
    keep_rows: bool = False,
    wanted: Collection[str] = (),
) -> tuple[Columns, list[Table]]:
    """Return what each column of the training tables is for, and the tables, with their notes so far.

    With `keep_rows`, a long table is not pivoted. `wanted` are the columns that the caller's own views name.
    """
    tables: list[Table] = _training_tables(inputs, options) if isinstance(inputs, list) else [inputs.load()]
    given, files, joined = tables, None, None
    tables, pivot = (tables, None) if keep_rows else pivoted(tables, options)
    if pivot:
        options = options_for(pivot, next(table for table in given if table not in tables), options)
    if not are_more_rows(tables, options) or are_tags(tables, options):
        views = dict(zip(source_names([table.path for table in tables], suffix=False), tables, strict=True))
        joined = side_by_side(views, options)
        files, tables = {view: table.names for view, table in views.items()}, [joined.table]
        if joined.time and options.time:
            options = replace(options, time=joined.time[0])
    roles = Roles(tables, options, recognise, wanted, joined)
    tables[-1].notes += roles.notes
    return replace(roles.layout, files=files, timing=joined.timing if joined else None, pivot=pivot), roles.tables


def _training_tables(paths: list[Path], options: TableOptions) -> list[Table]:
    first = _loaded(open_table(paths[0], options), options)
    expected = first.names if first.has_header else ()
    tables = [first, *(_loaded(open_table(path, options, expected), options) for path in paths[1:])]
    for table in tables:
        if options.transpose is None and _looks_transposed(table):
            raise InputError(
                f"{table.path} seems to have a sample in each of its {len(table.names)} columns: "
                "pass `transpose` if so, or else `transpose=False`."
            )
    keys = keys_to_learn(paths, options)
    return [with_partitions(table, keys) for table in tables]


def _loaded(table: Table, options: TableOptions) -> Table:
    """Read all the rows, but keep no pictures or other files from a column that is ignored."""
    unwanted = [n for n in named(options.ignore, table.names) if arrow.is_bytes(table.cells.column(n).type)]

    def emptied(cells: pa.Table) -> pa.Table:
        for name in unwanted:
            cells = cells.set_column(table.names.index(name), name, pa.nulls(len(cells)))
        return cells

    return (table.changed(emptied) if unwanted else table).load()


def _looks_transposed(table: Table) -> bool:
    """A wide table with no names, in which each row keeps to its own scale, has a variable in each row."""
    if table.has_header or not 3 <= len(table) < len(table.names) / 2 or set(table.kinds.values()) != {Kind.NUMBER}:
        return False
    values = np.column_stack([table.numbers(name).values[:50] for name in table.names])
    return bool(np.median(values.std(axis=0)) > 10 * np.median(values.std(axis=1)))


def read_training(
    tables: list[Table], layout: Columns, options: TableOptions, is_log: Callable[[Records], bool] = lambda _: False
) -> Records:
    """Return all the rows of the tables that `find_layout` gave, and settle which columns only move on.

    `is_log` says whether some records are a sensor log.
    """
    if layout.moving_features:
        records = _all_records(tables, layout, replace(options, labels=None))
        numbers = set(layout.moving_features).intersection(layout.of_kind("number")) if is_log(records) else ()
        # A total moves with time. What moves only with the order of the file says how the file was put together.
        tables[-1].notes += layout.settle_moving([name for name in numbers if _moves_with_time(records, name)])
    return _all_records(tables, layout, options)


def _moves_with_time(records: Records, name: str) -> bool:
    return any(keeps_pace(records.columns[name][rows]) for rows in records.sequences().values())


def _all_records(tables: list[Table], layout: Columns, options: TableOptions) -> Records:
    sources = source_names([table.path for table in tables]) if len(tables) > 1 else [None]
    readers = [
        RecordReader(table, layout, replace(options, label=layout.label), source, index)
        for index, (table, source) in enumerate(zip(tables, sources, strict=True))
    ]
    records = concatenate([reader.records(reader.table) for reader in readers])
    notes = (
        [note for table in tables for note in table.notes]
        + _on_empty_cells(readers)
        + _on_unread_cells(readers, ", set aside as empty")
    )
    if layout.id and len(readers) == 1 and len(set(records.ids)) < len(records):
        notes.append(f"{layout.id!r} has duplicate ids; if it names a machine or a subject, pass it to `group`.")
    if options.window and not layout.time:
        notes.append("No time column was found, so windows follow the file's order.")
    (records,) = with_labels([replace(records, notes=list(dict.fromkeys(notes)))], options.labels, layout)
    return records


def read_in_batches(
    inputs: TableInputs, layout: Columns, options: TableOptions, width: int, in_order: bool, only: Path | None = None
) -> Iterator[Records]:
    """Yield later tables' rows, in batches whose views, of `width` numbers per row, fit in memory.

    `in_order` says that the encoders look at earlier rows. With `only`, just that one of the files is read.
    """
    readers = _readers(inputs, layout, options, only)
    batches = (records for reader in readers for records in _read_all(reader, width, in_order))
    return with_labels(batches, options.labels, layout)


def _readers(inputs: TableInputs, layout: Columns, options: TableOptions, only: Path | None) -> Iterator[RecordReader]:
    """One per file. Where the training views were a file each, all the files are joined into one."""

    def opened(paths: list[Path], source: str | None = None, index: int = 0) -> RecordReader:
        def attempt(how: TableOptions) -> RecordReader:
            table = _like_training([_later_table(path, layout, how) for path in paths], layout, how)
            return RecordReader(table, layout, options, source, index)

        # The training file may have needed options that this one does not.
        unaided = replace(options, sep=None, header=None, sheet=None, transpose=None)
        return first_that_works(attempt, options, *([] if unaided == options else [unaided]))

    if not isinstance(inputs, list):
        yield RecordReader(_like_training([inputs], layout, options), layout, options)
    elif len(inputs) == 1 or layout.reads_together:
        yield opened(inputs)
    else:
        for index, (path, source) in enumerate(zip(inputs, source_names(inputs), strict=True)):
            if only in (None, path):
                yield opened([path], source, index)


def _later_table(path: Path, layout: Columns, options: TableOptions) -> Table:
    table = open_table(path, options, layout.names if layout.has_header else ())
    if layout.raw_durations:
        table = table.changed(_with_raw_durations)
    keys = [layout.pivot.tag, *layout.pivot.machine] if layout.pivot else []
    return with_partitions(table, [*layout.names, *keys, options.label or ""])


def _with_raw_durations(cells: pa.Table) -> pa.Table:
    columns = [own.cast(pa.int64()) if pa.types.is_duration(own.type) else own for own in cells.columns]
    return pa.Table.from_arrays(columns, cells.column_names)


def _like_training(tables: list[Table], layout: Columns, options: TableOptions) -> Table:
    """Return one table with the training table's columns. A long table is pivoted even if that one was not long."""
    features = layout.features
    if layout.pivot or (not layout.files and len(match_names(features, tables[0].names)) < len(features)):
        how = replace(options, group=layout.group, ignore=options.ignore if layout.pivot else [])
        tables = pivoted(tables, how, layout.pivot, layout.time_style, layout.kinds)[0]
    if len(tables) > 1 and not layout.files:
        raise InputError("The model's files held tags of the same rows, so give it such files, or one table.")
    return _joined(tables, layout, options) if len(tables) > 1 else tables[0]


def _read_all(reader: RecordReader, width: int, in_order: bool) -> Iterator[Records]:
    layout, path = reader.columns, reader.table.path
    if in_order and layout.group and layout.group not in reader.found:
        raise InputError(f"{path} lacks the column {layout.group!r}, which keeps each group's past apart.")
    if absent := [name for name in layout.time if name not in reader.found]:
        log.warning(f"{path} has no time column {listing(absent)}, so its rows are taken in the file's order.")
    yield from reader.batches(width, in_order)
    for note in reader.table.notes + _on_empty_cells([reader]):
        log.info(note)
    for note in _on_unread_cells([reader], ""):
        log.warning(f"{path}: {note}")
    dead = [name for name, empty in reader.empty_cells.items() if empty == reader.count]
    if dead and (path != IN_MEMORY or layout.pivot):
        log.warning(f"{path} has no values at all in {listing(dead, 5)}.")


def _on_empty_cells(readers: list[RecordReader]) -> list[str]:
    empty = sum((reader.empty_cells for reader in readers), Counter[str]())
    worst = listing((name for name, _ in empty.most_common()), 5)
    return [f"Empty cells: {empty.total():,}, in {worst}. They are filled from the training rows."] if worst else []


def _on_unread_cells(readers: list[RecordReader], outcome: str) -> list[str]:
    notes = []
    for name in dict.fromkeys(name for reader in readers for name in reader.unread):
        cells = sum((reader.unread.get(name, Counter()) for reader in readers), Counter[str]())
        examples = listing((text[:40] for text in cells if text), 3)
        what = f"{counted(cells.total(), 'cell')} with no {readers[0].type_of(name)}"
        first = next(reader for reader in readers if name in reader.unread)
        place = f"row {first.first_unread[name]:,}" + (f" of {first.table.path.name}" if len(readers) > 1 else "")
        notes.append(f"{name!r} has {what}{outcome}: {examples}, first in {place}.")
    return notes


def _joined(tables: list[Table], layout: Columns, options: TableOptions) -> Table:
    """Give each view the file with the most of its columns, and then with the name most like its own."""
    assert layout.files
    paths = [table.path for table in tables]
    if len(paths) != len(layout.files):
        raise InputError(f"The model takes a file for each of the views {listing(layout.files)}, but got {len(paths)}.")
    stems = source_names(paths, suffix=False)

    def likeness(view: str, names: list[str], t: int) -> tuple[float, float]:
        shared = len(match_names(names, tables[t].names))
        return shared / max(len(names), len(tables[t].names)), SequenceMatcher(None, view, stems[t]).ratio()

    chosen = best_pairs(
        {(view, t): likeness(view, names, t) for view, names in layout.files.items() for t in range(len(tables))}
    )
    log.info(f"Reading {', '.join(f'{paths[chosen[view]].name} as the view {view!r}' for view in layout.files)}.")
    keyed = layout.id is not None and all(match_names([layout.id], names) for names in layout.files.values())
    key = options.id or (layout.id if keyed else None)
    options = replace(options, id=key, label=options.label or layout.label, group=layout.group)
    views = {view: tables[chosen[view]] for view in layout.files}
    return side_by_side_like(views, options, layout.timing, layout.time_style)
