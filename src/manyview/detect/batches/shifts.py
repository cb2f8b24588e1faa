"""A shift of a wide view, such as that of a text, a picture or a sound."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.batches.change import Change, Profile, quoted, share_text
from manyview.detect.batches.numbers import LEVEL, Scale
from manyview.detect.batches.summary import Summary
from manyview.detect.batches.variation import Variation

# In standard deviations. It is more than for a number, since encoders suit their own training rows a little better.
_SHIFT = 0.7


@stored("batches.shift", column=str, scales=[Scale], usual=[Variation])
@dataclass
class Shift(Profile):
    """Judges the level along each of the view's directions, the first of which is the distance from its mean."""

    column: str
    scales: list[Scale]
    usual: list[Variation]

    @classmethod
    def fit(cls, column: str, training: Summary) -> "Shift":
        cells = _cells(training, column)
        scales = [Scale.fit(own) for own in cells]
        usual = [Variation.fit(s.bins(own), s.weights[:, [LEVEL]]) for s, own in zip(scales, cells, strict=True)]
        return cls(column, scales, usual)

    def groups(self, summary: Summary) -> Array:
        return self.scales[1].groups(_cells(summary, self.column)[1])

    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        changes = []
        for scale, usual, cells in zip(self.scales, self.usual, _cells(batch, self.column), strict=True):
            found = usual.compare(scale.bins(cells), scale.weights[:, [LEVEL]], batch)
            if (size := abs(found.mean_change[0])) >= _SHIFT and found.p_value(0) < level:
                values = cells[np.isfinite(cells)]
                beyond = values > scale.quantiles[75] if found.now[0] > found.then[0] else values < scale.quantiles[25]
                where = f"{share_text(beyond.mean())} of rows lie on a side where a quarter of the training rows did"
                reason = f"{quoted(self.column)} has shifted as a whole: {where}"
                changes.append(Change(self.column, "shift", reason, size, scale.histogram(values)))
        yield from sorted(changes, key=lambda change: -change.size)[:1]


def _cells(summary: Summary, column: str) -> Array:
    return summary.sample[:, summary.measures.view_places()[column]].T
