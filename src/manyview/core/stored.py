"""The classes that a model file may hold."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)

STORED_CLASSES: dict[str, type] = {}


def stored(family: str) -> Callable[[_Class], _Class]:
    """Let model files hold this class, under the name `family.ClassName`.

    Its attributes are saved, except for cached properties. So the class's and attributes' names are part of the format.
    """

    def register(cls: _Class) -> _Class:
        STORED_CLASSES[f"{family}.{cls.__name__}"] = cls
        return cls

    return register


def state_of(instance: object) -> dict[str, Any]:
    """An object's attributes, less those that it can compute again."""
    cls = type(instance)
    return {k: v for k, v in vars(instance).items() if not isinstance(getattr(cls, k, None), cached_property)}


def drop_caches(instance: object) -> None:
    """Forget an object's cached properties."""
    for name in vars(instance).keys() - state_of(instance).keys():
        delattr(instance, name)
