"""Files that are a view each, side by side as one table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from manyview.columns.fitted import is_unnamed, match_names
from manyview.columns.long import named
from manyview.columns.timing import Timing
from manyview.core import arrow
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.labels import label_text
from manyview.io.selection import name_key, position_of, select_one
from manyview.io.tables.cells import Kind
from manyview.io.tables.header import unique_names
from manyview.io.tables.names import is_id_name, is_time_name
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions


@dataclass
class Joined:
    """Several files as one `table`. `views` has each file's columns under their names in it.

    They were joined on the column `id`, or on the columns `time` with this `timing`, or else by row order.
    """

    table: Table
    views: dict[str, list[str]]
    id: str | None = None
    time: list[str] = field(default_factory=list)
    timing: Timing | None = None


def join_on_id_or_order(tables: dict[str, Table], options: TableOptions) -> Joined:
    """Join the tables on the id column, else by row order."""
    loaded = [table.load() for table in tables.values()]
    keys = key_columns(loaded, options.id)
    places = _places_by_id(loaded, keys) if keys else _places_by_order(loaded)
    sources = np.full((len(places), max(int(rows.max()) for rows in places) + 1), -1)
    for own, rows in zip(sources, places, strict=True):
        own[rows] = np.arange(len(rows))
    joined = beside(tables, list(sources), options, "ids" if keys else "rows", keys=keys)
    joined.table.notes.append(f"Joined the files on {joined.id!r}." if keys else "Joined the files by row order.")
    return joined


def beside(
    tables: dict[str, Table],
    sources: list[Array],
    options: TableOptions,
    unit: str,
    *,
    keys: Sequence[str] = (),
    skipped: Mapping[str, list[str]] | None = None,
    must_agree: bool = True,
) -> Joined:
    """Put the tables side by side. `sources` has, for each, its row in each joined row; -1 where it has none.

    Columns that describe the sample (id, label, group, time) are merged. Another name that several files use becomes
    `view.name`. Notes call a row a `unit`.
    """
    given = {name_key(name) for name in (options.label, options.group, options.time) if name}
    kept = {view: [n for n in table.names if n not in (skipped or {}).get(view, ())] for view, table in tables.items()}
    uses = Counter(name_key(name) for names in kept.values() for name in names)
    # For each joined column: its name, its view, and each table that has it with its name and rows there.
    homes: dict[object, tuple[str, str, list[tuple[Table, str, Array]]]] = {}
    for t, ((view, table), rows) in enumerate(zip(tables.items(), sources, strict=True)):
        for name in kept[view]:
            is_key, key = bool(keys) and keys[t] == name, name_key(name)
            merged = is_key or key in given or is_id_name(name) or is_time_name(name) or table.kinds[name] == Kind.TIME
            title = f"{view}.{name}" if (uses[key] > 1 or not table.has_header) and not merged else name
            identity = "" if is_key else key if merged else (t, name)
            homes.setdefault(identity, (title, view, []))[2].append((table, name, rows))
    names = unique_names([title for title, _, _ in homes.values()])
    ignored = named(options.ignore, names)
    joined = dict(zip(names, homes.values(), strict=True))
    columns = [_merged(parts, name, must_agree and name not in ignored) for name, (_, _, parts) in joined.items()]
    first, n = next(iter(tables.values())), len(sources[0])
    notes = [note for table in tables.values() for note in table.notes]
    for table, rows in zip(tables.values(), sources, strict=True):
        if absent := n - np.count_nonzero(rows >= 0):
            notes.append(f"{table.path.name} lacks {absent:,} of the {unit}, so its view is missing there.")
    origins = {name: parts[0][0].origin(parts[0][1]) for name, (_, _, parts) in joined.items()}
    cells = pa.Table.from_arrays(columns, names)
    table = Table(first.path, cells, first.cell_reader, sample_rate=first.sample_rate, notes=notes, origins=origins)
    views = {view: [name for name, home in joined.items() if home[1] == view] for view in tables}
    return Joined(table, views, names[list(homes).index("")] if keys else None)


def _merged(parts: list[tuple[Table, str, Array]], name: str, must_agree: bool) -> arrow.Column:
    """Return a column from the first of the files that has each cell."""
    if not must_agree:  # The one with the most rows comes first.
        parts = sorted(parts, key=lambda part: -len(part[0]))
    first = arrow.taken_or_null(parts[0][0].cells.column(parts[0][1]), parts[0][2])
    if len(parts) == 1:
        return first
    merged = earlier = arrow.texts_of(first)
    for table, own, rows in parts[1:]:
        column = np.append(table.texts(own), "")[rows]
        for row in np.flatnonzero((merged != column) & (merged != "") & (column != "")) if must_agree else ():
            if label_text(merged[row]) != label_text(column[row]):
                raise InputError(
                    f"In its row {rows[row] + 1}, {table.path} has {column[row]!r} for {name!r} where an earlier "
                    f"file has {merged[row]!r}: correct it, or give fit's `id` or `ignore`."
                )
        merged = np.where(merged == "", column, merged)
    return first if (merged == earlier).all() else arrow.from_texts(merged)


def _places_by_order(tables: list[Table]) -> list[Array]:
    """A row of empty cells is a missing view or mere spacing, whichever gives the files one length."""
    rows = [np.arange(len(table)) for table in tables]
    spread = [own + np.searchsorted(table.empty_rows, own, "right") for table, own in zip(tables, rows, strict=True)]
    fits_spread = len({len(table) + len(table.empty_rows) for table in tables}) == 1
    if len(set(map(len, tables))) > 1:
        if fits_spread:
            return spread
        counts = " and ".join(f"{table.path.name} has {len(table):,}" for table in tables)
        raise InputError(
            f"Files with different columns are views of the same rows, but {counts}: "
            "join them with fit's `id`, or pass it `combine=rows` if they are more samples."
        )
    if fits_spread and (np.array(spread) != spread[0]).any():
        raise InputError(
            "The files have rows of empty cells in different places, so their rows pair up in two ways: "
            "write NA in those rows if the view is missing there, or else delete them."
        )
    _check_same_order(tables)
    return rows


def _places_by_id(tables: list[Table], keys: list[str]) -> list[Array]:
    """For each table, the joined row of each of its rows."""
    row_of: dict[str, int] = {}
    places = []
    for table, key in zip(tables, keys, strict=True):
        ids = index_ids(table.texts(key), str(table.path))
        if row_of and row_of.keys().isdisjoint(ids):
            raise InputError(
                f"{table.path} has no id in common with the files before it: "
                f"its ids are {listing(ids, 3)}, and theirs {listing(row_of, 3)}."
            )
        places.append(np.array([row_of.setdefault(own, len(row_of)) for own in ids]))
    return places


def key_columns(tables: Sequence[Table], id_column: str | None) -> list[str]:
    """The id column's name in each table: the one given, or else one that all of them call `id`."""
    if id_column is None:
        keys = [table.names[j] for table in tables if (j := position_of("id", table.names)) is not None]
        return keys if len(keys) == len(tables) else []
    keys = []
    for table in tables:
        try:
            keys.append(table.names[select_one(id_column, table.names, "id")])
        except InputError as error:
            raise InputError(f"{table.path}: {error}") from None
    return keys


