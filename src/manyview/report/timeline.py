"""What the report's plot of scores needs from each batch."""

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.types import Array

MOST_SOURCES = 12
_TIMES_A_BATCH = 21


class Timeline:
    """One number a row; and, by row, where each file or video starts and a few of the times."""

    def __init__(self) -> None:
        self.sources: dict[int, str] = {}
        self.times: dict[int, object] = {}
        self._parts: list[Array] = []
        self._rows = 0

    def add(self, values: Array, sources: Array | None, times: Array | None) -> None:
        if sources is not None and len(self.sources) <= MOST_SOURCES:
            previous = next(reversed(self.sources.values()), None)
            starts = np.flatnonzero(np.r_[sources[:1] != previous, sources[1:] != sources[:-1]])
            self.sources |= {self._rows + int(row): sources[row] for row in starts[: MOST_SOURCES + 1]}
        if times is not None:
            self.times |= {self._rows + int(row): times[row] for row in evenly_spaced(len(times), _TIMES_A_BATCH)}
        self._parts.append(values)
        self._rows += len(values)

    @property
    def values(self) -> Array:
        return np.concatenate(self._parts)
