"""A model of a fixed camera: videos in, a verdict on every frame out."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from manyview.core.calibration import Calibrator
from manyview.core.files import PathLike, Paths
from manyview.core.fingerprints import row_fingerprints
from manyview.core.records import Records
from manyview.core.rows import Rows
from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.alarm import Alarm
from manyview.errors import InputError
from manyview.extract.video import Moment, VideoObjects
from manyview.extract.video.streams import with_neighbours
from manyview.io.images import object_array
from manyview.io.video import NORMAL
from manyview.model import video_drawing
from manyview.model.fingerprints import TrainingRows
from manyview.model.model import Model
from manyview.model.scores import Scores, detector_results, with_gaps
from manyview.model.sources.video import VideoSource
from manyview.model.video_calibration import fit_and_hold_out
from manyview.model.video_frames import Frames
from manyview.model.video_pooling import Pooling, evidence_of, object_rows
from manyview.options.video import VideoOptions

_EVENT_GAP_SECONDS = 1.0
_FAULT_REASONS = {
    "black": "the picture is black",
    "covered": "the camera is covered or out of focus",
    "moved": "the camera has moved, or its view is blocked",
    "frozen": "the picture is frozen",
}


@stored("video.pipeline", frame_alarm=Alarm, still_score=float, pooling=Added(Pooling, Pooling.plain()))
class VideoModel(Model):
    """A `Model` whose estimator scores moving objects, with one more step that pools their scores into frames.

    Args:
        estimator: A detector.
        options: How the video is read.

    Attributes:
        pooling: How the scores of objects become those of frames.
        still_score: The score of a frame in which nothing moves.
    """

    source: VideoSource

    def __init__(self, estimator: Any, options: VideoOptions):
        super().__init__(estimator, VideoSource(options))
        self.frame_alarm, self.still_score = Alarm(gap_seconds=_EVENT_GAP_SECONDS), -np.inf
        self.pooling = Pooling.plain()

    def read_for_fit(self, data: Any, normal: Sequence[str] = ()) -> tuple[Records, Array]:
        if self.classifies:
            raise InputError("Video can only be fitted with a detector; to classify its objects, extract them first.")
        frames, rows = super().read_for_fit(data, normal or ([NORMAL] if self.options.masks else []))
        # Masks belong to the videos that they came with, and say "normal" whatever the training folder was called.
        self.options, self.normal = replace(self.options, masks=None), list(dict.fromkeys([*self.normal, NORMAL]))
        return frames, rows

    @property
    def alarm(self) -> Alarm:
        return self.frame_alarm

    @alarm.setter
    def alarm(self, alarm: Alarm) -> None:
        self.frame_alarm = alarm

    @property
    def extractor(self) -> VideoObjects:
        return self.source.objects_

    def fit_records(self, records: Any, anomalies: Any = None, *, vetted: bool = False) -> None:
        if anomalies is not None:
            raise InputError("`anomalies` does not apply to video.")
        moments = records.key_moments
        describer = self.extractor.fit_moments(moments).describer_
        self.pooling, held_out = fit_and_hold_out(self.estimator, describer, moments)
        self.still_score = float(held_out.min() - np.ptp(held_out) / 2 - 1e-6)
        self.alarm.calibrator, self.alarm.rate = Calibrator(held_out), self.estimator.false_alarm_rate
        self.alarm.calibrator.warn_if_too_few(self.estimator.false_alarm_rate)
        self.trained_on = TrainingRows(row_fingerprints(self.extractor.views(moments)))

    def set_normal_scores(self, scores: Array) -> None:
        """Frames in which nothing moves are left out: on a quiet camera they would make every passer-by an alarm."""
        if not (moving := scores[(scores > self.still_score) & (scores != self._fault_score)]).size:
            raise InputError("These videos cannot set a threshold: nothing moves, or the camera has a fault.")
        self.alarm = replace(self.alarm, calibrator=Calibrator(moving))

    def score_batches(self, batches: Iterable[Any]) -> Iterator[Scores]:
        """Score what `read` yields. Where one batch ends makes no difference."""
        for frames, adjacent in with_neighbours(batches):
            own = frames.distinct_moments
            start, end = own[0].times[0] - self.pooling.reach, own[-1].times[0] + self.pooling.reach
            near = [m for other in adjacent for m in other.distinct_moments if start <= m.times[0] <= end]
            context = own + [moment for moment in near if moment.video == own[0].video]
            yield self._scores(frames, sorted(context, key=lambda moment: moment.key) if near else own)

    def annotate(self, paths: Paths, output: PathLike) -> None:
        """Score the videos, and write them as one with the flagged boxes drawn."""
        deque(self.annotating(self.score(paths), output), maxlen=0)

    def annotating(self, scores: Iterable[Scores], output: PathLike) -> Iterator[Scores]:
        """Pass on what `score` yields, and write the annotated video meanwhile."""
        return video_drawing.write_annotated(scores, self.threshold, output)

    @property
    def _fault_score(self) -> float:
        """The score of a frame from a camera that has failed, which is far above every normal frame's."""
        assert self.alarm.calibrator
        highest = float(self.alarm.calibrator.scores.max())
        return highest + 10 * (highest - self.still_score)

    def _scores(self, frames: Frames, moments: list[Moment]) -> Scores:
        """`moments` are the frames' own and their neighbours in time. A frame's views are its deciding object's."""
        objects = self.extractor.views(moments)
        by_object = self._object_columns(objects)
        position = {moment: i for i, moment in enumerate(moments)}
        at = np.array([position[moment] for moment in frames.moments])
        faults = self.extractor.camera_faults(moments)
        faults = faults[self.pooling.median_moments(moments, faults != "")][at]
        faulty = (faults != "") & frames.readable
        deciding = self.pooling.deciding_objects(moments, by_object["anomaly_score"])[at]
        moving = (deciding >= 0) & frames.readable & ~faulty
        columns = with_gaps({name: column[deciding[moving]] for name, column in by_object.items()}, moving)
        scores = np.where(faulty, self._fault_score, np.fmax(columns["anomaly_score"], self.still_score))
        columns |= with_gaps(self.alarm.verdicts(scores[frames.readable]), frames.readable)
        columns["top_view"] = np.where(faulty, "camera", columns["top_view"])
        reasons = np.where(faulty, [_FAULT_REASONS.get(fault, "") for fault in faults], columns["reason"])
        columns["reason"] = np.where(columns["is_anomaly"] == 1, reasons, "")
        object_scores = object_array(by_object["anomaly_score"][rows] for rows in object_rows(moments))
        return Scores(
            {**frames.carried, **columns},
            replace(frames, object_scores=object_scores[at]),
            objects[deciding[moving]].spread(moving),
        )

    def _object_columns(self, objects: Views) -> dict[str, Array]:
        """Return the detector's columns, with the score, view and reason of the preset's signs where stronger."""
        columns = detector_results(self.estimator, Rows.of(objects), {})[0]
        columns = {name: values for name, values in columns.items() if name not in ("disagreement", "reason")}
        signs = self.extractor.describer_.signs(objects)
        weighed = self.pooling.weighed(evidence_of(columns["anomaly_score"], signs))
        strongest = np.array(["", *signs], object)[weighed.argmax(1)]
        views = np.where(strongest == "", columns["top_view"], strongest)
        reasons = np.array([f"an object has an unusual {view}" for view in views], object)
        if (fast := strongest == "speed").any():
            multiples = signs["speed"][fast] / self.pooling.centres[1]
            reasons[fast] = [f"an object moves at {multiple:.1f} times the usual top speed" for multiple in multiples]
        return columns | {"anomaly_score": weighed.max(1), "top_view": views, "reason": reasons}
