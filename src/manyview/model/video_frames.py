"""Frames as samples, and how the scores of objects become those of frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from manyview.core.records import Records
from manyview.core.types import Array
from manyview.extract.video import Moment
from manyview.io.images import object_array
from manyview.io.video import ABNORMAL, NORMAL, Video
from manyview.io.video_masks import Masks

REACH_SECONDS = 0.22


@dataclass(kw_only=True)
class Frames(Records):
    """A row a frame. `moments` has the `Moment` that each belongs to, and `object_scores` its boxes' scores."""

    moments: Array
    readable: Array
    object_scores: Array | None = None

    @classmethod
    def of(cls, moments: Sequence[Moment], masks: dict[Video, Masks], has_splits: bool) -> Self:
        rows = [(moment.video, int(frame)) for moment in moments for frame in moment.frames]
        labels = np.array([_label(video, frame, masks) for video, frame in rows])
        return cls(
            columns={},
            ids=np.array([f"{video.name}:{frame}" for video, frame in rows]),
            labels=labels if (labels != "").any() else None,
            split=np.array([video.split for video, _ in rows]) if has_splits else None,
            carried={
                "video": object_array(video.name for video, _ in rows),
                "frame": np.concatenate([moment.frames for moment in moments]),
                "time": np.concatenate([moment.times for moment in moments]),
            },
            moments=object_array(moment for moment in moments for _ in moment.frames),
            readable=np.concatenate([moment.readable for moment in moments]),
        )

    @property
    def distinct_moments(self) -> list[Moment]:
        return list(dict.fromkeys(self.moments))

    @property
    def key_moments(self) -> list[Moment]:
        """The moments whose key frame is among these."""
        return [m for m, frame in zip(self.moments, self.carried["frame"], strict=True) if m.key == frame]


def _label(video: Video, frame: int, masks: dict[Video, Masks]) -> str:
    return video.label if video not in masks else ABNORMAL if masks[video][frame].any() else NORMAL


def object_rows(moments: Sequence[Moment]) -> list[Array]:
    """Each moment's rows in the table of all their objects."""
    ends = np.cumsum([len(moment.boxes) for moment in moments])
    return np.split(np.arange(ends[-1]), ends[:-1])


def deciding_objects(moments: Sequence[Moment], scores: Array) -> Array:
    """The row of the object whose score each moment takes, or -1 if nothing moves. The moments are in order.

    A moment's own score is its strangest object's. It then takes the median of those within `REACH_SECONDS`,
    since a real event lasts and a slip of the optical flow does not.
    """
    own = np.array([rows[scores[rows].argmax()] if len(rows) else -1 for rows in object_rows(moments)])
    own_scores = np.append(scores, -np.inf)[own]
    readable = np.array([moment.readable.any() for moment in moments])
    # One clock for all videos, on which they are far apart.
    times = np.array([moment.times[0] for moment in moments])
    same_video = np.array([moment.video == moments[i].video for i, moment in enumerate(moments[1:])], bool)
    clock = np.r_[0, np.cumsum(np.where(same_video, np.diff(times), 1))]
    deciding = own.copy()
    for i in np.flatnonzero(readable):
        near = np.arange(*np.searchsorted(clock, [clock[i] - REACH_SECONDS, clock[i] + REACH_SECONDS]))
        near = near[readable[near]]
        deciding[i] = own[near[np.argsort(own_scores[near], kind="stable")[(len(near) - 1) // 2]]]
    return deciding
