"""Score video as the models of formats 1 and 2 did. They keep no training frames from which to fit them again."""

from dataclasses import replace
from typing import Any

import numpy as np

from manyview.core.calibration import Calibrator
from manyview.core.records import Records
from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.alarm import Alarm
from manyview.detect.video.camera import fault_finding
from manyview.detect.video.footage import Footage
from manyview.detect.video.objects import MovingObjects
from manyview.detect.video.pooling import Pooling
from manyview.errors import InputError
from manyview.extract.base import Memory
from manyview.extract.video import VideoObjects
from manyview.extract.video.boxes import crop
from manyview.extract.video.describer import COLOUR_NAMES, Describer, colour_of, light_of
from manyview.extract.video.encoder import CAMERA
from manyview.model.model import Model
from manyview.model.scores import Scores, with_gaps
from manyview.options.video import VideoOptions


@stored("video.summaries", centre="float[2]", usual_speed=float, slope="float[2]", limits="float[2]")
class Summaries(Describer):
    """What `auto` measures in a model of format 1: speed, velocity, size and colour. It is never fitted anew."""

    centre: Array
    usual_speed: float
    slope: Array
    limits: Array
    record = np.dtype(
        [
            ("place", np.float32, 2),
            ("speeds", np.float32, 3),
            ("velocity", np.float32, 2),
            ("size", np.float32, 3),
            ("colour", np.float32, 4),
        ]
    )

    def measure(self, pixels: Array, moving: Array, velocities: list[Array], boxes: Array, masks: list[Array]) -> Array:
        light, rows = light_of(pixels), []
        for box, mask in zip(boxes, masks, strict=True):
            shifts = crop(velocities[0], box)[mask]
            speeds = np.sort(np.hypot(*shifts.T))
            rows.append(
                (
                    (box[:2] + box[2:]) / 2 / pixels.shape[1::-1],
                    speeds[[len(speeds) // 4, len(speeds) // 2, len(speeds) * 9 // 10]],
                    shifts.mean(0),
                    (*(box[2:] - box[:2]), np.sqrt(len(speeds))),
                    colour_of(crop(pixels, box)[mask] - light),
                )
            )
        return np.array(rows, self.record)

    def views(self, measured: Array) -> Views:
        scale = np.exp(np.clip((measured["place"] - self.centre) @ self.slope, *self.limits))[:, None]
        speeds, size = measured["speeds"] / (scale * self.usual_speed), measured["size"] / scale
        return Views(
            {
                "speed": np.column_stack([speeds, speeds[:, 1] * size[:, 2]]),
                "velocity": measured["velocity"] / (scale * self.usual_speed),
                "size": size,
                "colour": np.ascontiguousarray(measured["colour"]),
            },
            columns={
                "speed": ["low_speed", "median_speed", "high_speed", "momentum"],
                "velocity": ["rightward", "downward"],
                "size": ["width", "height", "bulk"],
                "colour": COLOUR_NAMES,
            },
        )


@stored("video.source", options=VideoOptions, objects_=VideoObjects)
class ReleasedVideoSource:
    """What a file holds of its source, until `format2` has made today's source and encoder of it."""

    options: VideoOptions
    objects_: VideoObjects


@stored("video.released-pipeline", frame_alarm=Alarm, still_score=float, pooling=Added(Pooling, Pooling.plain()))
class ReleasedVideoModel(Model):
    """Its estimator is that of the objects. A frame's score is the pooled one, and `still_score` where none moves."""

    frame_alarm: Alarm
    still_score: float
    pooling: Pooling

    @property
    def alarm(self) -> Alarm:
        return self.frame_alarm

    @alarm.setter
    def alarm(self, alarm: Alarm) -> None:
        self.frame_alarm = alarm

    def fit_records(
        self, records: Records, anomalies: Any = None, *, vetted: bool = False, is_refit: bool = False
    ) -> None:
        raise InputError("This video model is from an earlier release: make a new one with fit.")

    def set_normal_scores(self, scores: Array) -> None:
        if not (moving := scores[(scores > self.still_score) & (scores != self._fault_score)]).size:
            raise InputError("These videos cannot set a threshold: nothing moves, or the camera has a fault.")
        self.alarm = replace(self.alarm, calibrator=Calibrator(moving))

    def score_views(self, records: Records, views: Views, memory: Memory) -> Scores:
        check, footage, readable = MovingObjects(self.estimator), Footage.of(views), np.asarray(views.present.any(1))
        check.pooling, check.least_named = self.pooling, self.threshold
        objects, faults = check.score_objects(footage), np.where(readable, footage.faults(self.pooling.reach), "")
        deciding = footage.deciding_objects(objects.scores, self.pooling.reach)[footage.at]
        deciding[(faults != "") | ~readable] = -1
        scores = np.fmax(np.append(objects.scores, np.nan)[deciding], self.still_score)
        columns = with_gaps(self.alarm.verdicts(np.where(faults != "", self._fault_score, scores)[readable]), readable)
        columns["top_view"] = np.where(faults != "", CAMERA, np.append(objects.blamed, "")[deciding])
        for name, own in zip(self.estimator.view_names_, objects.view_scores.T, strict=True):
            columns[f"score_{name}"] = np.append(own, np.nan)[deciding]
        told = zip(columns["is_anomaly"] == 1, faults, check.describe(footage, objects, deciding), strict=True)
        findings = [([fault_finding(fault)] if fault else own) if flagged else [] for flagged, fault, own in told]
        columns["reason"] = np.array([str(own[0]) if own else "" for own in findings], object)
        of_objects = footage.objects()[deciding[deciding >= 0]].spread(deciding >= 0)
        return Scores({**records.carried, **columns}, records, of_objects, findings)

    @property
    def _fault_score(self) -> float:
        """The score of a frame from a camera that has failed, which is far above every normal frame's."""
        assert self.alarm.calibrator
        highest = float(self.alarm.calibrator.scores.max())
        return highest + 10 * (highest - self.still_score)
