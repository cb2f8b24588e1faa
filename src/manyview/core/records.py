"""Records: typed columns in memory, as a reader returns them and an encoder takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypeVar

import numpy as np

from manyview.core import blocks as ops
from manyview.core.types import Array, Block
from manyview.core.views import Views

if TYPE_CHECKING:
    import pyarrow as pa

# A "number" or "category" is a feature, and "text" is free text. An "id" names its row, a "moving" column goes on from
# row to row, and a "code" is any other column that is only carried to the output.
CellKind: TypeAlias = Literal["number", "category", "date", "text", "id", "moving", "code"]

# A column of this name has a hash of each sample's file. It alone then says which samples are the same.
DIGEST = "digest of the file"
_WORTH_SHARING = 10_000
_MOST_READINGS = 200


@dataclass(kw_only=True)
class Samples:
    """What is known about each sample, apart from its features.

    `labels` are as the file has them, and `class_names` maps a label, as text, to its name. `split` holds "train",
    "validation" or "test". Rows that share one of `groups` are related, and are held out together.
    `carried` columns, such as dates, go to the output. `notes` tell the user what was understood.
    """

    ids: Array
    labels: Array | None = None
    class_names: dict[str, str] | None = None
    split: Array | None = None
    groups: Array | None = None
    carried: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> Self:
        """Return some of the samples. Every array or Views field, a subclass's too, has one row per sample."""
        taken = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray | Views)}
        tables: dict[str, Any] = {
            name: {k: v[rows] for k, v in getattr(self, name).items()} for name in _tables_of(self)
        }
        return replace(self, **taken, **tables)


@dataclass(kw_only=True)
class Records(Samples):
    """Samples with their `columns`, parsed and nothing more. A log's rows are in time order.

    A column of numbers holds floats, with NaN for an empty cell. Text, categories and dates are object arrays of
    strings, with "" for an empty cell. Images and sounds are object arrays of paths or arrays, with None for an empty
    cell. A view from a file of arrays is one column with two or more axes. A column that has been encoded
    already holds its `Views`.

    `times` are in seconds, or in the column's own unit where it holds plain numbers; None without a time column.
    `zones` are the seconds by which the rows' clocks were ahead of UTC, and 0 where they did not say.
    `files` numbers the file that each row came from, and `positions` are the rows' places in it, from 0.
    `active` is False where a row is to be neither trained on nor scored, as while its machine stands still.
    `accepted` marks the training rows that the user has vouched for, however rare their kind.

    `written` has every column of the table as it was read, under the training table's names: text from a text file,
    and the source's own types from others. It is None for what is no table. `unread` has, for each column in which
    some cell is not of the column's type, a mask of those cells. They are empty in `columns`.
    `dates` has each column of dates as rows x 2: seconds since 1970, NaN for none, and the zone as in `zones`.
    A time that is spread over several `time_columns` goes by the name of the first.
    `kinds` says what each column holds whose cells are to be checked: see `CellKind`.
    """

    columns: dict[str, Block]
    times: Array | None = None
    zones: Array | None = None
    files: Array | None = None
    positions: Array | None = None
    active: Array | None = None
    accepted: Array | None = None
    written: "pa.Table | None" = None
    unread: dict[str, Array] = field(default_factory=dict)
    dates: dict[str, Array] = field(default_factory=dict)
    time_columns: Sequence[str] = ()
    kinds: dict[str, CellKind] = field(default_factory=dict)

    def __getitem__(self, rows: Any) -> Self:
        some = super().__getitem__(rows)
        if self.written is not None:
            from manyview.core.arrow import taken  # Arrays are scored without loading Arrow.

            some.written = taken(self.written, rows)
        return some

    def texts(self, name: str) -> Array:
        """Return a column of `written` as the file spells it, with "" for an empty cell or an absent column."""
        from manyview.core.arrow import texts_of

        if self.written is None or self.written.schema.get_field_index(name) < 0:
            return np.full(len(self), "", object)
        return texts_of(self.written.column(name))

    def numbers(self, names: Sequence[str], *, copy: bool = True) -> Array:
        """Return these columns of numbers as one matrix, rows x names. Without `copy`, it may share their memory."""
        columns = [self.columns[name] for name in names]
        matrix = None if copy or len(self) < _WORTH_SHARING else _matrix_behind(columns)
        return np.array(columns, float).reshape(len(names), len(self)).T if matrix is None else matrix

    def sequences(self) -> dict[str, Array]:
        """Return the rows of each run that has a past of its own: a group, within a file.

        The key is the group's name, or "" without groups, after the file's number where there are several files.
        """
        one_file = self.files is None or (self.files == self.files[0]).all()
        if self.groups is None and one_file:
            return {"": np.arange(len(self))}
        groups = np.full(len(self), "", object) if self.groups is None else self.groups
        files = np.zeros(len(self), int) if one_file or self.files is None else self.files
        starts = np.flatnonzero(np.r_[True, (groups[1:] != groups[:-1]) | (files[1:] != files[:-1])])
        keys, code_of = zip(files[starts].tolist(), groups[starts].tolist(), strict=True), dict[tuple[int, str], int]()
        codes = np.repeat([code_of.setdefault(key, len(code_of)) for key in keys], np.diff(starts, append=len(self)))
        rows = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        names = (f"{file}\0{group}" if file else str(group) for file, group in code_of)
        return dict(zip(names, rows, strict=True))


