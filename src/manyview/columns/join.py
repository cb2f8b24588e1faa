"""Files that are a view each, side by side as one table."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from manyview.columns.fitted import is_unnamed, match_names
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.labels import label_text
from manyview.io.selection import name_key, position_of, select_one
from manyview.io.tables.cells import Kind
from manyview.io.tables.header import unique_names
from manyview.io.tables.names import is_id_name, is_time_name
from manyview.io.tables.table import Batch, Table
from manyview.options.tables import TableOptions


class JoinedTable(Table):
    """Joined on the id column, else by row order.

    Columns that describe the sample (id, label, group, time) are merged. Another name that several files use
    becomes `view.name`. `files` lists each view's columns, apart from those that are `skipped`.
    """

    must_agree = True

    def __init__(self, tables: dict[str, Table], options: TableOptions, skipped: Mapping[str, list[str]] | None = None):
        super().__init__(next(iter(tables.values())).path, options)
        self._tables = list(tables.values())
        self._keys = key_columns(self._tables, options.id)
        given = {name_key(name) for name in (options.label, options.group, options.time) if name}
        kept = {view: set(table.names).difference((skipped or {}).get(view, ())) for view, table in tables.items()}
        uses = Counter(name_key(name) for names in kept.values() for name in names)
        # For each joined column, where it is in each table that has it.
        homes: dict[object, dict[int, int]] = {}
        names: list[str] = []
        self.kinds = []
        self.files: dict[str, list[int]] = {view: [] for view in tables}
        for t, (view, table) in enumerate(tables.items()):
            for j, (name, kind) in enumerate(zip(table.names, table.kinds, strict=True)):
                if name not in kept[view]:
                    continue
                is_key = bool(self._keys) and self._keys[t] == j
                merged = (
                    is_key or name_key(name) in given or is_id_name(name) or is_time_name(name) or kind == Kind.TIME
                )
                identity = "" if is_key else name_key(name) if merged else (t, j)
                if identity not in homes:
                    self.files[view].append(len(names))
                    shared = uses[name_key(name)] > 1 or not table.has_header
                    names.append(f"{view}.{name}" if shared and not merged else name)
                    self.kinds.append(kind)
                homes.setdefault(identity, {})[t] = j
        self.names, self._homes = unique_names(names), list(homes.values())
        self.id = self.names[list(homes).index("")] if self._keys else None
        self.how, self.unit = (f"on {self.id!r}", "ids") if self.id else ("by row order", "rows")

    def folder_of(self, column: int) -> Path | None:
        table, own_column = next(iter(self._homes[column].items()))
        return self._tables[table].folder_of(own_column)

    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        parts = [self._read_part(t, numbers, texts) for t in range(len(self._tables))]
        sources = self._sources([part[0] for part in parts])
        n = len(sources[0])
        joined = Batch(np.full((n, len(numbers)), np.nan), np.full((n, len(texts)), "", object))
        self.notes += [*(note for table in self._tables for note in table.notes), f"Joined the files {self.how}."]
        # Where files share a column, the one with the most rows comes first.
        for t in sorted(range(len(parts)), key=lambda t: not self.must_agree and -len(parts[t][0])):
            table, (batch, number_slots, text_slots), rows = self._tables[t], parts[t], np.flatnonzero(sources[t] >= 0)
            joined.numbers[rows[:, None], number_slots] = batch.numbers[sources[t][rows]]
            for column, slot in zip(batch.texts[sources[t][rows]].T, text_slots, strict=False):
                earlier = joined.texts[rows, slot]
                if self.must_agree:
                    self._check_agreement(earlier, column, self.names[texts[slot]], table, sources[t][rows])
                joined.texts[rows, slot] = np.where(earlier == "", column, earlier)
            if len(rows) < n:
                lacks = f"lacks {n - len(rows):,} of the {self.unit}"
                self.notes.append(f"{table.path.name} {lacks}, so its view is missing there.")
        yield joined

    def _sources(self, batches: list[Batch]) -> list[Array]:
        """Return, for each table, its row in each joined row; -1 where it has none."""
        places = self._places_by_id(batches) if self._keys else self._places_by_order(list(map(len, batches)))
        sources = np.full((len(places), max(int(rows.max()) for rows in places) + 1), -1)
        for own, rows in zip(sources, places, strict=True):
            own[rows] = np.arange(len(rows))
        return list(sources)

    def _read_part(self, t: int, numbers: list[int], texts: list[int]) -> tuple[Batch, list[int], list[int]]:
        """One table's share of the columns, with its ids last, and the slots in which they belong."""
        number_slots, text_slots = ([k for k, j in enumerate(at) if t in self._homes[j]] for at in (numbers, texts))
        own_texts = [self._homes[texts[k]][t] for k in text_slots] + [self._keys[t] if self._keys else 0]
        batch = self._tables[t].whole([self._homes[numbers[k]][t] for k in number_slots], own_texts)
        return batch, number_slots, text_slots

    def _places_by_order(self, sizes: list[int]) -> list[Array]:
        """A row of empty cells is a missing view or mere spacing, whichever gives the files one length."""
        pairs = list(zip(self._tables, sizes, strict=True))
        spread = [np.arange(n) + np.searchsorted(table.empty_rows, np.arange(n), "right") for table, n in pairs]
        fits_spread = len({n + len(table.empty_rows) for table, n in pairs}) == 1
        if len(set(sizes)) > 1:
            if fits_spread:
                return spread
            counts = " and ".join(f"{table.path.name} has {n:,}" for table, n in pairs)
            raise InputError(
                f"Files with different columns are views of the same rows, but {counts}: "
                "join them with `id`, or pass `combine=rows` if they are more samples."
            )
        if fits_spread and (np.array(spread) != spread[0]).any():
            raise InputError(
                "The files have rows of empty cells in different places, so their rows pair up in two ways: "
                "write NA in those rows if the view is missing there, or else delete them."
            )
        _check_same_order(self._tables)
        return [np.arange(n) for n in sizes]

    def _places_by_id(self, batches: list[Batch]) -> list[Array]:
        """For each table, the joined row of each of its rows."""
        row_of: dict[str, int] = {}
        places = []
        for table, batch in zip(self._tables, batches, strict=True):
            ids = index_ids(batch.texts[:, -1], str(table.path))
            if row_of and row_of.keys().isdisjoint(ids):
                raise InputError(
                    f"{table.path} has no id in common with the files before it: "
                    f"its ids are {listing(ids, 3)}, and theirs {listing(row_of, 3)}."
                )
            places.append(np.array([row_of.setdefault(key, len(row_of)) for key in ids]))
        return places

    def _check_agreement(self, earlier: Array, column: Array, name: str, table: Table, rows: Array) -> None:
        for row in np.flatnonzero((earlier != column) & (earlier != "") & (column != "")):
            if label_text(earlier[row]) != label_text(column[row]):
                raise InputError(
                    f"In its row {rows[row] + 1}, {table.path} has {column[row]!r} for {name!r} where an earlier "
                    f"file has {earlier[row]!r}: join the files with `id`, or leave the column out with `ignore`."
                )


def key_columns(tables: Sequence[Table], id_column: str | None) -> list[int]:
    """The id column's position in each table: the one given, or else one that all of them call `id`."""
    if id_column is None:
        positions = [position_of("id", table.names) for table in tables]
        return [] if None in positions else [position for position in positions if position is not None]
    keys = []
    for table in tables:
        try:
            keys.append(select_one(id_column, table.names, "id"))
        except InputError as error:
            raise InputError(f"{table.path}: {error}") from None
    return keys


def _check_same_order(tables: Sequence[Table]) -> None:
    """Refuse to join by order where a first column, or one of text, names the same rows in another order."""
    first = tables[0]
    names = [name for j, name in enumerate(first.names) if j == 0 or first.kinds[j] == Kind.WORD]
    for table in tables[1:]:
        for name, j in match_names(names, table.names).items():
            if is_unnamed(table.names[j], j):
                continue
            ours, theirs = first.whole([], [first.names.index(name)]).texts, table.whole([], [j]).texts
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
