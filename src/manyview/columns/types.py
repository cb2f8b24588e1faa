"""Learn from the training rows how a column's numbers are written, or that they only look like numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manyview.core import arrow
from manyview.core.calibration import evenly_spaced
from manyview.errors import InputError
from manyview.io.tables.names import is_code_name
from manyview.io.tables.numbers import PLAIN, NumberFormat, is_fraction
from manyview.io.tables.table import Table
from manyview.io.tables.units import conversion

# A spelling that comes this often, and in this share of the cells, belongs to the column. A rarer one is a mistake.
_FEWEST_REPEATS, _LEAST_SHARE = 3, 0.01
# With more cells than this that are neither numbers nor usual words, a column holds codes, such as tickets' numbers.
_MOST_UNREAD = 0.2
# So few numbers beside a usual word are levels like it, as in K, 1, 2.
_MOST_LEVELS = 20
_SAMPLE_ROWS = 2000
_TRACE = re.compile(r"t|tr\.?|trace|n\.?d\.?|bdl|< ?(lod|loq|dl|mdl)")
_INFINITE = re.compile(r"[-+]?(inf(inity)?|∞)")


def learn_numbers(tables: Sequence[Table], name: str) -> NumberFormat | None:
    """Return how a column that is mostly numbers is written in these tables; None if it holds codes or categories."""
    if _holds_codes(tables[0], name):
        return None
    if not (odd := _unread_cells(tables, name, PLAIN)):
        return _without_multiple(tables[0], name)
    filled = odd.total() + len(_values(tables, name, PLAIN))
    for table in tables:
        check_decimal_mark(table, name, PLAIN)
    fractions = _recurs(sum(count for text, count in odd.items() if is_fraction(text)), filled)
    written = NumberFormat(_usual_unit(tables[0], name, odd, filled), fractions)
    odd, values = Counter[str](), _values(tables, name, written)
    for text, count in _unread_cells(tables, name, written).items():
        odd[text.casefold()] += count
    if not len(values) and filled >= _FEWEST_REPEATS and all(map(_INFINITE.fullmatch, odd)):
        raise InputError(f"In {tables[0].path}, {name!r} is infinite throughout: correct it, or pass it to `ignore`.")
    # Too little to measure counts as half the least that was measured.
    has_traces = (values > 0).any() and values.min() >= 0
    traces = {word: float(values[values > 0].min()) / 2 for word in odd if has_traces and _TRACE.fullmatch(word)}
    words = [word for word, count in odd.items() if word not in traces and _recurs(count, filled)]
    mistakes = sum(count for word, count in odd.items() if word not in traces and word not in words)
    is_levels = not all(map(_INFINITE.fullmatch, words)) and len(np.unique(values)) <= _MOST_LEVELS
    if is_levels or mistakes > max(_MOST_UNREAD * filled, _FEWEST_REPEATS):
        return None
    return replace(written, words={**dict.fromkeys(words), **traces})


def check_decimal_mark(table: Table, name: str, written: NumberFormat) -> None:
    """Refuse a column whose numbers can be read two ways, or mostly have another mark than the file's."""
    values, unread = table.numbers(name, written)
    reader, counts = table.origin(name).cell_reader, Counter(table.texts(name)[unread].tolist())
    doubtful = {text: count for text, count in counts.items() if reader.doubt(text)}
    filled, count = len(unread) + np.count_nonzero(values == values), sum(doubtful.values())
    if count > filled / 2 or (reader.decimal is None and (count >= _FEWEST_REPEATS or count > filled / 10)):
        text = next(iter(doubtful))
        raise InputError(f"{table.path}: the column {name!r} holds {text[:40]!r}, {reader.doubt(text)}.")


def _recurs(count: int, filled: int) -> bool:
    return count >= max(_FEWEST_REPEATS, _LEAST_SHARE * filled)


def _unread_cells(tables: Sequence[Table], name: str, written: NumberFormat) -> Counter[str]:
    places = ((table, table.numbers(name, written).unread) for table in tables)
    return Counter(text for table, unread in places if len(unread) for text in table.texts(name)[unread].tolist())


def _values(tables: Sequence[Table], name: str, written: NumberFormat) -> np.ndarray:
    values = np.concatenate([table.numbers(name, written).values for table in tables])
    return values[~np.isnan(values)]


def _usual_unit(table: Table, name: str, odd: Counter[str], filled: int) -> str:
    """Return the unit that a good part of the cells have, or have one that converts to."""
    reader = table.origin(name).cell_reader
    if not (unit := reader.shared_unit(odd.elements())):
        return ""
    quantities = ((reader.quantity(text), count) for text, count in odd.items())
    having = sum(count for found, count in quantities if found and found[1] and conversion(found[1], unit))
    return unit if having > _MOST_UNREAD * filled else ""


def _without_multiple(table: Table, name: str) -> NumberFormat:
    """`1.2K` among other numbers is a thousand times as much, but where every cell has it, K is the unit."""
    column = table.cells.column(name)
    if not arrow.is_text(column.type) or not arrow.texts_of(column[:1])[0].endswith("K"):
        return PLAIN
    return NumberFormat("K") if all(text.endswith("K") for text in table.filled_texts(name) if text) else PLAIN


def _holds_codes(table: Table, name: str) -> bool:
    """Whether the digits are a postcode or the like: by the name, or as some of them start with a zero."""
    column = table.cells.column(name)
    if is_code_name(name):
        values = table.numbers(name).values
        return not (values[np.isfinite(values)] % 1).any()
    if not arrow.is_text(column.type) or not re.fullmatch(r"\d{4,}|", arrow.texts_of(column[:1])[0]):
        return False
    cells = [text for text in arrow.texts_of(arrow.taken(column, evenly_spaced(len(column), _SAMPLE_ROWS))) if text]
    width = Counter(map(len, cells)).most_common(1)[0][0] if cells else 0
    codes = [text for text in cells if len(text) == width and text.isdecimal()]
    # A logger pads most of its readings with zeros, and a clock such as 0830 is a quantity.
    is_clock = width in (4, 6) and all(text[:2] <= "24" and text[2] < "6" for text in codes)
    padded = sum(text[0] == "0" for text in codes)
    return width >= 4 and len(codes) >= 0.9 * len(cells) and 0 < padded < len(codes) / 2 and not is_clock
