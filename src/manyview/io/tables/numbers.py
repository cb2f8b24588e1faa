"""The numbers in a column, however people write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from math import isinf, nan
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from manyview.core import arrow
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.io.tables.cells import CellReader
from manyview.io.tables.units import conversion

_PLAIN_NUMBER = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"
_FRACTION = re.compile(r"(?:(\d+) )?(\d+)/([1-9]\d*)")
_QUICK_TYPES = {pa.float64(), pa.int64()}
# With more rows than this, a call per column costs nothing beside the parsing.
_FEW_ROWS = 2000
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}


@stored("tables.number-format", unit=str, fractions=bool, words={str: (float, None)})
@dataclass(frozen=True)
class NumberFormat:
    """How one column's numbers are written, beyond their digits.

    Attributes:
        unit: The unit or currency. A cell may leave it out, or have another that converts to it.
        fractions: Whether a cell such as `5/2` is a number.
        words: The words that the column has by its nature, in lower case, with their values. None is an empty cell.
    """

    unit: str = ""
    fractions: bool = False
    words: dict[str, float | None] = field(default_factory=dict)


PLAIN = NumberFormat()


class Numbers(NamedTuple):
    """A column's values, with NaN for an empty cell and for those at `unread`, which hold something else."""

    values: Array
    unread: Array


NONE_UNREAD = np.empty(0, np.int64)


def is_fraction(text: str) -> bool:
    return bool(_FRACTION.fullmatch(text))


def read_numbers(column: arrow.Column, reader: CellReader, written: NumberFormat = PLAIN) -> Numbers:
    """Return a column of any type as numbers. Arrow reads the plain ones, and the others are read once per spelling."""
    if arrow.is_number(column.type):
        values, odd = arrow.floats_of(column), NONE_UNREAD
    else:
        column = column if arrow.is_text(column.type) else arrow.from_texts(arrow.texts_of(column))
        values, odd = _plain_numbers(column, reader)
    if (infinite := np.isinf(values)).any():
        odd = np.union1d(odd, np.flatnonzero(infinite))
    unread = NONE_UNREAD
    if len(odd):
        codes, texts = arrow.coded_texts(arrow.taken(column, odd))
        all_odd = len(odd) == len(column) - column.null_count
        found = _spelled_numbers(texts.tolist(), reader, written, may_be_truths=all_odd)
        values[odd] = np.array(found, float)[codes]
        unread = odd[np.array([value is None for value in found])[codes]]
    for code in reader.missing_numbers:
        values[values == code] = nan
    return Numbers(values, unread)


def plain_matrix(cells: pa.Table, reader: CellReader) -> Array | None:
    """Return a short table's numbers in one step, as rows x columns, or None if any cell needs a closer look."""
    types = set(cells.schema.types)
    if reader.missing_numbers or not cells.num_columns or len(cells) > _FEW_ROWS:
        return None
    if types <= _QUICK_TYPES:
        (batch,) = cells.combine_chunks().to_batches()
        matrix = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
    elif types == {pa.string()} and reader.decimal == ".":
        try:
            end_to_end = pa.concat_arrays([chunk for column in cells.columns for chunk in column.chunks])
            matrix = arrow.floats_of(end_to_end).reshape(cells.num_columns, -1).T
        except pa.ArrowInvalid:
            return None
    else:
        return None
    return None if np.isinf(matrix).any() else matrix


def _plain_numbers(column: arrow.Column, reader: CellReader) -> tuple[Array, Array]:
    """Return the values of the cells that are plain digits, and the positions of the other filled ones."""
    import pyarrow.compute as pc

    if reader.decimal is None:
        reader.learn_decimal(arrow.texts_of(column.filter(pc.match_substring_regex(column, "[.,]"))[:2000]))
    if reader.decimal == ",":  # A point may group thousands here, so it must not pass as a decimal mark.
        column = pc.replace_substring(pc.replace_substring(column, ".", "!"), ",", ".")
    for is_padded in (False, True):
        column = pc.ascii_trim_whitespace(column) if is_padded else column
        with suppress(pa.ArrowInvalid):
            column[:100].cast(pa.float64())  # A cast goes on after a failure, slowly.
            return arrow.floats_of(column), NONE_UNREAD
    matches = pc.match_substring_regex(column, _PLAIN_NUMBER)
    is_plain = arrow.floats_of(matches)
    values = np.full(len(column), nan)
    values[is_plain == 1] = arrow.floats_of(column.filter(matches))
    return values, np.flatnonzero(is_plain == 0)


def _spelled_numbers(
    texts: Sequence[str], reader: CellReader, written: NumberFormat, may_be_truths: bool
) -> list[float | None]:
    if may_be_truths and all(text.lower() in _TRUTH_VALUES or reader.is_missing(text) for text in texts):
        return [_TRUTH_VALUES.get(text.lower(), nan) for text in texts]
    return [number_in(text, reader, written) for text in texts]


def number_in(text: str, reader: CellReader, written: NumberFormat = PLAIN) -> float | None:
    """Return the number that a cell spells: NaN if it is empty, and None if it holds something else."""
    if reader.is_missing(text):
        return nan
    if (word := text.casefold()) in written.words:
        return nan if (value := written.words[word]) is None else value
    if written.fractions and (fraction := _FRACTION.fullmatch(text)):
        return float(fraction[1] or 0) + float(fraction[2]) / float(fraction[3])
    if not (quantity := reader.quantity(text)) or isinf(quantity[0]):
        return None
    value, unit = quantity
    factor = conversion(unit, written.unit)
    return None if factor is None else value if factor == 1 else float(f"{value * factor:.15g}")
