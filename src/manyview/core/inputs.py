"""Turn each accepted form of X into Views, and match it to what an estimator was fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.stored import stored
from manyview.core.types import Block
from manyview.core.views import Views
from manyview.errors import InputError, listing, unknown


def as_views(X: Any, groups: Mapping[str, Any] | None = None) -> Views:
    """`groups` splits one table into views: name to column names, globs, positions, a slice or a range."""
    if isinstance(X, Views):
        return X
    # SciPy's DOK matrix is a dict too.
    if (isinstance(X, Mapping) and not sparse.issparse(X)) or _is_list_of_views(X):
        views = Views(X)
        if groups and not views.named and len(groups) == len(views.names):
            return Views(dict(zip(groups, X, strict=True)))
        return views
    if not groups:
        return Views([X])
    if ops.is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        names = [str(column) for column in frame.columns]
        return Views({k: frame[:, _positions(v, k, names, len(names))].to_native() for k, v in groups.items()})
    table = ops.flat(ops.as_block(X, "table")[0])
    return Views({k: table[:, _positions(v, k, [], table.shape[1])] for k, v in groups.items()})


def is_table(X: Any) -> bool:
    """Return whether X is a frame, or a list of dicts with one per row."""
    if isinstance(X, Views):  # Live rows come this way, and asking every frame library takes time.
        return False
    return ops.is_frame(X) or (
        isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping) and not sparse.issparse(X[0])
    )


def is_one_row(X: Any) -> bool:
    """Return whether X is a dict of column to value, and not one of views."""
    is_dict = isinstance(X, Mapping) and not sparse.issparse(X)
    return is_dict and bool(X) and not any(ops.is_frame(value) or _depth(value) for value in X.values())


def columns_by_view(groups: Mapping[str, Any], names: Sequence[str]) -> dict[str, list[str]]:
    """Return the names of the columns that each view asks for."""
    return {view: [names[j] for j in _positions(wanted, view, names, len(names))] for view, wanted in groups.items()}


def _is_list_of_views(X: Any) -> bool:
    return isinstance(X, list | tuple) and (not X or any(ops.is_frame(x) or _depth(x) >= 2 for x in X[:2]))


def _depth(data: Any) -> int:
    if isinstance(data, list | tuple):
        return 1 + (_depth(data[0]) if data else 0)
    return int(getattr(data, "ndim", 0))


def _positions(wanted: Any, view: str, names: Sequence[str], n_columns: int) -> list[int]:
    if isinstance(wanted, slice):
        return list(range(n_columns)[wanted])
    positions: list[int] = []
    for item in [wanted] if isinstance(wanted, str | int | np.integer) else wanted:
        if not isinstance(item, str):
            if isinstance(item, bool | np.bool_) or not -n_columns <= item < n_columns:
                raise InputError(f"View {view!r} asks for column {item}, but the table has {n_columns} columns.")
            positions.append(int(item))
        elif item in names:
            positions.append(names.index(item))
        elif matches := [i for i, name in enumerate(names) if fnmatchcase(name, item)]:
            positions += matches
        elif names:
            raise unknown(f"column for view {view!r}:", item, names)
        else:
            raise InputError(f"View {view!r} asks for column {item!r}, but the table has no column names.")
    return positions


@stored("core.schema", shapes={str: [int]}, columns={str: [object]})
@dataclass
class Schema:
    """The views that an estimator was fitted on."""

    shapes: dict[str, tuple[int, ...]]
    columns: dict[str, list[str]]

    @classmethod
    def of(cls, views: Views) -> "Schema":
        return cls({name: tuple(block.shape[1:]) for name, block in views.blocks.items()}, dict(views.columns))

    def feature_names(self, view: str) -> list[str]:
        """A view's column names, or `view[position]` where it has none."""
        return self.columns.get(view) or [f"{view}[{i}]" for i in range(int(np.prod(self.shapes[view])))]

    def views_of_rows(self, rows: Sequence[Mapping[Any, Any]]) -> dict[str, list[list[Any]]]:
        """Return the views of rows that are dicts of column to number. A key that some rows lack is empty there."""
        if self.columns.keys() != self.shapes.keys():
            raise InputError("The training columns had no names, so X must be an array, and not dicts.")
        rows = [{str(name): np.nan if value is None else value for name, value in row.items()} for row in rows]
        if absent := [name for names in self.columns.values() for name in names if not any(name in r for r in rows)]:
            raise InputError(f"X lacks the column {listing(absent)}.")
        return {view: [[row.get(name, np.nan) for name in own] for row in rows] for view, own in self.columns.items()}

    def conform(self, views: Views, owner: str) -> Views:
        """Put views and columns in the fitted order, or say how they differ."""
        blocks = {
            name: self._conform_view(name, views.blocks[given], views.columns.get(given), owner)
            for name, given in zip(self.shapes, self._given_names(views), strict=True)
        }
        return Views.trusted(blocks, self.columns).with_details(views.details)

    def _given_names(self, views: Views) -> list[str]:
        if not views.named:
            if len(views.blocks) != len(self.shapes):
                raise InputError(
                    f"X has {len(views.blocks)} view(s), but the fit had {len(self.shapes)}: {listing(self.shapes)}."
                )
            return views.names
        for name in views.blocks:
            if name not in self.shapes:
                raise unknown("view", name, self.shapes)
        if absent := [name for name in self.shapes if name not in views.blocks]:
            raise InputError(f"X lacks the view {listing(absent)}; give it as rows of NaN if it is missing.")
        return list(self.shapes)

    def _conform_view(self, name: str, block: Block, given: list[str] | None, owner: str) -> Block:
        expected = self.columns.get(name)
        if given and expected and given != expected:
            position = {column: i for i, column in enumerate(given)}
            if extra := sorted(position.keys() - set(expected)):
                raise unknown(f"column in view {name!r}:", extra[0], expected)
            if absent := [column for column in expected if column not in position]:
                raise InputError(f"View {name!r} lacks the column {listing(absent)}.")
            block = block[:, [position[column] for column in expected]]
        if block.shape[1:] != self.shapes[name]:
            found, wanted = (" x ".join(map(str, shape)) for shape in (block.shape[1:], self.shapes[name]))
            raise InputError(
                f"In view {name!r}, X has {found} features, but {owner} is expecting {wanted} features as input."
            )
        return block
