"""Fit a detector on objects, and score frames from stretches of time that it did not see."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from manyview.core.calibration import TooFewRowsWarning
from manyview.core.splitter import STRETCHES, held_out_folds, in_time_order
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect import Detector
from manyview.errors import InputError
from manyview.extract.video import Moment
from manyview.model.video_frames import deciding_objects

# A passer-by stays in view for seconds, and must not be on both sides of the fit.
_STRETCH_SECONDS = 10
_FEWEST_MOMENTS = 10


def time_stretches(moments: Sequence[Moment]) -> Array:
    """Number the moments, each of which has objects, by the stretch that they are held out with."""
    seconds = len(moments) * float(np.median(np.abs(np.diff([moment.times[0] for moment in moments]))))
    return in_time_order(len(moments), count=min(int(seconds / _STRETCH_SECONDS), STRETCHES))


def fit_and_hold_out(detector: Any, moments: Sequence[Moment], views: Views) -> Array:
    """Fit on the moments' objects, whose views are given. Return held-out scores of moments in which something moves.

    On short videos the default detector holds every stretch out in turn. A network is trained once, on four fifths.
    """
    counts = np.array([len(moment.boxes) for moment in moments])
    busy = [moment for moment in moments if len(moment.boxes)]
    if len(busy) < _FEWEST_MOMENTS:
        raise InputError(
            f"Something moves at only {len(busy)} moments of the training videos: give a longer recording."
        )
    stretch = time_stretches(busy)
    how = detector.calibration or "auto"
    folds = held_out_folds(len(busy), stretch, "holdout" if how == "auto" and type(detector) is not Detector else how)
    groups, owner = np.repeat(stretch, counts[counts > 0]), np.repeat(np.arange(len(busy)), counts[counts > 0])
    scores = np.full(len(views), np.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TooFewRowsWarning)  # It would be about objects; frames have their own.
        for fold in folds:
            held, model = fold[owner], detector if len(folds) == 1 else clone(detector)
            scores[held] = model.fit(views[~held], groups=groups[~held]).anomaly_score(views[held])
        if len(folds) > 1:
            detector.fit(views, groups=groups)
    unseen = np.ones(len(moments), bool)
    unseen[counts > 0] = np.any(folds, axis=0)
    scores = scores[np.repeat(unseen, counts)]
    deciding = deciding_objects([moment for moment, kept in zip(moments, unseen, strict=True) if kept], scores)
    if (deciding < 0).all():
        raise InputError("Nothing in the training videos moves for more than an instant: give a longer recording.")
    return scores[deciding[deciding >= 0]]
