"""Rare near spellings of a column's common values."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.cells.column import Column, Faults, quoted
from manyview.detect.cells.rarity import MOST_NEW, share_of
from manyview.detect.cells.rules import Rule
from manyview.extract.categories import category_key

_DIGITS = re.compile(r"\d+")
# Only so many of the commonest values are compared with, so time grows linearly with a column's distinct values.
_MOST_COMMON = 1000
_CHUNK = 2048
# A model does not suggest a value that fewer training rows have, since that would give those rows away.
_FEWEST_QUOTED = 5
_CHARACTERS_PER_EDIT, _MOST_EDITS = 8, 3
# Shorter values, such as `mg` and `mL`, are all near each other.
_SHORTEST = 3
# A misspelling is at most this share of its right spelling's cells; or if it comes once, the right one comes so often.
_MOST_MISSPELT, _FEWEST_RIGHT = 0.05, 3


def nearest_spellings(texts: list[str], common: list[str]) -> Array:
    """Return for each text the position of the closest other text among the `common` ones, or -1 if none is near.

    The first wins a tie. Case is no edit. Texts that differ in their digits alone, as `B17` and `B18`, are not near.
    """
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cdist

    nearest, folded = np.full(len(texts), -1), [text.casefold() for text in common]
    allowed = np.clip([len(text) // _CHARACTERS_PER_EDIT for text in common], 1, _MOST_EDITS)
    allowed[[len(text) < _SHORTEST for text in common]] = 0
    stems: dict[str, int] = {}
    stem_of_common = np.array([stems.setdefault(_DIGITS.sub("9", text), len(stems)) for text in common])
    for start in range(0, len(texts) if common else 0, _CHUNK):
        own = texts[start : start + _CHUNK]
        edits = cdist(
            [text.casefold() for text in own], folded, scorer=OSA.distance, score_cutoff=_MOST_EDITS, dtype=np.uint8
        )
        same_stem = np.array([stems.get(_DIGITS.sub("9", text), -1) for text in own])[:, None] == stem_of_common
        edits[(edits > allowed) | same_stem] = 255
        nearest[start : start + _CHUNK] = np.where(edits.min(1) < 255, edits.argmin(1), -1)
    return nearest


def misspellings(column: Column, dirt: float) -> tuple[Array, float]:
    """Return for each value the position of the one that it misspells, or 0; and the probability that those are errors.

    Honest values lie near each other too, as often as the common ones do. That says how many of the rare ones would.
    """
    counts, right = column.counts, np.zeros(len(column.values), int)
    common = np.argsort(-counts, kind="stable")[: min(_MOST_COMMON, np.sum(counts >= _FEWEST_RIGHT))]
    if 2 * counts[common].sum() <= counts.sum():
        return right, 0.0
    right[1:] = np.r_[common, 0][nearest_spellings(column.values[1:].tolist(), column.values[common].tolist())]
    is_near = right > 0
    most = np.clip(_MOST_MISSPELT * counts[right], 1, max(dirt * counts.sum(), 1))
    suspect = is_near & (counts <= most) & ~column.accepted
    honest = ~suspect & (counts > 1)
    near_by_chance = (np.sum(is_near & honest & ~suspect[right]) + 0.2) / (honest.sum() + 3)
    rare_and_far = np.sum(~is_near & (counts > 0) & (counts <= counts[suspect].max(initial=1)))
    by_chance = (rare_and_far + 1) * near_by_chance / (1 - near_by_chance)
    chance = max(1 - by_chance / max(suspect.sum(), 1), 0.0)
    return np.where(suspect & (chance > 0.5), right, 0), chance


def misspelt(column: Column, right: Array, spellings: Array, p_value: float) -> Faults:
    """Return the faults of the values for which `right` is not 0, but a position among the `spellings`."""
    return column.faults(
        right > 0,
        lambda code: column.finding(
            "spelling",
            column.values[code],
            f"; probably a misspelling of {quoted(spellings[right[code]])}",
            p_value,
            spellings[right[code]],
        ),
    )


@stored("cells.vocabulary", values=[str], common=int, p_value=float)
@dataclass
class Vocabulary(Rule):
    """A category's `values`, the commonest first. A text that is none, but is near a `common` one, is misspelt.

    A text that is far from all is a new category, which is for the checks of features to judge.
    """

    values: list[str]
    common: int
    p_value: float

    @classmethod
    def learn(cls, column: Column, dirt: float) -> Self | None:
        if column.kind != "category" or not column.counts.any():
            return None
        counts = np.where(misspellings(column, dirt)[0] > 0, 0, column.counts)
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        values, cells = column.values[order].tolist(), int(counts.sum())
        common = min(int(np.sum(counts >= _FEWEST_QUOTED)), _MOST_COMMON)
        # Honest values that come once show how often a new one will lie near another.
        near = int(np.sum(nearest_spellings(column.values[counts == 1].tolist(), values[:common]) >= 0))
        return cls(values, common, share_of(near, cells) if near <= MOST_NEW * cells else 1.0)

    def knows_all(self, column: Column) -> bool:
        """Return whether every cell is one of the values as it stands, which is quick to tell."""
        return self._known.issuperset(column.records.columns[column.name].tolist())

    def knows(self, column: Column) -> Array:
        """Return a mask of the column's values that are the category's own."""
        return np.array(
            [value in self._known or category_key(value) in self._known for value in column.values.tolist()]
        )

    def faults(self, column: Column) -> Faults:
        new = np.flatnonzero(~self.knows(column))[1:]
        if not len(new) or self.p_value == 1:
            return {}
        right = np.zeros(len(column.values), int)
        right[new] = nearest_spellings(column.values[new].tolist(), self.values[: self.common]) + 1
        return misspelt(column, right, np.array(["", *self.values], object), self.p_value)

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset([*self.values, *map(category_key, self.values)])
