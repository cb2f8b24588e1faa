"""One column of a table, as the rules for cells see it."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from manyview.core import arrow
from manyview.core.records import CellKind, Records
from manyview.core.text import shortened
from manyview.core.types import Array
from manyview.detect.explanation import Finding
from manyview.io.tables.cells import MISSING_WORDS

# The wrong cells of one column, by row.
Faults: TypeAlias = dict[int, Finding]

_MISSING = frozenset(MISSING_WORDS) - {""}
_WHOLE_FLOAT = re.compile(r"\d+\.0")
# Below this many cells, Python is quicker than a call to Arrow.
_WORTH_CODING = 200
_MOST_QUOTED = 80


class _Symbols(dict[int, str]):
    """A table for `str.translate` that is filled as characters come."""

    def __missing__(self, point: int) -> str:
        character = chr(point)
        self[point] = (
            "9" if character.isdigit() else "A" if character.isupper() else "a" if character.isalpha() else character
        )
        return self[point]


_SYMBOLS = _Symbols()


def shape_of(text: str) -> str:
    """Return a text with `A` for each capital, `a` for each other letter and `9` for each digit."""
    return text.translate(_SYMBOLS)


def quoted(text: str) -> str:
    return f"'{shortened(text, _MOST_QUOTED)}'" if text else "blank"


class Column:
    """A column's distinct `values` and each row's position among them, so that work goes by values and not by rows.

    The first value is "", which stands for every cell that is blank or is not of the column's type.
    """

    def __init__(self, records: Records, name: str, kind: CellKind):
        self.records, self.name, self.kind = records, name, kind

    def __len__(self) -> int:
        return len(self.records)

    @property
    def is_there(self) -> bool:
        """Whether the table has the column. Later tables may lack those that are no features."""
        return self.name in self.records.columns if self.kind in ("number", "category") else self._is_written

    @property
    def _is_written(self) -> bool:
        return self.records.written is not None and self.records.written.schema.get_field_index(self.name) >= 0

    @property
    def parts(self) -> Sequence[str]:
        """The columns of a time that takes several, such as year, month and day. Any of them may be at fault."""
        names = self.records.time_columns
        return names if len(names) > 1 and self.name == names[0] else ()

    @property
    def codes(self) -> Array:
        return self._coded[0]

    @property
    def values(self) -> Array:
        """Texts; or for a column of numbers, floats with NaN first."""
        return self._coded[1]

    @cached_property
    def counts(self) -> Array:
        """How many cells hold each value. Blanks count as none."""
        counts = np.bincount(self.codes, minlength=len(self.values))
        counts[0] = 0
        return counts

    @cached_property
    def shapes(self) -> tuple[Array, list[str]]:
        """Each value's position among the distinct shapes, and those."""
        # One call for all is several times quicker, unless a value holds the separator.
        shapes = shape_of("\0".join(self.values.tolist())).split("\0")
        return _numbered(shapes if len(shapes) == len(self.values) else list(map(shape_of, self.values)))

    @property
    def has_blank(self) -> bool:
        if self.kind == "number" and not np.count_nonzero(np.isnan(self.records.columns[self.name])):
            return False
        return bool(self.blank.any())

    @cached_property
    def blank(self) -> Array:
        if self.kind == "number":
            empty = np.isnan(self.records.columns[self.name])
        elif self.name in self.records.dates:
            empty = np.isnan(self.records.dates[self.name][:, 0])
        else:
            empty = self.codes == 0
        return np.asarray(empty & ~self.records.unread[self.name] if self.name in self.records.unread else empty)

    @cached_property
    def accepted(self) -> Array:
        """A mask of the values that the user has vouched for."""
        accepted = np.zeros(len(self.values), bool)
        if self.records.accepted is not None:
            accepted[self.codes[self.records.accepted]] = True
        return accepted

    def spelled(self, rows: Array) -> list[str]:
        """Return some cells as the file spells them."""
        if self.parts:
            return [
                " ".join(cell or "?" for cell in cells)
                for cells in zip(*map(self.records[rows].texts, self.parts), strict=True)
            ]
        if not self._is_written:
            return [value if isinstance(value, str) else "" for value in self.values[self.codes[rows]]]
        return list(arrow.texts_of(arrow.taken(self._written(), rows)))

    def faults(self, wrong: Array, finding: Callable[[int], Finding]) -> Faults:
        """Return the faults of the cells that hold the `wrong` values. `finding` takes a value's position."""
        if not wrong.any():
            return {}
        findings = {code: finding(code) for code in np.flatnonzero(wrong).tolist()}
        rows = np.flatnonzero(wrong[self.codes])
        return dict(zip(rows.tolist(), map(findings.__getitem__, self.codes[rows].tolist()), strict=True))

    def finding(self, kind: str, text: str, why: str, p_value: float, expected: str = "") -> Finding:
        words = f"{', '.join(self.parts) or self.name} is {quoted(text)}{why}"
        return Finding(self.name, text, expected=expected, kind=kind, words=words, p_value=float(p_value))

    @cached_property
    def _coded(self) -> tuple[Array, Array]:
        if self.kind == "number":
            numbers = self.records.columns[self.name]
            values, codes = np.unique(np.where(np.isnan(numbers), -np.inf, numbers), return_inverse=True)
            has_blank = values[0] == -np.inf
            return (codes + (not has_blank)).astype(np.int32), np.r_[np.nan, values[int(has_blank) :]]
        cells = self.records.columns[self.name] if self.kind == "category" else None
        if len(self) < _WORTH_CODING:
            codes, texts = np.arange(len(self)), self.records.texts(self.name) if cells is None else cells
        else:
            codes, texts = arrow.coded_texts(self._written() if cells is None else arrow.from_texts(cells))
        merged, distinct = _numbered(["", *_plain(texts.tolist())])
        codes = merged[1:][codes]
        if self.name in self.records.unread:
            codes[self.records.unread[self.name]] = 0
        # A slice of a dictionary column still has all the values.
        used = np.bincount(codes, minlength=len(distinct)) > 0
        used[0] = True
        return (np.cumsum(used, dtype=np.int32) - 1)[codes], np.array(distinct, object)[used]

    def _written(self) -> arrow.Column:
        assert self.records.written is not None
        return self.records.written.column(self.name)


def _plain(texts: list[str]) -> list[str]:
    """Return "" for words that mean blank, and `12` for the `12.0` that a frame writes if a column has blanks."""
    if _MISSING.isdisjoint(texts) and ".0\n" not in "\n".join([*texts, ""]):
        return texts
    return ["" if text in _MISSING else text[:-2] if _WHOLE_FLOAT.fullmatch(text) else text for text in texts]


def _numbered(texts: list[str]) -> tuple[Array, list[str]]:
    """Return each text's position among the distinct ones, and those, in the order in which they first come."""
    distinct = list(dict.fromkeys(texts))
    if len(distinct) == len(texts):
        return np.arange(len(texts), dtype=np.int32), distinct
    places = dict(zip(distinct, range(len(distinct)), strict=True))
    return np.fromiter(map(places.__getitem__, texts), np.int32, len(texts)), distinct
