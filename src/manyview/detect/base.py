"""The detectors' common interface: validation, fusion, calibration and explanation."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import Calibrator, TooFewRowsWarning, check_calibration, check_rate, discoveries
from manyview.core.recalibration import check_recalibration
from manyview.core.seeds import generator
from manyview.core.splitter import group_codes, several_groups, without_copies
from manyview.core.stored import Added, drop_caches, shared_state
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.explanation import MOST_FINDINGS, Explanation, Finding
from manyview.detect.faults.accepted import AcceptedRows
from manyview.detect.faults.known import UNNAMED_FAULT, KnownFaults, normal_sample
from manyview.detect.normal_range import NormalRange
from manyview.errors import InputError
from manyview.estimator import MultiViewEstimator

# A position among more features than this tells a reader nothing.
_MOST_NAMELESS = 100


@shared_state(
    normal_ranges_=[NormalRange],
    calibrator_=(Calibrator, None),
    set_aside_=Added("int[_]", np.empty(0, int)),
    known_faults_=Added((KnownFaults, None), None),
    accepted_=Added((AcceptedRows, None), None),
)
class BaseDetector(MultiViewEstimator, ABC):
    """A subclass supplies `_fit`, `_terms` and `_feature_errors`.

    Terms are the numbers that a sample's score is made from. By default there is one per view: its error, or NaN.
    """

    false_alarm_rate: float
    calibration: str | None
    scaling: str
    fusion_: Any
    calibrator_: Calibrator | None
    set_aside_: Array
    known_faults_: KnownFaults | None
    accepted_: AcceptedRows | None

    @abstractmethod
    def _fit(self, views: Views, groups: Any) -> Array:
        """Learn, set `fusion_`, and return the terms of normal rows: unseen ones, unless calibration is off."""

    @abstractmethod
    def _terms(self, views: Views) -> Array:
        """Samples x terms, in double precision, for a chunk of rows."""

    @abstractmethod
    def _feature_errors(self, views: Views, view: int) -> Array:
        """Samples x features of one view, larger where a feature is more out of place, for a chunk of rows."""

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
        fitted, views = self._started(X)
        fitted.set_aside_ = fitted._gross_faults(views)
        if len(fitted.set_aside_):
            views, groups = _subset(views, groups, np.delete(np.arange(len(views)), fitted.set_aside_))
        return self._finished(fitted, views, groups, anomalies, anomaly_labels)

    def fit_vetted(
        self, X: Any, groups: Any = None, *, anomalies: Any = None, anomaly_labels: Any = None, accepted: Any = None
    ) -> Self:
        """As `fit`, for samples that are all known to be normal: none is set aside, however far out.

        `accepted` is a mask of samples that the user has vouched for. Those and their like are flagged less readily.
        """
        return self._finished(*self._started(X), groups, anomalies, anomaly_labels, accepted)

    def _gross_faults(self, views: Views) -> Array:
        """Return the positions of the training rows to set aside."""
        return np.empty(0, int)

    def _finished(
        self, fitted: Self, views: Views, groups: Any, anomalies: Any, labels: Any, accepted: Any = None
    ) -> Self:
        fitted._learn(views, groups)
        if accepted is not None and fitted.calibrator_ and accepted.any() and (~accepted).sum() > 1:
            shown, normal_scores = normal_sample(views[accepted]), fitted.calibrator_.scores
            scores, others = fitted._fuse(fitted._all_terms(shown)), normal_sample(views[~accepted])
            fitted.accepted_ = AcceptedRows(others, shown, scores, normal_scores, fitted._generator())
        if anomalies is not None:
            fitted._learn_faults(views, fitted._new_views(anomalies), labels)
        self.__dict__.update(vars(fitted))
        return self

    def fit_predict(self, X: Any, y: Any = None, groups: Any = None) -> Array:
        """Return -1 for the samples that stand apart from the rest of X, which need not be clean, and else +1.

        How many that is follows the evidence, and not `false_alarm_rate`. The detector is left fitted on the others.
        """
        from manyview.detect.faults.sifting import sift

        fitted, views = self._started(X)
        codes = None if groups is None else group_codes(groups, len(views))

        def learn(kept: Array) -> None:
            with warnings.catch_warnings(action="ignore", category=TooFewRowsWarning):
                fitted._learn(views[kept], None if codes is None else several_groups(codes[kept]))

        def judge(kept: Array) -> Array:
            learn(kept)
            return fitted._fuse(fitted._all_terms(views))

        _, flagged = sift(views, judge, fitted.evidence, fitted._generator())
        learn(~flagged)
        self.__dict__.update(vars(fitted))
        return np.where(flagged, -1, 1)

    def _started(self, X: Any) -> tuple[Self, Views]:
        """Return a copy to fit, so that a fit that fails leaves the earlier one whole, and the training views."""
        check_rate(self.false_alarm_rate)
        check_calibration(self.calibration)
        drop_caches(self)
        fitted = copy(self)
        fitted.set_aside_ = np.empty(0, int)
        return fitted, fitted._training_views(X)

    def _learn(self, views: Views, groups: Any) -> None:
        drop_caches(self)
        # A row's copy would vouch for it when it is held out, and the threshold would come out too low.
        if self.calibration is not None and (rows := without_copies(views)) is not None:
            views, groups = _subset(views, groups, rows)
        self._calibrate_on(views, self._fit(views, groups))

    def _learn_faults(self, views: Views, anomalies: Views, names: Any) -> None:
        names = np.full(len(anomalies), UNNAMED_FAULT) if names is None else np.asarray(names)
        if names.shape != (len(anomalies),):
            raise InputError(f"anomaly_labels must have one name for each of the {len(anomalies)} anomalies.")
        known, own_scores = KnownFaults(), self._calibrator
        scored = [(part, self._fuse(self._all_terms(part))) for part in (normal_sample(views), anomalies)]
        self.calibrator_ = Calibrator(known.fit_held_out(scored[0], scored[1], names, own_scores, self._generator()))
        self.known_faults_ = known

    def _generator(self) -> np.random.Generator:
        return generator(getattr(self, "random_state", 0))

    def evidence(self, scores: Array) -> Array:
        """Return anomaly scores as positive sizes, on a scale where a fault twice as gross gets about twice as much."""
        return np.maximum(scores, 0)

    def _scores(self, views: Views, terms: Array) -> tuple[Array, Array | None]:
        """Return the anomaly scores and, if faults are known, the one that each sample resembles."""
        scores = self.accepted_(views, self._fuse(terms)) if self.accepted_ else self._fuse(terms)
        return self.known_faults_(views, scores) if self.known_faults_ else (scores, None)

    def calibrate(self, X: Any, *, force: bool = False) -> Self:
        """Reset the threshold from normal samples that the detector was not fitted on.

        Too few samples or, without `force`, faults among them raise an InputError and leave the threshold as it was.
        """
        calibrator = Calibrator(self.anomaly_score(X))
        check_recalibration(calibrator, self.calibrator_, self.false_alarm_rate, force)
        self.calibrator_ = calibrator
        return self

    def anomaly_score(self, X: Any) -> Array:
        """Higher is more anomalous."""
        views = self._new_views(X)
        return self._scores(views, self._all_terms(views))[0]

    def p_values(self, X: Any) -> Array:
        """The share of normal samples that are at least as strange: about uniform on unseen normal data."""
        return self._calibrator.p_values(self.anomaly_score(X))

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
        return self._calibrator.threshold(self.false_alarm_rate)

    @property
    def offset_(self) -> float:
        return -self.threshold_

    def explain(self, X: Any, n_features: int = 3, *, texts: Mapping[str, Array] | None = None) -> Explanation:
        """For each sample: which view is at fault, whether the views disagree, and which cells stand out.

        `texts` are original cells by column name, from which a category that training lacked is quoted.
        With `n_features=0` there are no top features and no findings, and it costs no more than scoring.
        """
        return self._explained(self._new_views(X), n_features, np.inf if n_features else -1, texts or {})

    def verdicts(self, X: Any, *, texts: Mapping[str, Array] | None = None) -> Explanation:
        """As `explain`, but with no top features, and with findings for the flagged samples alone."""
        return self._explained(self._new_views(X), 0, self.false_alarm_rate, texts or {})

    def _explained(self, views: Views, n_features: int, rate: float, texts: Mapping[str, Array]) -> Explanation:
        """Samples whose p-value is at most `rate` get findings."""
        terms = self._all_terms(views)
        scores, resembles = self._scores(views, terms)
        view_scores, disagreement = self._blame(terms)
        top = np.where(np.isnan(view_scores), -np.inf, view_scores).argmax(1)
        p_values = self.calibrator_.p_values(scores) if self.calibrator_ else np.full(len(views), np.nan)
        findings: list[Sequence[Finding]] = [()] * len(views)
        wanted = np.flatnonzero(np.nan_to_num(p_values, nan=1) <= rate)
        for rows in (wanted[chunk] for chunk in ops.row_chunks(len(wanted), max(views.dense_width, 2**11))):
            own = self._findings(
                views[rows], terms[rows], top[rows], {name: cells[rows] for name, cells in texts.items()}
            )
            for row, found in zip(rows, own, strict=True):
                findings[row] = found
        names, features = np.array(views.names, object), self._top_features(views, top, n_features)
        return Explanation(
            views.names, scores, p_values, view_scores, disagreement, names[top], *features, findings, resembles
        )

    def _findings(self, views: Views, terms: Array, top: Array, texts: Mapping[str, Array]) -> list[list[Finding]]:
        """Per row, the top features that are outside their normal range, or else the top view."""
        findings = [[Finding(views.names[view], kind="view")] for view in top]
        shapes = self.schema_.shapes
        is_readable = [
            name in self.schema_.columns or (len(shape) == 1 and shape[0] <= _MOST_NAMELESS)
            for name, shape in shapes.items()
        ]
        rows = np.flatnonzero(np.array(is_readable)[top])
        names, values, low, high = self._top_features(views[rows], top[rows], MOST_FINDINGS)
        outside = (values < low) | (values > high)
        for i in np.flatnonzero(outside.any(1)):
            cells = (part[i, outside[i]].tolist() for part in (names, values, low, high))
            findings[rows[i]] = [Finding(*cell) for cell in zip(*cells, strict=True)]
        return findings

    @property
    def _calibrator(self) -> Calibrator:
        self._check_fitted()
        if self.calibrator_ is None:
            raise NotCalibratedError("This detector was fitted with calibration=None: it gives scores, but no alarms.")
        return self.calibrator_

    def _calibrate_on(self, views: Views, normal_terms: Array) -> None:
        self.normal_ranges_ = [NormalRange(block) for block in views.blocks.values()]
        self.calibrator_ = self.known_faults_ = self.accepted_ = None
        self.set_aside_ = getattr(self, "set_aside_", np.empty(0, int))
        if self.calibration is not None:
            self.calibrator_ = Calibrator(self._fuse(normal_terms))
            self.calibrator_.warn_if_too_few(self.false_alarm_rate)

    def _fuse(self, terms: Array) -> Array:
        return self.fusion_(terms)

    def _blame(self, terms: Array) -> tuple[Array, Array]:
        """Each view's score and the views' disagreement: here, how far the worst view is above the others."""
        scores = self.fusion_.standardise(terms)
        return scores, np.fmax.reduce(scores, axis=1) - np.nansum(scores, axis=1) / (scores == scores).sum(1).clip(1)

    def _chunks(self, views: Views) -> Iterator[slice]:
        return ops.row_chunks(*views.shape)

    def _all_terms(self, views: Views) -> Array:
        chunks = list(self._chunks(views))
        return self._terms(views) if len(chunks) == 1 else np.concatenate([self._terms(views[c]) for c in chunks])

    def _top_features(self, views: Views, top: Array, count: int) -> tuple[Array, Array, Array, Array]:
        names = np.full((len(views), count), "", object)
        values, low, high = np.full((3, len(views), count), np.nan)
        for view in np.unique(top) if count else []:
            name, blamed, normal = views.names[view], np.flatnonzero(top == view), self.normal_ranges_[view]
            feature_names = np.array(self.schema_.feature_names(name), object)
            for chunk in ops.row_chunks(len(blamed), views.shape[1]):
                rows = blamed[chunk]
                part = views[rows]
                cells = ops.dense(ops.flat(part[name]))
                errors = np.where(np.isnan(cells), -np.inf, self._feature_errors(part, view))
                worst = _largest_first(errors, count)
                place = np.s_[rows, : worst.shape[1]]
                values[place] = np.take_along_axis(cells, worst, axis=1)
                values[place] = np.where(np.isneginf(np.take_along_axis(errors, worst, axis=1)), np.nan, values[place])
                names[place] = np.where(np.isnan(values[place]), "", feature_names[worst])
                low[place], high[place] = normal.low[worst], normal.high[worst]
        return names, values, low, high


class NotCalibratedError(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr(detector, "offset_")` answers."""


def _largest_first(errors: Array, count: int) -> Array:
    count = min(count, errors.shape[1])
    largest = np.argpartition(-errors, count - 1, axis=1)[:, :count]
    return np.take_along_axis(largest, np.argsort(-np.take_along_axis(errors, largest, axis=1), axis=1), axis=1)


def _subset(views: Views, groups: Any, rows: Array) -> tuple[Views, Array | None]:
    return views[rows], None if groups is None else group_codes(groups, len(views))[rows]
