"""What can be learnt of one column by counting: whether it has blanks, its shapes, its lengths and its pace."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from manyview.columns.moving import serial_number
from manyview.core.stored import stored
from manyview.core.text import counted, number, percent
from manyview.core.types import Array
from manyview.detect.cells.column import Column, Faults, quoted, shape_of
from manyview.detect.cells.rarity import chance_wrong, share_of, usual_classes

_NUMBER = re.compile(r"-?[9,]*\.?9+([aA][-+]?9+)?")
_RUNS = re.compile(r"([Aa9])\1+")
# Names of several words have these now and then, as `Williamsburg (North Side)` and `St. Mary's` do.
_PUNCTUATION = "-().,'&/"
# Cells are left blank on purpose more often than they are misspelt, so blanks must be rarer to count as wrong.
_BLANKS_PER_DIRT = 0.4
# With fewer values than this for each shape, a new value is likely to bring a new shape.
_VALUES_PER_SHAPE = 8
_MOST_FIXED_LENGTHS, _MORE_DIGITS = 3, 3
# Where lengths vary, a text must be this many times as long or as short as nearly all.
_LENGTH_FACTOR = 4
# A length is a cap if this many distinct values have it for each that is longer.
_AT_A_CAP = 50
# A moving column may lie so many of its training spans behind, and ahead by one span per step taken, up to so many.
_SPANS_BEHIND, _MOST_SPANS_AHEAD = 3, 30


class Rule(ABC):
    """Something that holds for nearly all cells of one column."""

    @classmethod
    @abstractmethod
    def learn(cls, column: Column, dirt: float) -> Self | None:
        """Return the rule, or None if the column keeps none. About `dirt` of its cells may be wrong."""

    @abstractmethod
    def faults(self, column: Column) -> Faults:
        """Return the cells that break the rule."""


def unread(column: Column) -> Faults:
    """Return the cells that are not of their column's type. That rule is the reader's."""
    if column.name not in column.records.unread:
        return {}
    rows = np.flatnonzero(column.records.unread[column.name])
    why, texts = f", which is not a {'date' if column.kind == 'date' else 'number'}", column.spelled(rows)
    findings = {text: column.finding("type", text, why, 0.0) for text in set(texts)}
    return {row: findings[text] for row, text in zip(rows.tolist(), texts, strict=True)}


@stored("cells.filled", blanks=int, cells=int)
@dataclass
class Filled(Rule):
    """The column is never blank, or so seldom that its blanks are errors."""

    blanks: int
    cells: int

    @classmethod
    def learn(cls, column: Column, dirt: float) -> Self | None:
        accepted = column.records.accepted
        if accepted is not None and column.blank[accepted].any():
            return None
        blanks = int(column.blank.sum())
        return cls(blanks, len(column)) if chance_wrong(blanks / len(column), _BLANKS_PER_DIRT * dirt) >= 0.5 else None

    def faults(self, column: Column) -> Faults:
        if not column.has_blank:
            return {}
        rows = np.flatnonzero(column.blank)
        filled = f"{percent(1 - self.blanks / self.cells)} of" if self.blanks else "all"
        why, texts = f"; it is filled in {filled} {counted(self.cells, 'row')}", column.spelled(rows)
        p_value = share_of(self.blanks, self.cells)
        meaning = ", of which a part is blank" if column.parts else ", which means blank"
        findings = {text: column.finding("blank", text, meaning * bool(text) + why, p_value) for text in set(texts)}
        return {row: findings[text] for row, text in zip(rows.tolist(), texts, strict=True)}


@stored("cells.shapes", symbols=([str], None), outlines=([str], None), any_number=bool, commonest=str, p_value=float)
@dataclass
class Shapes(Rule):
    """The column's texts are made of a few `symbols`, and have one of a few `outlines`. Either may be None, for any.

    `AB-1234` has the shape `AA-9999`, the symbols `A`, `-` and `9`, and the outline `A-9`. With `any_number`, the
    column holds numbers, which may be written in any way.
    """

    symbols: list[str] | None
    outlines: list[str] | None
    any_number: bool
    commonest: str
    p_value: float

    @classmethod
    def learn(cls, column: Column, dirt: float) -> Self | None:
        if column.kind not in ("category", "id", "code", "moving") or not column.counts.any():
            return None
        places, shapes = column.shapes
        counts = np.bincount(places, column.counts)
        commonest, symbols = shapes[int(counts.argmax())], _usual_traits(column, set, dirt)
        # Words and names have every outline now and then, such as `McKay`. Codes do not.
        outlines = _usual_traits(column, _outline, dirt) if "9" in commonest else None
        if symbols and " " in symbols and "9" not in commonest:
            symbols = sorted({*symbols, *_PUNCTUATION})
        rule = cls(symbols, outlines, _holds_quantities(column), commonest, 1.0)
        rule.p_value = share_of(counts[rule._breaks(shapes)].sum(), int(counts.sum()))
        return rule if symbols or outlines else None

    def faults(self, column: Column) -> Faults:
        places, shapes = column.shapes
        why = f"; expected a shape such as {quoted(self.commonest)}"
        wrong = self._breaks(shapes)[places]
        return column.faults(wrong, lambda code: column.finding("shape", column.values[code], why, self.p_value))

    def _breaks(self, shapes: list[str]) -> Array:
        symbols, outlines = set(self.symbols or ()), set(self.outlines or ())

        def breaks(shape: str) -> bool:
            if self.any_number and _NUMBER.fullmatch(shape):
                return False
            return bool(symbols and not symbols.issuperset(shape)) or bool(outlines and not outlines >= _outline(shape))

        return np.array([shape != "" and breaks(shape) for shape in shapes])


def _holds_quantities(column: Column) -> bool:
    """Whether its cells are numbers that may gain a digit, a comma or a point, as a code's do not."""
    shape = shape_of(column.values[column.counts.argmax()])
    return bool(_NUMBER.fullmatch(shape)) and (column.kind == "moving" or "." in shape)


