"""Cells that are blank, or not of their column's type."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.batches.change import Change, Histogram, Profile, in_rows, quoted
from manyview.detect.batches.measures import ABSENT, UNREAD
from manyview.detect.batches.summary import Summary
from manyview.detect.batches.variation import Variation

_MORE, _FEWER = 0.3, 0.6
_LABELS = ["filled", "blank", "unreadable"]
# The last bin is for rows whose table lacks the column.
_WEIGHTS = np.vstack([np.eye(3), np.full(3, np.nan)])


@stored("batches.blanks", column=str, usual=Variation)
@dataclass
class Blanks(Profile):
    column: str
    usual: Variation

    @classmethod
    def fit(cls, column: str, training: Summary) -> "Blanks":
        return cls(column, Variation.fit(_bins(training[column]), _WEIGHTS))

    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        found = self.usual.compare(_bins(batch[self.column]), _WEIGHTS, batch)
        sizes, wanted = found.share_change, batch.measures.kinds[self.column]
        for at, kind, what, matters in (
            (2, "type", f"not a {wanted}", sizes[2] >= _MORE),
            (1, "blank", "blank", sizes[1] >= _MORE),
            (1, "filled", "blank", sizes[1] <= -_FEWER),
        ):
            if matters and found.p_value(at) < level:
                reason = f"{quoted(self.column)} is {what} {in_rows(found.now[at], found.then[at])}"
                shares = Histogram(_LABELS, found.then.tolist(), found.now.tolist())
                yield Change(self.column, kind, reason, abs(sizes[at]), shares)


def _bins(cells: Array) -> Array:
    return np.asarray(np.isnan(cells) + 2 * (cells == UNREAD) + 3 * (cells == ABSENT))
