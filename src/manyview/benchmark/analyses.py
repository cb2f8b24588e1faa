"""The extra fits that the papers' analyses take."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from manyview.benchmark.methods import Contender, with_setting
from manyview.errors import InputError, unknown

# Method, then setting, then the values to try.
Sweeps: TypeAlias = Mapping[str, Mapping[str, Sequence[Any]]]

DETECTION_ANALYSES = ("single-view", "late-fusion", "sensitivity")
CLASSIFICATION_ANALYSES = ("single-view", "convergence", "t-sne")
_ALPHAS = (0.01, 0.1, 0.5, 0.9, 0.99)
FIGURE_6: Sweeps = {
    "tf": {"rank": (4, 8, 16, 32, 64)},
    "sim": {"margin": (0, 1, 3, 5, 7), "alpha": _ALPHAS},
    "dis": {"alpha": _ALPHAS},
    "dcca": {"alpha": _ALPHAS},
}
_NEED_SEVERAL_VIEWS = ("hmml", "emgmml")


def check_analyses(analyses: Collection[str], classify: bool) -> None:
    known = CLASSIFICATION_ANALYSES if classify else DETECTION_ANALYSES
    for name in analyses:
        if name not in known:
            raise unknown("analysis for this protocol:", name, known)


def with_variants(chosen: list[Contender], analyses: Collection[str], sweeps: Sweeps) -> list[Contender]:
    """The methods, and then a variant for each value of each swept setting."""
    by_name = {contender.method: contender for contender in chosen}
    if "late-fusion" in analyses and not any(contender.is_dae for contender in chosen):
        raise InputError("The late-fusion analysis joins the autoencoders' errors in other ways: add `method=dae`.")
    if "sensitivity" in analyses:
        sweeps = {**{name: grid for name, grid in FIGURE_6.items() if name in by_name}, **sweeps}
        if not sweeps:
            raise InputError("The sensitivity analysis is of tf, sim, dis and dcca: add one of them with `method`.")
    variants = []
    for name, grid in sweeps.items():
        if name not in by_name:
            raise unknown("method to sweep:", name, by_name)
        for setting, values in grid.items():
            for value in values:
                if (estimator := with_setting(by_name[name].estimator, setting, value)) is None:
                    raise InputError(f"The method {name!r} has no setting called {setting!r}.")
                variants.append(Contender(name, estimator, f"{setting}={value}"))
    return chosen + variants


def on_single_views(chosen: list[Contender], views: list[str]) -> list[Contender]:
    """Each method on each view alone. As in Fig. 5, `dae` stands for the deep methods, and needs no new fit."""
    alone = [c for c in chosen if not (c.variant or c.is_deep or c.method in _NEED_SEVERAL_VIEWS)]
    if not alone and not any(contender.is_dae for contender in chosen):
        raise InputError("None of these methods runs on a single view: add `method=dae`, or knn for classification.")
    return [replace(contender, variant=f"view={view}", view=view) for contender in alone for view in views]


def free_variants(contender: Contender, views: list[str], analyses: Collection[str]) -> list[str]:
    """The variants that were asked for and that this contender's own fit gives."""
    if contender.variant or not contender.is_dae:
        return []
    fusions = ["late_fusion=min", "late_fusion=max"] if "late-fusion" in analyses else []
    return fusions + ([f"view={view}" for view in views] if "single-view" in analyses else [])
