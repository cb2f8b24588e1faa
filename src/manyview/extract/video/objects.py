"""Videos in, a row for each object out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from manyview.core.files import as_paths
from manyview.core.progress import log, track
from manyview.core.stored import drop_caches, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError, unknown
from manyview.extract.video.boxes import ObjectFinder, blur
from manyview.extract.video.flow import flow_method
from manyview.extract.video.presets import PRESETS, Patches, Summaries
from manyview.extract.video.streams import batches, thinned, with_neighbours
from manyview.io.video import Video, find_videos
from manyview.io.video_frames import Frame, frame_rate_of, frame_size_of, playable, read_frames

NOTHING_MOVES = "Nothing moves in these videos; for objects that stand still, use `object_detector`."
_SMALLEST_SIDE = 32
_LARGEST_SIDE = 4096
_RUN_MOMENTS = 50


@dataclass(eq=False)
class Moment:
    """A few consecutive frames, and the objects in the one of them, `key`, that was looked at.

    `boxes` are left, top, right and bottom, as shares of the frame. `measured` has a record for each.
    `still` is the key frame as a JPEG.
    """

    video: Video
    frames: Array
    times: Array
    readable: Array
    key: int
    boxes: Array
    measured: Array
    still: Array | None = None


@dataclass
class _Look:
    moment: Moment
    time: float
    pixels: Array | None
    blurred: Array | None


@stored("video.objects", describer_=(Summaries, Patches), size_=[int], finder=ObjectFinder, most_frames_a_moment=int)
class VideoObjects(TransformerMixin, BaseEstimator):
    """Finds the objects in a fixed camera's videos, and describes each by several views.

    X is a path or a list of paths. The parameters are those of `VideoOptions`. `fit` learns the size of the frames
    and, for the preset `auto`, the scene's perspective.
    """

    finder = ObjectFinder()
    most_frames_a_moment = 24

    def __init__(
        self,
        preset: str = "auto",
        *,
        frame_rate: float | None = None,
        frame_size: int = 480,
        flow: str = "dis",
        object_detector: str | None = None,
    ):
        self.preset = preset
        self.frame_rate = frame_rate
        self.frame_size = frame_size
        self.flow = flow
        self.object_detector = object_detector

    def fit(self, X: Any, y: Any = None) -> Self:
        videos = self._videos(X)
        return self.prepare(videos[0]).fit_moments(self.sample(map(self.moments, videos)))

    def transform(self, X: Any) -> Views:
        """A row an object, in order of time."""
        return self.views([moment for video in self._videos(X) for moment in self.moments(video)])

    def prepare(self, video: Video) -> Self:
        """The first half of `fit`: take the size of the frames, and the time between looks, from this video."""
        if self.preset not in PRESETS:
            raise unknown("preset", self.preset, PRESETS)
        drop_caches(self)
        self.describer_ = PRESETS[self.preset]()
        self.size_ = self._working_size(video)
        rate = frame_rate_of(video)
        self.describer_.looks_a_second = rate / self._frames_a_moment(rate)
        return self

    def fit_moments(self, moments: Sequence[Moment]) -> Self:
        """The second half: learn from normal objects, which `moments` can now find."""
        if not any(len(moment.boxes) for moment in moments):
            raise InputError(NOTHING_MOVES)
        self.describer_.fit(np.concatenate([moment.measured for moment in moments]))
        return self

    def sample(self, streams: Iterable[Iterable[Moment]]) -> list[Moment]:
        """The stretches in which something happens; if they are many, an even spread of them."""
        runs = (run for stream in streams for run in batches(stream, _RUN_MOMENTS) if any(len(m.boxes) for m in run))
        sized = ((run, sum(max(1, len(moment.boxes)) for moment in run)) for run in runs)
        kept, every = thinned(sized, self.describer_.most_training_objects)
        if every > 1:
            log.info(f"The video is long, so one stretch in {every} is used.")
        return [moment for run in kept for moment in run]

    def moments(self, video: Video, *, stills: bool = False) -> Iterator[Moment]:
        """Stream a video. Every frame is in exactly one moment."""
        check_is_fitted(self)
        if max(self.size_) > _LARGEST_SIDE:
            raise InputError(f"Frames are analysed at up to {_LARGEST_SIDE} pixels a side: lower `frame_size`.")
        rate, usual = frame_rate_of(video), self.describer_.looks_a_second
        step = self._frames_a_moment(rate)
        if not 0.9 < rate / step / usual < 1.1:
            log.warning(
                f"{video.name} has {rate:.3g} frames a second, so its motion is measured over {step / rate:.2g} s and "
                f"not the first training video's {1 / usual:.2g} s, which can raise false alarms: fit at its rate."
            )
        looks = (self._look(video, group) for group in batches(track(read_frames(video), video.name), step))
        for look, near in with_neighbours(looks):
            moment = self._with_objects(look, [other for other in near if other.blurred is not None])
            if stills and look.pixels is not None:
                moment.still = cv2.imencode(".jpg", look.pixels[..., ::-1])[1]
            yield moment

    def views(self, moments: Sequence[Moment]) -> Views:
        return self.describer_.views(np.concatenate([moment.measured for moment in moments]))

    def _videos(self, X: Any) -> list[Video]:
        return playable(find_videos(as_paths(X), self.frame_rate))

    def _frames_a_moment(self, rate: float) -> int:
        return min(max(1, round(rate / self.describer_.looks_a_second)), self.most_frames_a_moment)

    def _working_size(self, video: Video) -> tuple[int, int]:
        size = frame_size_of(video)
        width, height = (round(side * min(1, self.frame_size / max(size))) for side in size)
        if min(width, height) < _SMALLEST_SIDE:
            raise InputError(
                f"Frames of {width} x {height} are too small to follow motion in: "
                f"the video and `frame_size` must leave {_SMALLEST_SIDE} pixels a side."
            )
        return width, height

    def _look(self, video: Video, frames: list[Frame]) -> _Look:
        readable = [frame for frame in frames if frame.image is not None]
        key = readable[len(readable) // 2] if readable else frames[0]
        # Some of a camera's files may not say that their pixels are not square, so the stored shape will do too.
        sizes = (key.size, key.stored_size) if readable else (self.size_,)
        if not any(0.9 < width * self.size_[1] / (height * self.size_[0]) < 1.1 for width, height in sizes):
            raise InputError(
                f"{video.name} has frames of {key.size[0]} x {key.size[1]}, unlike the first training video's "
                f"{self.size_[0]} x {self.size_[1]} in shape: a model serves one camera."
            )
        pixels = key.pixels(self.size_) if readable else None
        moment = Moment(
            video,
            np.array([frame.number for frame in frames]),
            np.array([frame.time for frame in frames]),
            np.array([frame.image is not None for frame in frames]),
            key.number,
            np.empty((0, 4)),
            np.empty(0, self.describer_.record),
        )
        return _Look(moment, key.time, pixels, None if pixels is None else blur(pixels))

    def _with_objects(self, look: _Look, near: list[_Look]) -> Moment:
        pixels = look.pixels
        if pixels is None or look.blurred is None or not near:
            return replace(look.moment, readable=np.zeros_like(look.moment.readable))
        moving = self.finder.moving_pixels(look.blurred, [other.blurred for other in near if other.blurred is not None])
        detected = self._detect(pixels) if self.object_detector else np.empty((0, 4), int)
        boxes, masks = self.finder.find_objects(moving, detected)
        if not masks:
            return look.moment
        velocity = self._flow(pixels, near[0].pixels) / np.float32(near[0].time - look.time)
        measured = self.describer_.measure(pixels, velocity, boxes, masks)
        return replace(look.moment, boxes=boxes / (*self.size_, *self.size_), measured=measured)

    @cached_property
    def _flow(self) -> Any:
        return flow_method(self.flow)

    @cached_property
    def _detect(self) -> Any:
        from manyview.extract.video.pretrained import ObjectDetector

        return ObjectDetector(str(self.object_detector), self.finder.least_confidence)