def _check_same_order(tables: Sequence[Table]) -> None:
    """Refuse to join by order where a first column, or one of text, names the same rows in another order."""
    first = tables[0]
    names = [name for j, name in enumerate(first.names) if j == 0 or first.kinds[name] == Kind.WORD]
    for table in tables[1:]:
        for name, j in match_names(names, table.names).items():
            if is_unnamed(table.names[j], j):
                continue
            ours, theirs = first.texts(name), table.texts(table.names[j])
            ids = set(ours.flat)
            if len(ids) == len(ours) and len(ids & set(theirs.flat)) > 0.9 * len(ids) and (ours != theirs).any():
                raise InputError(
                    f"{first.path} and {table.path} have the values of {name!r} in different orders: "
                    "pass that column to fit's `id`, to join them on it."
                )


def id_key(value: object) -> str:
    """Ids are text, so 1.10 is not 1.1; but a spreadsheet's 7.0 is 7."""
    text = normalize("NFC", str(value).strip())
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def index_ids(ids: Array, source: str) -> dict[str, int]:
    """Each id's row."""
    rows: dict[str, int] = {}
    for row, key in enumerate(map(id_key, ids)):
        if not key:
            raise InputError(f"{source} has no id in its row {row + 1}, so that row cannot be joined.")
        if rows.setdefault(key, row) != row:
            raise InputError(f"{source} has the duplicate id {key!r}, in its rows {rows[key] + 1} and {row + 1}.")
    return rows
