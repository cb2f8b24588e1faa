"""Checks of numeric options."""

from math import inf
from numbers import Integral, Real
from typing import Any

from manyview.errors import InputError


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")


def check_number(name: str, value: Any, least: float = 0, *, exclusive: bool = False) -> None:
    if not isinstance(value, Real) or not least <= float(value) < inf or (exclusive and value == least):
        raise InputError(f"{name} must be a number {'above' if exclusive else 'of at least'} {least}, not {value!r}.")
