"""The step that the local descriptors share: code them on a dictionary, and pool the codes over a pyramid."""

import numpy as np
from sklearn.cluster import KMeans

from manyview.core.types import Array
from manyview.extract.images.local import Local, unit_length

WORDS = 256
PYRAMID_CELLS = 1 + 4 + 16
_NEIGHBOURS = 3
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


def code_and_pool(local: Local, words: Array) -> Array:
    """Images x (21 cells x words), of length one: each word's largest code in each cell."""
    nearest, codes = locality_codes(local.values, words)
    cell = (4 * local.centres).astype(int) @ [4, 1]
    finest = np.zeros((len(codes), 4, 4, len(words)), np.float32)
    places = (16 * np.arange(len(codes))[:, None] + cell)[..., None] * len(words) + nearest
    np.maximum.at(finest.reshape(-1), places.ravel(), codes.ravel())
    return unit_length(pyramid(finest, np.maximum))


def locality_codes(values: Array, words: Array) -> tuple[Array, Array]:
    """Locality-constrained linear coding: the nearest words, and the weights, of sum 1, that best rebuild a value."""
    # A product an image, so that rounding does not depend on the batch.
    closeness = (values @ np.ascontiguousarray(words.T)).reshape(-1, len(words))
    closeness -= (words**2).sum(1) / 2
    rows, nearest = np.arange(len(closeness)), np.empty((len(closeness), _NEIGHBOURS), np.intp)
    for rank in range(_NEIGHBOURS):
        nearest[:, rank] = closeness.argmax(1)
        closeness[rows, nearest[:, rank]] = -np.inf
    offsets = words[nearest]
    offsets -= values.reshape(len(rows), 1, -1)
    gram = np.einsum("nid,njd->nij", offsets, offsets).astype(np.float64)
    gram += np.eye(_NEIGHBOURS) * (1e-4 * np.einsum("nii->n", gram) + 1e-8)[:, None, None]
    # Cramer's rule for gram @ weights = 1, which for 3 x 3 is far quicker than a solver.
    weights = np.cross(gram[:, 1] - gram[:, 0], gram[:, 2] - gram[:, 0])
    weights /= weights.sum(1, keepdims=True)
    shape = (*values.shape[:2], _NEIGHBOURS)
    return nearest.reshape(shape), weights.astype(np.float32).reshape(shape)


def pyramid(finest: Array, combine: np.ufunc) -> Array:
    """Images x 4 x 4 x features, to the 1 + 4 + 16 cells side by side."""
    levels = [finest]
    for _ in range(2):
        rows = combine(levels[0][:, ::2], levels[0][:, 1::2])
        levels.insert(0, combine(rows[:, :, ::2], rows[:, :, 1::2]))
    return np.hstack([level.reshape(len(finest), -1) for level in levels])
