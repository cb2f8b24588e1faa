"""Frames as samples."""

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


@dataclass(kw_only=True)
class Frames(Records):
    """A row per frame. `moments` has the `Moment` that each belongs to, and `object_scores` its boxes' scores."""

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
