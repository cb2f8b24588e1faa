"""What every detector offers: a fit, scores, alarms and explanations."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from inspect import signature
from typing import Any, Self

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import (
    MOST_HELD_OUT,
    Calibrator,
    TooFewRowsWarning,
    check_calibration,
    check_rate,
    discoveries,
)
from manyview.core.recalibration import check_recalibration
from manyview.core.rows import Rows
from manyview.core.seeds import generator
from manyview.core.splitter import group_codes, several_groups, without_copies
from manyview.core.stored import drop_caches, shared_state
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.alarm import Alarm
from manyview.detect.check import Check
from manyview.detect.explanation import Explanation, Finding
from manyview.detect.faults.accepted import AcceptedRows
from manyview.detect.faults.cells import TellingCells
from manyview.detect.faults.known import UNNAMED_FAULT, KnownFaults, normal_sample
from manyview.detect.images.places import located
from manyview.detect.normal_range import NormalRange
from manyview.detect.scorer import Judgement, Scorer
from manyview.detect.top_features import top_features
from manyview.errors import InputError
from manyview.estimator import MultiViewEstimator
from manyview.extract.base import Memory


class NotCalibratedError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr(detector, "offset_")` answers."""


@shared_state(
    normal_ranges_=[NormalRange],
    alarm_=Alarm,
    set_aside_="int[_]",
    known_faults_=(KnownFaults, None),
    accepted_=(TellingCells, None),
)
class BaseDetector(MultiViewEstimator, ABC):
    """Its `scorer_` gives the scores, and its `alarm_` the flags. A subclass supplies `_fit`."""

    calibration: str | None
    scaling: str
    scorer_: Scorer
    alarm_: Alarm
    set_aside_: Array
    known_faults_: KnownFaults | None
    accepted_: AcceptedRows | None

    @abstractmethod
    def _fit(self, rows: Rows, groups: Array | None, checks: Sequence[Check] | None) -> Array:
        """Learn, and return the scores of normal rows: unseen ones, unless calibration is off."""

    @property
    def false_alarm_rate(self) -> float:
        """The share of normal samples to flag. Setting it moves a fitted detector's threshold."""
        return vars(self)["false_alarm_rate"]

    @false_alarm_rate.setter
    def false_alarm_rate(self, rate: float) -> None:
        vars(self)["false_alarm_rate"] = rate
        if hasattr(self, "alarm_"):
            self.alarm_ = self.alarm_.at_rate(rate)

    def fit(
        self, X: Any, y: Any = None, groups: Any = None, *, anomalies: Any = None, anomaly_labels: Any = None
    ) -> Self:
        """Learn from normal samples, and return the detector.

        Args:
            X: The normal samples.
            y: Not used. Several values give a warning, since all of X counts as normal.
            groups: A value per sample. Those of one group are held out together for calibration.
            anomalies: Samples that are known to be faulty, in the form of X. They sharpen the score toward their kind.
            anomaly_labels: A name per sample of `anomalies`, for `explain().resembles`.
        """
        if y is not None and len(np.unique(np.asarray(y).astype(str))) > 1:
            warnings.warn(
                "y has several values, but a detector takes all of X as normal: fit on the normal rows alone and pass "
                "the others as anomalies=, or call fit_predict to find them.",
                stacklevel=2,
            )
        fitted, rows = self._started(X)
        fitted.set_aside_ = fitted._gross_faults(rows.views)
        if len(fitted.set_aside_):
            rows, groups = _subset(rows, groups, np.delete(np.arange(len(rows)), fitted.set_aside_))
        faults = None if anomalies is None else fitted._new_rows(anomalies)
        fitted._learn(rows, groups)
        fitted._learn_faults(rows, faults, anomaly_labels)
        fitted._keep(rows, groups, faults, anomaly_labels)
        return self._become(fitted)

    def fit_vetted(
        self,
        X: Any,
        groups: Any = None,
        *,
        anomalies: Any = None,
        anomaly_labels: Any = None,
        checks: Sequence[Check] | None = None,
        alarm: Alarm | None = None,
        keep: bool = False,
    ) -> Self:
        """As `fit`, for samples that are all known to be normal: none is set aside, however far out.

        A model's source gives the `checks` that suit its kind of input, and an `alarm` with its rule for events.
        With `keep`, the detector keeps a sample of X to be fitted on again, which a model otherwise does for it.
        """
        fitted, rows = self._started(X)
        taught = fitted._learn_with_accepted(rows, groups, checks, alarm)
        fitted._learn_faults(taught, None if anomalies is None else fitted._new_rows(anomalies), anomaly_labels)
        if keep:
            fitted._keep(rows, groups)
        return self._become(fitted)

    def fit_predict(self, X: Any, y: Any = None, groups: Any = None) -> Array:
        """Return -1 for the samples that stand apart from the rest of X, which need not be clean, and else +1.

        How many that is follows the evidence, and not `false_alarm_rate`. The detector is left fitted on the others.
        """
        from manyview.detect.dirty.odd_rows import odd_rows, without_cell_checks

        fitted, rows = self._started(X)
        codes = None if groups is None else group_codes(groups, len(rows))

        plain = without_cell_checks(rows)

        def learn(some: Rows, kept: Array) -> None:
            with warnings.catch_warnings(action="ignore", category=TooFewRowsWarning):
                fitted._learn(some[kept], None if codes is None else several_groups(codes[kept]))

        flagged = odd_rows(plain, fitted, lambda places: learn(plain, places), fitted._generator()).flagged
        if rows.records.kinds:
            from manyview.detect.cells.dirty import wrong_cells  # Arrays are scanned without loading Arrow.

            flagged |= wrong_cells(rows, fitted._generator()).surprises() > 0
        learn(rows, ~flagged)
        fitted._keep(rows[~flagged], None if codes is None else several_groups(codes[~flagged]))
        self._become(fitted)
        return np.where(flagged, -1, 1)

    def unfitted(self) -> Self:
        """Return a new detector with this one's settings."""
        return type(self)(**{name: getattr(self, name) for name in signature(type(self)).parameters})

    def magnitudes(self, scores: Array) -> Array:
        """Return anomaly scores as positive sizes, on a scale where a fault twice as gross gets about twice as much."""
        return np.maximum(scores, 0)

    def calibrate(self, X: Any, *, force: bool = False) -> Self:
        """Reset the threshold from normal samples that the detector was not fitted on.

        Too few samples or, without `force`, faults among them raise an InputError and leave the threshold as it was.
        """
        calibrator = Calibrator(self.anomaly_score(X))
        check_recalibration(calibrator, self.alarm_.calibrator, self.alarm_.rate, force)
        self.alarm_ = replace(self.alarm_, calibrator=calibrator)
        return self

    def anomaly_score(self, X: Any) -> Array:
        """Higher is more anomalous."""
        return self.judge(self._new_rows(X), {}).scores

    def p_values(self, X: Any) -> Array:
        """The share of normal samples that are at least as strange: about uniform on unseen normal data."""
        return self._calibrated_alarm.p_values(self.anomaly_score(X))

    def predict(self, X: Any) -> Array:
        """-1 where the p-value is at most `false_alarm_rate`, else +1."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def discoveries(self, X: Any, false_discovery_rate: float = 0.1) -> Array:
        """A mask of anomalies in this batch, of which at most about `false_discovery_rate` are expected to be false."""
        return discoveries(self.p_values(X), false_discovery_rate)

    def score_samples(self, X: Any) -> Array:
        """Higher is more normal, as in scikit-learn."""
        return -self.anomaly_score(X)

    def decision_function(self, X: Any) -> Array:
        """Negative for anomalies."""
        return self.score_samples(X) - self.offset_

    @property
    def threshold_(self) -> float:
        """Anomaly scores above this are flagged. It follows `false_alarm_rate` with no new fit."""
        return self._calibrated_alarm.threshold

    @property
    def offset_(self) -> float:
        return -self.threshold_

    def explain(self, X: Any, n_features: int = 3) -> Explanation:
        """For each sample: which view is at fault, whether the views disagree, and which cells stand out.

        With `n_features=0` there are no top features and no findings, and it costs no more than scoring.
        """
        rows = self._new_rows(X)
        return self.explained(rows, self.judge(rows, {}), np.full(len(rows), n_features > 0), n_features)

    def verdicts(self, X: Any) -> Explanation:
        """As `explain`, but with no top features, and with findings for the flagged samples alone."""
        rows = self._new_rows(X)
        judgement = self.judge(rows, {})
        return self.explained(rows, judgement, self.alarm_.flags(judgement.scores))

    def judge(self, rows: Rows, memory: Memory) -> Judgement:
        """Return the scorer's judgement of rows that have the fitted views, with the user's feedback applied."""
        judgement = self.scorer_.judge(rows, memory)
        if self.accepted_:
            judgement.scores = self.accepted_(rows.views, judgement.scores)
        if self.known_faults_:
            judgement.scores, judgement.resembles = self.known_faults_(rows.views, judgement.scores)
        return judgement

    def explained(self, rows: Rows, judgement: Judgement, wanted: Array, n_features: int = 0) -> Explanation:
        """Return the explanation of judged rows, with findings for those of the mask `wanted`."""
        names = rows.views.names
        view_scores = judgement.view_scores(names)
        top = np.where(np.isnan(view_scores), -np.inf, view_scores).argmax(1)
        findings: list[Sequence[Finding]] = [()] * len(rows)
        told = np.flatnonzero(wanted | judgement.noted)
        for places in (told[chunk] for chunk in ops.row_chunks(len(told), max(rows.views.dense_width, 2**11))):
            found = self.scorer_.findings(rows[places], judgement[places], wanted[places])
            for row, own in zip(places.tolist(), found, strict=True):
                told_of_row = own or ([Finding(names[top[row]], kind="view")] if wanted[row] else ())
                findings[row] = located(told_of_row, rows.views, row) if rows.views.details else told_of_row
        return Explanation(
            names,
            judgement.scores,
            self.alarm_.p_values(judgement.scores),
            view_scores,
            judgement.disagreement(view_scores),
            np.array(names, object)[top],
            *top_features(rows, top, n_features, self.scorer_.feature_errors, self.schema_, self.normal_ranges_),
            findings,
            judgement.resembles,
        )

    def _started(self, X: Any) -> tuple[Self, Rows]:
        """Return a copy to fit, so that a fit that fails leaves the earlier one whole, and the training rows."""
        check_rate(self.false_alarm_rate)
        check_calibration(self.calibration)
        drop_caches(self)
        fitted = copy(self)
        fitted.set_aside_ = np.empty(0, int)
        return fitted, fitted._training_rows(X)

    def _become(self, fitted: Self) -> Self:
        vars(self).update(vars(fitted))
        return self

    def _gross_faults(self, views: Views) -> Array:
        """Return the positions of the training rows to set aside."""
        return np.empty(0, int)

    def _keep(self, rows: Rows, groups: Any, faults: Rows | None = None, labels: Any = None) -> None:
        """Keep what it takes to fit again without the user's data, if a later version may have to."""

    def _learn(
        self, rows: Rows, groups: Any, checks: Sequence[Check] | None = None, alarm: Alarm | None = None
    ) -> None:
        drop_caches(self)
        in_order = any(check.remembers for check in checks or ())
        # A row's copy would vouch for it when it is held out, and the threshold would come out too low.
        if self.calibration is not None and not in_order and (kept := without_copies(rows.views)) is not None:
            rows, groups = _subset(rows, groups, kept)
        scores = self._fit(rows, groups, checks)
        self._calibrate_on(rows.views, scores, alarm)
        if in_order and self.alarm_.by_cause:
            self.alarm_ = self.alarm_.settled(scores, rows.records.groups)
        elif self.alarm_.budget and self.alarm_.calibrator:
            self.alarm_ = self.alarm_.settled_on_draws()

    def _calibrate_on(self, views: Views, normal_scores: Array, alarm: Alarm | None = None) -> None:
        self.normal_ranges_ = [NormalRange(block) for block in views.blocks.values()]
        self.known_faults_ = self.accepted_ = None
        self.alarm_ = replace(alarm or Alarm(), rate=self.false_alarm_rate)
        if self.calibration is not None:
            self.alarm_.calibrator = Calibrator(normal_scores)
            self.alarm_.calibrator.warn_if_too_few(self.false_alarm_rate)

    def _learn_with_accepted(
        self, rows: Rows, groups: Any, checks: Sequence[Check] | None, alarm: Alarm | None
    ) -> Rows:
        """Fit without the rows that the user has accepted, to see which of them to fit on. Return the rows used."""
        # A log's checks make a regime of its accepted rows themselves.
        is_accepted = None if any(check.remembers for check in checks or ()) else rows.records.accepted
        if is_accepted is None or self.calibration is None or not is_accepted.any() or (~is_accepted).sum() < 2:
            self._learn(rows, groups, checks, alarm)
            return rows

        def learn(kept: Array) -> Calibrator:
            own_rows, own_groups = _subset(rows, groups, kept)
            self._learn(own_rows, several_groups(own_groups), checks, alarm)
            assert self.alarm_.calibrator
            return self.alarm_.calibrator

        def scored(some: Rows) -> tuple[Views, Array]:
            return some.views, self.scorer_.judge(some, {}).scores

        accepted, used, shown = AcceptedRows(), ~is_accepted, rows[is_accepted]
        with warnings.catch_warnings(action="ignore", category=TooFewRowsWarning):
            calibrator = learn(used)
        normal = scored(normal_sample(rows[used]))
        used[is_accepted] = accepted.choose(normal, scored(shown), calibrator, self.false_alarm_rate)
        calibrator = learn(used) if used[is_accepted].any() else calibrator
        accepted.allow(scored(shown)[1], calibrator)
        self.accepted_ = accepted
        return rows[used]

    def _learn_faults(self, rows: Rows, faults: Rows | None, names: Any) -> None:
        if faults is None:
            return
        names = np.full(len(faults), UNNAMED_FAULT) if names is None else np.asarray(names)
        if names.shape != (len(faults),):
            raise InputError(f"anomaly_labels must have one name for each of the {len(faults)} anomalies.")
        known, own_scores = KnownFaults(), self._calibrated_alarm.calibrator
        assert own_scores
        shown = rows[: 4 * MOST_HELD_OUT] if self.scorer_.remembers else normal_sample(rows)
        normal, faulty = ((part.views, self.scorer_.judge(part, {}).scores) for part in (shown, faults))
        held_out = known.fit_held_out(normal, faulty, names, own_scores, self._generator())
        self.alarm_ = self.alarm_.recalibrated(held_out)
        self.known_faults_ = known

    def _generator(self) -> np.random.Generator:
        return generator(getattr(self, "random_state", 0))

    @property
    def _calibrated_alarm(self) -> Alarm:
        self._check_fitted()
        if self.alarm_.calibrator is None:
            raise NotCalibratedError("This detector was fitted with calibration=None: it gives scores, but no alarms.")
        return self.alarm_


def _subset(rows: Rows, groups: Any, kept: Array) -> tuple[Rows, Array | None]:
    return rows[kept], None if groups is None else group_codes(groups, len(rows))[kept]
