"""LogDetector: a row's score is its strongest evidence, over all columns and checks."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from manyview.core.fields import Field
from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.base import BaseDetector
from manyview.detect.check import Check, Evidence
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.log.episodes import episodes
from manyview.detect.scorer import Scorer
from manyview.errors import InputError
from manyview.extract.dynamics import checks

_WIDTH = len(checks.FEATURES)


@stored("log.detector", fields_={str: [Field]}, usual_=float, spread_=float)
class LogDetector(BaseDetector):
    """Turns the checks that a `Dynamics` encoder makes into scores, alarms and reasons. `mv.fit` pairs the two.

    A score is about a number of standard deviations. Normal rows get 2 to 4, since each is the largest of many.

    Args:
        false_alarm_rate: The share of normal rows to flag.

    Attributes:
        fields_: The judged columns of each view.
        usual_, spread_: The mean and standard deviation of normal rows' scores.
    """

    views = None
    calibration = "auto"

    def __init__(self, false_alarm_rate: float = 0.05):
        self.false_alarm_rate = false_alarm_rate

    def by_column(self, X: Any) -> Array:
        """Return rows x judged columns x the features of `checks.FEATURES`. `fields` names the columns."""
        return _by_column(self._new_views(X))

    @cached_property
    def fields(self) -> list[Field]:
        """The judged columns, over all views."""
        return [field for own in self.fields_.values() for field in own]

    def _findings(self, views: Views, texts: Mapping[str, Array]) -> list[list[Finding]]:
        """Each row's strongest finding, and the next ones that would each raise the alarm."""
        columns, threshold, found = _by_column(views), self.threshold_, []
        for row, own in enumerate(columns):
            first, *others = np.argsort(-own[:, checks.EVIDENCE], kind="stable")[:MOST_FINDINGS].tolist()
            strong = [first, *(j for j in others if own[j, checks.EVIDENCE] > threshold)]
            cells = {name: own_cells[row] for name, own_cells in texts.items()}
            found.append(
                [_finding(self.fields[j], own[j].tolist(), cells) for j in strong if own[j, checks.EVIDENCE] > 0]
            )
        return found

    def _fit(self, rows: Rows, groups: Any, checks: Any) -> Array:
        views = rows.views
        if any(field.kind != "check" for own in views.fields.values() for field in own) or not views.fields:
            raise InputError("A LogDetector takes the views of a Dynamics encoder: use mv.fit on the log.")
        self.fields_, terms = views.fields, self._terms(views)
        terms = terms[~episodes(self._fuse(terms), groups)]
        self.usual_, self.spread_ = float(self._fuse(terms).mean()), float(max(self._fuse(terms).std(), 0.1))
        return self._fuse(terms)

    @property
    def scorer_(self) -> Scorer:  # type: ignore[override]
        return Scorer([_Strongest(self)])

    def _terms(self, views: Views) -> Array:
        return np.array([block[:, checks.EVIDENCE :: _WIDTH].max(1) for block in views.blocks.values()], float).T

    def _fuse(self, terms: Array) -> Array:
        return np.fmax.reduce(terms, axis=1)

    def _blame(self, terms: Array) -> tuple[Array, Array]:
        scores = (terms - self.usual_) / self.spread_
        return scores, self._fuse(scores) - np.fmin.reduce(scores, axis=1)

    def _feature_errors(self, views: Views, view: int) -> Array:
        block = views[views.names[view]]
        errors = np.full(block.shape, -np.inf)
        errors[:, checks.READING :: _WIDTH] = block[:, checks.EVIDENCE :: _WIDTH]
        return errors


class _Strongest(Check):
    def __init__(self, detector: LogDetector):
        self.detector = detector

    @property
    def shares(self) -> Mapping[str, float]:
        return {"strongest": 1}

    def evidence(self, rows: Rows, memory: Any) -> Evidence:
        terms = self.detector._terms(rows.views)
        scores, disagreement = self.detector._blame(terms)
        by_view = dict(zip(rows.views.names, scores.T, strict=True))
        return Evidence({"strongest": self.detector._fuse(terms)}, by_view, disagreement)

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        return self.detector._findings(rows.views, rows.records.columns)

    def feature_errors(self, rows: Rows, view: int) -> Array:
        return self.detector._feature_errors(rows.views, view)


def _by_column(views: Views) -> Array:
    return np.hstack(list(views.blocks.values())).reshape(len(views), -1, _WIDTH)


def _finding(field: Field, features: list[float], cells: Mapping[str, Any]) -> Finding:
    if field.values:
        cell = cells.get(field.name)
        return Finding(field.name, None if cell is None else str(cell), expected=field.values[0], kind="new")
    reading, low, high = features[: checks.HIGH + 1]
    return Finding(field.name, reading, low, high, words=checks.in_words(field.name, features))