def _outline(shape: str) -> set[str]:
    return {_RUNS.sub(r"\1", shape)}


def _usual_traits(column: Column, traits: Callable[[str], Iterable[str]], dirt: float) -> list[str] | None:
    """Return those traits of the column's shapes that are its own, or None if it is free in them."""
    places, shapes = column.shapes
    cells, accepted = np.bincount(places, column.counts), np.bincount(places, column.accepted) > 0
    tally, vouched = Counter[str](), set[str]()
    for shape, count, is_accepted in zip(shapes[1:], cells[1:].tolist(), accepted[1:].tolist(), strict=True):
        for trait in traits(shape):
            tally[trait] += int(count)
            if is_accepted:
                vouched.add(trait)
    usual = usual_classes(np.array(list(tally.values())), int(cells.sum()), dirt)
    if usual is None:
        return None
    # A few values say little of the next one's shape, unless they are plain numbers, such as years.
    are_numbers = column.kind != "category" and shapes[int(cells.argmax())].isdigit()
    if len(column.values) <= _VALUES_PER_SHAPE * min(usual.sum(), 2) and not are_numbers:
        return None
    return sorted(vouched.union(trait for trait, is_usual in zip(tally, usual, strict=True) if is_usual))


@stored("cells.lengths", shortest=int, longest=int, p_value=float)
@dataclass
class Lengths(Rule):
    """The column's texts have a fixed length, or at least are neither very long nor very short."""

    shortest: int
    longest: int
    p_value: float

    @classmethod
    def learn(cls, column: Column, dirt: float) -> Self | None:
        if column.kind in ("number", "date") or np.count_nonzero(column.counts) < _VALUES_PER_SHAPE:
            return None
        lengths, cells = _lengths(column), int(column.counts.sum())
        counts = np.bincount(lengths, column.counts)
        usual = usual_classes(counts, cells, dirt)
        fixed = np.flatnonzero([] if usual is None else usual)
        commonest = shape_of(column.values[column.counts.argmax()])
        # A number within a text varies in length by its nature, unless it is padded. One that counts rows also grows.
        most_fixed = 1 if "9" in commonest else _MOST_FIXED_LENGTHS
        counts_rows = column.kind in ("id", "moving") and commonest.endswith("9")
        is_free = column.kind == "text" or _holds_quantities(column) or (counts_rows and commonest.isdigit())
        if 0 < len(fixed) <= most_fixed and not is_free:
            shortest, longest = fixed[0], fixed[-1] + _MORE_DIGITS * counts_rows
        else:
            low, high = np.cumsum(counts).searchsorted([min(dirt, 0.5) * cells, (1 - min(dirt, 0.5)) * cells])
            shortest, longest = low // _LENGTH_FACTOR, high * _LENGTH_FACTOR
            if not is_free and _is_cap(lengths[1:][column.counts[1:] > 0], high):
                longest = high + _MORE_DIGITS * counts_rows
        vouched = lengths[1:][column.accepted[1:]]
        shortest, longest = int(vouched.min(initial=shortest)), int(vouched.max(initial=longest))
        return cls(shortest, longest, share_of(cells - counts[shortest : longest + 1].sum(), cells))

    def faults(self, column: Column) -> Faults:
        lengths = _lengths(column)
        span = f"{self.shortest:,}" + f" to {self.longest:,}" * (self.longest > self.shortest)
        return column.faults(
            (lengths > 0) & ((lengths < self.shortest) | (lengths > self.longest)),
            lambda code: column.finding(
                "length",
                column.values[code],
                f", of {counted(lengths[code], 'character')}; expected {span}",
                self.p_value,
            ),
        )


