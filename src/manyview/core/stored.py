"""How a class declares what a model file keeps of it.

    @stored("detect.process", landmarks="block[n, d]", weights="float[n]", width=float, noise=float)
    class Process:
        noise = 0.1  # A constant that is declared is saved, so changing it here changes no saved model.

Each keyword is a key in the file, and its value says what the key may hold:

| Rule | Holds |
|---|---|
| A class, `None` or `object` | An instance of it, None, or anything |
| `"float[n, d]"` | An array of `float`, `int`, `bool` or `any` items, or a dense or sparse `block` |
| `[rule]`, `{rule: rule}` | A list or tuple, or a dict |
| `(rule, rule)` | Either. With `ABSENT` among them, the attribute need not exist |
| `Added(rule, value)` | A key that was added later. Older files get `value` |
| `Fitted(rule)` | What depends on the default method. It is not read from a file of an older method |

Within one part, axes of the same name have the same length. `_` is any length, and `[...]` is any shape.
Keys that end in an underscore are fitted state: all are there, or none is.
"""

import inspect
import warnings
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

_Class = TypeVar("_Class", bound=type)
State = dict[str, Any]

ABSENT: Any = type("Absent", (), {})
_ARRAY_KINDS = {"float": "f", "int": "iu", "bool": "b", "block": "biuf"}
_ALSO_ACCEPTED: dict[type, Any] = {float: Real, int: Integral, bool: (bool, np.bool_)}


class StateError(ValueError):
    """A part's state is not what its class declares."""


@dataclass
class Added:
    """A key that older files lack, and the value that keeps their results as they were."""

    rule: Any
    value: Any


@dataclass
class Fitted:
    """A key that holds what the default method learnt, and that a new fit on what the user gave can make again."""

    rule: Any


@dataclass
class Part:
    """One stored class's declaration. With `rules` of None, every attribute is kept and none is checked."""

    cls: type
    kind: str
    rules: dict[str, Any] | None
    version: int = 1
    upgrade: Callable[[State, int], State] | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)

    @property
    def fitted_keys(self) -> list[str]:
        return [key for key, rule in (self.rules or {}).items() if isinstance(rule, Fitted)]

    def state(self, instance: object) -> State:
        """What the file keeps of an instance, by key."""
        own = state_of(instance)
        if self.rules is None:
            return own
        names = {key: self.attributes.get(key, key) for key in self.rules}
        fitted = any(name in own for key, name in names.items() if key.endswith("_"))
        if others := [name for name in own if name not in names.values() and not name.startswith("_")]:
            warnings.warn(f"A model file does not keep {self.cls.__name__}.{others[0]}.", stacklevel=2)
        values = {key: getattr(instance, name, ABSENT) for key, name in names.items() if fitted or key[-1] != "_"}
        return self._checked({key: value for key, value in values.items() if value is not ABSENT})

    def restore(self, state: State, version: int, *, drop_unknown: bool = False) -> Any:
        """An instance with this state, which the given version of the class wrote. No constructor is called."""
        if self.upgrade and version < self.version:
            state = self.upgrade(state, version)
        if self.rules is not None:
            state = {key: value for key, value in state.items() if key in self.rules or not drop_unknown}
            fitted = any(key.endswith("_") for key in state)
            added = {key: rule for key, rule in self.rules.items() if isinstance(rule, Added) and key not in state}
            state = self._checked(state | {k: deepcopy(r.value) for k, r in added.items() if fitted or k[-1] != "_"})
        instance: Any = object.__new__(self.cls)
        for key, value in state.items():
            vars(instance)[self.attributes.get(key, key)] = value
        return instance

    def _checked(self, state: State) -> State:
        assert self.rules is not None
        if unknown := sorted(state.keys() - self.rules.keys()):
            raise StateError(f"{self.kind} has the unknown key {unknown[0][:60]!r}")
        fitted, axes = any(key.endswith("_") for key in state), dict[str, int]()
        for key, rule in self.rules.items():
            if (fitted or not key.endswith("_")) and not _follows(state.get(key, ABSENT), rule, axes):
                fault = f"has a wrong type or shape in {key!r}" if key in state else f"lacks {key!r}"
                raise StateError(f"{self.kind} {fault}")
        return state


PARTS: dict[str, Part] = {}
_DECLARED: dict[type, tuple[dict[str, Any], Mapping[str, str]]] = {}


