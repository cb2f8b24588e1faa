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
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.extract.video import Moment, VideoObjects
from manyview.extract.video.streams import with_neighbours
from manyview.io.images import object_array
from manyview.io.video import NORMAL
from manyview.model import video_drawing
from manyview.model.alarm import Alarm
from manyview.model.fingerprints import TrainingRows
from manyview.model.model import Model
from manyview.model.scores import Scores, detector_columns, with_gaps
from manyview.model.sources.video import VideoSource
from manyview.model.video_calibration import fit_and_hold_out
from manyview.model.video_frames import REACH_SECONDS, Frames, deciding_objects, object_rows
from manyview.options.video import VideoOptions

_EVENT_GAP_SECONDS = 1.0


@stored("video.pipeline", still_score=float)
class VideoModel(Model):
    """A `Model` whose estimator scores moving objects, with one more step that pools their scores into frames.

    Args:
        estimator: A detector.
        options: How the video is read.

    Attributes:
        still_score: The score of a frame in which nothing moves.
    """

    source: VideoSource

    def __init__(self, estimator: Any, options: VideoOptions):
        super().__init__(estimator, VideoSource(options))
        self.alarm, self.still_score = Alarm(gap_seconds=_EVENT_GAP_SECONDS), -np.inf

    def read_for_fit(self, data: Any, normal: Sequence[str] = ()) -> tuple[Records, Array]:
        if self.classifies:
            raise InputError("Video can only be fitted with a detector; to classify its objects, extract them first.")
        frames, rows = super().read_for_fit(data, normal or ([NORMAL] if self.options.masks else []))
        # Masks belong to the videos that they came with, and say "normal" whatever the training folder was called.
        self.options, self.normal = replace(self.options, masks=None), list(dict.fromkeys([*self.normal, NORMAL]))
        return frames, rows

    @property
    def extractor(self) -> VideoObjects:
        return self.source.objects_

    def fit_records(self, records: Any) -> None:
        moments = records.key_moments
        views = self.extractor.fit_moments(moments).views(moments)
        held_out = fit_and_hold_out(self.estimator, moments, views)
        self.still_score = float(held_out.min() - np.ptp(held_out) / 2 - 1e-6)
        self.set_normal_scores(held_out)
        assert self.alarm.calibrator
        self.alarm.calibrator.warn_if_too_few(self.estimator.false_alarm_rate)
        self.trained_on = TrainingRows(row_fingerprints(views))

    def set_normal_scores(self, scores: Array) -> None:
        """Frames in which nothing moves are left out: on a quiet camera they would make every passer-by an alarm."""
        if not (moving := scores[scores > self.still_score]).size:
            raise InputError("Nothing moves in these videos, so they cannot set a threshold.")
        self.alarm.calibrator = Calibrator(moving)

    def score_batches(self, batches: Iterable[Any]) -> Iterator[Scores]:
        """Score what `read` yields. Where one batch ends makes no difference."""
        for frames, adjacent in with_neighbours(batches):
            own = frames.distinct_moments
            start, end = own[0].times[0] - REACH_SECONDS, own[-1].times[0] + REACH_SECONDS
            near = [m for other in adjacent for m in other.distinct_moments if start <= m.times[0] <= end]
            context = own + [moment for moment in near if moment.video == own[0].video]
            yield self._scores(frames, sorted(context, key=lambda moment: moment.key) if near else own)

    def annotate(self, paths: Paths, output: PathLike) -> None:
        """Score the videos, and write them as one with the flagged boxes drawn."""
        deque(self.annotating(self.score(paths), output), maxlen=0)

    def annotating(self, scores: Iterable[Scores], output: PathLike) -> Iterator[Scores]:
        """Pass on what `score` yields, and write the annotated video meanwhile."""
        return video_drawing.write_annotated(scores, self.threshold, output)

    def _scores(self, frames: Frames, moments: list[Moment]) -> Scores:
        """`moments` are the frames' own and their neighbours in time. A frame's views are its deciding object's."""
        objects = self.extractor.views(moments)
        by_object = detector_columns(self.estimator, objects, Alarm())
        position = {moment: i for i, moment in enumerate(moments)}
        at = np.array([position[moment] for moment in frames.moments])
        deciding = deciding_objects(moments, by_object["anomaly_score"])[at]
        moving = (deciding >= 0) & frames.readable
        columns = with_gaps({name: column[deciding[moving]] for name, column in by_object.items()}, moving)
        scores = np.fmax(columns["anomaly_score"], self.still_score)[frames.readable]
        verdicts = self.alarm.verdicts(self.estimator, scores)
        object_scores = object_array(by_object["anomaly_score"][rows] for rows in object_rows(moments))
        return Scores(
            {**frames.carried, **columns, **with_gaps(verdicts, frames.readable)},
            replace(frames, object_scores=object_scores[at]),
            objects[deciding[moving]].spread(moving),
        )
