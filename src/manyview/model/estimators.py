"""Build an estimator from a task, a method's name and settings by name."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

from manyview.errors import InputError, unknown

# A model's reader makes the views, and the method's name chooses the rest.
_NOT_SETTINGS = {"views", "method", "metric"}


def build_estimator(task: str, method: str, settings: Mapping[str, Any], seed: int = 0) -> Any:
    """Each setting goes to the method if it has a parameter of that name, else to the estimator around it."""
    if task == "classify":
        from manyview.metric import METRICS, Classifier

        return _build(Classifier, "metric", METRICS, method, settings, seed)
    if method == "auto":
        from manyview.detect import Detector

        return _build(Detector, "method", {}, method, settings, seed)
    from manyview.detect.deep import METHODS, DeepDetector

    return _build(DeepDetector, "method", METHODS, method, settings, seed)


def _build(outer: Any, slot: str, methods: Mapping[str, Any], name: str, settings: Mapping[str, Any], seed: int) -> Any:
    if name != "auto" and name not in methods:
        raise unknown("method", name, ["auto", *methods])
    inner = None if name == "auto" else methods[name]
    inner_defaults, outer_defaults = _defaults(inner) if inner else {}, _defaults(outer)
    defaults = outer_defaults | inner_defaults
    for key, value in settings.items():
        if key not in defaults:
            raise unknown(f"setting for the method {name!r}:", key, sorted(defaults))
        _check_type(key, value, defaults[key])
    given = {"random_state": seed, **settings}
    arguments = {
        k: v for k, v in given.items() if k in outer_defaults and (k not in inner_defaults or k not in settings)
    }
    if inner:
        arguments[slot] = inner(**{k: v for k, v in given.items() if k in inner_defaults})
    return outer(**arguments)


def _defaults(cls: Any) -> dict[str, Any]:
    return {name: p.default for name, p in signature(cls).parameters.items() if name not in _NOT_SETTINGS}


def _check_type(name: str, value: Any, default: Any) -> None:
    """Catch text or a fraction where the default is a number; the estimator checks the rest."""
    if type(default) in (int, float) and isinstance(value, str) and value != "auto":
        raise InputError(f"The setting {name} takes a number, such as {default}, not {value!r}.")
