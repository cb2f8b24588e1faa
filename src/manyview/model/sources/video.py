"""Videos: frames, and the objects that move in them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, groupby
from typing import Any

import numpy as np

from manyview.core.files import as_paths
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.extract.encoding import Encoding
from manyview.extract.video import Moment, VideoObjects
from manyview.extract.video.objects import NOTHING_MOVES
from manyview.extract.video.streams import batches
from manyview.io.dataset import Dataset, origin_of
from manyview.io.digests import digest, later_copies
from manyview.io.video import ABNORMAL, NORMAL, Video, find_videos
from manyview.io.video_frames import playable
from manyview.io.video_masks import Masks, find_masks
from manyview.model import video_drawing
from manyview.model.scores import Picture
from manyview.model.sources.base import Source
from manyview.model.video_frames import Frames
from manyview.options.video import VideoOptions

stored("video.options")(VideoOptions)

_BATCH_MOMENTS = 128
_GROUP_SECONDS = 5


@stored("video.source", options=VideoOptions, objects_=VideoObjects)
class VideoSource(Source):
    """A record is a frame, with the objects that `objects_` found at its moment."""

    name, unit = "video", "frame"

    def read_training(self, data: Any, normal: Sequence[str] = (), classes: bool = False) -> Frames:
        videos, masks = self._with_masks(find_videos(as_paths(data), self._training_rate))
        videos = _without_copies(videos)
        self._prepare(videos)
        moments: list[Moment] = []
        # Each split and label has its own allowance, so that long test videos take nothing from training.
        for _, alike in groupby(sorted(videos, key=_kind), _kind):
            moments += self.objects_.sample(self._moments(video, masks) for video in alike)
        if not (objects := sum(len(moment.boxes) for moment in moments)):
            raise InputError(NOTHING_MOVES)
        frames = Frames.of(moments, masks, _has_splits(videos))
        width, height = self.objects_.size_
        frames.notes.append(f"{objects:,} objects in {len(videos)} video(s), followed at {width} x {height}.")
        return frames

    def read(self, data: Any, encoding: Encoding, normal: Sequence[str] = ()) -> Iterator[Frames]:
        rate = self.options.frame_rate
        found = self.objects_.later_videos(data) if rate is None else find_videos(as_paths(data), rate)
        videos, masks = self._with_masks(found)
        for video in videos:
            for moments in batches(self._moments(video, masks, stills=True), _BATCH_MOMENTS):
                yield Frames.of(moments, masks, _has_splits(videos))

    def extract(self, data: Any) -> Dataset:
        """Return a row per object. One that touches the mask is abnormal, and a group is five seconds of a video."""
        videos, masks = self._with_masks(find_videos(as_paths(data), self._training_rate))
        self._prepare(videos)
        moments = [moment for video in videos for moment in self._moments(video, masks) if len(moment.boxes)]
        has_splits = _has_splits(videos)
        training = [m for m in moments if m.video.split == "train" or not has_splits]
        self.objects_.fit_moments(training)
        rows = [(moment, i) for moment in moments for i in range(len(moment.boxes))]
        labels = np.concatenate([_object_labels(moment, masks) for moment in moments])
        return Dataset(
            views=self.objects_.views(moments),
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

    def pictures(self, model: Any, record: Any) -> list[Picture]:
        pixels, moment = video_drawing.still(record, model.threshold), record.moments[0]
        return [] if pixels is None else [Picture(f"{moment.video.name}, frame {moment.key}", pixels)]

    @property
    def _training_rate(self) -> float | None:
        """A fit moves the option into `objects_`, where a second fit finds it."""
        moved = self.objects_.frame_rate if hasattr(self, "objects_") else None
        return moved if self.options.frame_rate is None else self.options.frame_rate

    def _with_masks(self, videos: list[Video]) -> tuple[list[Video], dict[Video, Masks]]:
        return playable(videos), find_masks(videos, self.options.masks)

    def _prepare(self, videos: list[Video]) -> None:
        settings = {name: getattr(self.options, name) for name in VideoObjects().get_params()}
        objects = VideoObjects(**settings).set_params(frame_rate=self._training_rate)
        self.objects_ = objects.prepare(min(videos, key=lambda video: video.split != "train"))
        # From now on the option is for new videos, whose own clocks it overrides.
        self.options = replace(self.options, frame_rate=None)

    def _moments(self, video: Video, masks: dict[Video, Masks], stills: bool = False) -> Iterator[Moment]:
        for moment in self.objects_.moments(video, stills=stills):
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
