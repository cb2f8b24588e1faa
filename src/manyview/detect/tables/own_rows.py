"""Give a training row the evidence that it would get if it were new."""

import numpy as np

from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.check import Evidence

# Where fewer of the rows are distinct, an equal row is no sign of a training row, and is rightly called normal.
_LEAST_DISTINCT = 0.75


@stored(
    "detect.held-out-evidence",
    fingerprints="int[n]",
    stretch="int[n]",
    strengths={str: "float[n]"},
    by_view={str: "float[n]"},
)
class OwnRows:
    """A row that a check keeps explains itself perfectly, and would never be flagged. This has its held-out evidence.

    Args:
        fingerprints: Those of the kept rows.
        evidence: What they got when they were held out.
        stretch: The stretches that they were held out with.
    """

    def __init__(self, fingerprints: Array, evidence: Evidence, stretch: Array):
        first = np.unique(fingerprints, return_index=True)[1]
        first = first if len(first) > _LEAST_DISTINCT * len(fingerprints) else first[:0]
        self.fingerprints, self.stretch, evidence = fingerprints[first], stretch[first], evidence[first]
        self.strengths, self.by_view = evidence.strengths, evidence.by_view

    def recall(self, rows: Rows, evidence: Evidence) -> Evidence:
        """Put the held-out evidence in place for the kept rows among these, and return it."""
        places, known = self._find(rows)
        if len(places):
            for given, held_out in ((evidence.strengths, self.strengths), (evidence.by_view, self.by_view)):
                for name, values in held_out.items():
                    given[name][places] = values[known]
        return evidence

    def stretches(self, rows: Rows) -> Array | None:
        """Return the stretch of each kept row and -1 for others, or None if there is no kept row among these."""
        places, known = self._find(rows)
        stretches = np.full(len(rows), -1)
        stretches[places] = self.stretch[known]
        return stretches if len(places) else None

    def _find(self, rows: Rows) -> tuple[Array, Array]:
        if not len(self.fingerprints):
            return np.empty(0, int), np.empty(0, int)
        nearest = self.fingerprints.searchsorted(rows.fingerprints) % len(self.fingerprints)
        (places,) = (self.fingerprints[nearest] == rows.fingerprints).nonzero()
        return places, nearest[places]
