"""Conditions such as `speed > 0`, which say in which rows a machine is running."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.labels import label_text
from manyview.io.selection import select_one

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_CONDITION = re.compile(rf"(.+?)({'|'.join(_COMPARISONS)})(.+)")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@stored("tables.condition", column=str, comparison=str, value=str)
@dataclass
class Condition:
    """A column, a comparison and a value. An empty cell meets no condition."""

    column: str
    comparison: str
    value: str

    @property
    def compares_numbers(self) -> bool:
        return _COMPARISONS[self.comparison] not in (operator.eq, operator.ne)

    def holds(self, cells: Array) -> Array:
        """Return a mask of the cells, numbers or text, that meet the condition."""
        compare = _COMPARISONS[self.comparison]
        if self.compares_numbers:
            return compare(cells, float(self.value))
        wanted, texts = label_text(self.value).casefold(), cells.tolist()
        meets = {text: bool(key := label_text(text).casefold()) and compare(key, wanted) for text in set(texts)}
        return np.fromiter(map(meets.__getitem__, texts), bool, len(texts))

    def __str__(self) -> str:
        return f"{self.column} {self.comparison} {self.value}"


def parse_conditions(texts: Sequence[str], names: Sequence[str]) -> list[Condition]:
    """Return the conditions in texts such as `speed > 0 and state = run`, on the columns with these names."""
    conditions = []
    for text in texts:
        parts = re.split(r"\s+and\s+", text)
        for part in parts if all(map(_CONDITION.fullmatch, parts)) else [text]:
            match = _CONDITION.fullmatch(part)
            if not match or len(re.findall("[<>=]+", part)) > 1:
                raise InputError(f"`only` takes conditions such as 'speed > 0 and state = run', not {text!r}.")
            column, comparison, value = (word.strip().strip("'\"") for word in match.groups())
            conditions.append(Condition(names[select_one(column, names, "only")], comparison, value))
            if conditions[-1].compares_numbers and not _NUMBER.fullmatch(value):
                raise InputError(f"In `only`, {comparison} takes a number, not {value!r}.")
    return conditions
