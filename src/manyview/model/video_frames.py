"""Frames as records."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from manyview.core.records import Records
from manyview.core.splitter import STRETCHES, in_time_order
from manyview.core.types import Array
from manyview.detect.video.objects import STRETCH_SECONDS
from manyview.errors import InputError
from manyview.extract.video import Moment
from manyview.extract.video.encoder import MOMENT, NEARBY, REACH
from manyview.io.images import object_array
from manyview.io.video import ABNORMAL, NORMAL, Video
from manyview.io.video_masks import Masks

_FEWEST_MOMENTS = 10
_LARGEST_CLIP_SHARE = 0.75


def frames_of(
    moments: Sequence[Moment], masks: dict[Video, Masks], has_splits: bool, adjacent: Iterable[Moment] = ()
) -> Records:
    """Return a row per frame of the moments. The `adjacent` ones, just before and after, are only their context."""
    rows = [(moment, int(frame)) for moment in moments for frame in moment.frames]
    labels = np.array([_label(moment.video, frame, masks) for moment, frame in rows])
    nearby = _nearby([*moments, *adjacent])
    return Records(
        columns={
            MOMENT: object_array(moment for moment, _ in rows),
            NEARBY: object_array(nearby[moment] for moment, _ in rows),
        },
        ids=np.array([f"{moment.video.name}:{frame}" for moment, frame in rows]),
        labels=labels if (labels != "").any() else None,
        split=np.array([moment.video.split for moment, _ in rows]) if has_splits else None,
        carried={
            "video": object_array(moment.video.name for moment, _ in rows),
            "frame": np.concatenate([moment.frames for moment in moments]),
            "time": np.concatenate([moment.times for moment in moments]),
        },
    )


def key_frames(frames: Records) -> Records:
    """Return the frames that were looked at, one per moment."""
    return frames[frames.carried["frame"] == [moment.key for moment in frames.columns[MOMENT]]]


def held_out_together(moments: Array) -> Array:
    """Return each moment's clip, since a new clip has new people and new light; or if one is nearly all, its stretch.

    Every group has some movement: an idle moment goes with the last busy one.
    """
    is_busy = np.array([len(moment.boxes) > 0 for moment in moments])
    if len(busy := moments[is_busy]) < _FEWEST_MOMENTS:
        raise InputError(
            f"Something moves at only {len(busy)} moments of the training videos: give a longer recording."
        )
    _, groups, sizes = np.unique([moment.video.name for moment in busy], return_inverse=True, return_counts=True)
    if sizes.max() > _LARGEST_CLIP_SHARE * len(busy):
        period = float(np.median(np.abs(np.diff([moment.times[0] for moment in busy]))))
        groups = in_time_order(len(busy), count=min(int(len(busy) * period / STRETCH_SECONDS), STRETCHES))
    return groups[(np.cumsum(is_busy) - 1).clip(0)]


def _nearby(moments: list[Moment]) -> dict[Moment, tuple[Moment, ...]]:
    by_video: dict[Video, list[Moment]] = {}
    for moment in sorted(moments, key=lambda moment: moment.key):
        by_video.setdefault(moment.video, []).append(moment)
    nearby = {}
    for own in by_video.values():
        times = [moment.times[0] for moment in own]
        for moment, time in zip(own, times, strict=True):
            nearby[moment] = tuple(own[bisect_left(times, time - REACH) : bisect_right(times, time + REACH)])
    return nearby


def _label(video: Video, frame: int, masks: dict[Video, Masks]) -> str:
    return video.label if video not in masks else ABNORMAL if masks[video][frame].any() else NORMAL
