"""What a method is, as text that changes whenever its settings or its code do."""

import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import joblib
import numpy as np

import manyview

_LIBRARIES = ("manyview", "sklearn", "pyod", "builtins")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# The settings that take a class by name, and the module and dict in which that name is looked up.
_REGISTRIES = {
    "method": ("manyview.detect.deep.registry", "METHODS"),
    "fusion": ("manyview.detect.deep.fusion", "FUSIONS"),
    "metric": ("manyview.classify", "METRICS"),
}
_CONSTANTS = (int, float, complex, str, bytes, type(None), Path)


def describe(value: Any) -> str:
    """An unfitted estimator with all its settings, in words that are the same in every process.

    A class or function of the user's carries a digest of its code, so that editing it voids its earlier results.
    """
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {describe(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(describe, value)) + "]"
    if isinstance(value, np.ndarray | np.random.RandomState | np.random.Generator):
        return f"{type(value).__name__}#{joblib.hash(value)[:8]}"
    if inspect.isclass(value) or inspect.isroutine(value):
        return value.__qualname__ + _code_digest(value)
    if hasattr(value, "get_params") or getattr(value, "__dict__", None) or hasattr(value, "fit"):
        settings = value.get_params(deep=False) if hasattr(value, "get_params") else vars(value)
        words = (f"{name}={describe(item)}{_registered(name, item)}" for name, item in settings.items())
        return f"{describe(type(value))}({', '.join(words)})"
    return repr(value)


@cache
def manyview_digest() -> str:
    """The version does not change when a method is added to a checkout, or edited there."""
    files = sorted(Path(manyview.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _registered(setting: str, value: Any) -> str:
    """The class that a name stands for, if the setting takes one by name."""
    if setting not in _REGISTRIES or not isinstance(value, str):
        return ""
    module, registry = _REGISTRIES[setting]
    found = getattr(sys.modules.get(module), registry, {}).get(value)
    return f":{describe(found)}" if found else ""


def _code_digest(code: Any) -> str:
    if (package := _package(code)) in _LIBRARIES:
        return ""
    return "#" + hashlib.sha256(repr(list(_facts(code, package, set()))).encode()).hexdigest()[:8]


def _facts(value: Any, package: str, seen: set[int]) -> Iterator[Any]:
    """The bytecode and constants that `value` reaches, short of installed libraries other than `package`.

    Bytecode is what runs, and a class from a notebook has no source file.
    """
    if isinstance(value, _CONSTANTS):
        yield value
    elif isinstance(value, np.ndarray | np.generic):
        yield joblib.hash(value)
    elif isinstance(value, set | frozenset):
        yield sorted(repr(list(_facts(item, package, seen))) for item in value)
    elif isinstance(value, tuple):
        for item in value:
            yield from _facts(item, package, seen)
    elif id(value) not in seen:
        seen.add(id(value))
        yield from _facts(_parts(value, package), package, seen)


def _parts(value: Any, package: str) -> tuple[Any, ...]:
    if isinstance(value, list | dict):
        return tuple(value.items() if isinstance(value, dict) else value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, property):
        return (value.fget,)
    if isinstance(value, ModuleType) or inspect.isclass(value) or inspect.isfunction(value):
        return _own_parts(value) if _is_own(value, package) else (value.__name__, _wrapped(value))
    if _is_own(type(value), package) or hasattr(type(value), "get_params"):
        return type(value), getattr(value, "__dict__", None)
    return (_wrapped(value),)


def _own_parts(value: Any) -> tuple[Any, ...]:
    if not inspect.isfunction(value):
        # Python and scikit-learn leave their own notes on a class under such names, some of them only once it is used.
        members = (item for item in vars(value).items() if not item[0].startswith("__") or inspect.isfunction(item[1]))
        return getattr(value, "__bases__", ()), *members
    used = tuple(value.__globals__.get(name) for name in _names(value.__code__))
    enclosed = tuple(cell.cell_contents for cell in value.__closure__ or ())
    return value.__code__, value.__defaults__, value.__kwdefaults__, used, enclosed


def _names(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return [*code.co_names, *inner]


def _wrapped(value: Any) -> Any:
    """The function inside a decorator, a `cached_property` or a `partial`."""
    inside = getattr(value, "__dict__", {})
    if isinstance(value, staticmethod | classmethod):
        return value.__func__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    return inside.get("__wrapped__") or (inside.get("func") if isinstance(value, cached_property) else None)


def _is_own(code: Any, package: str) -> bool:
    if _package(code) == package:
        return True
    file = getattr(inspect.getmodule(code), "__file__", None)
    return _package(code) not in _LIBRARIES and file is not None and not file.startswith(_INSTALLED)


def _package(code: Any) -> str:
    module = code.__name__ if isinstance(code, ModuleType) else getattr(code, "__module__", None)
    return (module or "builtins").partition(".")[0]
