"""Videos: frames, and the objects that move in them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, groupby
from typing import TYPE_CHECKING, Any, cast
from zlib import crc32

import numpy as np

from manyview.core.files import PathLike, as_paths
from manyview.core.fingerprints import row_fingerprints
from manyview.core.records import Records
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.alarm import Alarm
from manyview.detect.base import BaseDetector
from manyview.detect.detector import PlainDetector
from manyview.detect.video.camera import CameraFaults
from manyview.detect.video.objects import MovingObjects
from manyview.errors import InputError
from manyview.extract.encoding import Encoding
from manyview.extract.video import Moment, VideoObjects
from manyview.extract.video.encoder import MOMENT, Frames
from manyview.extract.video.objects import NOTHING_MOVES
from manyview.extract.video.streams import batches, with_neighbours
from manyview.io.dataset import Dataset, origin_of
from manyview.io.digests import digest, later_copies
from manyview.io.video import ABNORMAL, NORMAL, Video, find_videos
from manyview.io.video_frames import playable
from manyview.io.video_masks import Masks, find_masks
from manyview.model import video_drawing
from manyview.model.scores import Picture, Scores
from manyview.model.sources.base import Source, Training
from manyview.model.video_frames import frames_of, held_out_together, key_frames
from manyview.options.video import VideoOptions

if TYPE_CHECKING:
    from manyview.model.model import Model

stored("video.options")(VideoOptions)

_BATCH_MOMENTS = 128
_GROUP_SECONDS = 5
_EVENT_GAP_SECONDS = 1.0


@stored("video.frame-source", options=VideoOptions, training_rate=(float, None))
class VideoSource(Source):
    """A record is a frame, with what was measured of the objects at its moment and at those around it.

    `training_rate` is the `frame_rate` that the fit was given. After it, that option is for new videos.
    """

    name, unit = "video", "frame"
    # Masks say "normal" whatever the training folder was called.
    always_normal = (NORMAL,)
    training_rate: float | None = None

    def read_training(self, data: Any, normal: Sequence[str] = (), classes: bool = False) -> Records:
        if classes:
            raise InputError("Video can only be fitted with a detector; to classify its objects, extract them first.")
        videos, masks = self._training_videos(data)
        videos = _without_copies(videos)
        objects = self._objects = self._new_objects(videos)
        moments: list[Moment] = []
        # Each split and label has its own allowance, so that long test videos take nothing from training.
        for _, alike in groupby(sorted(videos, key=_kind), _kind):
            moments += objects.sample(_moments(objects, video, masks) for video in alike)
        if not (count := sum(len(moment.boxes) for moment in moments)):
            raise InputError(NOTHING_MOVES)
        frames = frames_of(moments, masks, _has_splits(videos))
        width, height = objects.size_
        frames.notes.append(f"{count:,} objects in {len(videos)} video(s), followed at {width} x {height}.")
        return frames

    def read(self, data: Any, encoding: Encoding, normal: Sequence[str] = ()) -> Iterator[Records]:
        objects, rate = _objects_of(encoding), self.options.frame_rate
        found = objects.later_videos(data) if rate is None else find_videos(as_paths(data), rate)
        videos, masks = self._with_masks(found)
        for video in videos:
            runs = batches(_moments(objects, video, masks, stills=True), _BATCH_MOMENTS)
            for moments, adjacent in with_neighbours(runs):
                yield frames_of(moments, masks, _has_splits(videos), chain(*adjacent))

    def prepare(self, records: Records, estimator: Any) -> Training:
        """The user's detector scores the objects, within a check of the default one."""
        frames = key_frames(records)
        frames.groups = held_out_together(frames.columns[MOMENT])
        views = (encoding := Encoding([Frames(self._objects)])).fit_encode(frames)
        of_objects = self.chosen(estimator)
        of_frames = PlainDetector(estimator.false_alarm_rate, random_state=getattr(of_objects, "random_state", 0))
        checks = [MovingObjects(of_objects.unfitted()), CameraFaults()]
        return Training(
            encoding, of_frames, frames, views, frames.groups, Alarm(gap_seconds=_EVENT_GAP_SECONDS), checks
        )

    def chosen(self, estimator: BaseDetector) -> BaseDetector:
        checks = estimator.scorer_.checks if hasattr(estimator, "scorer_") else []
        return next((check.detector for check in checks if isinstance(check, MovingObjects)), estimator)

    def fingerprints(self, records: Records, views: Views, encoding: Encoding) -> Array:
        """From the first object of each frame's moment, or else from its thumbnail."""
        moments = list(dict.fromkeys(records.columns[MOMENT]))
        firsts = row_fingerprints(_objects_of(encoding).views([replace(m, measured=m.measured[:1]) for m in moments]))
        known = {moment: crc32(np.asarray(moment.glance).tobytes()) for moment in moments}
        known |= dict(zip((moment for moment in moments if len(moment.boxes)), firsts.tolist(), strict=True))
        return np.array([known[moment] for moment in records.columns[MOMENT]], np.uint64)

    def extract(self, data: Any) -> Dataset:
        """Return a row per object. One that touches the mask is abnormal, and a group is five seconds of a video."""
        videos, masks = self._training_videos(data)
        objects = self._new_objects(videos)
        moments = [moment for video in videos for moment in _moments(objects, video, masks) if len(moment.boxes)]
        has_splits = _has_splits(videos)
        training = [m for m in moments if m.video.split == "train" or not has_splits]
        objects.fit_moments(training)
        rows = [(moment, i) for moment in moments for i in range(len(moment.boxes))]
        labels = np.concatenate([_object_labels(moment, masks) for moment in moments])
        return Dataset(
            views=objects.views(moments),
            ids=np.array([f"{moment.video.name}:{moment.key}:{i}" for moment, i in rows]),
            labels=labels if (labels != "").any() else None,
            split=np.array([moment.video.split for moment, _ in rows]) if has_splits else None,
            groups=np.array([_group(moment) for moment, _ in rows]),
            origin=origin_of(np.concatenate([m.boxes for m in training])) if self.options.preset == "auto" else "",
        )

    @property
    def in_time_order(self) -> bool:
        return True

    @property
    def time_column(self) -> str:
        return "time"

    def places(self, results: dict[str, Array]) -> list[str]:
        return ["video"]

    def spans(self, results: dict[str, Array], rows: Array) -> tuple[Array, Array]:
        """In seconds. A video's last frame lasts as long as the one before it."""
        times = results["time"]
        before = np.maximum(np.diff(times, prepend=times[0]), 0)
        after = np.where(np.diff(results["frame"], append=0) == 1, np.diff(times, append=0), before)
        return times[rows].round(3), (times + after)[rows].round(3)

    def pictures(self, model: "Model", scores: Scores) -> list[Picture]:
        assert isinstance(scores.samples, Records)
        moment, findings = scores.samples.columns[MOMENT][0], scores.findings
        pixels = video_drawing.still(moment, findings[0] if findings else ())
        return [] if pixels is None else [Picture(f"{moment.video.name}, frame {moment.key}", pixels)]

    def annotating(self, batches: Iterable[Scores], encoding: Encoding, output: PathLike) -> Iterator[Scores]:
        return video_drawing.write_annotated(batches, output)

    def _training_videos(self, data: Any) -> tuple[list[Video], dict[Video, Masks]]:
        """The masks and the frame rate belong to these videos, so they leave the options."""
        rate = self.training_rate if self.options.frame_rate is None else self.options.frame_rate
        found = self._with_masks(find_videos(as_paths(data), rate))
        self.options, self.training_rate = replace(self.options, frame_rate=None, masks=None), rate
        return found

    def _with_masks(self, videos: list[Video]) -> tuple[list[Video], dict[Video, Masks]]:
        return playable(videos), find_masks(videos, self.options.masks)

    def _new_objects(self, videos: list[Video]) -> VideoObjects:
        settings = {name: getattr(self.options, name) for name in VideoObjects().get_params()}
        objects: VideoObjects = VideoObjects(**settings).set_params(frame_rate=self.training_rate)
        return objects.prepare(min(videos, key=lambda video: video.split != "train"))


def _objects_of(encoding: Encoding) -> VideoObjects:
    return cast(Frames, encoding.encoders[0]).transformer


def _moments(objects: VideoObjects, video: Video, masks: dict[Video, Masks], stills: bool = False) -> Iterator[Moment]:
    for moment in objects.moments(video, stills=stills):
        yield moment
    if video in masks:
        masks[video].check_length(moment.frames[-1] + 1)


def _kind(video: Video) -> tuple[str, str]:
    return video.split, video.label


def _without_copies(videos: list[Video]) -> list[Video]:
    keys = [(_kind(video), digest(video.path)) for video in videos]
    return list(compress(videos, ~later_copies(keys, np.array([video.name for video in videos]))))


def _has_splits(videos: list[Video]) -> bool:
    return {"train", "test"} <= {video.split for video in videos}


def _group(moment: Moment) -> str:
    return f"{moment.video.name}:{int(moment.times[0] // _GROUP_SECONDS)}"


def _object_labels(moment: Moment, masks: dict[Video, Masks]) -> Array:
    if moment.video not in masks:
        return np.full(len(moment.boxes), moment.video.label)
    return np.where(masks[moment.video].touching(moment.key, moment.boxes), ABNORMAL, NORMAL)
