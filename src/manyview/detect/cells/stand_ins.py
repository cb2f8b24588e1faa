"""Stand-ins for the ids and free text of the rows that a model keeps.

They have the blanks, shapes, lengths and repeats of the real cells, which is all that the rules learn from.
"""

from collections import Counter
from string import ascii_lowercase, ascii_uppercase, digits

import numpy as np

from manyview.core.records import Records
from manyview.core.types import Array
from manyview.detect.cells.check import TRAINING_DIRT, columns_of
from manyview.detect.cells.column import Column, shape_of
from manyview.detect.cells.rules import serial_numbers

_ALPHABETS = {"A": ascii_uppercase, "a": ascii_lowercase, "9": digits}
# It shares no factor with 10 or 26, so its multiples differ, and they vary in every place of a code.
_STRIDE = 7**64


def stand_ins(records: Records) -> dict[str, Array]:
    """Return cells for each checked column but those of numbers and categories. Dates stay as they are."""
    found = {}
    for name, column in columns_of(records, records.kinds).items():
        if column.kind == "date":
            found[name] = column.values[column.codes]
        elif column.kind not in ("number", "category"):
            make = {"text": _of_text, "moving": _of_moving}.get(column.kind, _of_codes)
            found[name] = np.array(["", *make(column)], object)[column.codes]
    return found


def _of_text(column: Column) -> list[str]:
    """Only a text's length is judged, and that roughly."""
    return ["a" * 2 ** round(np.log2(len(text))) for text in column.values[1:]]


def _of_codes(column: Column) -> list[str]:
    """The values of each shape are numbered, so that they differ as the real ones do."""
    seen, made = Counter[str](), []
    for shape in map(shape_of, column.values[1:]):
        seen[shape] += 1
        made.append(_filled(shape, seen[shape] * _STRIDE, "Aa9"))
    return made


def _of_moving(column: Column) -> list[str]:
    """As many numbers as there were are spread evenly over the same range, and dealt to the rows anew."""
    shapes, numbers = list(map(shape_of, column.values[1:])), serial_numbers(column)[1:]
    known = np.argsort(numbers)[: np.isfinite(numbers).sum()]
    if len(known):
        trimmed = int(TRAINING_DIRT * len(known))
        ends = numbers[known[[trimmed, -1 - trimmed]]]
        spread = ends[0] + (np.arange(len(known)) - trimmed) * np.ptp(ends) / max(len(known) - 1 - 2 * trimmed, 1)
        for place, number in zip(known.tolist(), spread.tolist(), strict=True):
            shape = shapes[place]
            is_fraction = shape.strip("-9") == "." or shape.startswith("-")
            shapes[place] = (
                f"{number:.{len(shape.partition('.')[2])}f}" if is_fraction else _filled(shape, round(abs(number)), "9")
            )
    return [shapes[place] for place in np.random.default_rng(0).permutation(len(shapes))]


def _filled(shape: str, number: int, symbols: str) -> str:
    """Write a number into those places of a shape that hold one of the symbols, from the right."""
    characters = list(shape)
    for place in reversed(range(len(shape))):
        if shape[place] in symbols:
            alphabet = _ALPHABETS[shape[place]]
            number, digit = divmod(number, len(alphabet))
            characters[place] = alphabet[digit]
    return "".join(characters)
