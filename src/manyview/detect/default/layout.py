"""Sort the features of the views into numbers, categories, and blocks that mean something only as a whole."""

from dataclasses import dataclass, replace
from functools import cached_property
from os.path import commonprefix

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.columns import ColumnStats, measured_columns, mostly_zero
from manyview.core.fields import Field
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.detect.default.choice import FULLEST_SPARSE_VIEW
from manyview.detect.default.one_hot import codes_of, one_hot_runs

_WIDEST_TABLE = 4096
_WIDEST_ONE_HOT = 16_000
_ROWS = 5000


@dataclass
class Cells:
    """Some rows as a table. In `codes`, -1 is a gap."""

    numbers: Array
    codes: Array

    def __getitem__(self, rows: Array | slice) -> "Cells":
        return Cells(self.numbers[rows], self.codes[rows])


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

    def __init__(
        self, name: str, block: Block, fields: list[Field], names: list[str] | None, tabular: bool, is_score: bool
    ):
        width = ops.width(block)
        tabular &= block.ndim == 2 and not any(field.kind in ("text", "image", "sound") for field in fields)
        self.name, self.categories = name, [field for field in fields if field.kind == "category"]
        plain, context = np.full(width, not is_score), np.zeros(width, bool)
        for field in fields:
            context[field.start : field.stop] = field.context
        is_number = np.zeros(width, bool)
        plain[[field.start for field in self.categories]] = False
        if tabular and width <= _WIDEST_ONE_HOT:
            few = block[evenly_spaced(block.shape[0], _ROWS)] if block.shape[0] > _ROWS else block
            stats = ColumnStats.of(few)
            for start, stop in one_hot_runs(block, ColumnStats.of(block)) if one_hot_runs(few, stats) else []:
                if plain[start:stop].all():
                    self.categories.append(_one_hot_field(name, names, start, stop, fields))
                    plain[start:stop] = False
            stats = stats[plain]
            is_number[plain] = measured_columns(stats) if mostly_zero(stats, FULLEST_SPARSE_VIEW) else True
        self.numbers = np.flatnonzero(is_number & (is_number.sum() <= _WIDEST_TABLE))
        self.context = context[self.numbers]
        self.rest = None if (plain & ~context).all() else np.flatnonzero(plain & ~context)
        self.is_table = len(self.numbers) == int(plain.sum())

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

    def __init__(self, views: Views, tabular: bool):
        scores = score_views(views)  # They are left to `GivenScores`.
        self.views = [
            ViewLayout(name, block, views.fields.get(name, []), views.columns.get(name), tabular, view in scores)
            for view, (name, block) in enumerate(views.blocks.items())
        ]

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


def score_views(views: Views) -> list[int]:
    """Return the positions of the views that hold one field of the kind "score", if there are other views too."""
    kinds = ([field.kind for field in views.fields.get(name, [])] for name in views.names)
    found = [view for view, own in enumerate(kinds) if own == ["score"] and views.widths[view] == 1]
    return found if len(found) < len(views.names) else []


def _one_hot_field(view: str, names: list[str] | None, start: int, stop: int, fields: list[Field]) -> Field:
    """Features called `colour=red` or `colour_red` become the values of `colour`."""
    own = [str(name) for name in names[start:stop]] if names else [f"{view}[{i}]" for i in range(start, stop)]
    shared = commonprefix(own)  # noqa: RUF071
    cut = max(shared.rfind("="), 0) or max(shared.rfind("_"), 0)
    name = shared[:cut] if cut else f"{own[0]} to {own[-1]}"
    field = Field(name, "one-hot", start, stop, (*(value[cut + bool(cut) :] for value in own), "none of them"))
    declared = next((other for other in fields if other.start <= start < other.stop), field)
    return replace(field, open_ended=declared.open_ended, context=declared.context)
