"""How a column's distinct values are spread over the training rows, and a column of codes or text that has stuck."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.batches.change import Change, Profile, quoted, share_text
from manyview.detect.batches.summary import Summary
from manyview.detect.batches.variation import at_size, stretch_sizes, tail

_STRETCHES_SEEN = 24
_LEAST_SHARE = 0.1


class Values:
    """The `distinct` values of the filled cells, and those that are `repeated`, the commonest first, with `counts`.

    A value is lasting unless it keeps to a short part of the rows, as one day's price does.
    """

    def __init__(self, cells: Array):
        filled = cells[np.isfinite(cells)]
        self.distinct, counts = np.unique(filled, return_counts=True)
        order = np.flatnonzero(counts > 1)
        order = order[np.argsort(-counts[order], kind="stable")]
        self.repeated, self.counts, self._filled = self.distinct[order], counts[order], filled

    def __len__(self) -> int:
        return len(self._filled)

    def lasting(self, most: int, rarest: float = 0) -> Array:
        """Return the lasting ones among the `most` commonest values, down to the share `rarest`."""
        values = self.repeated[:most][self.counts[:most] >= rarest * len(self)]
        if not len(values):
            return values
        cells = self._filled[rows := np.flatnonzero(np.isin(self._filled, values))]
        first, last = (
            own[np.unique(cells[::step], return_index=True)[1]] for own, step in ((rows, 1), (rows[::-1], -1))
        )
        return np.asarray(values[(last - first > len(self) / 8)[np.searchsorted(np.sort(values), values)]])


@stored("batches.lumps", sizes="float[k]", shares="float[k]")
@dataclass
class Lumps:
    """The share that the commonest value has in the lumpier stretches of each of the `sizes`."""

    sizes: Array
    shares: Array

    @classmethod
    def fit(cls, cells: Array) -> "Lumps":
        """A cell that is NaN counts as no value."""
        sizes, shares = stretch_sizes(len(cells)), []
        for size in np.ceil(sizes).astype(int).tolist():
            starts = size * evenly_spaced(len(cells) // size, _STRETCHES_SEEN)
            shares.append(np.quantile(_top_counts(cells[starts[:, None] + np.arange(size)]), 0.95) / size)
        return cls(sizes, np.array(shares))

    def allow(self, share: float, batch: Summary) -> bool:
        """Return whether one value may well have this share of a healthy batch."""
        return bool(batch.is_stretch and share <= 2 * self.shares[at_size(self.sizes, len(batch))])


@stored("batches.stuck", column=str, lumps=Lumps, share=float, count=int)
@dataclass
class Stuck(Profile):
    """Finds one value that has taken over a column whose values are not kept. `share` is the most that any had."""

    column: str
    lumps: Lumps
    share: float
    count: int

    @classmethod
    def fit(cls, column: str, training: Summary) -> "Stuck":
        cells = training[column]
        return cls(column, Lumps.fit(cells), _top_count(cells) / len(cells), len(cells))

    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        cells = batch[self.column]
        share = _top_count(cells) / len(cells)
        is_large = share >= 2 * self.share + _LEAST_SHARE and not self.lumps.allow(share, batch)
        if is_large and tail(self.share, self.count, (share * len(cells) - 1) / len(cells), len(cells)) < level:
            where = f"{share_text(share)} of rows; at most {share_text(self.share)} in training"
            yield Change(self.column, "default", f"{quoted(self.column)} has one and the same value in {where}", share)


def _top_count(cells: Array) -> int:
    return int(_top_counts(cells[None])[0])


def _top_counts(stretches: Array) -> Array:
    """Return, for each row of a matrix, how often its commonest finite value comes."""
    ordered, places = np.sort(stretches, axis=1), np.arange(stretches.shape[1])
    goes_on = np.c_[np.zeros(len(ordered), bool), ordered[:, 1:] == ordered[:, :-1]]
    lengths = places + 1 - np.maximum.accumulate(np.where(goes_on, 0, places), axis=1)
    return np.asarray((lengths * np.isfinite(ordered)).max(axis=1))
