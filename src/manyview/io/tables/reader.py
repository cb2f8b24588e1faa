"""Read training tables, and then read other tables the same way."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from manyview.core.blocks import has_nan
from manyview.core.progress import log
from manyview.errors import InputError, listing
from manyview.io.dataset import concatenate, source_names
from manyview.io.tables.features import Features, Rows
from manyview.io.tables.files import are_more_rows, open_table
from manyview.io.tables.join import JoinedTable
from manyview.io.tables.layout import Layout, match_names
from manyview.io.tables.roles import Roles
from manyview.io.tables.rows import RowStream
from manyview.io.tables.table import Batch, CellTable, Table
from manyview.io.tables.windows import Windows
from manyview.options.tables import TableOptions


def read_training_tables(paths: list[Path], options: TableOptions) -> Rows:
    windows = None if options.window is None else Windows(options.window)
    tables = [open_table(path, options) for path in paths]
    for table in tables:
        if options.transpose is None and isinstance(table, CellTable) and table.looks_transposed():
            raise InputError(
                f"{table.path} seems to have a sample in each of its {len(table.names)} columns: "
                "pass --transpose if so, or else --no-transpose."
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
    notes = [note for table in tables for note in table.notes] + roles.notes + _notes_on(rows, batches)
    return replace(rows, notes=list(dict.fromkeys(notes)))


def _notes_on(rows: Rows, batches: list[Batch]) -> list[str]:
    layout, window = rows.features.layout, rows.features.window
    notes = [f"{name!r} is read as categories: {listing(seen, 5)}." for name, seen in rows.features.categories.items()]
    if any(has_nan(batch.numbers) for batch in batches):
        empty = np.sum([np.isnan(batch.numbers).sum(axis=0) for batch in batches], axis=0)
        names = layout.numeric
        worst = listing((names[j] for j in np.argsort(-empty, kind="stable") if empty[j]), 5)
        notes.append(f"{empty.sum():,} cells are empty, in {worst}; they are filled from the training rows.")
    if layout.id and len(batches) == 1 and len(set(rows.ids)) < len(rows):
        notes.append(f"{layout.id!r} has duplicate ids; if it names a machine or a subject, pass it to --group.")
    if window and not layout.time:
        notes.append("No time column was found, so windows follow the file's order.")
    return notes


def read_new_table(path: Path, paths: list[Path], features: Features, options: TableOptions) -> Iterator[Rows]:
    """One of `paths`, a batch at a time. Where the training views were a file each, all of them are joined."""
    layout, failure = features.layout, None
    source = source_names(paths)[paths.index(path)] if len(paths) > 1 and not layout.files else None
    # The training file may have needed options that this one does not.
    for attempt in (options, replace(options, sep=None, header=None, sheet=None, transpose=None)):
        try:
            table = _joined(paths, layout, attempt) if layout.files and len(paths) > 1 else open_table(path, attempt)
            stream = RowStream(table, layout, options, source)
            break
        except InputError as error:
            failure = failure or error
    else:
        raise failure or AssertionError
    windows = Windows(features.window) if features.window else None
    for batch in stream.batches(features):
        yield stream.rows(batch, features, windows)
    for note in table.notes:
        log.info(note)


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

    pairs = [(likeness(view, names, t), view, t) for view, names in layout.files.items() for t in range(len(tables))]
    chosen: dict[str, int] = {}
    for _, view, t in sorted(pairs, key=lambda pair: pair[0], reverse=True):
        if view not in chosen and t not in chosen.values():
            chosen[view] = t
    log.info(f"Reading {', '.join(f'{paths[chosen[view]].name} as the view {view!r}' for view in layout.files)}.")
    keyed = layout.id is not None and all(match_names([layout.id], names) for names in layout.files.values())
    roles = {"id": layout.id if keyed else None, "label": layout.label, "group": layout.group}
    options = replace(options, **{role: getattr(options, role) or name for role, name in roles.items()})
    return JoinedTable({view: tables[chosen[view]] for view in layout.files}, options)
