"""Give a training row the score that it would get if it were new."""

import numpy as np

from manyview.core.fingerprints import row_fingerprints
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views


@stored("detect.own-rows", fingerprints="int[n]", terms="float[n, _]", active=bool)
class OwnRows:
    """A landmark explains itself perfectly, so it would never be flagged. This recalls its held-out terms instead."""

    def __init__(self, landmarks: Views, held_out_terms: Array):
        self.fingerprints, first = np.unique(row_fingerprints(landmarks), return_index=True)
        self.terms = held_out_terms[first]
        # Where rows often repeat, an equal row is no sign of a training row, and is rightly called normal.
        self.active = len(first) > 0.75 * len(landmarks)

    def recall(self, views: Views, terms: Array) -> Array:
        if self.active:
            fingerprints = row_fingerprints(views)
            position = self.fingerprints.searchsorted(fingerprints) % len(self.fingerprints)
            known = self.fingerprints[position] == fingerprints
            terms[known] = self.terms[position[known]]
        return terms
