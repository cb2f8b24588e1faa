"""Whether a sample's views belong together.

Each view guesses every view's leading kernel components. `guesses[i, v, w]` is view w's as guessed from view v,
and `placed[i, v]` says whether view v had anything to guess from.
"""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.tables.views.process import centred

_SMALLEST_VARIANCE = 1e-3
# A short vector's angle means little, so this share of the mean squared length is added to each.
_DAMPING = 0.15


def leading_components(gram: Array, count: int, rng: np.random.Generator) -> Array:
    """The landmarks' kernel principal components, half whitened so that the first few do not decide alone."""
    kernel, kept = centred(gram), min(count, max(1, len(gram) // 2))
    basis = rng.standard_normal((len(gram), min(len(gram), kept + 10))).astype(gram.dtype)
    for _ in range(2):
        basis = np.linalg.qr(kernel @ basis).Q
    values, vectors = np.linalg.eigh(basis.T @ kernel @ basis)
    components = np.zeros((len(gram), count), gram.dtype)
    components[:, :kept] = basis @ vectors[:, -kept:] * np.abs(values[-kept:]) ** 0.25
    return components


@stored(
    "detect.agreement",
    mean_length="float[v, v]",
    blend="float[v, v, 3]",
    middle="float[v, v]",
    slope="float[v, v]",
    separation="float[v, v]",
    covariance="float[v, v, v]",
)
class Agreement:
    """For each pair of views, a Gaussian test of real pairs against pairs taken from two normal samples."""

    def __init__(self, guesses: Array, placed: Array, rng: np.random.Generator):
        n, both, own = len(placed), _pairs(placed, placed), _own(guesses)
        lengths = np.einsum("ivwc,ivwc->ivw", guesses, guesses) * placed[:, :, None]
        self.mean_length = lengths.sum(0) / np.maximum(placed.sum(0), 1)[:, None] + 1e-9
        swaps = [rng.permutation(n) for _ in range(max(1, 500 // n))]
        swapped = [self._signs(guesses[s], own) + self._signs(guesses, own[s]).swapaxes(1, 2) for s in swaps]
        real_signs, swapped_signs = self._signs_both_ways(guesses), np.concatenate(swapped)
        swapped_both = np.concatenate([_pairs(placed[s], placed) for s in swaps])
        self.blend = _discriminant(real_signs, both, swapped_signs, swapped_both)

        real, real_covariance = _moments((real_signs * self.blend).sum(3), both)
        unreal, unreal_covariance = _moments((swapped_signs * self.blend).sum(3), swapped_both)
        covariance = np.maximum(real_covariance + unreal_covariance, 0) / 2 + _SMALLEST_VARIANCE * np.eye(len(real))
        variance, count = np.einsum("vww->vw", covariance), both.sum(0)
        # Less two standard errors, so that unrelated views say nothing at all.
        gap = np.maximum(real - unreal - 2 * np.sqrt(2 * variance / np.maximum(count, 1)), 0) * (count > 3)
        self.middle, self.slope = real - gap / 2, gap / variance
        self.separation = gap * self.slope
        self.covariance = covariance * self.slope[:, :, None] * self.slope[:, None, :]

    def __call__(self, guesses: Array, placed: Array) -> Array:
        """Samples x views: the log odds that this view came from another sample, going by those that are there."""
        both, closeness = _pairs(placed, placed).astype(float), (self._signs_both_ways(guesses) * self.blend).sum(3)
        evidence = (both * self.slope * (self.middle - closeness)).sum(2)
        # A view's pairs tell much the same story, so their sum is scaled by its true variance.
        variance = ((both.swapaxes(0, 1) @ self.covariance).swapaxes(0, 1) * both).sum(2)
        return evidence * (both * self.separation).sum(2) / (variance + 1e-12)

    def _signs_both_ways(self, guesses: Array) -> Array:
        signs = self._signs(guesses, _own(guesses))
        return signs + signs.swapaxes(1, 2)

    def _signs(self, guesses: Array, own: Array) -> Array:
        """Three signs of agreement between each guess and the view's own components: angle, size, and their product.

        The angle is Fisher's transform of the cosine. The size says how far it can be trusted.
        """
        guess_lengths = np.einsum("ivwc,ivwc->ivw", guesses, guesses) / self.mean_length + _DAMPING
        own_lengths = np.einsum("iwc,iwc->iw", own, own) / self.mean_length.diagonal() + _DAMPING
        lengths = guess_lengths * own_lengths[:, None]
        products = np.einsum("ivwc,iwc->ivw", guesses, own) / np.sqrt(self.mean_length * self.mean_length.diagonal())
        angle, size = np.arctanh(0.99 * products / np.sqrt(lengths)), (lengths - 1) / (lengths + 1)
        return np.stack([angle, size, angle * size], axis=3)


def _discriminant(real: Array, real_seen: Array, swapped: Array, swapped_seen: Array) -> Array:
    """Each pair's best blend of the signs, by Fisher's discriminant. With few rows it is the angle alone."""
    (real_mean, real_covariance), (swapped_mean, swapped_covariance) = (
        _moments(signs, np.broadcast_to(seen[..., None], signs.shape))
        for signs, seen in ((real, real_seen), (swapped, swapped_seen))
    )
    ridge = 0.05 + 10 / len(real)
    covariance = (real_covariance + swapped_covariance) / 2 + np.diag([_SMALLEST_VARIANCE, ridge, ridge])
    blend = np.linalg.solve(covariance, (real_mean - swapped_mean)[..., None])[..., 0]
    return blend / (np.linalg.norm(blend, axis=2, keepdims=True) + 1e-9)


def _own(guesses: Array) -> Array:
    return np.einsum("ivvc->ivc", guesses)


def _pairs(first: Array, second: Array) -> Array:
    return first[:, :, None] & second[:, None, :] & ~np.eye(first.shape[1], dtype=bool)


def _moments(values: Array, seen: Array) -> tuple[Array, Array]:
    """Over the samples, and counting only what is seen: the means, and the covariances along the last axis."""
    mean = (values * seen).sum(0) / np.maximum(seen.sum(0), 1)
    deviations, counted = np.moveaxis((values - mean) * seen, 0, -1), np.moveaxis(seen, 0, -1).astype(float)
    return mean, deviations @ deviations.mT / np.maximum(counted @ counted.mT, 1)
