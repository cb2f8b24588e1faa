"""How the scores of objects become those of frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.video.footage import Footage
from manyview.extract.video.encoder import REACH


@stored("video.pooling", reach=float, centres="float[k]", spreads="float[k]", handicaps="float[k]")
@dataclass(eq=False)
class Pooling:
    """An object's score is the strongest of its measures, and a moment's is that of its deciding object.

    Measures are a table with a row per object. Its first column is the detector's score. The others, with `auto`, are
    the signs of speed and position: unlike a density, they rise steadily however few such objects training had.

    Attributes:
        reach: A moment's score is a median over this many seconds either side.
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
    def fit(cls, footage: Footage, measures: Array) -> Self:
        """Return the pooling under which each column of these held-out measures has a like range by moment."""
        if measures.shape[1] == 1:
            return cls.plain()
        # Every new passer-by brings a new look, which lasts as long as they do. So the detector, which judges looks,
        # is believed only well beyond its usual range. Position is zero for nearly all, so it has a least spread.
        pooling = cls(REACH, np.zeros(3), np.ones(3), np.array([4.0, 0, 5]))
        usual = np.array([np.nanquantile(pooling.by_moment(footage, column), [0.5, 0.9]) for column in measures.T])
        pooling.centres, pooling.spreads = usual[:, 0], np.maximum(usual[:, 1] - usual[:, 0], [1e-6, 1e-6, 0.15])
        return pooling

    def weighed(self, measures: Array) -> Array:
        """Return the measures on one scale."""
        return (measures - self.centres) / self.spreads - self.handicaps

    def by_moment(self, footage: Footage, scores: Array) -> Array:
        """Return each moment's score, or NaN where nothing moves, given those of the objects."""
        return np.append(scores, np.nan)[footage.deciding_objects(scores, self.reach)]
