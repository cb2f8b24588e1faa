"""Turn the methods that a user names or hands over into estimators."""

import ast
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from manyview.benchmark.foreign import Concatenated, parameters_of, takes_views
from manyview.benchmark.identity import describe
from manyview.core.scaling import SCALINGS
from manyview.core.stored import PARTS
from manyview.errors import InputError, unknown
from manyview.model.estimators import build_estimator
from manyview.model.file.container import for_python

Methods: TypeAlias = str | Sequence[Any] | Mapping[str, Any]

PAPER_DETECTORS = ("sum", "max", "nn", "tf", "dis", "sim", "dcca", "dae", "dsv", "pprd", "sprd")
PAPER_LEARNERS = ("knn-unscaled", "knn", "itml", "lmnn", "ldml", "gmml", "hmml", "emgmml", "fish")
_NEIGHBOURS = 5
_SPEC = re.compile(r"(?:(?P<label>[^=(]+)=)?(?P<name>[\w.:-]+)(?P<settings>\(.*\))?(?:@(?P<scaling>\w+))?", re.DOTALL)


@dataclass
class Contender:
    """A row of the tables. `variant` is empty, or says what differs from the method itself, as in `rank=4`."""

    method: str
    estimator: Any
    variant: str = ""
    view: str | None = None

    @property
    def is_deep(self) -> bool:
        return _is_named(self.estimator, "deep.detector")

    @property
    def is_dae(self) -> bool:
        return self.is_deep and (self.estimator.method == "dae" or _is_named(self.estimator.method, "deep.dae"))

    def fresh(self, seed: int) -> Any:
        """An unfitted copy, with `seed` wherever no seed was chosen."""
        estimator = clone(self.estimator, safe=False)
        for part in [estimator, *parameters_of(estimator).values()]:
            if getattr(part, "random_state", seed) is None:
                part.random_state = seed
        return estimator


def contenders(methods: Methods, classify: bool, settings: Mapping[str, Any] | None = None) -> list[Contender]:
    """Each of `settings` goes to every method that has a parameter of that name."""
    found: dict[str, Any] = {}
    listed = [methods] if isinstance(methods, str) or hasattr(methods, "fit") else methods
    for label, method in listed.items() if isinstance(listed, Mapping) else ((None, method) for method in listed):
        for name, estimator in _expand(method, classify):
            runnable = _runnable(estimator, classify)
            if describe(found.setdefault(label or name, runnable)) != describe(runnable):
                raise InputError(f"Two methods are called {label or name!r}: give each a name of its own.")
    for name, value in (settings or {}).items():
        changed = {
            label: other for label, one in found.items() if (other := with_setting(one, name, value)) is not None
        }
        if not changed:
            raise InputError(f"None of the methods has a setting called {name!r}.")
        found |= changed
    return [Contender(label, estimator) for label, estimator in found.items()]


def with_setting(estimator: Any, name: str, value: Any) -> Any:
    """A copy with this value for the parameter, at any depth; None if there is no such parameter."""
    keys = [key for key in parameters_of(estimator) if key == name or key.endswith(f"__{name}")]
    return deepcopy(estimator).set_params(**dict.fromkeys(keys, value)) if keys else None


def _is_named(instance: object, kind: str) -> bool:
    """Whether it is of exactly this stored kind. `isinstance` would import PyTorch."""
    return kind in PARTS and type(instance) is PARTS[kind].cls


def _expand(method: Any, classify: bool) -> list[tuple[str, Any]]:
    if not isinstance(method, str):
        estimator = method() if isinstance(method, type) else method
        return [(type(estimator.estimator if isinstance(estimator, Concatenated) else estimator).__name__, estimator)]
    if method == "paper":
        return [(name, _built_in(name, {}, classify)) for name in (PAPER_LEARNERS if classify else PAPER_DETECTORS)]
    if not (spec := _SPEC.fullmatch(method.strip())):
        raise InputError(f"Cannot read the method {method!r}: write it as tf, tf(rank=16) or my_module:MyDetector.")
    name, settings = spec["name"], _literal_settings(spec["settings"] or "()")
    if spec["scaling"] not in (None, *SCALINGS):
        raise unknown("scaling", spec["scaling"], SCALINGS)
    estimator = _imported(name, settings) if ":" in name else _built_in(name, settings, classify)
    if spec["scaling"] and takes_views(estimator):
        raise InputError(f"{name} scales its own views: give it scaling={spec['scaling']!r} in place of the @.")
    if spec["scaling"]:
        estimator = Concatenated(estimator, spec["scaling"])
    return [(spec["label"] or method.strip()[spec.start("name") + name.rfind(":") + 1 :], estimator)]


def _literal_settings(text: str) -> dict[str, Any]:
    try:
        call = ast.parse(f"f{text}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return {str(word.arg): _literal(word.value) for word in call.keywords}
    except (SyntaxError, ValueError):
        pass
    raise InputError(f"Cannot read the settings {text}: write them as (name=value, ...) with plain values.")


def _literal(node: ast.expr) -> Any:
    """A bare word is text, which spares the shell's user a second pair of quotes."""
    return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)


def _imported(name: str, settings: Mapping[str, Any]) -> Any:
    module, _, attribute = name.partition(":")
    try:
        return getattr(import_module(module), attribute)(**settings)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"Cannot build the method {name}: {error}.") from error


def _built_in(name: str, settings: Mapping[str, Any], classify: bool) -> Any:
    """`auto` is the library's default. The papers' methods get the papers' settings."""
    if classify and name in ("knn", "knn-unscaled"):
        neighbours = _imported("sklearn.neighbors:KNeighborsClassifier", {"n_neighbors": _NEIGHBOURS, **settings})
        return Concatenated(neighbours, "auto" if name == "knn" else "none")
    if classify:
        # Only the accuracy is measured, so the p-values' calibration would be wasted.
        name, settings = "fish-cv" if name == "fish" and not settings else name, {"calibration": None, **settings}
    elif name != "auto":
        settings = {"scaling": "minmax", "calibration": None, **settings}
    return for_python(build_estimator("classify" if classify else "detect", name, settings, seed=None))


def _runnable(estimator: Any, classify: bool, scaling: str = "auto") -> Any:
    """An estimator that takes Views, and for classification predicts: a bare metric learner is followed by 5-NN."""
    if not hasattr(estimator, "fit"):
        raise InputError(f"A method must be an estimator with a fit method, not {estimator!r}.")
    if isinstance(estimator, Concatenated):
        return _runnable(estimator.estimator, classify, estimator.scaling)
    if classify and not hasattr(estimator, "predict"):
        estimator = make_pipeline(estimator, KNeighborsClassifier(_NEIGHBOURS))
    return estimator if takes_views(estimator) else Concatenated(estimator, scaling)
