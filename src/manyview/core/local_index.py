"""Search for a row's neighbours only among the references around it."""

from functools import cached_property

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.neighbours import BUNDLE, CHUNK_CELLS, NeighbourIndex, Neighbours, smallest
from manyview.core.types import Array

_REFERENCES_PER_REGION, _MOST_REGIONS, _ROUNDS = 64, 64, 2
_FEWEST_REFERENCES, _SHORTEST_LIST = 1000, 128
_FEWEST_TRIALS, _MOST_TRIALS = 300, 1000
# The share of true neighbours that the lists must hold.
_RECALL = 0.995


class LocalIndex(NeighbourIndex):
    """An index whose references are cut into regions by k-means. Each region lists those that are in or near it.

    A row is compared only with the list of the region that it falls in, so it still gets the same neighbours in any
    batch. The search is the exact one for rows with gaps or labels, and for all while `listed` is 0.
    """

    listed = 0

    def fit_lists(self, points: Array, found: Neighbours) -> int:
        """Make the lists just long enough for the neighbours `found` for these rows, if that saves half the work."""
        rows = np.flatnonzero(~np.isnan(points).any(1))
        if self.count >= _FEWEST_REFERENCES and len(rows) >= _FEWEST_TRIALS:
            rows = rows[evenly_spaced(len(rows), _MOST_TRIALS)]
            regions = self._regions(self._padded(points[rows])[0])
            keys, ordered = (every := self._keys)[regions[:, None], found.positions[rows]], np.sort(every, axis=1)
            ranks = [own.searchsorted(keys[regions == region].ravel()) for region, own in enumerate(ordered)]
            length = max(int(np.quantile(np.concatenate(ranks), _RECALL)) // BUNDLE * BUNDLE + BUNDLE, _SHORTEST_LIST)
            self.listed = length if length <= self.count / 2 else 0
        return self.listed

    def nearest(self, points: Array, k: int, apart: tuple[Array, Array] | None = None) -> Neighbours:
        if not self.listed or apart is not None:
            return super().nearest(points, k, apart)
        padded, lengths = self._padded(points)
        if (is_whole := lengths == lengths).all():
            return self._nearest_listed(padded, lengths, k)
        found = Neighbours(np.empty((len(points), k), int), np.empty((len(points), k)))
        whole, gapped = self._nearest_listed(padded[is_whole], lengths[is_whole], k), points[~is_whole]
        for rows, part in ((is_whole, whole), (~is_whole, super().nearest(gapped, k))):
            found.positions[rows], found.squared[rows] = part.positions, part.squared
        return found

    def _nearest_listed(self, padded: Array, lengths: Array, k: int) -> Neighbours:
        (lists, tables), regions = self._lists, self._regions(padded)
        if len(padded) == 1:  # A live row needs no sorting by region.
            places, found = smallest(padded @ tables[regions[0]].T, k)
            return self._in_units(lists[regions[0]].take(places), found, lengths)
        order = np.argsort(regions, kind="stable")
        positions, found = np.empty((len(padded), k), int), np.empty((len(padded), k))
        for rows in (order[chunk] for chunk in ops.row_chunks(len(order), self.listed, CHUNK_CELLS)):
            own, distances = padded[rows].T, np.empty((self.listed, len(rows)), self.dtype)
            edges = regions[rows].searchsorted(np.arange(len(lists) + 1)).tolist()
            for table, start, stop in zip(tables, edges, edges[1:], strict=False):
                if start < stop:
                    np.matmul(table, own[:, start:stop], out=distances[:, start:stop])
            places, found[rows] = smallest(distances.T, k)
            positions[rows] = lists[regions[rows, None], places]
        return self._in_units(positions, found, lengths)

    def _regions(self, padded: Array) -> Array:
        return (padded @ self._centres.T).argmin(1)

    @cached_property
    def _centres(self) -> Array:
        """They lie on the grid too, so the regions come out the same on any machine."""
        points, count = self._table[: self.count, :-1], min(self.count // _REFERENCES_PER_REGION, _MOST_REGIONS)
        centres = self._table[evenly_spaced(self.count, count)]
        for _ in range(_ROUNDS):
            members = (centres[:, -1] - points @ (2 * centres[:, :-1].T)).argmin(1) == np.arange(count)[:, None]
            centres[:, :-1] = np.rint(members.astype(self.dtype) @ points / members.sum(1).clip(1)[:, None])
            centres[:, -1] = ops.squared_lengths(centres[:, :-1])
        return centres

    @property
    def _keys(self) -> Array:
        """Regions x references: how much further each is from that centre than from its own. No two are equal."""
        squared = self._centres[:, -1:] - 2 * self._centres[:, :-1] @ self._table[: self.count, :-1].T
        excess = (squared - squared.min(0)).astype(np.float32)
        return excess.view(np.int32).astype(np.int64) << 32 | np.arange(self.count)

    @cached_property
    def _lists(self) -> tuple[Array, Array]:
        """Each region's references in their order, so that ties fall as in the exact search; and their points."""
        lists = np.sort(np.partition(self._keys, self.listed, axis=1)[:, : self.listed] & (2**32 - 1), axis=1)
        return lists, self._table[lists]
