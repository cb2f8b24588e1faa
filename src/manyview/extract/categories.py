"""Columns of categories: as one code each, or as one feature per value."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Self
from unicodedata import normalize

import numpy as np

from manyview.core.fields import Field
from manyview.core.records import Records
from manyview.core.stored import shared_state, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import listing
from manyview.extract.base import Encoder, Memory, one_view
from manyview.io.labels import label_text
from manyview.io.tables.cells import CellReader
from manyview.options.tables import TableOptions

# The share of rows whose category occurs once is how often a normal row brings a new one (Good and Turing).
# All columns together may bring about this many, since each such row is an alarm that calibration did not foresee.
_USUALLY_NEW = 0.02
# In a column with more blanks than this, such as one of alarm texts, a blank is a value and no gap.
_USUALLY_BLANK = 0.05
_TRUTH_VALUES = {"1": "true", "0": "false", "true": "1", "false": "0"}
_IS_MISSING = CellReader().is_missing


@shared_state(values={str: [str]}, open_ended=[str])
class _Categories(Encoder):
    """Learns each column's `values`, the commonest first. Letter case and the kind of space do not matter.

    In the `open_ended` columns, so many values occur only once that a new one is no evidence.
    """

    repeatable = True
    values: dict[str, list[str]]
    open_ended: list[str]

    @classmethod
    def for_columns(cls, columns: Sequence[str], view: str, options: TableOptions) -> list[Encoder]:
        return [cls(columns, view)]

    def fit(self, records: Records) -> Self:
        self.values, self.open_ended = {}, []
        for name in self.columns:
            counts, spellings = _counts(records.columns[name])
            self.values[name] = [spellings[key] for key in sorted(counts, key=lambda key: (-counts[key], key))]
            if list(counts.values()).count(1) > 1 + _USUALLY_NEW * counts.total() / len(self.columns):
                self.open_ended.append(name)
        return self

    def encode(self, records: Records, memory: Memory) -> Views:
        parts = [self._features(name, self._codes(name, records.columns[name])) for name in self.columns]
        return one_view(self.view, np.vstack([part.T for part in parts]).T, *self._described)

    def notes(self) -> list[str]:
        notes = [
            f"{name!r} is empty, so any value there will be new."
            if seen == [""]
            else f"{name!r} is read as categories: {listing((value or '(blank)' for value in seen), 5)}."
            for name, seen in self.values.items()
        ]
        if self.open_ended:
            notes.append(
                f"Many values of {listing(self.open_ended)} occur only once, so a new one there is no evidence."
            )
        return notes

    @abstractmethod
    def _features(self, name: str, codes: Array) -> Array:
        """Return rows x features for one column."""

    @property
    @abstractmethod
    def _described(self) -> tuple[list[str], list[Field]]:
        """The features' names, and the fields."""

    def _codes(self, name: str, cells: Array) -> Array:
        """Return each cell's position among the values: one past the last for a new value, and -1 for a gap."""
        known, texts = self._code_of[name], cells.tolist()
        new, blank = len(self.values[name]), known.get("", -1)

        def code(text: str) -> int:
            # Earlier models stored a value such as 1_20 as the number 120.
            return known.get(category_key(text), known.get(label_text(text), blank if _IS_MISSING(text) else new))

        code_of = {text: code(text) for text in set(texts)}
        return np.fromiter(map(code_of.__getitem__, texts), int, len(texts))

    @cached_property
    def _code_of(self) -> dict[str, dict[str, int]]:
        tables = {
            name: {category_key(value): code for code, value in enumerate(seen)} for name, seen in self.values.items()
        }
        for codes in tables.values():
            if codes.keys() - {""} <= _TRUTH_VALUES.keys():
                codes |= {_TRUTH_VALUES[key]: code for key, code in codes.items() if key} | codes
        return tables


@stored("tables.category-codes")
class CategoryCodes(_Categories):
    """One feature per column, for estimators that know a code from a number."""

    def _features(self, name: str, codes: Array) -> Array:
        return np.where(codes < 0, np.nan, codes)[:, None]

    @cached_property
    def _described(self) -> tuple[list[str], list[Field]]:
        return self.columns, [
            Field(name, "category", j, j + 1, tuple(self.values[name]), name in self.open_ended)
            for j, name in enumerate(self.columns)
        ]


@stored("tables.one-hot", most_own=int)
class OneHot(_Categories):
    """One feature for each of the `most_own` commonest values, one for the rarer, and `(known)`.

    A new value turns `(known)` from one to zero. Being always filled, that feature is scaled as a measurement is, and
    is not lost among many zeros.
    """

    most_own = 50

    def _features(self, name: str, codes: Array) -> Array:
        width, is_open = len(self._slots(name)), name in self.open_ended
        patterns = np.vstack([np.eye(width), np.full(width, np.nan)])
        patterns[:, -1] = np.r_[np.ones(width - 1), is_open, np.nan]
        patterns[width - 1, self.most_own : -1] = is_open
        slots = np.where(codes == len(self.values[name]), width - 1, np.minimum(codes, self.most_own))
        return patterns.T.take(slots, axis=1).T

    def _slots(self, name: str) -> list[str]:
        own = [category_key(value) or "(blank)" for value in self.values[name][: self.most_own]]
        return [*own, *(["(rare)"] if self.values[name][self.most_own :] else []), "(known)"]

    @cached_property
    def _described(self) -> tuple[list[str], list[Field]]:
        names: list[str] = []
        fields = []
        for name in self.columns:
            slots, start = self._slots(name), len(names)
            fields.append(Field(name, "one-hot", start, start + len(slots), tuple(slots), name in self.open_ended))
            names += [f"{name}={slot}" for slot in slots]
        return names, fields


def _spelling(text: str) -> str:
    """Python takes 1_20 for a number, but as a category it is not 12_0."""
    return normalize("NFC", text) if "_" in text else label_text(text)


def category_key(text: str) -> str:
    """Return what all the spellings of one category have in common."""
    return " ".join(_spelling(text).casefold().split())


def _counts(cells: Array) -> tuple[Counter[str], dict[str, str]]:
    """Return how often each value occurs, and its commonest spelling."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for text, count in Counter(cells.tolist()).most_common():
        counts[key := category_key(text)] += count
        spellings.setdefault(key, text if text.isdecimal() else _spelling(text))  # A code keeps its leading zeros.
    if counts[""] <= _USUALLY_BLANK * len(cells):
        del counts[""]
    return counts, spellings
