"""Whether a sample's views belong together.

Each view guesses every view's leading kernel components. `guesses[v, w, :, i]` is sample i's view w as guessed from
its view v, and `placed[v, i]` says whether view v had anything to guess from. Samples come last, where sums are quick.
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
        n, both, own = placed.shape[1], _pairs(placed, placed), _own(guesses)
        lengths = np.einsum("vwcn,vwcn->vwn", guesses, guesses)
        self.mean_length = (lengths * placed[:, None]).sum(2) / np.maximum(placed.sum(1), 1)[:, None] + 1e-9
        swaps = [rng.permutation(n) for _ in range(max(1, 500 // n))]
        swapped = [
            self._signs(guesses, own.take(s.argsort(), 2)).take(s, 3)
            + self._signs(guesses, own.take(s, 2)).swapaxes(0, 1)
            for s in swaps
        ]
        real_signs, swapped_signs = self._signs_both_ways(guesses), np.concatenate(swapped, axis=3)
        swapped_both = np.concatenate([_pairs(placed[:, s], placed) for s in swaps], axis=2)
        self.blend = _discriminant(real_signs, both, swapped_signs, swapped_both)

        real, real_covariance = _moments(self._closeness(real_signs), both)
        unreal, unreal_covariance = _moments(self._closeness(swapped_signs), swapped_both)
        covariance = np.maximum(real_covariance + unreal_covariance, 0) / 2 + _SMALLEST_VARIANCE * np.eye(len(real))
        variance, count = np.einsum("vww->vw", covariance), both.sum(2)
        # Less two standard errors, so that unrelated views say nothing at all.
        gap = np.maximum(real - unreal - 2 * np.sqrt(2 * variance / np.maximum(count, 1)), 0) * (count > 3)
        self.middle, self.slope = real - gap / 2, gap / variance
        self.separation = gap * self.slope
        self.covariance = covariance * self.slope[:, :, None] * self.slope[:, None, :]

    def __call__(self, guesses: Array, placed: Array) -> Array:
        """Views x samples: the log odds that this view came from another sample, going by those that are there."""
        # Where no view is missing, one sample's pairs stand for all.
        both = _pairs(*[placed[:, :1] if placed.all() else placed] * 2).astype(float)
        shortfall = self.middle[..., None] - self._closeness(self._signs_both_ways(guesses))
        evidence = np.einsum("vwn,vwn->vn", both * self.slope[..., None], shortfall)
        # A view's pairs tell much the same story, so their sum is scaled by its true variance.
        variance = (self.covariance @ both * both).sum(1)
        return evidence * (both * self.separation[..., None]).sum(1) / (variance + 1e-12)

    def _closeness(self, signs: Array) -> Array:
        return np.einsum("vws,vwsn->vwn", self.blend.astype(signs.dtype), signs)

    def _signs_both_ways(self, guesses: Array) -> Array:
        signs = self._signs(guesses, _own(guesses))
        return signs + signs.swapaxes(0, 1)

    def _signs(self, guesses: Array, own: Array) -> Array:
        """Three signs of agreement between each guess and the view's own components: angle, size, and their product.

        The angle is Fisher's transform of the cosine. The size says how far it can be trusted.
        """
        usual = self.mean_length.astype(guesses.dtype)[..., None]
        own_usual = usual.diagonal().T
        lengths = np.einsum("vwcn,vwcn->vwn", guesses, guesses) / usual + _DAMPING
        lengths *= np.einsum("wcn,wcn->wn", own, own) / own_usual + _DAMPING
        products = np.einsum("vwcn,wcn->vwn", guesses, own) * (0.99 / np.sqrt(usual * own_usual))
        signs = np.empty((*lengths.shape[:2], 3, lengths.shape[2]), guesses.dtype)
        root = np.sqrt(lengths)
        # This is arctanh, which NumPy does several times slower on most processors.
        angle = np.multiply(np.log((root + products) / (root - products)), 0.5, out=signs[:, :, 0])
        np.multiply(angle, np.divide(lengths - 1, lengths + 1, out=signs[:, :, 1]), out=signs[:, :, 2])
        return signs


def _discriminant(real: Array, real_seen: Array, swapped: Array, swapped_seen: Array) -> Array:
    """Each pair's best blend of the signs, by Fisher's discriminant. With few rows it is the angle alone."""
    real_mean, real_covariance = _moments(real, real_seen[:, :, None])
    swapped_mean, swapped_covariance = _moments(swapped, swapped_seen[:, :, None])
    ridge = 0.05 + 10 / real.shape[3]
    covariance = (real_covariance + swapped_covariance) / 2 + np.diag([_SMALLEST_VARIANCE, ridge, ridge])
    blend = np.linalg.solve(covariance, (real_mean - swapped_mean)[..., None])[..., 0]
    return blend / (np.linalg.norm(blend, axis=2, keepdims=True) + 1e-9)


def _own(guesses: Array) -> Array:
    return np.einsum("vvcn->vcn", guesses)


def _pairs(first: Array, second: Array) -> Array:
    return first[:, None] & second & ~np.eye(len(first), dtype=bool)[..., None]


def _moments(values: Array, seen: Array) -> tuple[Array, Array]:
    """Over the samples, and counting only what is seen: the means, and the covariances along the last axis but one."""
    counted = seen.astype(values.dtype)
    mean = np.vecdot(values, counted) / np.maximum(counted.sum(-1), 1)
    deviations = (values - mean[..., None]) * counted
    return mean.astype(float), (deviations @ deviations.mT).astype(float) / np.maximum(counted @ counted.mT, 1)