def holds_readings(column: Any) -> bool:
    """Return whether a column is a matrix that is narrow enough to hold measurements, rather than learnt features."""
    return isinstance(column, np.ndarray) and column.ndim == 2 and column.shape[1] <= _MOST_READINGS


def _matrix_behind(columns: list[Any]) -> Array | None:
    """Return the matrix whose columns these are, in this order, if there is one."""
    matrix = getattr(columns[0], "base", None) if columns else None
    if not isinstance(matrix, np.ndarray) or matrix.dtype != float or matrix.shape[1:] != (len(columns),):
        return None
    same = (own.__array_interface__ == given.__array_interface__ for own, given in zip(matrix.T, columns, strict=True))
    return matrix if all(same) else None


_S = TypeVar("_S", bound=Samples)


def concatenate(parts: Sequence[_S]) -> _S:
    """Return the samples of all the parts, in order. Where only some parts have labels, the others' are None."""
    first = parts[0]
    if len(parts) == 1:
        return first
    joined: dict[str, Any] = {}
    for name in vars(first):
        values = [getattr(part, name) for part in parts]
        if isinstance(values[0], Views):
            joined[name] = Views.concatenate(values)
        elif name == "written":
            joined[name] = _stack_written(values, parts)
        elif name == "dates":
            joined[name] = {k: np.concatenate([v[k] for v in values]) for k in values[0] if all(k in v for v in values)}
        elif name in _tables_of(first):
            keys, filler = dict.fromkeys(key for table in values for key in table), False if name == "unread" else ""
            joined[name] = {key: _stack([table.get(key) for table in values], parts, filler) for key in keys}
        elif any(isinstance(value, np.ndarray) for value in values):
            joined[name] = _stack(values, parts, {"labels": None, "times": np.nan, "zones": 0.0}.get(name, ""))
    return replace(first, **joined, notes=list(dict.fromkeys(note for part in parts for note in part.notes)))


def _tables_of(samples: Samples) -> tuple[str, ...]:
    return ("carried", "columns", "unread", "dates") if isinstance(samples, Records) else ("carried",)


def _stack(values: list[Any], parts: Sequence[Samples], filler: object) -> Block:
    if isinstance(values[0], Views):
        return Views.concatenate(values)
    dtype = type(filler) if isinstance(filler, float | bool) else object
    pairs = zip(values, parts, strict=True)
    return ops.stack_rows([np.full(len(part), filler, dtype) if value is None else value for value, part in pairs])


def _stack_written(tables: list[Any], parts: Sequence[Samples]) -> "pa.Table | None":
    """Rows that were not read from a table, such as those that a model keeps, are null in every column."""
    if (known := next((table for table in tables if table is not None), None)) is None:
        return None
    from manyview.core.arrow import stacked, taken_or_null

    pairs = zip(tables, parts, strict=True)
    return stacked([taken_or_null(known, np.full(len(part), -1)) if own is None else own for own, part in pairs])


def row_numbers(n: int, before: int = 0) -> Array:
    """Return the ids of samples that have none: their positions, counting from 1."""
    return np.arange(before + 1, before + n + 1)


def known_about(samples: Samples) -> dict[str, Any]:
    """Return the fields that all samples have, to make another kind of them."""
    return {one.name: getattr(samples, one.name) for one in fields(Samples)}
