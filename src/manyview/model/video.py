"""A model of a fixed camera: videos in, a verdict on every frame out."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, groupby
from pathlib import Path

import numpy as np

from manyview.core.calibration import Calibrator
from manyview.core.files import PathLike, Paths, as_paths
from manyview.core.fingerprints import row_fingerprints
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.extract.video import Moment, VideoObjects
from manyview.extract.video.objects import NOTHING_MOVES
from manyview.extract.video.streams import batches, with_neighbours
from manyview.io.dataset import Dataset, origin_of
from manyview.io.digests import digest, later_copies
from manyview.io.images import object_array
from manyview.io.video import ABNORMAL, NORMAL, Video, find_videos
from manyview.io.video_frames import playable
from manyview.io.video_masks import Masks, find_masks
from manyview.model import video_drawing
from manyview.model.base import Model
from manyview.model.events import group_events
from manyview.model.fingerprints import TrainingRows
from manyview.model.scores import Picture, Scores, detector_columns, with_gaps
from manyview.model.video_calibration import fit_and_hold_out
from manyview.model.video_frames import REACH_SECONDS, Frames, deciding_objects, object_rows
from manyview.options.video import VideoOptions

stored("video.options")(VideoOptions)

_BATCH_MOMENTS = 128
_EVENT_GAP_SECONDS = 1.0
_GROUP_SECONDS = 5


@stored("video.model", still_score_=float, calibrator_=Calibrator)
class VideoModel(Model[Frames]):
    """The estimator scores objects. Frames take their objects' scores, and have a calibration of their own."""

    extractor: VideoObjects
    options: VideoOptions

    def read_training(self, paths: list[Path]) -> Frames:
        videos, masks = self._find(paths)
        videos = _without_copies(videos)
        self._prepare(videos)
        moments: list[Moment] = []
        # Each split and label has its own allowance, so that long test videos take nothing from training.
        for _, alike in groupby(sorted(videos, key=_kind), _kind):
            moments += self.extractor.sample(self._moments(video, masks) for video in alike)
        if not moments:
            raise InputError(NOTHING_MOVES)
        frames = Frames.of(moments, masks, _has_splits(videos))
        width, height = self.extractor.size_
        objects = sum(len(moment.boxes) for moment in moments)
        frames.notes.append(f"{objects:,} objects in {len(videos)} video(s), followed at {width} x {height}.")
        return frames

    def read_for_fit(self, paths: Paths, normal: Sequence[str] = ()) -> tuple[Frames, Array]:
        if self.classifies:
            raise InputError("Video can only be fitted with a detector; to classify its objects, extract them first.")
        frames, rows = super().read_for_fit(paths, normal or ([NORMAL] if self.options.masks else []))
        # Masks belong to the videos that they came with, and say "normal" whatever the training folder was called.
        self.options, self.normal_ = replace(self.options, masks=None), list(dict.fromkeys([*self.normal_, NORMAL]))
        return frames, rows

    def read(self, paths: list[Path]) -> Iterator[Frames]:
        videos, masks = self._find(paths)
        for video in videos:
            for moments in batches(self._moments(video, masks, stills=True), _BATCH_MOMENTS):
                yield Frames.of(moments, masks, _has_splits(videos))

    def fit_views(self, samples: Frames) -> Views:
        self.extractor.fit_moments(samples.key_moments)
        return self.views_of(samples)

    def views_of(self, samples: Frames) -> Views:
        """A row for each object in these frames."""
        return self.extractor.views(samples.key_moments)

    def fit_samples(self, samples: Frames) -> None:
        views = self.fit_views(samples)
        held_out = fit_and_hold_out(self.estimator, samples.key_moments, views)
        self.still_score_ = float(held_out.min() - np.ptp(held_out) / 2 - 1e-6)
        self.set_normal_scores(held_out)
        self.calibrator_.warn_if_too_few(self.estimator.false_alarm_rate)
        self.trained_on_ = TrainingRows(row_fingerprints(views))

    def set_normal_scores(self, scores: Array) -> None:
        """Frames in which nothing moves are left out: on a quiet camera they would make every passer-by an alarm."""
        if not (moving := scores[scores > self.still_score_]).size:
            raise InputError("Nothing moves in these videos, so they cannot set a threshold.")
        self.calibrator_ = Calibrator(moving)

    @property
    def threshold(self) -> float:
        return self.calibrator_.threshold(self.estimator.false_alarm_rate)

    def score(self, paths: Paths) -> Iterator[Scores]:
        return self.score_batches(self.read(as_paths(paths)))

    def score_batches(self, batches_of_frames: Iterable[Frames]) -> Iterator[Scores]:
        """Score what `read` yields. Where one batch ends makes no difference."""
        for frames, adjacent in with_neighbours(batches_of_frames):
            own = frames.distinct_moments
            start, end = own[0].times[0] - REACH_SECONDS, own[-1].times[0] + REACH_SECONDS
            near = [m for other in adjacent for m in other.distinct_moments if start <= m.times[0] <= end]
            context = own + [moment for moment in near if moment.video == own[0].video]
            yield self._scores(frames, sorted(context, key=lambda moment: moment.key))

    def score_samples(self, samples: Frames) -> Iterator[Scores]:
        yield self._scores(samples, samples.distinct_moments)

    def annotate(self, paths: Paths, output: PathLike) -> None:
        """Score the videos, and write them as one with the flagged boxes drawn."""
        deque(self.annotating(self.score(paths), output), maxlen=0)

    def annotating(self, scores: Iterator[Scores], output: PathLike) -> Iterator[Scores]:
        """Pass on what `score` yields, and write the annotated video meanwhile."""
        return video_drawing.write_annotated(scores, self.threshold, output)

    def extract(self, paths: Paths) -> Dataset:
        """A row an object. An object is abnormal if it touches the mask, and a group is five seconds of one video."""
        videos, masks = self._find(as_paths(paths))
        self._prepare(videos)
        moments = [moment for video in videos for moment in self._moments(video, masks) if len(moment.boxes)]
        has_splits = _has_splits(videos)
        training = [m for m in moments if m.video.split == "train" or not has_splits]
        self.extractor.fit_moments(training)
        rows = [(moment, i) for moment in moments for i in range(len(moment.boxes))]
        labels = np.concatenate([_object_labels(moment, masks) for moment in moments])
        return Dataset(
            views=self.extractor.views(moments),
            ids=np.array([f"{moment.video.name}:{moment.key}:{i}" for moment, i in rows]),
            labels=labels if (labels != "").any() else None,
            split=np.array([moment.video.split for moment, _ in rows]) if has_splits else None,
            groups=np.array([_group(moment) for moment, _ in rows]),
            origin=origin_of(np.concatenate([m.boxes for m in training])) if self.options.preset == "auto" else "",
        )

    @property
    def time_column(self) -> str:
        return "time"

    def event_columns(self, columns: dict[str, Array], start: int) -> dict[str, Array]:
        """The flagged frames, with their rows and the times at which they end."""
        rows, times = np.flatnonzero(columns["is_anomaly"] == 1), columns["time"]
        # A video's last frame lasts as long as the one before it.
        before = np.maximum(np.diff(times, prepend=times[0]), 0)
        after = np.where(np.diff(columns["frame"], append=0) == 1, np.diff(times, append=0), before)
        kept = {name: columns[name][rows] for name in ("video", "time", "is_anomaly", "anomaly_score", "top_view")}
        return kept | {"row": start + rows, "end": (times + after)[rows]}

    def events(self, columns: dict[str, Array]) -> dict[str, Array]:
        """Runs of flagged frames, joined across pauses of up to a second. `start` and `end` are in seconds."""
        flagged = columns if "row" in columns else self.event_columns(columns, 0)
        pauses = flagged["time"] - np.roll(flagged["end"], 1)
        events = group_events(
            *(flagged[name] for name in ("is_anomaly", "anomaly_score", "top_view")),
            source=flagged["video"],
            steps=np.cumsum(1 + (pauses > _EVENT_GAP_SECONDS + 1e-4)),
            max_gap=0,
            min_length=1,
        )
        first, last = events["first_row"], events["last_row"]
        rows = {name: flagged["row"][events[name]] for name in ("first_row", "last_row", "peak_row")}
        span = {"start": flagged["time"][first].round(3), "end": flagged["end"][last].round(3)}
        length = rows["last_row"] - rows["first_row"] + 1
        return {"video": flagged["video"][first], **span, **events, **rows, "rows": length}

    def pictures(self, sample: Frames) -> list[Picture]:
        pixels = video_drawing.still(sample, self.threshold)
        moment = sample.moments[0]
        return [] if pixels is None else [Picture(f"{moment.video.name}, frame {moment.key}", pixels)]

    def _find(self, paths: list[Path]) -> tuple[list[Video], dict[Video, Masks]]:
        videos = find_videos(paths, self.options.frame_rate)
        return playable(videos), find_masks(videos, self.options.masks)

    def _prepare(self, videos: list[Video]) -> None:
        settings = {name: getattr(self.options, name) for name in VideoObjects().get_params()}
        self.extractor = VideoObjects(**settings).prepare(min(videos, key=lambda video: video.split != "train"))

    def _moments(self, video: Video, masks: dict[Video, Masks], stills: bool = False) -> Iterator[Moment]:
        for moment in self.extractor.moments(video, stills=stills):
            yield moment
        if video in masks:
            masks[video].check_length(moment.frames[-1] + 1)

    def _scores(self, frames: Frames, moments: list[Moment]) -> Scores:
        """`moments` are the frames' own and their neighbours in time. A frame's views are its deciding object's."""
        objects = self.extractor.views(moments)
        by_object = detector_columns(self.estimator, objects)
        position = {moment: i for i, moment in enumerate(moments)}
        at = np.array([position[moment] for moment in frames.moments])
        deciding = deciding_objects(moments, by_object["anomaly_score"])[at]
        moving = (deciding >= 0) & frames.readable
        columns = with_gaps({name: column[deciding[moving]] for name, column in by_object.items()}, moving)
        scores = np.fmax(columns["anomaly_score"], self.still_score_)[frames.readable]
        flagged = (scores > self.threshold).astype(np.int8)
        verdicts = {"anomaly_score": scores, "p_value": self.calibrator_.p_values(scores), "is_anomaly": flagged}
        object_scores = object_array(by_object["anomaly_score"][rows] for rows in object_rows(moments))
        return Scores(
            {**frames.carried, **columns, **with_gaps(verdicts, frames.readable)},
            replace(frames, object_scores=object_scores[at]),
            _rows_or_missing(objects, deciding[moving], moving),
        )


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


def _rows_or_missing(views: Views, rows: Array, present: Array) -> Views:
    blocks = {}
    for name, block in views.blocks.items():
        blocks[name] = np.full((len(present), *block.shape[1:]), np.nan, np.float32)
        blocks[name][present] = block[rows]
    return Views.trusted(blocks, views.columns)
