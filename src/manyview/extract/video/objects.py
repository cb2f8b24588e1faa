"""Videos in, a row for each object out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import cv2
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from manyview.core.files import as_paths
from manyview.core.heat import Box
from manyview.core.progress import log, track
from manyview.core.stored import Added, drop_caches, state_of, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError, unknown
from manyview.extract.video.boxes import ObjectFinder, blur
from manyview.extract.video.camera import Camera, glance
from manyview.extract.video.describer import Describer
from manyview.extract.video.flow import GuidedSearch, flow_method
from manyview.extract.video.presets import PRESETS
from manyview.extract.video.streams import batches, thinned, with_neighbours
from manyview.extract.video.weights import Weights
from manyview.io.video import Video, find_videos
from manyview.io.video_frames import Frame, frame_rate_of, frame_size_of, has_steady_rate, playable, read_frames

NOTHING_MOVES = "Nothing moves in these videos; for objects that stand still, use `object_detector`."
_SMALLEST_SIDE = 32
_LARGEST_SIDE = 4096
_RUN_MOMENTS = 50
_BACKGROUND_SECONDS = 20


@dataclass(eq=False)
class Moment:
    """A few consecutive frames, and the objects in the one of them, `key`, that was looked at.

    `boxes` are left, top, right and bottom, as shares of the frame. `measured` has a record for each.
    `size` is the frame's own width and height, `glance` what `Camera` checks, and `still` the key frame as a JPEG.
    """

    video: Video
    frames: Array
    times: Array
    readable: Array
    key: int
    boxes: Array
    measured: Array
    size: tuple[int, int]
    glance: Array | None = None
    still: Array | None = None

    def box_in_pixels(self, place: int) -> Box:
        left, top, right, bottom = (self.boxes[place] * (*self.size, *self.size)).round().astype(int).tolist()
        return left, top, right, bottom


@dataclass
class _Look:
    moment: Moment
    time: float
    pixels: Any
    blurred: Any
    close: Frame | None


@stored(
    "video.objects",
    attributes={"finder": "_finder"},
    finder=ObjectFinder,
    describer_=Describer,
    size_=[int],
    rate_=Added(float, 25.0),
    retimes_files_=Added(bool, False),
    camera_=Added((Camera, None), None),
    detector_weights_=Added((Weights, None), None),
)
class VideoObjects(TransformerMixin, BaseEstimator):
    """Finds the objects in a fixed camera's videos, and describes each by several views. X is a path, or a list.

    Args:
        preset: "auto" for motion, looks and position in a few numbers, or "paper" for 32 x 32 patches.
        frame_rate: Frames per second of the training videos, which makes a video of every folder of images. Later
            folders run at it too, and so do later files if training was on files.
        frame_size: Frames are shrunk until their longer side has at most this many pixels.
        flow: The optical flow: "dis", "dis-smooth" or "raft".
        object_detector: A Hugging Face model, as NAME, NAME@REVISION or a folder, to find objects that stand still.

    Attributes:
        size_: The width and height at which frames are analysed.
        rate_: The first training video's frames per second, which is assumed for a file that states none.
        describer_: The preset, with what it learned of the scene.
        camera_: What the working camera shows.
        detector_weights_: Which weights the object detector had.
    """

    _finder = ObjectFinder()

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

    def __getstate__(self) -> dict[str, Any]:
        """Leave out OpenCV's flow objects, which cannot be pickled or copied."""
        return state_of(self)

    def fit(self, X: Any, y: Any = None) -> Self:
        videos = playable(find_videos(as_paths(X), self.frame_rate))
        return self.prepare(videos[0]).fit_moments(self.sample(map(self.moments, videos)))

    def transform(self, X: Any) -> Views:
        """Return a row per object, in order of time."""
        return self.views([moment for video in playable(self.later_videos(X)) for moment in self.moments(video)])

    def later_videos(self, X: Any) -> list[Video]:
        """Return the videos in or under the paths, timed as the training videos were."""
        check_is_fitted(self)
        videos = find_videos(as_paths(X), self.frame_rate)
        if self.retimes_files_:
            return videos
        return [v if v.path.is_dir() else replace(v, frame_rate=None, assumed_rate=self.rate_) for v in videos]

    def prepare(self, video: Video) -> Self:
        """The first half of `fit`: take the size of the frames, and the time between looks, from this video."""
        if self.preset not in PRESETS:
            raise unknown("preset", self.preset, PRESETS)
        drop_caches(self)
        self.size_, self.rate_ = self._working_size(video), frame_rate_of(video)
        self.retimes_files_ = bool(self.frame_rate) and not video.path.is_dir()
        self.describer_ = PRESETS[self.preset]()
        self._finder = self.describer_.finder
        self.describer_.adapt(self.rate_)
        self.camera_: Camera | None = None
        self.detector_weights_: Weights | None = None
        if self.object_detector:
            self.detector_weights_ = self._detect.weights
        return self

    def fit_moments(self, moments: Sequence[Moment]) -> Self:
        """The second half: learn from normal objects, which `moments` can now find."""
        if not any(len(moment.boxes) for moment in moments):
            raise InputError(NOTHING_MOVES)
        self.describer_.fit(measurements(moments))
        seen = (moment for moment in moments if moment.glance is not None)
        runs = groupby(seen, lambda moment: (moment.video, moment.times[0] // _BACKGROUND_SECONDS))
        self.camera_ = Camera([np.array([moment.glance for moment in run]) for _, run in runs])
        return self

    def sample(self, streams: Iterable[Iterable[Moment]]) -> list[Moment]:
        """Return the stretches in which something happens; if they are many, an even spread of them.

        Of an idle stretch, one moment is kept, to show what the camera sees at such times.
        """
        runs = (run for stream in streams for run in batches(stream, _RUN_MOMENTS))
        sized = ((run, sum(max(1, len(moment.boxes)) for moment in run)) for run in map(_shortened_if_idle, runs))
        kept, every = thinned(sized, self.describer_.most_training_objects)
        if every > 1:
            log.info(f"The video is long, so one stretch in {every} is used.")
        return [moment for run in kept for moment in run]

    def moments(self, video: Video, *, stills: bool = False) -> Iterator[Moment]:
        """Stream a video. Every frame is in exactly one moment."""
        check_is_fitted(self)
        if max(self.size_) > _LARGEST_SIDE:
            raise InputError(f"Frames are analysed at up to {_LARGEST_SIDE} pixels a side: lower `frame_size`.")
        rate = frame_rate_of(video)
        own, usual = self.describer_.looks_at(rate), self.describer_.looks_per_second
        if not 0.9 < own / usual < 1.1 and has_steady_rate(video):
            raise InputError(
                f"{video.name} has {rate:.3g} frames per second, so its motion would be measured over {1 / own:.2g} s "
                f"and not the first training video's {1 / usual:.2g} s: record at that rate, or fit at this one."
            )
        groups = self.describer_.group(track(read_frames(video), video.name), rate)
        for look, near in with_neighbours(self._look(video, group) for group in groups):
            moment = self._with_objects(look, [other for other in near if other.blurred is not None])
            if stills and look.pixels is not None:
                moment.still = cv2.imencode(".jpg", look.pixels[..., ::-1])[1]
            yield moment

    def views(self, moments: Sequence[Moment]) -> Views:
        """Return a row per object of these moments."""
        return self.describer_.views(measurements(moments))

    def camera_faults(self, moments: Sequence[Moment]) -> Array:
        """Return what is wrong with the camera at each moment: "black", "covered", "moved", "frozen" or ""."""
        faults = np.full(len(moments), "", object)
        if self.camera_ and (seen := [i for i, moment in enumerate(moments) if moment.glance is not None]):
            faults[seen] = self.camera_.faults(np.array([moments[i].glance for i in seen]))
        return faults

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
            sizes[0],
        )
        close = readable[len(readable) // 2 - max(1, len(readable) // 3)] if len(readable) > 1 else None
        return _Look(moment, key.time, pixels, None if pixels is None else blur(pixels), close)

    def _with_objects(self, look: _Look, near: list[_Look]) -> Moment:
        pixels = look.pixels
        if pixels is None or look.blurred is None or not near:
            return replace(look.moment, readable=np.zeros_like(look.moment.readable))
        moving = self._finder.moving_pixels(look.blurred, [other.blurred for other in near])
        moment = replace(look.moment, glance=glance(pixels, [other.pixels for other in near], moving))
        detected = self._detect(pixels) if self.object_detector else np.empty((0, 4), int)
        boxes, masks = self._finder.find_objects(self.describer_.outline(moving), detected)
        if not masks:
            return moment
        measured = self.describer_.measure(pixels, moving, self._velocities(look, near), boxes, masks)
        return replace(moment, boxes=boxes / (*self.size_, *self.size_), measured=measured)

    def _velocities(self, look: _Look, near: list[_Look]) -> list[Array]:
        others = [(other.pixels, other.time - look.time) for other in near[: self.describer_.flows]]
        if self.describer_.long_steps and self.flow == "dis" and look.close:
            flows = self._guided(look.pixels, (look.close.pixels(self.size_), look.close.time - look.time), others)
        else:
            flows = [self._flow(look.pixels, other) for other, _ in others]
        return [flow / np.float32(seconds) for flow, (_, seconds) in zip(flows, others, strict=True)]

    @cached_property
    def _guided(self) -> GuidedSearch:
        return GuidedSearch()

    @cached_property
    def _flow(self) -> Any:
        return flow_method(self.flow)

    @cached_property
    def _detect(self) -> Any:
        from manyview.extract.video.pretrained import ObjectDetector

        return ObjectDetector(str(self.object_detector), self._finder.least_confidence, self.detector_weights_)


def measurements(moments: Sequence[Moment]) -> Array:
    """Return the records of all the moments' objects."""
    return np.concatenate([moment.measured for moment in moments])


def _shortened_if_idle(run: list[Moment]) -> list[Moment]:
    return run if any(len(moment.boxes) for moment in run) else [run[len(run) // 2]]
