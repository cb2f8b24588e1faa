"""Sort the features of the views into numbers, categories, and blocks that mean something only as a whole."""

from functools import cached_property

import numpy as np

from manyview.core import blocks as ops
from manyview.core.fields import Field
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.detect.tables.features import Cells
from manyview.detect.tables.one_hot import codes_of


@stored(
    "detect.view-layout",
    name=str,
    numbers="int[n]",
    context="bool[n]",
    categories=[Field],
    rest=("int[_]", None),
    is_table=bool,
)
class ViewLayout:
    """One view's features by kind.

    `numbers` are the positions of the features that are judged one by one, unless they are `context`. `rest` are the
    positions of all but categories and context, or None for the whole view. In a table, the rest are all numbers.
    """

    name: str
    numbers: Array
    context: Array
    categories: list[Field]
    rest: Array | None
    is_table: bool

    @property
    def has_rest(self) -> bool:
        return self.rest is None or len(self.rest) > 0

    def numbers_of(self, block: Block) -> Array:
        whole = len(self.numbers) == ops.width(block)
        return ops.dense(block if whole else ops.flat(block)[:, self.numbers])

    def codes_of(self, block: Block) -> list[Array]:
        found = []
        for field in self.categories:
            run = block[:, field.start : field.stop]
            codes = codes_of(run) if field.kind == "one-hot" else ops.dense(run)[:, 0]
            new = len(field.values)
            found.append(np.where(codes >= new, -1 if field.open_ended else new, np.where(codes >= 0, codes, -1)))
        return found


@stored("detect.layout", views=[ViewLayout])
class Layout:
    """Every view's features by kind. With `tabular` off, only declared categories are taken out of a view."""

    views: list[ViewLayout]

    @cached_property
    def categories(self) -> list[Field]:
        return [field for view in self.views for field in view.categories]

    @cached_property
    def number_views(self) -> Array:
        """The view that each number belongs to."""
        return np.repeat(np.arange(len(self.views)), [len(view.numbers) for view in self.views])

    @cached_property
    def number_starts(self) -> Array:
        """The position of the first number of each view that has any."""
        return np.unique(self.number_views, return_index=True)[1]

    @cached_property
    def number_counts(self) -> Array:
        """How many numbers each view has that has any."""
        return np.unique(self.number_views, return_counts=True)[1]

    @cached_property
    def category_views(self) -> Array:
        """The view that each category belongs to."""
        return np.repeat(np.arange(len(self.views)), [len(view.categories) for view in self.views])

    @cached_property
    def context(self) -> Array:
        """Which numbers only explain others."""
        return np.concatenate([view.context for view in self.views])

    def number_names(self, columns: dict[str, list[str]]) -> list[str]:
        """Return each number's name among its view's `columns`, or `view[position]`."""
        return [
            str(columns[view.name][i]) if view.name in columns else f"{view.name}[{i}]"
            for view in self.views
            for i in view.numbers
        ]

    def cells(self, views: Views) -> Cells:
        numbers = [view.numbers_of(views[view.name]) for view in self.views]
        codes = [column for view in self.views for column in view.codes_of(views[view.name])]
        as_table = np.array(codes, np.int32).reshape(len(codes), len(views)).T
        return Cells(np.hstack(numbers, dtype=np.result_type(np.float32, *numbers)), as_table)

    def rest(self, views: Views) -> Views:
        """Return the views without their categories and context, and without those that hold nothing else."""
        blocks = {
            v.name: views[v.name] if v.rest is None else views[v.name][:, v.rest] for v in self.views if v.has_rest
        }
        return Views.trusted(blocks, {})