def _is_cap(lengths: Array, length: int) -> bool:
    """Whether the distinct values' lengths stop dead at this one, as those of codes do, and do not tail off."""
    return bool(np.sum(lengths == length) > _AT_A_CAP * (1 + np.sum(lengths > length)))


def _lengths(column: Column) -> Array:
    return np.fromiter(map(len, column.values), int, len(column.values))


@stored("cells.pace", first=float, last=float, low=float, high=float, p_value=float)
@dataclass
class Pace(Rule):
    """A column that went from `first` to `last` goes on at about that pace, and so stays from `low` to `high`."""

    first: float
    last: float
    low: float
    high: float
    p_value: float

    @classmethod
    def learn(cls, column: Column, dirt: float) -> Self | None:
        if column.kind != "moving":
            return None
        numbers = serial_numbers(column)
        known = np.isfinite(numbers)
        if known.sum() < 2:
            return None
        cells, share = numbers[column.codes][known[column.codes]], min(dirt, 0.25)
        first, last = np.quantile(cells, share, method="lower"), np.quantile(cells, 1 - share, method="higher")
        first, last = (
            end(numbers[known & column.accepted], initial=own) for end, own in ((np.min, first), (np.max, last))
        )
        low = first - _SPANS_BEHIND * (last - first)
        high = last + min(known.sum(), _MOST_SPANS_AHEAD) * (last - first)
        low = max(low, 0) if first >= 0 else low
        return cls(float(first), float(last), float(low), float(high), share_of(0, len(cells)))

    def faults(self, column: Column) -> Faults:
        numbers = serial_numbers(column)
        why = f"; far from its course, which runs from about {number(self.first)} to {number(self.last)}"
        wrong = (numbers < self.low) | (numbers > self.high)
        return column.faults(wrong, lambda code: column.finding("pace", column.values[code], why, self.p_value))


def serial_numbers(column: Column) -> Array:
    """Return the number of each of a moving column's values, or NaN."""
    return np.fromiter(map(serial_number, column.values), float, len(column.values))
