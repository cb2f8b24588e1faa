"""Decide what each column of the training tables holds, and what it is for."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from manyview.columns.conditions import parse_conditions
from manyview.columns.fitted import FILE_KINDS, Columns, is_unnamed, match_names
from manyview.columns.join import Joined
from manyview.columns.moving import moves_on, never_comes_back
from manyview.columns.periods import find_periods
from manyview.columns.time_columns import TimeColumns
from manyview.columns.times import column_times, has_date, joined_stamps, read_times, time_style
from manyview.columns.types import learn_numbers
from manyview.core.calibration import evenly_spaced
from manyview.core.records import CellKind
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.selection import parse_views, select, select_one
from manyview.io.tables import names as looks
from manyview.io.tables.attachments import Attachment, contents
from manyview.io.tables.cells import Kind
from manyview.io.tables.header import unique_names
from manyview.io.tables.numbers import PLAIN, NumberFormat
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

# Given some filled cells of a column of text, returns the kind of encoder that claims it, if any does.
Recognise: TypeAlias = Callable[[Array], str | None]

MOST_CATEGORIES = 1000
DEFAULT_VIEW = "table"
_SAMPLE_ROWS = 2000
_FEWEST_TIMES = 8
_CHECKED_AS: dict[str, CellKind] = {
    "number": "number",
    "category": "category",
    "blank": "category",
    "date": "date",
    "text": "text",
}
_KIND_FOR_OPTION = {"backbone": "image", "descriptors": "image", "text_model": "text", "sample_rate": "sound"}


class Roles:
    """Works out the `layout` of tables that are more rows of one another, with `notes` on each choice.

    Columns that are `wanted` stay features whatever they look like. Features that move on are only marked, and
    `Columns.settle_moving` decides about them once it is known whether the rows are a sensor log.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        options: TableOptions,
        recognise: Recognise,
        wanted: Collection[str],
        joined: Joined | None = None,
    ):
        self.options, self.notes, self._recognise, self._joined = options, list[str](), recognise, joined
        widest = max(tables, key=lambda table: len(table.names))
        self.layout = Columns(names=widest.names, has_header=widest.has_header)
        self.tables = [_renamed(table, widest.names) for table in tables]
        self._left_out: dict[str, list[str]] = {}
        self._take_given_roles(widest)
        self._insisted |= set(wanted)
        self._wanted = {*self.layout.context, *self._insisted}
        self._moves_on = cache(self._moves)
        self._find_types()
        self._find_time()
        self._find_periods()
        self._find_views(widest)
        self._learn_time_style()
        self._check_options_apply()
        self._point_out_labels()
        self.notes += [f"Left out {listing(names)}: {why}." for why, names in self._left_out.items()]

    def _take_given_roles(self, table: Table) -> None:
        layout, options, names = self.layout, self.options, table.names
        given = {role: getattr(options, role) for role in ("id", "label", "group", "time")}
        roles = {role: names[select_one(name, names, role)] for role, name in given.items() if name is not None}
        if self._joined and self._joined.id:
            roles["id"] = self._joined.id
        layout.id, layout.label, layout.group = roles.get("id"), roles.get("label"), roles.get("group")
        layout.time = [roles["time"]] if "time" in roles else []
        self._given = set(roles.values())
        self._categorical = {names[j] for j in select(options.categorical, names)} | set(table.categories)
        self._text = {names[j] for j in select(options.text, names)}
        ignored = {names[j] for j in select(options.ignore, names)}
        self._views = {view: [names[j] for j in select([at], names)] for view, at in parse_views(options.view).items()}
        layout.only = parse_conditions(options.only, names)
        layout.context = [names[j] for j in select(options.context, names)]
        if self._views and (apart := set(layout.context).difference(*self._views.values())):
            self._views.setdefault("context", []).extend(name for name in layout.context if name in apart)
        # A column that is named alone is a feature whatever it looks like.
        parts = (part for columns in parse_views(options.view).values() for part in columns.split(","))
        self._insisted = self._categorical | self._text | set(match_names(names, list(parts)))
        in_views = {name for columns in self._views.values() for name in columns}
        self._free: list[str] = []
        shared = set(names).intersection(*(own.names for own in self.tables))
        for name in names:
            if name in self._given:
                continue
            if name in ignored:
                self._leave_out(name, "`ignore`")
            elif name not in shared:
                self._leave_out(name, "not in every file")
            elif in_views and name not in in_views and not _describes_row(table, name):
                self._leave_out(name, "in no `view`")
            else:
                self._free.append(name)

    def _find_types(self) -> None:
        self._formats: dict[str, NumberFormat] = {}
        # These are likely to be the features, whose matrix then need not be copied.
        plain = [name for name in self._free if name not in self._categorical and name not in self._text]
        for table in self.tables:
            table.matrix([name for name in plain if table.kinds[name] == Kind.NUMBER], {})
        self._kinds = {name: self._kind(name) for name in self._free}
        # An id or a time may lose something as a float, such as its leading zeros, and so is judged by its text.
        self._numeric = {name for name in self._formats if not (self._has_id_name(name) or looks.is_time_name(name))}

    def _kind(self, name: str) -> Kind:
        """Return what a column holds, and learn how it is written if that is numbers."""
        if name in self._categorical or name in self._text:
            return Kind.WORD if self._sample(name, 1) else Kind.EMPTY
        kind = Kind.NUMBER if any(table.kinds[name] == Kind.NUMBER for table in self.tables) else None
        if (kind := kind or self.tables[0].origin(name).cell_reader.column_kind(self._sample(name))) != Kind.NUMBER:
            return kind
        if (written := learn_numbers(self.tables, name)) is None:
            return Kind.NUMBER if looks.is_time_name(name) else Kind.WORD
        self._formats[name] = written
        columns = (table.numbers(name, written).values for table in self.tables)
        return Kind.EMPTY if all(np.isnan(own[0]) and np.isnan(own).all() for own in columns) else Kind.NUMBER

    def _has_id_name(self, name: str) -> bool:
        return looks.is_id_name(name) or (looks.is_reference_name(name) and name not in self._wanted)

    def _columns(self, name: str) -> list[Array]:
        """Return a column's values in each file: floats if it is read as numbers, and else texts."""
        if name in self._numeric:
            return [table.numbers(name, self._formats[name]).values for table in self.tables]
        return self._texts(name)

    def _texts(self, name: str) -> list[Array]:
        return [table.texts(name) for table in self.tables if name in table.names]

    def _sample(self, name: str, most: int = _SAMPLE_ROWS // 4) -> list[str]:
        """Return the texts of filled cells from all over a column."""
        columns = self._texts(name)
        if len(columns) == 1 and "" not in (cells := list(columns[0][evenly_spaced(len(columns[0]), most)])):
            return cells
        filled = np.concatenate([column[column != ""] for column in columns])
        return list(filled[evenly_spaced(len(filled), most)])

    def _find_time(self) -> None:
        layout = self.layout
        kinds = {name: kind for name, kind in self._kinds.items() if name not in self._insisted}
        found = TimeColumns(kinds, self._columns, self.options, layout.time, layout.group)
        self.notes += found.notes
        self._other_times = found.others
        if found.group and not layout.group:
            layout.group = found.group
            self._free.remove(found.group)
        layout.time = found.time
        if layout.time:
            self.notes.append(f"Rows are in the order of {listing(layout.time)}.")

    def _find_periods(self) -> None:
        free = [n for n in self._free if self._kinds[n] in (Kind.NUMBER, Kind.WORD) and not self._has_id_name(n)]
        self._other_times |= find_periods(free, self._columns) - self._wanted

    def _find_views(self, table: Table) -> None:
        layout = self.layout
        in_views = {name for columns in self._views.values() for name in columns}
        dates = (name for name in self._free if self._kinds[name] == Kind.TIME and name not in layout.time)
        self._date_styles = {name: style for name in dates if (style := self._date_style(name))}
        found = {name: self._kind_of_feature(name) for name in self._free}
        layout.kinds = {name: kind for name, kind in found.items() if kind and (not in_views or name in in_views)}
        if layout.id is None and (ids := [name for name in layout.carried if name.casefold() == "id"]):
            layout.id = ids[0]
        keys = [*layout.time, layout.group, *layout.carried]
        layout.carried = [name for name in dict.fromkeys(keys) if name and (name != layout.id or name in layout.time)]
        groups = self._views or (self._joined.views if self._joined else {DEFAULT_VIEW: self._free})
        layout.types = {name: own for name in layout.names if (own := self._type(name))}
        layout.formats = {name: own for name, own in self._formats.items() if own != PLAIN}
        layout.date_styles = {name: own for name, own in self._date_styles.items() if name in layout.types}
        views = {view: [name for name in names if name in layout.kinds] for view, names in groups.items()}
        layout.views = views
        required = set(layout.features)
        layout.views = {view: names for view, names in views.items() if not required.isdisjoint(names)}
        if not layout.views or (self._views and len(layout.views) < len(views)):
            empty = listing(view for view in views if view not in layout.views)
            why = "; ".join(f"{listing(names, 4)}: {why}" for why, names in self._left_out.items())
            raise InputError(
                f"The view {empty} of {table.path} has no column to learn from{f' ({why})' if why else ''}."
            )

    def _date_style(self, name: str) -> tuple[str | None, str] | None:
        """Return the format and the order of day and month that read nearly all of a column, if any do."""
        table = max(self.tables, key=len)
        for date_format in dict.fromkeys([self.options.date_format, None]):
            with suppress(InputError):
                times = column_times(table, name, date_format, "", ordered=False)
                if np.count_nonzero(times.unread) <= np.count_nonzero(times.local == times.local) / 4:
                    return date_format, times.style
        return None

    def _learn_time_style(self) -> None:
        layout, table = self.layout, self.tables[0]
        if names := [name for name in layout.time if name in table.names]:
            if len(names) == 1 and pa.types.is_timestamp(table.cells.column(names[0]).type):
                return
            try:
                stamps = np.asarray(joined_stamps({name: table.filled_texts(name) for name in names}))
                layout.time_style = time_style(stamps, self.options.date_format)
            except InputError as error:
                raise InputError(f"{table.path}, column {names[0]!r}: {error}") from None

    def _type(self, name: str) -> CellKind | None:
        """Return what a column's cells are checked as. None is for labels, files and columns that are left out."""
        layout, kind = self.layout, self.layout.kinds.get(name)
        if kind in ("number", "category") and name not in self._wanted and self._moves_on(name):
            return _CHECKED_AS[kind] if self._looks_like_label(name) else "moving"
        if kind:
            return _CHECKED_AS.get(kind)
        if name in layout.time:  # A time that cannot be read is blamed on the first of its columns.
            return "date" if name == layout.time[0] else None
        if name == layout.id:
            return "id"
        if name in self._date_styles and name in layout.carried:
            return "date"
        return (
            None
            if name not in layout.carried
            else "moving"
            if name != layout.group and self._moves_on(name)
            else "code"
        )

    def _moves(self, name: str) -> bool:
        if name in self._formats:
            files = [table.numbers(name, self._formats[name]).values for table in self.tables]
        else:
            files = self._texts(name)
        is_code = name in self.layout.carried or name == self.layout.id or looks.is_count_name(name)
        if all(moves_on(values, may_be_sorted=not is_code) for values in files):
            return True
        values = np.concatenate(files) if len(files) > 1 else files[0]
        if len(files) > 1 and moves_on(values, may_be_sorted=not is_code):
            return True
        rows, by_time = self._order_of_arrival
        return len(rows) > 0 and moves_on(values[rows], may_be_sorted=not by_time)

    @cached_property
    def _order_of_arrival(self) -> tuple[Array, bool]:
        """Return some rows in the order of their time, and True; or else in that of a number that names them."""
        rows = evenly_spaced(sum(map(len, self.tables)), _SAMPLE_ROWS)
        names = self.layout.time or list(self._date_styles)[:1]
        ids = [name for name in self._formats if self._has_id_name(name)]
        keys = np.empty(0)
        if names and all(name in table.names for name in names for table in self.tables):
            with suppress(InputError):
                cells = {name: np.concatenate(self._texts(name))[rows] for name in names}
                stamps = np.asarray(joined_stamps(cells))
                keys = read_times(stamps, self.options.date_format, ordered=False).seconds
        elif ids:
            keys = np.concatenate([table.numbers(ids[0], self._formats[ids[0]]).values for table in self.tables])[rows]
        # Rows that share a time keep the file's order, which must not pass for that of the times.
        if len(np.unique(keys)) < _FEWEST_TIMES or not (names or (np.diff(keys) < 0).any()):
            return rows[:0], False
        return rows[np.argsort(keys, kind="stable")], bool(names)

    def _kind_of_feature(self, name: str) -> str | None:
        """Return which encoder takes a column, or None if it is no feature."""
        kind, time = self._kinds[name], self.layout.time
        if name in time:
            return "date" if len(time) == 1 and self._holds_dates(name) else None
        position = self.layout.names.index(name) if kind == Kind.EMPTY or name.startswith("column") else -1
        unnamed = self.layout.has_header and is_unnamed(name, position)
        if kind == Kind.EMPTY:
            describes_row = looks.is_id_name(name) or looks.is_time_name(name) or looks.is_label_name(name)
            return None if unnamed else self._leave_out(name, "empty") if describes_row else "blank"
        if name in self._categorical:
            return "category"
        recognised = "text" if name in self._text else self._recognised(name) if kind == Kind.WORD else None
        if recognised in FILE_KINDS or name in self._text:
            return self._as_recognised(name, recognised)
        if kind == Kind.TIME or name in self._other_times:
            self._carry(name, "dates")
            return "date" if name in self._date_styles else None
        if name not in self._insisted:
            if (self._has_id_name(name) or (unnamed and position == 0)) and not self._is_measured(name):
                return self._carry(name, "ids")
            if name in self._numeric and self._moves_on(name) and all(map(_is_counter, self._columns(name))):
                return self._leave_out(name, "it counts the rows")
            if looks.is_lot_name(name) and name not in self._wanted and all(map(never_comes_back, self._columns(name))):
                return self._carry(name, "lots")
        if name in self._formats:
            return "number"
        if recognised or isinstance(self._sample(name, 1)[0], Attachment):
            return self._as_recognised(name, recognised)
        return self._carry(name, "text that seldom repeats") if self._seldom_repeats(name) else "category"

    def _recognised(self, name: str) -> str | None:
        # Enough cells for each of the most categories that a column may have to come several times.
        cells = np.array(self._sample(name, 10 * MOST_CATEGORIES), object)
        return self._recognise(cells if set(map(type, cells)) == {str} else contents(cells, None))

    def _as_recognised(self, name: str, kind: str | None) -> str | None:
        """Text and paths are features, and still go to the output, where they tell a reader which row is which."""
        if isinstance(self._sample(name, 1)[0], Attachment):
            return kind or self._leave_out(name, "neither images nor sound; signals need `sample_rate`")
        if kind in FILE_KINDS and name not in self._insisted and not self._names_files(name):
            if not self._seldom_repeats(name):
                return "category"
            return self._carry(name, "names of files that are not found from the table's folder")
        if self._seldom_repeats(name):
            self.layout.carried.append(name)
        return kind

    def _names_files(self, name: str) -> bool:
        """Return whether any of some cells is the path of a file."""
        for table in self.tables:
            cells = (column := table.texts(name))[column != ""]
            paths = contents(cells[evenly_spaced(len(cells), _SAMPLE_ROWS)], table.origin(name).folder)
            if any(isinstance(path, Path) and os.path.isfile(path) for path in paths):  # noqa: PTH113 (never raises)
                return True
        return False

    def _seldom_repeats(self, name: str) -> bool:
        values = np.concatenate(self._columns(name))
        distinct = len(set(values.tolist()) - {""})
        if distinct > MOST_CATEGORIES or distinct == len(values):
            return True
        return distinct > 20 and bool(distinct > np.count_nonzero(values != "") / 2)

    def _holds_dates(self, name: str) -> bool:
        sample = self._sample(name, 20)
        return self._kinds[name] == Kind.TIME and sum(map(has_date, sample)) > len(sample) / 2

    def _is_measured(self, name: str) -> bool:
        """`Id` with fractions is a current, and `pipe_ID` a diameter."""
        if self._kinds[name] != Kind.NUMBER or name in ("id", "ID"):
            return False
        return name in self._formats and bool((self.tables[0].numbers(name, self._formats[name]).values % 1 > 0).any())

    def _carry(self, name: str, why: str) -> Any:
        self.layout.carried.append(name)
        return self._leave_out(name, f"{why}, only carried to the output")

    def _leave_out(self, name: str, why: str) -> Any:
        self._left_out.setdefault(why, []).append(name)

    def _check_options_apply(self) -> None:
        for option, kind in _KIND_FOR_OPTION.items():
            if getattr(self.options, option) and kind not in self.layout.kinds.values():
                raise InputError(f"`{option}` does not apply to tables with no {kind} column, and none was found.")

    def _point_out_labels(self) -> None:
        for name in filter(self._looks_like_label, self.layout.features):
            self.notes.append(
                f"{name!r} looks like a label, but is used as a feature: pass it to `label` or `ignore` if so."
            )

    def _looks_like_label(self, name: str) -> bool:
        """It has few values, and a label's name or words; or it is the last column of a file that names none."""
        layout, named = self.layout, looks.is_label_name(name)
        unlabelled = layout.label is None and self.options.labels is None and not self._views
        last_of_unnamed = unlabelled and not layout.has_header and name == layout.names[-1]
        if name in self._numeric and not (named or last_of_unnamed):
            return False
        values = np.concatenate(self._columns(name))
        values = values[evenly_spaced(len(values), 10 * _SAMPLE_ROWS)]
        values = values[values == values]
        distinct = set(values.tolist()) - {""}
        if len(distinct) > 12 or (name in self._numeric and (values % 1).any()):
            return False
        if named or (last_of_unnamed and 1 < len(distinct) < len(values) / 5):
            return True
        return name not in self._numeric and unlabelled and sum(map(looks.is_verdict, distinct)) > len(distinct) / 2


def _renamed(table: Table, names: list[str]) -> Table:
    """Return the table with these names for its columns, where they differ only in case and spacing."""
    known = (
        {table.names[j]: name for name, j in match_names(names, table.names).items()} if table.names != names else {}
    )
    if all(own == name for own, name in known.items()):
        return table
    return table.changed(lambda cells: cells.rename_columns(unique_names([known.get(n, n) for n in table.names])))


def _describes_row(table: Table, name: str) -> bool:
    return table.kinds[name] == Kind.TIME or looks.is_id_name(name) or looks.is_time_name(name)


def _is_counter(values: Array) -> bool:
    """Nearly always the same step, or each of a run of whole numbers once."""
    first = evenly_spaced(len(values) - 1, _SAMPLE_ROWS)
    steps = values[first + 1] - values[first]
    if len(steps) and (step := np.median(steps)) and np.isclose(steps, step, rtol=1e-6, atol=0).mean() >= 0.8:
        return True
    return bool(not (steps % 1).any() and np.ptp(values) == len(values) - 1 and len(np.unique(values)) == len(values))
