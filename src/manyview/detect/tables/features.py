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
from manyview.detect.tables.one_hot import codes_of, one_hot_runs

# A view of many columns with less than this share of its cells filled holds words or the like, and no measurements.
FULLEST_SPARSE_VIEW = 0.4
_MOST_NUMBERS_PER_VIEW = 4096
_WIDEST_ONE_HOT = 16_000
_ROWS = 5000


@dataclass
class Cells:
    """Some rows as a table. A category's code is a position among its values, one more for a new value, or -1."""

    numbers: Array
    codes: Array

    def __getitem__(self, rows: Array | slice) -> "Cells":
        return Cells(self.numbers[rows], self.codes[rows])


@stored(
    "detect.view-features",
    name=str,
    numbers="int[n]",
    context="bool[n]",
    categories=[Field],
    whole=("int[_]", None),
    is_table=bool,
)
class ViewFeatures:
    """One view's features by kind.

    Attributes:
        numbers: The positions of the features that are judged one by one, unless they are `context`.
        whole: The positions of all but categories, context and ready-made scores; None for every feature.
        is_table: Whether it holds nothing but numbers and categories.
    """

    def __init__(
        self, name: str, block: Block, fields: list[Field], names: list[str] | None, tabular: bool, is_score: bool
    ):
        width = ops.width(block)
        tabular &= block.ndim == 2 and not any(field.kind in ("text", "image", "sound") for field in fields)
        self.name, self.categories = name, [field for field in fields if field.kind == "category"]
        plain, context, is_number = np.full(width, not is_score), np.zeros(width, bool), np.zeros(width, bool)
        for field in fields:
            context[field.start : field.stop] = field.context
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
        self.numbers = np.flatnonzero(is_number & (is_number.sum() <= _MOST_NUMBERS_PER_VIEW))
        self.context = context[self.numbers]
        self.whole = None if (plain & ~context).all() else np.flatnonzero(plain & ~context)
        self.is_table = len(self.numbers) == int(plain.sum())

    @property
    def has_whole(self) -> bool:
        return self.whole is None or len(self.whole) > 0

    def whole_of(self, views: Views) -> Block:
        return ops.flat(views[self.name] if self.whole is None else views[self.name][:, self.whole])

    def numbers_of(self, block: Block) -> Array:
        return ops.dense(block if len(self.numbers) == ops.width(block) else ops.flat(block)[:, self.numbers])

    def codes_of(self, block: Block) -> Array:
        if self._code_columns:
            codes = ops.dense(block[:, self._code_columns])
        else:
            runs = [(field.kind, block[:, field.start : field.stop]) for field in self.categories]
            codes = np.column_stack([codes_of(run) if kind == "one-hot" else ops.dense(run) for kind, run in runs])
        return np.where(codes >= 0, np.minimum(codes, self._new_codes), -1).astype(np.int32)

    @cached_property
    def _code_columns(self) -> list[int]:
        """The features that hold the categories, unless some are one-hot."""
        return [field.start for field in self.categories] * all(field.kind == "category" for field in self.categories)

    @cached_property
    def _new_codes(self) -> Array:
        return np.array([len(field.values) for field in self.categories])


@stored("detect.features", views=[ViewFeatures])
class Features:
    """Every view's features by kind. With `tabular` off, only declared categories are taken out of a view."""

    def __init__(self, views: Views, tabular: bool):
        scores = score_views(views)
        self.views = [
            ViewFeatures(name, block, views.fields.get(name, []), views.columns.get(name), tabular, name in scores)
            for name, block in views.blocks.items()
        ]

    @cached_property
    def categories(self) -> list[Field]:
        return [field for view in self.views for field in view.categories]

    @cached_property
    def number_views(self) -> Array:
        """The view that each number belongs to."""
        return np.repeat(np.arange(len(self.views)), [len(view.numbers) for view in self.views])

    @cached_property
    def category_views(self) -> Array:
        """The view that each category belongs to."""
        return np.repeat(np.arange(len(self.views)), [len(view.categories) for view in self.views])

    @cached_property
    def context(self) -> Array:
        """Which numbers only explain others."""
        return np.concatenate([view.context for view in self.views])

    def number_name(self, views: Views, column: int) -> str:
        """Return a number's name among its view's columns, or `view[position]`."""
        owner = self.number_views[column]
        name, position = (
            self.views[owner].name,
            self.views[owner].numbers[column - self.number_views.searchsorted(owner)],
        )
        return str(views.columns[name][position]) if name in views.columns else f"{name}[{position}]"

    def numbers(self, views: Views) -> Array:
        """Return rows x numbers. It may be a view's own array, so it must not be changed."""
        parts = [view.numbers_of(views[view.name]) for view in self.views if len(view.numbers)]
        if len(parts) == 1 and parts[0].dtype.kind == "f":
            return parts[0]
        return np.hstack(parts, dtype=np.result_type(np.float32, *parts)) if parts else np.empty((len(views), 0))

    def cells(self, views: Views) -> Cells:
        codes = [view.codes_of(views[view.name]) for view in self.views if view.categories]
        return Cells(self.numbers(views), np.hstack(codes) if codes else np.empty((len(views), 0), np.int32))

    def by_view(self, values: Array, owners: Array) -> dict[str, Array]:
        """Return each view's highest among rows x columns, where the rising `owners` are the columns' views."""
        if not len(owners) or owners[0] == owners[-1]:
            return {self.views[owner].name: np.fmax.reduce(values, axis=1) for owner in owners[:1]}
        views, starts = np.unique(owners, return_index=True)
        highest = np.fmax.reduceat(values, starts, axis=1)
        return {self.views[view].name: column for view, column in zip(views, highest.T, strict=True)}

    def spread_numbers(self, values: Array, views: Views, view: int) -> Array | None:
        """Return one view's part of rows x numbers as rows x its features, or None if the view is no table."""
        own = self.views[view]
        if not (own.is_table and len(own.numbers)):
            return None
        spread = np.full((len(views), views.widths[view]), -np.inf)
        spread[:, own.numbers] = np.nan_to_num(values[:, self.number_views == view], nan=-np.inf, neginf=-np.inf)
        return spread


def score_views(views: Views) -> list[str]:
    """Return the names of the views that hold one field of the kind "score", if there are other views too."""
    names = [name for name, fields in views.fields.items() if [field.kind for field in fields] == ["score"]]
    found = [name for name in views.names if name in names and ops.width(views[name]) == 1]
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
