"""The moments that some frames' verdicts rest on."""

from collections.abc import Sequence

import numpy as np

from manyview.core.types import Array
from manyview.core.views import Views
from manyview.extract.video.encoder import MOMENT, NEARBY, REACH, Sight


class Footage:
    """The `sights` at and around some frames, in order of time. `at` is each frame's own position among them."""

    def __init__(self, sights: Sequence[Sight], own: Sequence[Sight] = ()):
        self.sights = list(sights)
        position = {sight: i for i, sight in enumerate(self.sights)}
        self.at = np.array([position[sight] for sight in own], int)
        self.counts = np.array([len(sight.objects) for sight in self.sights], int)
        self.starts = np.cumsum(self.counts) - self.counts

    @classmethod
    def of(cls, frames: Views) -> "Footage":
        sights = dict.fromkeys(sight for nearby in frames.details[NEARBY] for sight in nearby)
        videos = {video: i for i, video in enumerate(dict.fromkeys(sight.moment.video for sight in sights))}
        ordered = sorted(sights, key=lambda sight: (videos[sight.moment.video], sight.moment.key))
        return cls(ordered, list(frames.details[MOMENT]))

    def objects(self) -> Views:
        """Return a row per object, moment after moment."""
        return Views.concatenate([sight.objects for sight in self.sights])

    def signs(self) -> dict[str, Array]:
        """Return the objects' signs, by view."""
        return {name: np.concatenate([sight.signs[name] for sight in self.sights]) for name in self.sights[0].signs}

    def faults(self, reach: float = REACH) -> Array:
        """Return the camera's fault at each frame, or "". One that does not last is none."""
        faults = np.array([sight.fault for sight in self.sights], object)
        return faults[self.medians(faults != "", reach)[self.at]]

    def deciding_objects(self, scores: Array, reach: float) -> Array:
        """Return the object whose score each moment takes, or -1 where nothing moves.

        A moment takes its strangest object's, and then the median over `reach` seconds either side, since a real
        event lasts and a slip of the optical flow does not.
        """
        spans = zip(self.starts, self.counts, strict=True)
        own = np.array([start + scores[start : start + count].argmax() if count else -1 for start, count in spans])
        return own[self.medians(np.append(scores, -np.inf)[own], reach)]

    def medians(self, values: Array, reach: float) -> Array:
        """Return, for each moment, the one within `reach` seconds that has the median value."""
        moments = [sight.moment for sight in self.sights]
        readable = np.array([moment.readable.any() for moment in moments])
        # One clock for all videos, on which they are far apart.
        times = np.array([moment.times[0] for moment in moments])
        same_video = np.array([moment.video == moments[i].video for i, moment in enumerate(moments[1:])], bool)
        clock = np.r_[0, np.cumsum(np.where(same_video, np.diff(times), 1 + reach))]
        medians = np.arange(len(moments))
        for i in np.flatnonzero(readable):
            near = np.arange(*np.searchsorted(clock, [clock[i] - reach, clock[i] + reach]))
            near = near[readable[near]]
            medians[i] = near[np.argsort(values[near], kind="stable")[(len(near) - 1) // 2]]
        return medians
