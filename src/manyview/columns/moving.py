"""Recognise a column that moves on through a file, such as a record number, a year or a lot, from its values alone.

Later rows lie beyond all that training saw of it, so as a feature it would make every one of them look new.
"""

import re
from collections import Counter

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.types import Array

_DIGITS = re.compile("[0-9]+")
_FEWEST_ROWS = 8
_SAMPLE_ROWS = 2000
# The rest may be wrong cells, or rows that came late.
_NEARLY_ALL = 0.95
# The middle 98% of values span twice the middle half at an even pace, and 3.4 times for a sorted bell curve.
_MOST_UNEVEN = 2.7
# The most by which the share of the rows up to a value may differ from that at a steady pace.
_MOST_AHEAD = 0.1
# Measurements that are spread evenly, such as ages, percentages and scores, are mostly under this.
_LARGE = 250
# The lower quartile of the steps over their mean is 1 for a regular clock, and 0.29 for a sorted random sample.
_REGULAR = 0.45


def moves_on(values: Array, may_be_sorted: bool = True) -> bool:
    """Return whether a column's values are handed out one after another, and not measured.

    `values` are floats with NaN for an empty cell, or strings such as `L007`. Where the rows `may_be_sorted` by a
    measurement, it is not enough that numbers rise.
    """
    is_text = values.dtype.kind not in "fiu"
    numbers = _finite(_numbers_of_one_series(values) if is_text else values).astype(float, copy=False)
    if len(numbers) < max(_FEWEST_ROWS, len(values) / 2):
        return False
    if keeps_pace(numbers) and (is_text or not may_be_sorted or _is_counted(numbers)):
        return True
    return _is_shuffled_serial(numbers)


def never_comes_back(values: Array) -> bool:
    """Return whether each value has one unbroken run of rows, as a lot has, however few lots there are."""
    filled = values[values != ""] if values.dtype == object else _finite(values)
    return len(set(filled.tolist())) == 1 + int(np.count_nonzero(filled[1:] != filled[:-1])) <= len(filled) / 2


def is_even(numbers: Array) -> bool:
    """Return whether each part of the numbers' range holds about as many of them as any other."""
    values, counts = np.unique(numbers, return_counts=True)
    shares = (np.cumsum(counts) - counts / 2) / len(numbers)
    inner = np.abs(shares - 0.5) < 0.49
    values, shares = values[inner], shares[inner]
    steady = np.interp(values, values[[0, -1]], shares[[0, -1]])
    return bool(np.abs(shares - steady).max() < _MOST_AHEAD)


def keeps_pace(numbers: Array) -> bool:
    """Return whether numbers rise or fall from first to last at about an even pace."""
    numbers = _finite(numbers)
    return len(numbers) >= _FEWEST_ROWS and (_rises(numbers) or _rises(numbers[::-1]))


def serial_number(text: str) -> float:
    """Return a number as it is, and of a code what its digits make, such as 7 for `L007`. NaN if it has none."""
    try:
        return float(text.replace(",", ""))
    except ValueError:
        return float("".join(_DIGITS.findall(text)) or "nan")


def _finite(numbers: Array) -> Array:
    return numbers if (finite := np.isfinite(numbers)).all() else numbers[finite]


def _numbers_of_one_series(texts: Array) -> Array:
    """Return the serial numbers of codes that differ only in their digits, or none for any other text."""
    filled = texts[texts != ""]
    sample = filled[evenly_spaced(len(filled), _SAMPLE_ROWS // 10)]
    shapes = Counter(_DIGITS.sub("9", text) for text in sample)
    is_series = any("9" in shape and count >= _NEARLY_ALL * len(sample) for shape, count in shapes.items())
    return np.fromiter(map(serial_number, filled if is_series else ()), float)


def _rises(numbers: Array) -> bool:
    """Whether they rise at about an even pace. A sorted bell curve does not."""
    sample = numbers[evenly_spaced(len(numbers), _SAMPLE_ROWS)]
    n, whole = len(sample), not (sample % 1).any()
    # Whole numbers may be a little out of order. Fractions that are would be a measurement that drifts.
    near, far = max(n // 50, 1) if whole else 1, n // 3 + 1
    if min(np.mean(sample[near:] >= sample[:-near]), np.mean(sample[far:] > sample[:-far])) < _NEARLY_ALL:
        return False
    low, first_quartile, third_quartile, high = np.quantile(sample, [0.01, 0.25, 0.75, 0.99], method="nearest")
    # A few steps from about zero are sorted classes. From far above it they are years or lots.
    is_classes = len(np.unique(sample)) < 6 and low < 10 * (high - low)
    return not is_classes and bool(high - low <= _MOST_UNEVEN * (third_quartile - first_quartile) + whole)


def _is_counted(numbers: Array) -> bool:
    """Whether numbers that are in order look more like a count than like a sorted measurement."""
    first = evenly_spaced(len(numbers) - 1, _SAMPLE_ROWS)
    sample, steps = numbers[first], np.abs(numbers[first + 1] - numbers[first])
    low, high = np.quantile(sample, [0.01, 0.99], method="nearest")
    if np.quantile(steps, 0.25) > _REGULAR * (high - low) / len(numbers):
        return True
    whole = not (sample % 1).any()
    if whole and (low > 10 * (high - low) or np.mean(steps > 0) > _NEARLY_ALL):
        return True
    return bool(high > _LARGE or (whole and 0 <= sample.min() <= 1)) and is_even(sample)


def _is_shuffled_serial(numbers: Array) -> bool:
    """Whether they are whole, and have far fewer repeats, or far fewer gaps, than measurements would."""
    if numbers[0] % 1 or len(np.unique(numbers[:20])) < min(len(numbers), 17) or (numbers % 1).any():
        return False
    values, n = np.unique(numbers), len(numbers)
    low, first_quartile, third_quartile, high = np.quantile(numbers, [0.02, 0.25, 0.75, 0.98], method="nearest")
    slots = max(2 * (third_quartile - first_quartile), n)
    repeats_by_chance = n + slots * np.expm1(-n / slots)
    inner_slots = high - low + 1
    gaps = inner_slots - np.count_nonzero((values >= low) & (values <= high))
    gaps_by_chance = inner_slots * np.exp(-n / inner_slots)
    return bool(n - len(values) + 1 <= repeats_by_chance / 10 or gaps + 1 <= gaps_by_chance / 5)
