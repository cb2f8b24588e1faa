"""From a table's columns to views: each has its numbers, then their rolling features, then its categories."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.io.dataset import Dataset
from manyview.io.labels import label_text
from manyview.io.tables.cells import CellReader
from manyview.io.tables.layout import Layout
from manyview.io.tables.windows import STATISTICS, Windows

# Further categories share one feature.
MOST_OWN_FEATURES = 50
# The share of rows whose category occurs once is how often a normal row brings a new one (Good and Turing).
# All columns together may bring about this many, since each such row is an alarm that calibration did not foresee.
_USUALLY_NEW = 0.02
_TRUTH_VALUES = {"1": "true", "0": "false", "true": "1", "false": "0"}


@stored("tables.features", layout=Layout, window=(int, None), categories={str: [str]}, open_ended=[str])
class Features:
    """Categories are learned from `texts`, which has a column for each of the layout's categorical ones.

    Each also gets a `(known)` feature, which a new category turns from one to zero. Being always filled, it is
    scaled as a measurement is, and is not lost among many zeros. In `open_ended` columns new categories are usual.
    """

    def __init__(self, layout: Layout, texts: Array, window: int | None):
        self.layout, self.window = layout, window
        counts = {name: _counts(column) for name, column in zip(layout.categorical, texts.T, strict=True)}
        self.categories = {name: _commonest_first(count) for name, count in counts.items()}
        self.open_ended = [
            name
            for name, count in counts.items()
            if list(count.values()).count(1) > 1 + _USUALLY_NEW * count.total() / len(counts)
        ]

    @property
    def is_log(self) -> bool:
        return bool(self.layout.time or self.window)

    @cached_property
    def _numeric_of(self) -> dict[str, list[int]]:
        position = {name: j for j, name in enumerate(self.layout.numeric)}
        return {view: [position[n] for n in names if n in position] for view, names in self.layout.views.items()}

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        columns = {}
        for view, names in self.layout.views.items():
            numeric = [name for name in names if name not in self.categories]
            rolled = [f"{name} ({kind} of {self.window})" for kind in STATISTICS for name in numeric if self.window]
            coded = [f"{name}={value}" for name in names if name in self.categories for value in self._values(name)]
            columns[view] = numeric + rolled + coded
        return columns

    def _values(self, name: str) -> list[str]:
        seen = self.categories[name]
        return [*seen[:MOST_OWN_FEATURES], *(["(rare)"] if seen[MOST_OWN_FEATURES:] else []), "(known)"]

    def views(self, numbers: Array, rolled: Array | None, texts: Array) -> Views:
        coded = {name: self._one_hot(name, column) for name, column in zip(self.categories, texts.T, strict=True)}
        blocks = {}
        for view, at in self._numeric_of.items():
            parts = [_columns(numbers, at)]
            parts += [] if rolled is None else [_columns(rolled[:, k], at) for k in range(len(STATISTICS))]
            parts += [coded[name] for name in self.layout.views[view] if name in coded]
            blocks[view] = parts[0] if len(parts) == 1 else np.vstack([part.T for part in parts]).T
        return Views.trusted(blocks, self.columns)

    def _one_hot(self, name: str, texts: Array) -> Array:
        width = len(self._values(name))
        slots = {value: min(rank, MOST_OWN_FEATURES) for rank, value in enumerate(self.categories[name])}
        if slots.keys() <= _TRUTH_VALUES.keys():
            slots = {_TRUTH_VALUES[value]: slot for value, slot in slots.items()} | slots
        new, empty = width - 1, width
        cells, is_missing = texts.tolist(), CellReader().is_missing
        slot_of = {text: slots.get(_category(text), empty if is_missing(text) else new) for text in set(cells)}
        patterns = np.vstack([np.eye(width), np.full(width, np.nan)])
        patterns[:, -1] = np.r_[np.ones(width - 1), name in self.open_ended, np.nan]
        patterns[new, MOST_OWN_FEATURES:-1] = name in self.open_ended
        return patterns[np.fromiter(map(slot_of.__getitem__, cells), int, len(texts))]

    def numbers_in(self, views: Views) -> tuple[Array, Array | None]:
        """The numbers and rolling features from which `views` made these."""
        stacked = np.empty((len(views), 1 + len(STATISTICS) * bool(self.window), len(self.layout.numeric)))
        for view, at in self._numeric_of.items():
            shape = len(views), stacked.shape[1], len(at)
            stacked[:, :, at] = views[view][:, : shape[1] * shape[2]].reshape(shape)
        return stacked[:, 0], stacked[:, 1:] if self.window else None


@dataclass(kw_only=True)
class Rows(Dataset):
    """A table's samples, with what it takes to build their views again from other training rows.

    `texts` holds the categorical columns. Windows run within one of `sequences`: a file, or a group in a file.
    `positions` are the rows' places in their file, from 0.
    """

    features: Features
    texts: Array
    sequences: Array
    positions: Array

    def refitted(self) -> tuple[Features, Views]:
        """Categories and windows from these rows alone: the rows that were dropped leave no trace."""
        old = self.features
        if not old.categories and not old.window:
            return old, self.views
        features, numbers = Features(old.layout, self.texts, old.window), old.numbers_in(self.views)[0]
        rolled = Windows(old.window).advance(numbers, self.sequences) if old.window else None
        return features, features.views(numbers, rolled, self.texts)

    def views_by(self, features: Features) -> Views:
        if features is self.features:
            return self.views
        return features.views(*self.features.numbers_in(self.views), self.texts)


def _columns(values: Array, at: list[int]) -> Array:
    return values if at == list(range(values.shape[1])) else values[:, at]


def _category(text: str) -> str:
    return label_text(text).casefold()


def _counts(texts: Array) -> Counter[str]:
    counts: Counter[str] = Counter()
    for text, count in Counter(texts.tolist()).items():
        counts[_category(text)] += count
    del counts[""]
    return counts


def _commonest_first(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda value: (-counts[value], value))
