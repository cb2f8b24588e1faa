"""Build an estimator from a task, a method's name and settings by name."""

from collections.abc import Mapping, Sequence
from inspect import Parameter, signature
from types import UnionType
from typing import Any, Union, get_args, get_origin

from manyview.detect.check import Check
from manyview.errors import InputError, unknown
from manyview.model.own_methods import import_deep_method

# A model's reader makes the views, and the method's name chooses the rest.
_NOT_SETTINGS = {"views", "method", "metric"}


def build_estimator(task: str, method: str, settings: Mapping[str, Any], seed: int | None = 0) -> Any:
    """Each setting goes to the method, and to the estimator around it, wherever there is a parameter of that name.

    A `method` of the form `module:Class` is imported, so it must never come from a file.
    """
    if task not in ("detect", "classify"):
        raise unknown("task", task, ["detect", "classify"])
    outer, slot, methods = _family(task, method)
    if method != "auto" and method not in methods:
        raise unknown("method", method, ["auto", *methods])
    classes = [outer] if method == "auto" else [methods[method], outer]
    known = {name: parameter for cls in classes for name, parameter in _parameters(cls).items()}
    known.pop("random_state", None)
    given: dict[str, Any] = {"random_state": seed}
    for name, value in settings.items():
        if name not in known:
            raise unknown(f"setting for the method {method!r}:", name, sorted(known))
        given[name] = _typed(value, known[name])

    def build(cls: Any, **more: Any) -> Any:
        return cls(**{name: given[name] for name in _parameters(cls) if name in given}, **more)

    return build(outer) if method == "auto" else build(outer, **{slot: build(methods[method])})


def _family(task: str, method: str) -> tuple[Any, str, Mapping[str, Any]]:
    """The estimator's class, its parameter that takes a method, and the methods by name."""
    if task == "classify":
        from manyview.classify import METRICS, Classifier

        return Classifier, "metric", METRICS
    if method == "auto":
        from manyview.detect.detector import PlainDetector

        return PlainDetector, "", {}
    own = {method: import_deep_method(method)} if ":" in method else {}
    from manyview.detect.deep import METHODS, DeepDetector

    return DeepDetector, "method", METHODS | own


def _parameters(cls: Any) -> dict[str, Parameter]:
    return {name: p for name, p in signature(cls).parameters.items() if name not in _NOT_SETTINGS}


def _typed(value: Any, parameter: Parameter) -> Any:
    """Return `value` in the form that the parameter's annotation allows. The estimator checks the range."""
    # One value may stand for a list, and the command line reads "none" as None though it is also a scaling's name.
    for candidate in (value, (value,), "none" if value is None else value):
        if _fits(candidate, parameter.annotation):
            return candidate
    raise InputError(f"The setting {parameter.name} cannot be {value!r}; its default is {parameter.default!r}.")


def _fits(value: Any, annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return any(_fits(value, option) for option in arguments)
    if origin in (Sequence, tuple, list):
        return isinstance(value, list | tuple) and all(_fits(item, arguments[0]) for item in value)
    if annotation is Check:
        return isinstance(value, Check)
    if annotation in (int, float, str, bool, type(None)):
        return type(value) is annotation or (annotation is float and type(value) is int)
    return annotation in (Any, Parameter.empty) or origin is not None
