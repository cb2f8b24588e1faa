"""Between the classes of options and the command line's flags. Nothing heavy is imported."""

from dataclasses import fields
from typing import Any


def given(*groups: Any) -> dict[str, Any]:
    """The options that differ from their defaults."""
    return {
        field.name: getattr(options, field.name)
        for options in filter(None, groups)
        for field in fields(options)
        if getattr(options, field.name) != getattr(type(options)(), field.name)
    }


def flag(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")
