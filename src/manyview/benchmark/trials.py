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
from manyview.benchmark.foreign import anomaly_scores, threshold_of, training_scores
from manyview.benchmark.journal import Outcome
from manyview.benchmark.methods import Contender
from manyview.benchmark.metrics import classification_figures, detection_figures
from manyview.benchmark.outliers import DirtyCase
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
    return [_outcome(status, " ".join(reason.split())[:500], None, {}) for _ in trial.cases]


def _outcome(status: str, error: str, seconds: float | None, figures: Figures) -> Outcome:
    return {"status": status, "error": error, "seconds": seconds, "versions": _versions(), "figures": figures}


@cache
def _versions() -> str:
    found = [f"manyview {__version__}", f"python {platform.python_version()}"]
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(name)}")
    return ", ".join(found)


@dataclass
class _Split:
    """A case's rows as a method gets them. Where the whole file is scored, `test` is the very object `train`."""

    train: Views
    test: Views
    case: Case

    @classmethod
    def of(cls, case: Case, views: Views, only: str | None) -> "_Split":
        """With `only`, it has that one view, and leaves out the rows that lack it."""
        train = case.train_views(views)
        test = train if isinstance(case, DirtyCase) else case.test_views(views)
        if only is None:
            return cls(train, test, case)
        learned, kept = (part.select([only]).present[:, 0] for part in (train, test))
        kinds = None if case.kinds is None else case.kinds[kept]
        own, case = (
            train.select([only])[learned],
            Case(case.train[learned], case.test[kept], case.truth[kept], kinds=kinds),
        )
        return cls(own, own if test is train else test.select([only])[kept], case)

    def figures(self, scores: Array, threshold: float | None = None, rows: Any = slice(None)) -> dict[str, float]:
        kinds = None if self.case.kinds is None else self.case.kinds[rows]
        return detection_figures(self.case.truth[rows], scores[rows], threshold, kinds)


def _measure(data: Dataset, trial: Trial) -> list[Figures]:
    contender, cases = trial.contender, trial.cases
    if len(cases) == 1:
        estimator, split = contender.fresh(cases[0].seed), _Split.of(cases[0], data.views, contender.view)
        if trial.classify:
            return [{"": _classify(estimator, data, split)}]
        return [_detect(_fit(estimator, data, split), split, contender.is_dae)]
    from manyview.detect.deep import fit_many

    seeds = [contender.fresh(case.seed).random_state for case in cases]
    fitted = fit_many(contender.estimator, [case.train_views(data.views) for case in cases], random_states=seeds)
    # Each detector is let go once it has scored, since scoring doubles its weights.
    return [_detect(fitted.pop(0), _Split.of(case, data.views, None), contender.is_dae) for case in cases]


def _fit(estimator: Any, data: Dataset, split: _Split, *labels: Array) -> Any:
    groups = None if data.groups is None else data.groups[split.case.train]
    if groups is not None and len(np.unique(groups)) > 1 and has_fit_parameter(estimator, "groups"):
        estimator.fit(split.train, *labels, groups=groups)
    else:
        estimator.fit(split.train, *labels)
    return estimator


def _classify(estimator: Any, data: Dataset, split: _Split) -> dict[str, float]:
    assert data.labels is not None
    classes, codes = np.unique(label_texts(data.labels[split.case.train]), return_inverse=True)
    predicted = _fit(estimator, data, split, codes).predict(split.test)
    return classification_figures(split.case.truth, classes[np.ravel(predicted).astype(int)])


def _detect(detector: Any, split: _Split, is_dae: bool) -> Figures:
    if is_dae:
        return _dae_figures(detector, split)
    scores = training_scores(detector) if split.test is split.train else None
    if scores is None:
        scores = anomaly_scores(detector, split.test)
    if scores.shape != split.case.truth.shape or not np.isfinite(scores).all():
        raise InputError(f"The scores must be {len(split.test)} finite numbers, one a row.")
    return {"": split.figures(scores, threshold_of(detector))}


def _dae_figures(detector: Any, split: _Split) -> Figures:
    """The autoencoders share nothing, so one fit also gives Table IV's late fusions and Fig. 5's single views."""
    errors, fusion = detector.view_errors(split.test), copy(detector.fusion_)
    figures = {"": split.figures(fusion(errors), threshold_of(detector))}
    for fusion.rule in ("min", "max"):
        figures[f"late_fusion={fusion.rule}"] = split.figures(fusion(errors))
    for name, own, present in zip(split.test.names, errors.T, split.test.present.T, strict=True):
        if len(np.unique(split.case.truth[present])) == 2:
            figures[f"view={name}"] = split.figures(own, rows=present)
    return figures
