"""Fit a detector on objects, and score frames from clips, or stretches of time, that it did not see."""

import warnings
from collections.abc import Sequence
from copy import copy
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import clone

from manyview.core.calibration import TooFewRowsWarning
from manyview.core.splitter import STRETCHES, held_out_folds, in_time_order
from manyview.core.types import Array
from manyview.detect.detector import PlainDetector
from manyview.errors import InputError
from manyview.extract.video import Moment
from manyview.extract.video.describer import Describer
from manyview.extract.video.objects import measurements
from manyview.model.video_pooling import Pooling, evidence_of

# A passer-by stays in view for seconds, and must not be on both sides of the fit.
_STRETCH_SECONDS = 10
_FEWEST_MOMENTS = 10
_LARGEST_CLIP_SHARE = 0.75
_MARGIN = 3


def fit_and_hold_out(detector: Any, describer: Describer, moments: Sequence[Moment]) -> tuple[Pooling, Array]:
    """Fit the detector on the moments' objects. Return their pooling, and scores that stand for new normal moments.

    On short videos the default detector holds every clip or stretch out in turn. A network is trained only once.
    """
    counts = np.array([len(moment.boxes) for moment in moments])
    busy = list(compress(moments, counts))
    if len(busy) < _FEWEST_MOMENTS:
        raise InputError(
            f"Something moves at only {len(busy)} moments of the training videos: give a longer recording."
        )
    period = float(np.median(np.abs(np.diff([moment.times[0] for moment in busy]))))
    stretch = in_time_order(len(busy), count=min(int(len(busy) * period / _STRETCH_SECONDS), STRETCHES))
    folds = _folds(detector, _clips_or(stretch, busy), counts[counts > 0])
    owner = np.repeat(np.arange(len(busy)), counts[counts > 0])
    evidence = _held_out_evidence(detector, describer, measurements(busy), owner, folds)

    unseen = np.ones(len(moments), bool)
    unseen[counts > 0] = np.any(folds, axis=0)
    held_out, evidence = list(compress(moments, unseen)), evidence[np.repeat(unseen, counts)]
    if not len(Pooling.plain().moment_scores(held_out, evidence[:, 0])):
        raise InputError("Nothing in the training videos moves for more than an instant: give a longer recording.")
    pooling = Pooling.fit(held_out, evidence)
    scores = pooling.moment_scores(held_out, pooling.weighed(evidence).max(1))
    scores = widened(scores, len(scores) * period)
    if len(folds) == 1:
        # The one part that was held out may be a calm one. New frames will score no lower than trained-on ones.
        trained_on = list(compress(moments, ~unseen))
        evidence = _evidence(detector, describer, measurements(trained_on))
        if len(floor := pooling.moment_scores(trained_on, pooling.weighed(evidence).max(1))):
            scores = np.maximum(scores, np.quantile(floor, _levels(len(scores))))
    return pooling, scores


def _evidence(detector: Any, describer: Describer, measured: Array) -> Array:
    views = describer.views(measured)
    return evidence_of(detector.anomaly_score(views), describer.signs(views))


def _levels(count: int) -> Array:
    """Return the share of new scores that lie below each of `count` sorted ones."""
    return np.arange(1, count + 1) / (count + 1)


def _folds(detector: Any, groups: Array, objects: Array) -> list[Array]:
    """Return masks of the moments to hold out in turn, given their groups and how many objects each has.

    Where there is to be only one, it is the most crowded: a frame takes the highest of its objects' scores, so a
    threshold from an empty scene would not hold in a full one.
    """
    how = detector.calibration or "auto"
    how = "holdout" if how == "auto" and not isinstance(detector, PlainDetector) else how
    if len(folds := held_out_folds(len(groups), groups, how)) > 1:
        return folds
    smaller = [fold for fold in held_out_folds(len(groups), groups, "kfold") if fold.mean() <= 0.5]
    return [max(smaller, key=lambda fold: objects[fold].mean())]


def _clips_or(stretch: Array, moments: Sequence[Moment]) -> Array:
    """Return the moments' clips, since a new clip has new people and new light; but not if one clip is nearly all."""
    _, clips, sizes = np.unique([moment.video.name for moment in moments], return_inverse=True, return_counts=True)
    return clips if sizes.max() <= _LARGEST_CLIP_SHARE * len(moments) else stretch


def _held_out_evidence(detector: Any, describer: Describer, measured: Array, owner: Array, folds: list[Array]) -> Array:
    """Fit the detector, and return each held-out object's evidence. `owner` is each object's moment in the folds."""

    def fit(model: Any, scene: Describer, rows: Array) -> None:
        moment = np.unique(owner[rows], return_inverse=True)[1]
        # A few objects that stand apart, such as two people who overlap, are no faults to be set aside.
        fit_all = getattr(model, "fit_vetted", model.fit)
        fit_all(scene.views(measured[rows]), groups=in_time_order(moment[-1] + 1)[moment])

    parts, rows = [], []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TooFewRowsWarning)  # It would be about objects; frames have their own.
        for held in (fold[owner] for fold in folds):
            # What the preset learns of the scene must not have seen the held-out objects either.
            model, scene = (detector, describer) if len(folds) == 1 else (clone(detector), copy(describer))
            fit(model, scene.fit(measured[~held]), ~held)
            parts.append(_evidence(model, scene, measured[held]))
            rows.append(np.flatnonzero(held))
        if len(folds) > 1:
            fit(detector, describer, np.ones(len(measured), bool))
    evidence = np.full((len(measured), parts[0].shape[1]), np.nan)
    evidence[np.concatenate(rows)] = np.concatenate(parts)
    return evidence


def widened(scores: Array, seconds: float) -> Array:
    """Return normal scores, in order, with an upper tail at least as long as a bell curve's that fits their middle.

    A few seconds hold only a few passers-by, however many frames they have, so the next few are often stranger. The
    shorter the recording, the wider the curve.
    """
    low, middle, high = np.quantile(scores, [0.25, 0.5, 0.75])
    spread = (high - low) / (2 * ndtri(0.75)) * (1 + _MARGIN / max(seconds / _STRETCH_SECONDS, 1))
    return np.maximum(np.sort(scores), middle + spread * ndtri(_levels(len(scores))))
