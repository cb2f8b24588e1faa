"""Checks of numeric options."""

from math import inf, isfinite
from numbers import Integral, Real
from typing import Any

from manyview.errors import InputError


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")


def check_number(name: str, value: Any, least: float = 0, most: float = inf, *, exclusive: bool = False) -> None:
    """Refuse anything but a finite number from `least` to `most`. With `exclusive`, `least` itself is refused too."""
    is_finite = isinstance(value, Real) and isfinite(value)
    if not is_finite or not least <= value <= most or (exclusive and value == least):
        low = f" {'above' if exclusive else 'of at least'} {least:g}" if least > -inf else ""
        high = f" and at most {most:g}" if most < inf else ""
        raise InputError(f"{name} must be a number{low}{high}, not {value!r}.")