def stored(
    kind: str,
    /,
    *,
    version: int = 1,
    upgrade: Callable[[State, int], State] | None = None,
    attributes: Mapping[str, str] | None = None,
    **rules: Any,
) -> Callable[[_Class], _Class]:
    """Let model files hold this class.

    - `kind`: its lasting name in files, as `family.name`. With a family alone, as in `@stored("deep")`, the class's
      own name is used, and all its attributes are kept unchecked.
    - `rules`: its keys, beside those of its base classes. An estimator, or a class that declares no keys, also keeps
      its constructor's arguments; one that a file lacks takes its default.
    - `attributes`: key to attribute, where their names differ. So an attribute can be renamed and its key stay.
    - `version`, `upgrade`: when a key changes its meaning, raise the version. `upgrade(state, old_version)` must then
      return an older file's state in today's form.
    """

    def register(cls: _Class) -> _Class:
        if "." not in kind:
            part = Part(cls, f"{kind}.{cls.__name__}", None)
        else:
            shared_state(attributes=attributes, **rules)(cls)
            bases = [_DECLARED[base] for base in reversed(cls.__mro__) if base in _DECLARED]
            keys = {key: rule for own, _ in bases for key, rule in own.items()}
            names = {key: name for _, own in bases for key, name in own.items()}
            if is_estimator := hasattr(cls, "get_params") or hasattr(cls, "changed_settings"):
                keys["set_output"], names["set_output"] = ({str: str}, ABSENT), "_sklearn_output_config"
            part = Part(
                cls, kind, (_parameters(cls) if is_estimator or not keys else {}) | keys, version, upgrade, names
            )
        PARTS[part.kind] = part
        return cls

    return register


def shared_state(*, attributes: Mapping[str, str] | None = None, **rules: Any) -> Callable[[_Class], _Class]:
    """Declare keys that all the stored subclasses of a base class have."""

    def declare(cls: _Class) -> _Class:
        _DECLARED[cls] = rules, attributes or {}
        return cls

    return declare


def state_of(instance: object) -> State:
    """An object's attributes, less those that it can compute again."""
    cls = type(instance)
    return {k: v for k, v in vars(instance).items() if not isinstance(getattr(cls, k, None), cached_property)}


def drop_caches(instance: object) -> None:
    """Forget an object's cached properties."""
    for name in vars(instance).keys() - state_of(instance).keys():
        delattr(instance, name)


def _parameters(cls: type) -> dict[str, Any]:
    defaults = {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}
    for one in fields(cls) if is_dataclass(cls) else ():
        if one.default_factory is not MISSING:
            defaults[one.name] = one.default_factory()
    return {name: object if v is inspect.Parameter.empty else Added(object, v) for name, v in defaults.items()}


def _follows(value: Any, rule: Any, axes: dict[str, int]) -> bool:
    """Whether a value follows a rule. `axes` gathers the lengths of the named axes."""
    if isinstance(rule, Added):
        return _follows(value, rule.rule, axes)
    if isinstance(rule, Fitted):
        return value is ABSENT or _follows(value, rule.rule, axes)
    if isinstance(rule, tuple):
        return any(_follows(value, choice, axes) for choice in rule)
    if value is ABSENT or rule is None:
        return value is rule
    if isinstance(rule, list):
        return isinstance(value, list | tuple) and all(_follows(item, rule[0], axes) for item in value)
    if isinstance(rule, dict):
        ((keys, values),) = rule.items()
        return (
            isinstance(value, dict) and _follows([*value], [keys], axes) and _follows([*value.values()], [values], axes)
        )
    if isinstance(rule, str):
        return _is_array(value, rule, axes)
    return isinstance(value, _ALSO_ACCEPTED.get(rule, rule))


def _is_array(value: Any, rule: str, axes: dict[str, int]) -> bool:
    items, _, shape = rule.rstrip("]").partition("[")
    if not isinstance(value, np.ndarray) and not (items == "block" and hasattr(value, "tocsr")):
        return False
    if items != "any" and value.dtype.kind not in _ARRAY_KINDS[items]:
        return False
    names = shape.replace(" ", "").split(",")
    if names == ["..."]:
        return True
    return len(names) == value.ndim and all(
        name == "_" or length == (int(name) if name.isdigit() else axes.setdefault(name, length))
        for name, length in zip(names, value.shape, strict=True)
    )
