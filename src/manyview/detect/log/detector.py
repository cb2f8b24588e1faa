"""LogDetector: a row's score is its strongest evidence, over all columns and checks."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from manyview.core.fields import Field
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.base import BaseDetector
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.log.episodes import episodes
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

    def _findings(self, views: Views, terms: Array, top: Array, texts: Mapping[str, Array]) -> list[list[Finding]]:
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

    def _fit(self, views: Views, groups: Any) -> Array:
        if any(field.kind != "check" for own in views.fields.values() for field in own) or not views.fields:
            raise InputError("A LogDetector takes the views of a Dynamics encoder: use mv.fit on the log.")
        self.fields_, terms = views.fields, self._terms(views)
        terms = terms[~episodes(self._fuse(terms), groups)]
        self.usual_, self.spread_ = float(self._fuse(terms).mean()), float(max(self._fuse(terms).std(), 0.1))
        return terms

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

    def _top_features(self, views: Views, top: Array, count: int) -> tuple[Array, Array, Array, Array]:
        """The columns with most evidence in any view, with the bands that their readings were expected in."""
        names, found = np.full((len(views), count), "", object), np.full((3, len(views), count), np.nan)
        if count:
            columns = _by_column(views)
            worst = np.argsort(-columns[:, :, checks.EVIDENCE], kind="stable")[:, :count]
            picked, shown = np.take_along_axis(columns, worst[:, :, None], axis=1), np.s_[..., : worst.shape[1]]
            names[shown] = np.array([field.name for field in self.fields], object)[worst]
            found[shown] = np.moveaxis(picked[:, :, [checks.READING, checks.LOW, checks.HIGH]], 2, 0)
            names[np.isnan(found).any(0)] = ""
        return names, found[0], found[1], found[2]


def _by_column(views: Views) -> Array:
    return np.hstack(list(views.blocks.values())).reshape(len(views), -1, _WIDTH)


def _finding(field: Field, features: list[float], cells: Mapping[str, Any]) -> Finding:
    if field.values:
        cell = cells.get(field.name)
        return Finding(field.name, None if cell is None else str(cell), expected=field.values[0], kind="new")
    reading, low, high = features[: checks.HIGH + 1]
    return Finding(field.name, reading, low, high, words=checks.in_words(field.name, features))
