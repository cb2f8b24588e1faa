"""Turn the methods that a user names or hands over into estimators."""

import ast
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, TypeAlias

from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from manyview.benchmark.baselines import Scan
from manyview.benchmark.foreign import Concatenated, Scaled, parameters_of, takes_views
from manyview.benchmark.identity import describe
from manyview.benchmark.outliers import Outliers
from manyview.benchmark.protocols import Classification, Protocol
from manyview.core.scaling import SCALINGS
from manyview.core.stored import PARTS
from manyview.errors import InputError, unknown
from manyview.model.estimators import build_estimator
from manyview.model.file.container import for_python
from manyview.model.own_methods import import_class, is_deep_method

Methods: TypeAlias = str | Sequence[Any] | Mapping[str, Any]

PAPER_DETECTORS = ("sum", "max", "nn", "tf", "dis", "sim", "dcca", "dae", "dsv", "pprd", "sprd")
PAPER_LEARNERS = ("knn-unscaled", "knn", "itml", "lmnn", "ldml", "gmml", "hmml", "emgmml", "fish")
_PAPER_SCALING = "minmax"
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

    @property
    def scaling(self) -> str:
        """How its views are prepared: a scaling's name, or "own" if that is left to the method."""
        return _scaling_of(self.estimator) or "own"

    def fresh(self, seed: int) -> Any:
        """An unfitted copy, with `seed` wherever no seed was chosen."""
        estimator = clone(self.estimator, safe=False)
        for part in [estimator, *parameters_of(estimator).values()]:
            if getattr(part, "random_state", seed) is None:
                part.random_state = seed
        return estimator


def contenders(methods: Methods, protocol: Protocol, settings: Mapping[str, Any] | None = None) -> list[Contender]:
    """Each of `settings` goes to every method that has a parameter of that name."""
    found: dict[str, Any] = {}
    told, settings, classify = set(), settings or {}, isinstance(protocol, Classification)
    listed = (
        [methods] if isinstance(methods, str) or hasattr(methods, "fit") or is_deep_method(type(methods)) else methods
    )
    for label, method in listed.items() if isinstance(listed, Mapping) else ((None, method) for method in listed):
        for name, estimator, has_scaling in _expand(method, protocol):
            runnable = _runnable(estimator, classify)
            if describe(found.setdefault(label or name, runnable)) != describe(runnable):
                raise InputError(f"Two methods are called {label or name!r}: give each a name of its own.")
            if has_scaling:
                told.add(label or name)
    untold = {label: estimator for label, estimator in found.items() if label not in told}
    has_networks = any(_is_named(estimator, "deep.detector") for estimator in untold.values())
    if "scaling" in settings or has_networks:
        # The command line reads "none" as None.
        shared = settings.get("scaling", _PAPER_SCALING) or "none"
        found |= {label: _with_scaling(estimator, shared) for label, estimator in untold.items()}
    for name, value in settings.items():
        changed = {
            label: other for label, one in found.items() if (other := with_setting(one, name, value)) is not None
        }
        if not changed:
            raise InputError(f"None of the methods has a setting called {name!r}.")
        if name != "scaling":
            found |= changed
    return [Contender(label, estimator) for label, estimator in found.items()]


def with_setting(estimator: Any, name: str, value: Any) -> Any:
    """A copy with this value for the parameter, at any depth; None if there is no such parameter."""
    keys = [key for key in parameters_of(estimator) if key == name or key.endswith(f"__{name}")]
    return deepcopy(estimator).set_params(**dict.fromkeys(keys, value)) if keys else None


def _is_named(instance: object, kind: str) -> bool:
    """Whether it is of exactly this stored kind. `isinstance` would import PyTorch."""
    return kind in PARTS and type(instance) is PARTS[kind].cls


def _scaling_of(estimator: Any) -> str | None:
    """The scaling that it is set to, at any depth."""
    values = (value for key, value in parameters_of(estimator).items() if key.rpartition("__")[2] == "scaling")
    return next((value for value in values if isinstance(value, str) and value in SCALINGS), None)


def _with_scaling(estimator: Any, scaling: str) -> Any:
    if scaling not in SCALINGS:
        raise unknown("scaling", scaling, SCALINGS)
    if isinstance(estimator, Scaled):
        return type(estimator)(estimator.estimator, scaling)
    if _scaling_of(estimator):
        return with_setting(estimator, "scaling", scaling)
    return estimator if isinstance(estimator, Scan) else Scaled(estimator, scaling)


def _expand(method: Any, protocol: Protocol) -> list[tuple[str, Any, bool]]:
    """Each method's name, its estimator, and whether it was told how to scale."""
    classify = isinstance(protocol, Classification)
    if not isinstance(method, str):
        given = method() if isinstance(method, type) else method
        name = type(given.estimator if isinstance(given, Scaled) else given).__name__
        if is_deep_method(type(given)):
            return [(name, _built_in("dae", {}, protocol).set_params(method=given), False)]
        return [(name, given, isinstance(given, Scaled) or _scaling_of(given) not in (None, "auto"))]
    if method == "paper":
        return [one for name in (PAPER_LEARNERS if classify else PAPER_DETECTORS) for one in _expand(name, protocol)]
    if not (spec := _SPEC.fullmatch(method.strip())):
        raise InputError(f"Cannot read the method {method!r}: write it as tf, tf(rank=16) or my_module:MyDetector.")
    name, settings = spec["name"], _literal_settings(spec["settings"] or "()")
    is_foreign = ":" in name and not is_deep_method(import_class(name))
    estimator = _constructed(name, settings) if is_foreign else _built_in(name, settings, protocol)
    if spec["scaling"] and isinstance(estimator, Scan):
        raise InputError(f"{name} runs as a scan here, which scales its own views, so it takes no @.")
    if spec["scaling"]:
        estimator = _with_scaling(_runnable(estimator, classify), spec["scaling"])
    label = spec["label"] or method.strip()[spec.start("name") + name.rfind(":") + 1 :]
    return [(label, estimator, bool(spec["scaling"]) or "scaling" in settings or name == "knn-unscaled")]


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


def _constructed(name: str, settings: Mapping[str, Any]) -> Any:
    cls = import_class(name)
    try:
        return cls(**settings)
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(f"Cannot build the method {name}: {error}.") from error


def _built_in(name: str, settings: Mapping[str, Any], protocol: Protocol) -> Any:
    """`auto` is the library's default. The others are not calibrated, since the papers' figures need no threshold."""
    classify = isinstance(protocol, Classification)
    if classify and name in ("knn", "knn-unscaled"):
        neighbours = _constructed("sklearn.neighbors:KNeighborsClassifier", {"n_neighbors": _NEIGHBOURS, **settings})
        return Concatenated(neighbours, "auto" if name == "knn" else "none")
    if name == "cross-knn" and not classify:
        return _constructed("manyview.benchmark.baselines:CrossViewNeighbours", settings)
    if name == "auto" and isinstance(protocol, Outliers):
        return _constructed("manyview.benchmark.baselines:Scan", settings)
    if classify and name == "fish" and not settings:
        name = "fish-cv"
    if classify or name != "auto":
        settings = {"calibration": None, **settings}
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
