"""Fit one method on some splits and measure it. This is what a worker does."""

import platform
import time
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from manyview import __version__
from manyview.benchmark.foreign import anomaly_scores, threshold_of
from manyview.benchmark.journal import Outcome
from manyview.benchmark.methods import Contender
from manyview.benchmark.metrics import classification_figures, detection_figures
from manyview.benchmark.protocols import Case
from manyview.benchmark.time_cap import OutOfTime, time_cap
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.io.dataset import Dataset
from manyview.io.labels import label_texts

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "torch", "pyod")
# A fit's figures by variant; its own are under "".
Figures = dict[str, dict[str, float]]


@dataclass
class Trial:
    """Several cases go together only for a deep method, which trains them as a stack. `cap` is in seconds a fit."""

    contender: Contender
    cases: list[Case]
    classify: bool
    cap: float | None


def run_trial(data: Dataset, trial: Trial) -> list[Outcome]:
    """An outcome for each case, whether or not its fit succeeds."""
    start, count = time.perf_counter(), len(trial.cases)
    try:
        with time_cap(trial.cap and trial.cap * count):
            measured = _measure(data, trial)
    except OutOfTime:
        return failed(trial, "timed out", f"It took more than {trial.cap:g} s.")
    except Exception as error:
        if count > 1:
            return [run_trial(data, replace(trial, cases=[case]))[0] for case in trial.cases]
        return failed(trial, "failed", f"{type(error).__name__}: {error}")
    seconds = (time.perf_counter() - start) / count
    return [_outcome("ok", "", seconds, figures) for figures in measured]


def failed(trial: Trial, status: str, reason: str) -> list[Outcome]:
    return [_outcome(status, " ".join(reason.split())[:500], np.nan, {}) for _ in trial.cases]


def _outcome(status: str, error: str, seconds: float, figures: Figures) -> Outcome:
    return {"status": status, "error": error, "seconds": seconds, "versions": _versions(), "figures": figures}


@cache
def _versions() -> str:
    found = [f"manyview {__version__}", f"python {platform.python_version()}"]
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(name)}")
    return ", ".join(found)


def _measure(data: Dataset, trial: Trial) -> list[Figures]:
    contender, views, cases = trial.contender, data.views, trial.cases
    if contender.view is not None:
        views = views.select([contender.view])
        cases = [_with_view(case, data.views, contender.view) for case in cases]
    if trial.classify:
        return [{"": _classify(contender.fresh(case.seed), data, views, case)} for case in cases]
    if len(cases) > 1:
        from manyview.detect.deep import fit_many

        seeds = [contender.fresh(case.seed).random_state for case in cases]
        fitted = fit_many(contender.estimator, [views[case.train] for case in cases], random_states=seeds)
    else:
        fitted = [_fit(contender.fresh(case.seed), data, views, case) for case in cases]
    # Each detector is let go once it has scored, since scoring doubles its weights.
    return [_detect(fitted.pop(0), case.test_views(views), case.truth, contender.is_dae) for case in cases]


def _with_view(case: Case, views: Views, name: str) -> Case:
    """The case on one view: rows that lack it are left out."""
    v = views.names.index(name)
    test, present = case.test if case.donors is None else case.donors[:, v], views.present[:, v]
    kept = present[test]
    return replace(case, train=case.train[present[case.train]], test=test[kept], truth=case.truth[kept], donors=None)


def _fit(estimator: Any, data: Dataset, views: Views, case: Case, *labels: Array) -> Any:
    groups = None if data.groups is None else data.groups[case.train]
    if groups is not None and len(np.unique(groups)) > 1 and has_fit_parameter(estimator, "groups"):
        estimator.fit(views[case.train], *labels, groups=groups)
    else:
        estimator.fit(views[case.train], *labels)
    return estimator


def _classify(estimator: Any, data: Dataset, views: Views, case: Case) -> dict[str, float]:
    assert data.labels is not None
    classes, codes = np.unique(label_texts(data.labels[case.train]), return_inverse=True)
    predicted = _fit(estimator, data, views, case, codes).predict(views[case.test])
    return classification_figures(case.truth, classes[np.ravel(predicted).astype(int)])


def _detect(detector: Any, test: Views, is_anomaly: Array, is_dae: bool) -> Figures:
    if is_dae:
        return _dae_figures(detector, test, is_anomaly)
    scores = anomaly_scores(detector, test)
    if scores.shape != is_anomaly.shape or not np.isfinite(scores).all():
        raise InputError(f"The scores must be {len(test)} finite numbers, one a row.")
    return {"": detection_figures(is_anomaly, scores, threshold_of(detector))}


def _dae_figures(detector: Any, test: Views, is_anomaly: Array) -> Figures:
    """The autoencoders share nothing, so one fit also gives Table IV's late fusions and Fig. 5's single views."""
    errors, fusion = detector.view_errors(test), copy(detector.fusion_)
    figures = {"": detection_figures(is_anomaly, fusion(errors), threshold_of(detector))}
    for fusion.rule in ("min", "max"):
        figures[f"late_fusion={fusion.rule}"] = detection_figures(is_anomaly, fusion(errors))
    for name, own, present in zip(test.names, errors.T, test.present.T, strict=True):
        if len(np.unique(is_anomaly[present])) == 2:
            figures[f"view={name}"] = detection_figures(is_anomaly[present], own[present])
    return figures
