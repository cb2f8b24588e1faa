"""How the scores of objects become those of frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.extract.video import Moment


@stored("video.pooling", reach=float, centres="float[k]", spreads="float[k]", handicaps="float[k]")
@dataclass(eq=False)
class Pooling:
    """An object's score is its strongest evidence. A moment takes its strangest object's, and then a median over time.

    Evidence is a table with a row per object. Its first column is the detector's score. The others, with `auto`, are
    the signs of speed and position: unlike a density, they rise steadily however few such objects training had.

    Attributes:
        reach: The median is over this many seconds either side, since a real event lasts and a slip of flow does not.
        centres, spreads: What puts the columns on one scale.
        handicaps: What is then taken off each.
    """

    reach: float
    centres: Array
    spreads: Array
    handicaps: Array

    @classmethod
    def plain(cls) -> Self:
        """Return the pooling of the detector's score alone."""
        return cls(0.22, np.zeros(1), np.ones(1), np.zeros(1))

    @classmethod
    def fit(cls, moments: Sequence[Moment], evidence: Array) -> Self:
        """Return the pooling under which each column of this held-out evidence has a like range by moment."""
        if evidence.shape[1] == 1:
            return cls.plain()
        # Every new passer-by brings a new look, which lasts as long as they do. So the detector, which judges looks,
        # is believed only well beyond its usual range. Position is zero for nearly all, so it has a least spread.
        pooling = cls(0.5, np.zeros(3), np.ones(3), np.array([4.0, 0, 5]))
        usual = np.array([np.quantile(pooling.moment_scores(moments, column), [0.5, 0.9]) for column in evidence.T])
        pooling.centres, pooling.spreads = usual[:, 0], np.maximum(usual[:, 1] - usual[:, 0], [1e-6, 1e-6, 0.15])
        return pooling

    def weighed(self, evidence: Array) -> Array:
        """Return the evidence on one scale."""
        return (evidence - self.centres) / self.spreads - self.handicaps

    def moment_scores(self, moments: Sequence[Moment], scores: Array) -> Array:
        """Return the scores of the moments in which something moves, given those of their objects."""
        deciding = self.deciding_objects(moments, scores)
        return scores[deciding[deciding >= 0]]

    def deciding_objects(self, moments: Sequence[Moment], scores: Array) -> Array:
        """Return the row of the object whose score each moment takes, or -1 where nothing moves."""
        own = np.array([rows[scores[rows].argmax()] if len(rows) else -1 for rows in object_rows(moments)])
        return own[self.median_moments(moments, np.append(scores, -np.inf)[own])]

    def median_moments(self, moments: Sequence[Moment], values: Array) -> Array:
        """Return, for each of some moments in order, the one within reach that has the median value."""
        readable = np.array([moment.readable.any() for moment in moments])
        # One clock for all videos, on which they are far apart.
        times = np.array([moment.times[0] for moment in moments])
        same_video = np.array([moment.video == moments[i].video for i, moment in enumerate(moments[1:])], bool)
        clock = np.r_[0, np.cumsum(np.where(same_video, np.diff(times), 1 + self.reach))]
        medians = np.arange(len(moments))
        for i in np.flatnonzero(readable):
            near = np.arange(*np.searchsorted(clock, [clock[i] - self.reach, clock[i] + self.reach]))
            near = near[readable[near]]
            medians[i] = near[np.argsort(values[near], kind="stable")[(len(near) - 1) // 2]]
        return medians


def evidence_of(scores: Array, signs: dict[str, Array]) -> Array:
    """Return the table that `Pooling` weighs."""
    return np.column_stack([scores, *signs.values()])


def object_rows(moments: Sequence[Moment]) -> list[Array]:
    """Return each moment's rows in the table of all their objects."""
    ends = np.cumsum([len(moment.boxes) for moment in moments])
    return np.split(np.arange(ends[-1]), ends[:-1])
