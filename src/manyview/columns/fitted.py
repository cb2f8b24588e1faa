"""What each column of the training table is for, and where those columns are in later tables."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from manyview.columns.conditions import Condition
from manyview.columns.pivot import Pivot
from manyview.columns.timing import Timing
from manyview.core.records import CellKind
from manyview.core.stored import Added, stored
from manyview.errors import InputError, listing
from manyview.io.selection import name_key, select_one
from manyview.io.tables.header import unnamed
from manyview.io.tables.numbers import NumberFormat
from manyview.io.tables.table import Table

# Kinds of feature that a later table may lack.
_OPTIONAL = ("date", "blank")
# Kinds of feature whose cells name or hold files.
FILE_KINDS = ("image", "sound")


@stored(
    "tables.layout",
    names=[str],
    has_header=bool,
    views={str: [str]},
    kinds={str: str},
    carried=[str],
    id=(str, None),
    label=(str, None),
    group=(str, None),
    time=[str],
    time_style=str,
    context=[str],
    only=[Condition],
    files=({str: [str]}, None),
    timing=Added((Timing, None), None),
    pivot=Added((Pivot, None), None),
    raw_durations=Added(bool, True),
    types=Added({str: str}, {}),
    formats=Added(({str: NumberFormat}, None), None),
    date_styles=Added({str: [(str, None)]}, {}),
    has_one_filled=Added(bool, False),
)
@dataclass(kw_only=True)
class Columns:
    """Columns by name. `names` is all of them, and `files` gives each view's own names where it was a file.

    `kinds` says of each feature which encoder takes it: "number", "category", "date", "blank" (empty in training), or
    another of the registry's kinds. `types` says what each column holds whose cells are checked, feature or not.

    `formats` says how numbers are written where that is not plainly, and is None in a released model's columns.
    `date_styles` has the format and the order of day and month of each column of dates other than the `time`.
    """

    names: list[str]
    has_header: bool
    views: dict[str, list[str]] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    carried: list[str] = field(default_factory=list)
    id: str | None = None
    label: str | None = None
    group: str | None = None
    # One column, or the parts of a time from coarse to fine.
    time: list[str] = field(default_factory=list)
    time_style: str = ""
    context: list[str] = field(default_factory=list)
    only: list[Condition] = field(default_factory=list)
    files: dict[str, list[str]] | None = None
    # Set where the files were aligned on time, and where a long table was pivoted.
    timing: Timing | None = None
    pivot: Pivot | None = None
    # Models of format 1 learnt Parquet's durations as counts of the file's own unit.
    raw_durations: bool = False
    types: dict[str, CellKind] = field(default_factory=dict)
    formats: dict[str, NumberFormat] | None = field(default_factory=dict)
    date_styles: dict[str, tuple[str | None, str]] = field(default_factory=dict)
    # There is only one feature, and every training row had it.
    has_one_filled: bool = False

    @property
    def features(self) -> list[str]:
        """The columns that views are made of, and that every later table must have."""
        names = dict.fromkeys(name for names in self.views.values() for name in names)
        return [name for name in names if self.kinds[name] not in _OPTIONAL]

    @property
    def numeric(self) -> list[str]:
        """The columns to read as numbers."""
        return list(dict.fromkeys(self.of_kind("number") + [one.column for one in self.only if one.compares_numbers]))

    @property
    def reads_together(self) -> bool:
        """Whether several files are parts of the same rows, and not more rows."""
        return bool(self.files or (self.pivot and self.pivot.one_log))

    def silent_rows(self) -> dict[str, float]:
        """Return, per column that is held between its readings, how many rows may pass before its first one."""
        rows = {tag: self.pivot.timing.silent_rows(tag) for tag in self.pivot.tags} if self.pivot else {}
        for view, names in self.files.items() if self.files and self.timing else []:
            own = self.timing.silent_rows(view) if self.timing else 0
            rows |= {name: max(own, rows.get(name, 0)) for name in (*names, *(f"{view}.{name}" for name in names))}
        return rows

    def of_kind(self, kind: str) -> list[str]:
        return [name for name in self.features if self.kinds[name] == kind]

    @property
    def moving_features(self) -> list[str]:
        return [name for name in self.kinds if self.types.get(name) == "moving"]

    def settle_moving(self, totals: Collection[str]) -> list[str]:
        """Only carry the features that move on, since every later row would look new. Returns notes on that.

        A sensor log's running `totals` stay. So do those without which a view would be empty.
        """
        moving = [name for name in self.moving_features if name not in totals]
        lasting = set(self.features).difference(moving)
        moving = [
            name for name in moving if all(lasting.intersection(own) for own in self.views.values() if name in own)
        ]
        self.kinds = {name: kind for name, kind in self.kinds.items() if name not in moving}
        self.types |= {name: "number" if self.kinds[name] == "number" else "category" for name in self.moving_features}
        self.views = {view: [name for name in own if name not in moving] for view, own in self.views.items()}
        self.carried += moving
        return [f"Left out {listing(moving)}: moving on from row to row, only carried to the output."] if moving else []

    def locate(self, table: Table, label: str | None) -> tuple[dict[str, str], str | None]:
        """Return the table's names for the known columns that it has, and for its labels. It must have all features."""
        new_label = None if label in (None, self.label) else table.names[select_one(label or "", table.names, "label")]
        if table.has_header and self.has_header:
            found = {name: table.names[j] for name, j in match_names(self.names, table.names).items()}
        else:
            found = self._by_position(table, new_label)
        if absent := [name for name in (*self.features, *(one.column for one in self.only)) if name not in found]:
            raise InputError(f"{table.path} lacks the column {listing(absent, 5)}; it has {listing(table.names)}.")
        if new_label is None:
            return found, found.get(self.label or "")
        if new_label in [found[name] for name in self.features]:
            raise InputError(
                f"The model uses {label!r} as a feature, so it cannot be the label: fit again with `label`."
            )
        return {name: own for name, own in found.items() if own != new_label or name in self.carried}, new_label

    def _by_position(self, table: Table, new_label: str | None) -> dict[str, str]:
        without_label = [name for name in self.names if name != self.label]
        for names, own in ((self.names, table.names), (without_label, [n for n in table.names if n != new_label])):
            if len(names) == len(own):
                return dict(zip(names, own, strict=True))
        raise InputError(
            f"{table.path} has {len(table.names)} columns and the training table had {len(self.names)}, and without "
            "a header in both they are matched by position: check the file, `header`, `label` and `transpose`."
        )


def match_names(wanted: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """Each wanted name's position, if it is there: exactly, or else but for case and spacing."""
    exact = {name: j for j, name in enumerate(names)}
    taken = set(wanted)
    loose = {name_key(name): j for j, name in enumerate(names) if name not in taken}
    found = {name: exact[name] if name in exact else loose.get(name_key(name)) for name in wanted}
    return {name: j for name, j in found.items() if j is not None}


def is_unnamed(name: str, position: int) -> bool:
    return name == unnamed(position + 1)
