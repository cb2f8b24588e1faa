"""Whether a sample's views belong together.

Each view guesses every view's leading kernel components. `guesses[i, v, w]` is view w's as guessed from view v,
and `placed[i, v]` says whether view v had anything to guess from.
"""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.default.process import centred

# A short vector's angle means little, so this share of the mean squared length is added to each.
_DAMPING = 0.15
_SMALLEST_VARIANCE = 1e-3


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


@stored("detect")
class Agreement:
    """For each pair of views, a Gaussian test of real pairs against pairs taken from two normal samples."""

    def __init__(self, guesses: Array, placed: Array, rng: np.random.Generator):
        both, own = _pairs(placed, placed), _own(guesses)
        lengths = np.einsum("ivwc,ivwc->ivw", guesses, guesses) * placed[:, :, None]
        self.damping = _DAMPING * lengths.sum(0) / np.maximum(placed.sum(0), 1)[:, None] + 1e-9
        real, real_covariance = _moments(self._closeness(guesses), both)
        swaps = [rng.permutation(len(placed)) for _ in range(max(1, 500 // len(placed)))]
        swapped, swapped_covariance = _moments(
            np.concatenate([self._angles(guesses[s], own) + self._angles(guesses, own[s]).mT for s in swaps]),
            np.concatenate([_pairs(placed[s], placed) for s in swaps]),
        )
        covariance = np.maximum(real_covariance + swapped_covariance, 0) / 2 + _SMALLEST_VARIANCE * np.eye(len(real))
        variance, count = np.einsum("vww->vw", covariance), both.sum(0)
        # Less two standard errors, so that unrelated views say nothing at all.
        gap = np.maximum(real - swapped - 2 * np.sqrt(2 * variance / np.maximum(count, 1)), 0) * (count > 3)
        self.middle, self.slope = real - gap / 2, gap / variance
        self.separation = gap * self.slope
        self.covariance = covariance * self.slope[:, :, None] * self.slope[:, None, :]

    def __call__(self, guesses: Array, placed: Array) -> Array:
        """Samples x views: the log odds that this view came from another sample, going by those that are there."""
        both = _pairs(placed, placed).astype(float)
        evidence = (both * self.slope * (self.middle - self._closeness(guesses))).sum(2)
        # A view's pairs tell much the same story, so their sum is scaled by its true variance.
        variance = ((both.swapaxes(0, 1) @ self.covariance).swapaxes(0, 1) * both).sum(2)
        return evidence * (both * self.separation).sum(2) / (variance + 1e-12)

    def _closeness(self, guesses: Array) -> Array:
        angles = self._angles(guesses, _own(guesses))
        return angles + angles.mT

    def _angles(self, guesses: Array, own: Array) -> Array:
        """Fisher's transform of the cosine between each guess and the view's own components."""
        guess_lengths = np.einsum("ivwc,ivwc->ivw", guesses, guesses) + self.damping
        own_lengths = np.einsum("iwc,iwc->iw", own, own) + self.damping.diagonal()
        products = np.einsum("ivwc,iwc->ivw", guesses, own)
        return np.arctanh(0.99 * products / np.sqrt(guess_lengths * own_lengths[:, None]))


def _own(guesses: Array) -> Array:
    return np.einsum("ivvc->ivc", guesses)


def _pairs(first: Array, second: Array) -> Array:
    return first[:, :, None] & second[:, None, :] & ~np.eye(first.shape[1], dtype=bool)


def _moments(values: Array, seen: Array) -> tuple[Array, Array]:
    """Each pair's mean, and for each view the covariance of its pairs."""
    mean = (values * seen).sum(0) / np.maximum(seen.sum(0), 1)
    deviations, counted = ((values - mean) * seen).swapaxes(0, 1), seen.swapaxes(0, 1).astype(float)
    return mean, deviations.mT @ deviations / np.maximum(counted.mT @ counted, 1)
