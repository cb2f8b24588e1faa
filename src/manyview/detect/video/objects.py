"""Judge a frame by the objects that move in it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.special import ndtri

from manyview.core.calibration import TooFewRowsWarning
from manyview.core.heat import Box
from manyview.core.rows import Rows
from manyview.core.splitter import held_out_folds, in_time_order
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.base import BaseDetector
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.detector import PlainDetector
from manyview.detect.explanation import Finding
from manyview.detect.video.footage import Footage
from manyview.detect.video.pooling import Pooling
from manyview.errors import InputError
from manyview.extract.base import Memory
from manyview.extract.video.encoder import MOMENT

# A passer-by stays in view for seconds, and must not be on both sides of the fit.
STRETCH_SECONDS = 10
_MARGIN = 3
# Beside a frame's strangest object, another is named where it scores above this share of normal frames.
_NAMED = 0.95


@dataclass
class ScoredObjects:
    """Per object: its `scores`, the view that they blame, the detector's `view_scores` and the `weighed` measures."""

    scores: Array
    blamed: Array
    view_scores: Array
    weighed: Array


@stored("video.moving-objects", detector=BaseDetector, pooling=Pooling, least_named=float)
class MovingObjects(Check):
    """A `detector` scores each object, and `pooling` makes the frames' scores of those.

    It has no opinion of a frame in which nothing moves, so on a quiet camera such frames do not make every passer-by
    an alarm. Nor has it any while the camera has a fault, when the objects that are found are not real.
    """

    def __init__(self, detector: BaseDetector):
        self.detector, self.pooling, self.least_named = detector, Pooling.plain(), 0.0

    @property
    def shares(self) -> Mapping[str, float]:
        return {"objects": 1.0}

    def fit(self, rows: Rows, split: Split) -> Evidence:
        """The rows are one frame per moment. A network is trained only once, and so holds out only one part."""
        footage = Footage(list(rows.views.details[MOMENT]))
        folds = self._folds(footage, split.groups)
        measures, unseen = self._fit_held_out(footage, folds), np.any(folds, axis=0)
        held_out = Footage(list(compress(footage.sights, unseen)))
        if np.isnan(Pooling.plain().by_moment(held_out, measures[:, 0])).all():
            raise InputError("Nothing in the training videos moves for more than an instant: give a longer recording.")
        self.pooling, scores = Pooling.fit(held_out, measures), np.full(len(rows), np.nan)
        scores[unseen] = self.pooling.by_moment(held_out, self.pooling.weighed(measures).max(1))
        ranked = np.argsort(scores)[: np.count_nonzero(scores == scores)]
        period = float(np.median(np.abs(np.diff([sight.moment.times[0] for sight in footage.sights]))))
        scores[ranked] = widened(scores[ranked], len(ranked) * period)
        if len(folds) == 1:
            # The one part that was held out may be a calm one. New frames will score no lower than trained-on ones.
            trained_on = Footage(list(compress(footage.sights, ~unseen)))
            floor = self.pooling.by_moment(trained_on, self.score_objects(trained_on).scores)
            if len(floor := floor[floor == floor]):
                scores[ranked] = np.maximum(scores[ranked], np.quantile(floor, _levels(len(ranked))))
        self.least_named = float(np.quantile(scores[ranked], _NAMED))
        return Evidence({"objects": scores[split.held_out]})

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        footage = Footage.of(rows.views)
        objects, names = self.score_objects(footage), self.detector.view_names_
        deciding = footage.deciding_objects(objects.scores, self.pooling.reach)[footage.at]
        deciding[footage.faults() != ""] = -1
        # A sign can decide where the detector sees nothing, so the view that is blamed is raised to the top.
        highest = np.nextafter(np.fmax.reduce(objects.view_scores, axis=1), np.inf)
        by_view = np.where(objects.blamed[:, None] == names, highest[:, None], objects.view_scores)
        of_frames = np.vstack([np.column_stack([objects.scores, by_view]), np.full(1 + len(names), np.nan)])[deciding].T
        found = np.fromiter(self.describe(footage, objects, deciding), object)
        return Evidence(
            {"objects": of_frames[0]}, dict(zip(names, of_frames[1:], strict=True)), details={"found": found}
        )

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        return list(evidence.details["found"])

    def refit(self) -> None:
        """Fit a detector of an older method again, on the objects that it keeps. Its scores keep their usual range."""
        assert isinstance(self.detector, PlainDetector)
        old, self.detector = self.detector, self.detector.refitted()
        if (before := old.alarm_.calibrator) and (after := self.detector.alarm_.calibrator):
            (middle, high), (new_middle, new_high) = (np.quantile(own.scores, [0.5, 0.95]) for own in (before, after))
            stretch = (new_high - new_middle) / (high - middle)
            centres, spreads = self.pooling.centres.copy(), self.pooling.spreads.copy()
            centres[0], spreads[0] = new_middle + (centres[0] - middle) * stretch, spreads[0] * stretch
            self.pooling = replace(self.pooling, centres=centres, spreads=spreads)

    def score_objects(self, footage: Footage) -> ScoredObjects:
        objects, signs, names = footage.objects(), footage.signs(), self.detector.view_names_
        scores, view_scores = np.empty(0), np.empty((0, len(names)))
        if len(objects):
            judgement = self.detector.judge(Rows.of(objects), {})
            scores, view_scores = judgement.scores, judgement.view_scores(names)
        weighed = self.pooling.weighed(np.column_stack([scores, *signs.values()]))
        worst = np.array(names, object)[np.nan_to_num(view_scores, nan=-np.inf).argmax(1)]
        strongest = np.array(["", *signs], object)[weighed.argmax(1)]
        return ScoredObjects(weighed.max(1), np.where(strongest == "", worst, strongest), view_scores, weighed)

    def describe(self, footage: Footage, objects: ScoredObjects, deciding: Array) -> list[list[Finding]]:
        """Return each frame's findings: its strangest objects, of which the first has the deciding object's words."""
        found = []
        for at, chosen in zip(footage.at, deciding, strict=True):
            moment, start = footage.sights[at].moment, footage.starts[at]
            own = objects.scores[start : start + footage.counts[at]]
            places = [i for i in np.argsort(-own) if own[i] == own.max() or own[i] > self.least_named]
            boxes = [moment.box_in_pixels(i) for i in places]
            named = [chosen, *(start + i for i in places[1:])] if chosen >= 0 else []
            found.append([self._finding(objects, i, box) for i, box in zip(named, [*boxes, None], strict=False)])
        return found

    def _finding(self, objects: ScoredObjects, place: int, box: Box | None) -> Finding:
        view, weighed = objects.blamed[place], objects.weighed[place]
        words = f"an object has an unusual {view}"
        if view == "speed" and weighed.argmax():
            multiple = 1 + weighed[1] * self.pooling.spreads[1] / self.pooling.centres[1]
            words = f"an object moves at {multiple:.1f} times the usual top speed"
        return Finding(view, kind="object", words=words, box=box)

    def _folds(self, footage: Footage, groups: Array | None) -> list[Array]:
        """Return masks of the moments to hold out in turn.

        Where there is to be only one, it is the most crowded: a frame takes the highest of its objects' scores, so a
        threshold from an empty scene would not hold in a full one.
        """
        how, count = self.detector.calibration or "auto", len(footage.sights)
        how = "holdout" if how == "auto" and not isinstance(self.detector, PlainDetector) else how
        if len(folds := held_out_folds(count, groups, how)) > 1:
            return folds
        busy, folds = footage.counts > 0, held_out_folds(count, groups, "kfold")
        smaller = [fold for fold in folds if fold[busy].mean() <= 0.5]
        return [max(smaller, key=lambda fold: footage.counts[fold & busy].mean())]

    def _fit_held_out(self, footage: Footage, folds: list[Array]) -> Array:
        """Fit the detector, and return the measures of the objects in the folds, each by a fit without its fold."""
        objects, owner = footage.objects(), np.arange(len(footage.sights)).repeat(footage.counts)

        def fitted(rows: Array) -> BaseDetector:
            moment = np.unique(owner[rows], return_inverse=True)[1]
            # A few objects that stand apart, such as two people who overlap, are no faults to be set aside.
            return self.detector.unfitted().fit_vetted(objects[rows], in_time_order(moment[-1] + 1)[moment], keep=True)

        scores = np.full(len(objects), np.nan)
        with warnings.catch_warnings(action="ignore", category=TooFewRowsWarning):  # Frames have their own warning.
            for held in (fold[owner] for fold in folds):
                self.detector = fitted(~held)
                scores[held] = self.detector.anomaly_score(objects[held])
            if len(folds) > 1:
                self.detector = fitted(np.ones(len(objects), bool))
        return np.column_stack([scores, *footage.signs().values()])[np.any(folds, axis=0)[owner]]


def _levels(count: int) -> Array:
    """Return the share of new scores that lie below each of `count` sorted ones."""
    return np.arange(1, count + 1) / (count + 1)


def widened(scores: Array, seconds: float) -> Array:
    """Return normal scores, in order, with an upper tail at least as long as a bell curve's that fits their middle.

    A few seconds hold only a few passers-by, however many frames they have, so the next few are often stranger. The
    shorter the recording, the wider the curve.
    """
    low, middle, high = np.quantile(scores, [0.25, 0.5, 0.75])
    spread = (high - low) / (2 * ndtri(0.75)) * (1 + _MARGIN / max(seconds / STRETCH_SECONDS, 1))
    return np.maximum(np.sort(scores), middle + spread * ndtri(_levels(len(scores))))
