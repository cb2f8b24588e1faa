"""Compare and change options. Nothing heavy is imported."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from os import PathLike
from typing import Any, TypeVar, get_args

from manyview.errors import InputError, unknown
from manyview.options.images import ImageOptions
from manyview.options.tables import TableOptions
from manyview.options.video import VideoOptions

_Options = TypeVar("_Options", TableOptions, ImageOptions, VideoOptions)
_INPUT_OF = {TableOptions: "tables", ImageOptions: "images", VideoOptions: "video"}


def given(*groups: Any) -> dict[str, Any]:
    """The options that differ from their defaults."""
    return {
        field.name: getattr(options, field.name)
        for options in filter(None, groups)
        for field in fields(options)
        if getattr(options, field.name) != getattr(type(options)(), field.name)
    }


def options_from(options: _Options, changes: Mapping[str, Any]) -> _Options:
    """Return the options with these changes. A dict of views, and one value in place of a list, are accepted."""
    types, typed = {field.name: field.type for field in fields(options)}, dict[str, Any]()
    for name, value in changes.items():
        if (name := "view" if name == "views" else name) not in types:
            if any(name == field.name for other in _INPUT_OF for field in fields(other)):
                raise InputError(f"`{name}` does not apply to {_INPUT_OF[type(options)]}.")
            raise unknown("option", name, types)
        if isinstance(value, Mapping):
            if name not in ("view", "only"):
                raise InputError(f"`{name}` does not take a dict.")
            value = [f"{view}={','.join(_texts(columns))}" for view, columns in value.items()]
        elif isinstance(getattr(options, name), list):
            value = _texts(value)
        elif isinstance(value, PathLike) or (value is not None and get_args(types[name]) == (str, type(None))):
            value = str(value)
        typed[name] = value
    return replace(options, **typed)


def _texts(value: Any) -> list[str]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return [] if value is None else list(map(str, value if several else [value]))
