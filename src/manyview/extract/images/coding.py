"""The step that the local descriptors share: code them on a dictionary, and pool the codes over a pyramid."""

from functools import cached_property

import numpy as np
from sklearn.cluster import KMeans

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.extract.images.local import Local, squared_lengths, unit_length

WORDS = 256
PYRAMID_CELLS = 1 + 4 + 16
_MOST_POINTS = 50 * WORDS


def learn_words(points: Array, count: int, rng: np.random.Generator) -> Array:
    """k-means' centres. With too few distinct points, those repeat."""
    points = points[rng.permutation(len(points))[:_MOST_POINTS]].astype(np.float32)
    # Rows that have the same random projection are the same.
    _, firsts = np.unique((points @ rng.standard_normal(points.shape[1])).round(4), return_index=True)
    distinct = points[np.sort(firsts)]
    if len(distinct) <= count:
        return distinct[np.arange(count) % len(distinct)]
    return KMeans(count, init=distinct[:count], n_init=1, max_iter=20).fit(points).cluster_centers_


@stored("images.dictionary", words="float[256, _]")
class Dictionary:
    """256 words, learned by k-means from a local descriptor's values."""

    def __init__(self, values: Array, rng: np.random.Generator):
        self.words = learn_words(values.swapaxes(1, 2).reshape(-1, values.shape[1]), WORDS, rng)

    def pooled(self, local: Local) -> Array:
        """Images x (21 cells x words), of length one: each word's largest code in each cell."""
        nearest, codes = self.codes(local.values)
        finest = np.zeros((len(local.values), 4, 4, WORDS), np.float32)
        places = WORDS * np.add.outer(16 * np.arange(len(finest)), local.cells).ravel() + nearest
        np.maximum.at(finest.reshape(-1), places.ravel(), codes.ravel())
        return unit_length(pyramid(finest, np.maximum))

    def codes(self, values: Array) -> tuple[Array, Array]:
        """Locality-constrained linear coding, as two arrays of 3 x all patches.

        They are a patch's three nearest words, and the weights, of sum 1, with which those best rebuild it.
        """
        columns, halves, products = self._tables
        closeness = (values.swapaxes(1, 2) @ columns).reshape(-1, WORDS)
        closeness -= halves
        starts = np.arange(0, closeness.size, WORDS)
        nearest, best = np.empty((3, len(starts)), np.intp), np.empty((3, len(starts)))
        for rank in range(3):
            places = starts + closeness.argmax(1, out=nearest[rank])
            best[rank] = closeness.take(places)
            closeness.put(places, -np.inf)
        # The products of the three words' offsets from the value follow from products that are already known.
        with_value, own = best + halves.take(nearest), squared_lengths(values).ravel()
        gram = products.take(WORDS * nearest[:, None] + nearest) - with_value[:, None] - with_value + own
        gram += np.eye(3)[..., None] * (1e-4 * np.trace(gram) + 1e-5 * own + 1e-8)
        # Cramer's rule for gram @ weights = 1, which for 3 x 3 is far quicker than a solver.
        weights = np.cross(gram[1] - gram[0], gram[2] - gram[0], axis=0)
        return nearest, (weights / weights.sum(0)).astype(np.float32)

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        exact = self.words.astype(np.float64)
        return np.ascontiguousarray(self.words.T), squared_lengths(self.words) / 2, exact @ exact.T


def pyramid(finest: Array, combine: np.ufunc) -> Array:
    """Images x 4 x 4 x features, to the 1 + 4 + 16 cells side by side."""
    levels = [finest]
    for _ in range(2):
        rows = combine(levels[0][:, ::2], levels[0][:, 1::2])
        levels.insert(0, combine(rows[:, :, ::2], rows[:, :, 1::2]))
    return np.hstack([level.reshape(len(finest), -1) for level in levels])
