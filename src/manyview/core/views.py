"""Views: the one form in which samples move through the library."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.fields import Field
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.errors import InputError, unknown


@stored("core.views", blocks={str: "block[...]"}, columns={str: [str]}, fields={str: [Field]}, named=bool)
class Views:
    """Named views of the same samples, indexable by row.

    `data` is a dict of name to view, or a list of views, which are then called `view1`, `view2` and so on.
    `columns` gives feature names to views that are not frames. `views[rows]` takes samples and `views["name"]`
    gives one view's data. `fields` says, for views that encoders made, what each run of features stands for.
    `details` are what an encoder found out beside the features, such as heat maps: by name, an object or None per row.
    They follow their rows, but are neither scored nor saved.
    """

    _details: Mapping[str, Array] = {}

    def __init__(self, data: Mapping[Any, Any] | Sequence[Any], columns: Mapping[str, Sequence[str]] | None = None):
        self.named = isinstance(data, Mapping)
        items = data.items() if isinstance(data, Mapping) else ((f"view{i}", v) for i, v in enumerate(data, 1))
        self.blocks: dict[str, Block] = {}
        self.columns: dict[str, list[str]] = {}
        self.fields: dict[str, list[Field]] = {}
        for key, view in items:
            name = str(key)
            self.blocks[name], own_names = ops.as_block(view, name)
            if (names := (columns or {}).get(name, own_names)) is not None:
                self.columns[name] = list(names)
        self._check_sizes()

    def _check_sizes(self) -> None:
        if not self.blocks:
            raise InputError("There are no views, and so no rows.")
        for name, block in self.blocks.items():
            if block.shape[0] != len(self):
                raise InputError(f"View {name!r} has {block.shape[0]} rows, but {self.names[0]!r} has {len(self)}.")
            if name in self.columns and len(self.columns[name]) != ops.width(block):
                raise InputError(f"View {name!r} has {ops.width(block)} columns but {len(self.columns[name])} names.")

    @classmethod
    def trusted(
        cls,
        blocks: dict[str, Block],
        columns: dict[str, list[str]],
        named: bool = True,
        fields: dict[str, list[Field]] | None = None,
    ) -> "Views":
        """Wrap blocks that are already checked."""
        views = cls.__new__(cls)
        views.blocks, views.columns, views.named, views.fields = blocks, columns, named, fields or {}
        return views

    @classmethod
    def concatenate(cls, parts: Sequence["Views"]) -> "Views":
        """The rows of several sets with the same views, one after another."""
        first = parts[0]
        blocks = {name: ops.stack_rows([part[name] for part in parts]) for name in first.names}
        details = {
            name: np.concatenate([part.details.get(name, np.full(len(part), None)) for part in parts])
            for name in first.details
        }
        return cls.trusted(blocks, first.columns, first.named, first.fields).with_details(details)

    @property
    def details(self) -> Mapping[str, Array]:
        return self._details

    def with_details(self, details: Mapping[str, Array]) -> "Views":
        """Attach these details in place of any others, and return the same object."""
        self._details = details
        return self

    @property
    def names(self) -> list[str]:
        return list(self.blocks)

    @property
    def widths(self) -> list[int]:
        return [ops.width(block) for block in self.blocks.values()]

    @property
    def dense_width(self) -> int:
        """The number of features in the views that are not sparse."""
        return sum(ops.width(block) for block in self.blocks.values() if not sparse.issparse(block))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), sum(self.widths)

    @cached_property
    def present(self) -> Array:
        """Samples x views: False where a view is missing."""
        return np.column_stack([ops.present_rows(block) for block in self.blocks.values()])

    def select(self, names: Iterable[str]) -> "Views":
        """Only these views, in this order."""
        blocks = {name: self[name] for name in names}
        columns = {name: own for name, own in self.columns.items() if name in blocks}
        return Views.trusted(blocks, columns, self.named, {k: own for k, own in self.fields.items() if k in blocks})

    def spread(self, present: Array) -> "Views":
        """Return these rows at the places where the mask `present` is true, and rows of NaN at the others."""
        if present.all():
            return self
        missing = {name: np.full((1, *block.shape[1:]), np.nan, np.float32) for name, block in self.blocks.items()}
        padded = Views.concatenate([self, Views.trusted(missing, {})])
        return padded[np.where(present, np.cumsum(present) - 1, len(self))]

    def __len__(self) -> int:
        return int(next(iter(self.blocks.values())).shape[0])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.blocks:
                raise unknown("view", key, self.names)
            return self.blocks[key]
        if isinstance(key, tuple):
            if len(key) != 2 or not (key[1] is Ellipsis or (isinstance(key[1], slice) and key[1] == slice(None))):
                raise IndexError("Views are indexed by row, or by a view's name.")
            key = key[0]
        if not isinstance(key, slice):
            key = np.atleast_1d(key) if np.size(key) else np.empty(0, int)
        blocks = {name: block[key] for name, block in self.blocks.items()}
        details = {name: own[key] for name, own in self._details.items()}
        return Views.trusted(blocks, self.columns, self.named, self.fields).with_details(details)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.hstack([ops.dense(ops.flat(block)) for block in self.blocks.values()], dtype=dtype)

    def __repr__(self) -> str:
        parts = (
            f"{name}: {' x '.join(map(str, block.shape[1:]))}{' sparse' if sparse.issparse(block) else ''}"
            for name, block in self.blocks.items()
        )
        return f"Views({len(self)} rows; {', '.join(parts)})"
