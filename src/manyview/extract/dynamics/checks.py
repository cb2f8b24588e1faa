"""The features that `Dynamics` gives each column, and the words for them."""

from enum import IntEnum

import numpy as np

from manyview.core.text import number, numbers
from manyview.core.types import Array

# `low` to `high` is the band that the reading was expected in. `evidence` is the strongest of the column's checks, as
# a normal deviate. That check found the `cause`, over the last `rows`, and `amount` is its size.
FEATURES = ("reading", "low", "high", "evidence", "cause", "rows", "amount")
READING, LOW, HIGH, EVIDENCE, CAUSE, ROWS, AMOUNT = range(len(FEATURES))


class Cause(IntEnum):
    """What a check found."""

    OUT_OF_BAND = 0
    SHIFTED = 1
    DRIFTING = 2
    NOISY = 3
    RESHAPED = 4
    FROZEN = 5
    DEAD = 6
    NEW_VALUE = 7
    MOVED = 8


def overrule(features: Array, where: Array, evidence: Array, cause: Array | int, rows: Array | int) -> None:
    """Name another check as the strongest at these places, in place."""
    np.copyto(features[..., EVIDENCE], np.maximum(evidence, features[..., EVIDENCE]), where=where)
    np.copyto(features[..., CAUSE], cause, where=where)
    np.copyto(features[..., ROWS], rows, where=where)


def in_words(name: str, features: list[float]) -> str:
    """Return the strongest finding for a column of numbers, as a sentence such as "flow is frozen at 31.2"."""
    reading, low, high, _, cause, rows, amount = features
    # A reading that is only just out of its band is not what a longer window has found.
    lately, outside = f"over the last {rows:,.0f} rows", max(low - reading, reading - high) > 0.1 * (high - low)
    if cause == Cause.DEAD:
        return f"{name} is dead: no reading for {rows:,.0f} rows"
    if cause == Cause.FROZEN:
        return f"{name} is frozen at {number(reading, 6)}"
    if cause == Cause.NEW_VALUE:
        value, *usual = numbers(reading, low, high)
        return f"{name} is {value}; it was always {' or '.join(dict.fromkeys(usual))}"
    if cause == Cause.MOVED:
        return f"{name} is {number(reading)}, and has moved by {number(amount, 3)} {lately}"
    if cause == Cause.RESHAPED and not outside:
        return f"{name} has an unusual shape or rhythm {lately}"
    if cause == Cause.NOISY and not outside:
        return f"{name} is noisier than usual {lately}"
    if cause == Cause.OUT_OF_BAND or outside:
        return "{} is {}; expected {} to {}".format(name, *numbers(reading, low, high, digits=3))
    if cause == Cause.DRIFTING:
        return f"{name} has been {'higher' if amount > 0 else 'lower'} than its past suggests {lately}"
    side = "above" if amount > 0 else "below"
    return f"{name} has averaged at least {number(abs(amount), 2)} {side} expected {lately}"
