"""Checks of views that give a score by themselves: one that is ready made, and how common a text's wording is."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

from manyview.core import blocks as ops
from manyview.core.rows import Rows
from manyview.core.stored import shared_state, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.explanation import Finding
from manyview.detect.tables.normal_scale import NormalScale
from manyview.extract.base import Memory

_LEAST_LIKENESS = 1e-4


@shared_state(view=str, share=float, scale=NormalScale)
class _OneViewCheck(Check):
    """Blames one view where its score is high. A low one is never odd, and no other view explains a high one away."""

    kind: str

    def __init__(self, view: str, share: float):
        self.view, self.share = view, share

    @property
    def shares(self) -> Mapping[str, float]:
        return {self.kind: self.share}

    def fit(self, rows: Rows, split: Split) -> Evidence:
        self.scale = NormalScale(scores := self._learn(rows.views)[split.held_out])
        return self._evidence(scores)

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        return self._evidence(self._scores(rows.views))

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        return [[Finding(self.view, kind="view")] if deviate > 1 else [] for deviate in evidence.strengths[self.kind]]

    def view_contributions(self, names: list[str]) -> Mapping[str, float]:
        return {self.view: self.share}

    def _evidence(self, scores: Array) -> Evidence:
        deviates = self.scale(scores)
        return Evidence({self.kind: deviates}, {self.view: deviates})

    def _learn(self, views: Views) -> Array:
        """Return the training rows' scores, as if they were unseen."""
        return self._scores(views)

    @abstractmethod
    def _scores(self, views: Views) -> Array:
        """Higher is stranger, and NaN is a missing view."""


@stored("detect.score-check")
class ScoreCheck(_OneViewCheck):
    """For a view that is a score already. Its encoder has held the training rows out."""

    kind = "ready-made score"

    def _scores(self, views: Views) -> Array:
        return ops.dense(views[self.view])[:, 0].astype(float)


@stored("detect.wording-check", mean_text="float[_]")
class WordingCheck(_OneViewCheck):
    """How little a text shares with the mean training text.

    To a kernel most texts are new, and one in another language is hardly more so.
    """

    kind = "wording"

    def _learn(self, views: Views) -> Array:
        present = ops.present_rows(views[self.view])
        others = max(present.sum() - 1, 1)
        self.mean_text = (views[self.view][present].sum(0) / others).astype(np.float32)
        # A training text is part of the mean one, and must not vouch for itself.
        return self._scores(views, own_share=1 / others)

    def _scores(self, views: Views, own_share: float = 0) -> Array:
        likeness = np.maximum((views[self.view] @ self.mean_text).astype(float) - own_share, 0)
        return np.where(ops.present_rows(views[self.view]), -np.log(likeness + _LEAST_LIKENESS), np.nan)
