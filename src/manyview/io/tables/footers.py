"""Tell a row of totals or statistics below a table from a row of data that starts with the same word."""

import re
from collections.abc import Sequence

import numpy as np

from manyview.core.types import Array

_TOTALS = r"(?:grand |sub)?totals?|sum|summe|gesamt"
SUMMARY_WORDS = rf"{_TOTALS}|mean|average|avg|median|min|max|std|count"


def is_summary_word(text: str) -> bool:
    return re.fullmatch(rf"({SUMMARY_WORDS}):?", text, re.I) is not None


def summarises(word: str, values: Sequence[float], columns: Sequence[Array]) -> bool:
    """Whether most of a row's values are the statistic that its word names. Max may be a person, and average a grade.

    The `columns` above it may be only the end of a long file, so they give the statistic roughly.
    """
    if re.match(_TOTALS, word, re.I):
        return True
    known = ((value, column[~np.isnan(column)]) for value, column in zip(values, columns, strict=True))
    fits = [_fits(word.lower().rstrip(":"), value, column) for value, column in known if len(column) and value == value]
    return 2 * sum(fits) > len(fits) if fits else bool(columns)


def _fits(statistic: str, value: float, column: Array) -> bool:
    leeway = column.std() / 10
    if statistic == "min":
        return bool(value <= column.min() + leeway)
    if statistic == "max":
        return bool(value >= column.max() - leeway)
    if statistic == "count":
        return value >= len(column) and not value % 1
    if statistic == "std":
        return bool(5 * leeway <= value <= 15 * leeway)
    return bool(abs(value - (np.median(column) if statistic == "median" else column.mean())) <= leeway)
