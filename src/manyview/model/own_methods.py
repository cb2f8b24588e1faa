"""Import a user's own class. Its name always comes from the user, and never from a model file."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from manyview.core.stored import PARTS, stored
from manyview.errors import InputError

VARIABLE = "MANYVIEW_METHODS"


def import_class(name: str) -> Any:
    """Return what `module:Class` names. The current folder is searched after the installed packages."""
    module, _, attribute = name.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"Cannot build the method {name}: {error}.") from error


def is_deep_method(cls: Any) -> bool:
    # A subclass has loaded its base class, so PyTorch is not imported just to ask.
    module = sys.modules.get("manyview.detect.deep.method")
    return module is not None and isinstance(cls, type) and issubclass(cls, module.Method)


def import_deep_method(name: str) -> Any:
    """Return the deep method that `module:Class` names, and let model files hold it."""
    cls = import_class(name)
    if not is_deep_method(cls):
        raise InputError(
            f"{name} is not a subclass of manyview.detect.deep.Method, so a model cannot hold it. "
            "Only `manyview benchmark` takes any estimator."
        )
    if all(part.cls is not cls for part in PARTS.values()):
        stored("deep")(cls)
    return cls


def import_allowed_methods() -> None:
    """Import the classes that the user has listed in the environment, with commas between them."""
    for name in os.environ.get(VARIABLE, "").replace(",", " ").split():
        if ":" not in name:
            raise InputError(f"{VARIABLE} takes MODULE:CLASS, as `method` does, not {name!r}.")
        import_deep_method(name)
