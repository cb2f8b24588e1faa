"""The default detector: a scorer and an alarm. Kinds of input differ only in the scorer's checks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import MOST_HELD_OUT
from manyview.core.rows import Rows
from manyview.core.splitter import held_out_stretches, spread_over
from manyview.core.stored import Fitted, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect import METHOD_VERSION
from manyview.detect.base import BaseDetector
from manyview.detect.check import Check, Split
from manyview.detect.faults.cells import TellingCells
from manyview.detect.faults.fences import find_gross_faults
from manyview.detect.faults.known import KnownFaults
from manyview.detect.given import Given, kept_sample, rows_of
from manyview.detect.scorer import Scorer
from manyview.detect.tables import table_checks

_WIDEST_CHECKED = 100


@stored(
    "detect.detector",
    method_=(int, None),
    given_=(Given, None),
    scorer_=Fitted(Scorer),
    known_faults_=Fitted((KnownFaults, None)),
    accepted_=Fitted((TellingCells, None)),
)
class PlainDetector(BaseDetector):
    """All that `Detector` does, which explains the parameters, but with no need of scikit-learn.

    `method_` is the version of the method that fitted it, or None if its checks must be read as they are.
    `given_` is what it can be fitted on again. It is None in a `Model`, which keeps that itself.
    """

    takes_category_codes = True
    method_: int | None
    given_: Given | None

    def __init__(
        self,
        false_alarm_rate: float = 0.05,
        *,
        n_landmarks: int = 1024,
        views: Mapping[str, Any] | None = None,
        scaling: str = "auto",
        calibration: str | None = "auto",
        checks: Sequence[Check] = (),
        random_state: Any = None,
    ):
        self.false_alarm_rate = false_alarm_rate
        self.n_landmarks = n_landmarks
        self.views = views
        self.scaling = scaling
        self.calibration = calibration
        self.checks = checks
        self.random_state = random_state

    @property
    def view_contributions_(self) -> dict[str, float]:
        weights = Counter[str]()
        for check in self.scorer_.checks:
            weights.update(check.view_contributions(self.view_names_))
        total, names = weights.total(), sorted(self.view_names_, key=lambda name: -weights[name])
        return {name: weights[name] / total if total else 1 / len(names) for name in names}

    @property
    def geometries_(self) -> dict[str, list[str]]:
        found = {
            name: ways for check in self.scorer_.checks for name, ways in check.geometries(self.view_names_).items()
        }
        return {name: found.get(name, []) for name in self.view_names_}

    @property
    def found_views_(self) -> list[list[str]]:
        from manyview.detect.tables.links import Links

        self._check_fitted()
        links = self.given_ and Links.of(rows_of(self.given_.normal).views)
        return links.groups() if links else []

    @property
    def is_outdated(self) -> bool:
        """Whether it comes from a file of an older method, and so lacks its scorer."""
        return hasattr(self, "method_") and not hasattr(self, "scorer_")

    def refitted(self) -> Self:
        """Return a detector that today's method has fitted on what this one was given."""
        assert self.given_
        normal, faults = rows_of(self.given_.normal), self.given_.faults and rows_of(self.given_.faults)
        new = self.unfitted().fit_vetted(
            normal, normal.records.groups, anomalies=faults, anomaly_labels=faults and faults.records.labels
        )
        if self.given_.calibration:
            new.calibrate(rows_of(self.given_.calibration), force=True)
        for name in ("given_", "set_aside_", "table_views_", "frame_columns_", "n_features_in_"):
            setattr(new, name, getattr(self, name))
        return new

    def calibrate(self, X: Any, *, force: bool = False) -> Self:
        super().calibrate(rows := self._new_rows(X), force=force)
        if self.given_:
            self.given_ = replace(self.given_, calibration=kept_sample(rows))
        return self

    def default_checks(self, rows: Rows) -> list[Check]:
        """Return the unfitted checks for rows that stand alone, as those of a table do."""
        return table_checks(rows.views, self.n_landmarks, self.scaling)

    def magnitudes(self, scores: Array) -> Array:
        """Return anomaly scores as positive sizes. Far out, a score is ten times the logarithm of its evidence."""
        return np.exp(np.minimum(scores / 10, 500))

    def _gross_faults(self, views: Views) -> Array:
        """Looks in the numbers of narrow views. Among the many features of a descriptor, some are always far out."""
        numbers = [
            block[:, [one.start for one in views.fields[name] if one.kind == "number"]]
            if name in views.fields
            else block
            for name, block in views.blocks.items()
            if self.scaling == "auto" and block.ndim == 2 and block.shape[1] <= _WIDEST_CHECKED
        ]
        if not numbers:
            return np.empty(0, int)
        return find_gross_faults(np.hstack(list(map(ops.dense, numbers)), dtype=float)).rows

    def _keep(self, rows: Rows, groups: Any, faults: Rows | None = None, labels: Any = None) -> None:
        self.given_ = Given(kept_sample(rows, groups), kept_sample(faults, labels=labels) if faults else None)

    def _fit(self, rows: Rows, groups: Array | None, checks: Sequence[Check] | None) -> Array:
        scorer = Scorer(deepcopy([*(checks or [*self.default_checks(rows), *_cell_checks(rows)]), *self.checks]))
        rng, n = self._generator(), len(rows)
        held_out = spread_over(n, n if scorer.remembers else max(MOST_HELD_OUT, 5 * self.n_landmarks), rng)
        self.scorer_, self.method_, self.given_ = scorer, METHOD_VERSION, None
        judgement = scorer.fit(rows, Split(held_out, held_out_stretches(rows.views, groups), groups, rng))
        return judgement.scores[judgement.has_opinion]


def _cell_checks(rows: Rows) -> list[Check]:
    if not rows.records.kinds:
        return []
    from manyview.detect.cells.check import CellCheck  # Arrays are scored without loading Arrow.

    return [CellCheck()]
