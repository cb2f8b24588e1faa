"""Read training tables, and then read other tables the same way."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from manyview.core.progress import log
from manyview.core.records import concatenate
from manyview.errors import InputError, listing
from manyview.io.dataset import source_names
from manyview.io.selection import best_pairs, first_that_works
from manyview.io.tables.features import Features, Rows
from manyview.io.tables.files import are_more_rows, open_table
from manyview.io.tables.join import JoinedTable
from manyview.io.tables.layout import Layout, match_names
from manyview.io.tables.roles import Roles
from manyview.io.tables.rows import RowStream
from manyview.io.tables.table import CellTable, Table
from manyview.io.tables.windows import Windows
from manyview.options.tables import TableOptions


def read_training_tables(paths: list[Path], options: TableOptions) -> Rows:
    windows = None if options.window is None else Windows(options.window)
    tables = [open_table(path, options) for path in paths]
    for table in tables:
        if options.transpose is None and isinstance(table, CellTable) and table.looks_transposed():
            raise InputError(
                f"{table.path} seems to have a sample in each of its {len(table.names)} columns: "
                "pass `transpose` if so, or else `transpose=False`."
            )
    files = None
    if not are_more_rows(tables, options):
        views = dict(zip(source_names(paths, suffix=False), tables, strict=True))
        files, tables = {view: table.names for view, table in views.items()}, [JoinedTable(views, options)]
    roles = Roles(tables, options)
    layout = replace(roles.layout, files=files)
    sources = source_names(paths) if len(tables) > 1 else [None]
    streams = [
        RowStream(table, layout, replace(options, label=layout.label), source, index)
        for index, (table, source) in enumerate(zip(roles.tables, sources, strict=True))
    ]
    batches = [stream.whole() for stream in streams]
    pairs = list(zip(streams, batches, strict=True))
    features = Features(layout, np.concatenate([stream.categories(batch) for stream, batch in pairs]), options.window)
    rows = concatenate([stream.rows(batch, features, windows) for stream, batch in pairs])
    notes = [note for table in tables for note in table.notes] + roles.notes + _notes_on(rows, streams)
    return replace(rows, notes=list(dict.fromkeys(notes)))


def _notes_on(rows: Rows, streams: list[RowStream]) -> list[str]:
    layout, window = rows.features.layout, rows.features.window
    notes = [f"{name!r} is read as categories: {listing(seen, 5)}." for name, seen in rows.features.categories.items()]
    if open_ended := rows.features.open_ended:
        notes.append(f"Many values of {listing(open_ended)} occur only once, so a new one there is no evidence.")
    notes += _on_empty_cells(streams)
    if layout.id and len(streams) == 1 and len(set(rows.ids)) < len(rows):
        notes.append(f"{layout.id!r} has duplicate ids; if it names a machine or a subject, pass it to `group`.")
    if window and not layout.time:
        notes.append("No time column was found, so windows follow the file's order.")
    return notes


def _on_empty_cells(streams: list[RowStream]) -> list[str]:
    empty, names = np.sum([stream.empty_cells for stream in streams], axis=0), streams[0].layout.numeric
    worst = listing((names[j] for j in np.argsort(-empty, kind="stable") if empty[j]), 5)
    return [f"Empty cells: {empty.sum():,}, in {worst}. They are filled from the training rows."] if worst else []


def read_new_table(path: Path, paths: list[Path], features: Features, options: TableOptions) -> Iterator[Rows]:
    """One of `paths`, a batch at a time. Where the training views were a file each, all of them are joined."""
    layout = features.layout
    source = source_names(paths)[paths.index(path)] if len(paths) > 1 and not layout.files else None

    def open_stream(attempt: TableOptions) -> RowStream:
        table = _joined(paths, layout, attempt) if layout.files and len(paths) > 1 else open_table(path, attempt)
        return RowStream(table, layout, options, source)

    # The training file may have needed options that this one does not.
    unaided = replace(options, sep=None, header=None, sheet=None, transpose=None)
    stream = first_that_works(open_stream, options, *([] if unaided == options else [unaided]))
    if features.window and layout.group and layout.group not in stream.found:
        raise InputError(f"{path} lacks the column {layout.group!r}, which keeps each group's windows apart.")
    if absent := [name for name in layout.time if name not in stream.found]:
        log.warning(f"{path} has no time column {listing(absent)}, so its rows are taken in the file's order.")
    windows = Windows(features.window) if features.window else None
    for batch in stream.batches(features):
        yield stream.rows(batch, features, windows)
    for note in stream.table.notes + _on_empty_cells([stream]):
        log.info(note)
    if dead := [name for name, empty in zip(layout.numeric, stream.empty_cells, strict=True) if empty == stream.count]:
        log.warning(f"{path} has no values at all in {listing(dead, 5)}, so no fault can show there.")


def _joined(paths: list[Path], layout: Layout, options: TableOptions) -> Table:
    """Give each view the file with the most of its columns, and then with the name most like its own."""
    assert layout.files
    if len(paths) != len(layout.files):
        raise InputError(f"The model takes a file for each of the views {listing(layout.files)}, but got {len(paths)}.")
    tables = [open_table(path, options) for path in paths]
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
    return JoinedTable({view: tables[chosen[view]] for view in layout.files}, options)
