"""Whether a sample's views belong together.

Each view guesses every view's leading kernel components. `guesses[i, v, w]` is view w's as guessed from view v,
and `placed[i, v]` says whether view v had anything to guess from.
"""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array


@stored(
    "detect.view-agreement",
    mean_length="float[v, v]",
    blend="float[v, v, 3]",
    middle="float[v, v]",
    slope="float[v, v]",
    separation="float[v, v]",
    covariance="float[v, v, v]",
    damping=float,
)
class Agreement:
    """For each pair of views, a Gaussian test of real pairs against pairs taken from two normal samples."""

    mean_length: Array
    blend: Array
    middle: Array
    slope: Array
    separation: Array
    covariance: Array

    # A short vector's angle means little, so this share of the mean squared length is added to each.
    damping = 0.15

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
        guess_lengths = np.einsum("ivwc,ivwc->ivw", guesses, guesses) / self.mean_length + self.damping
        own_lengths = np.einsum("iwc,iwc->iw", own, own) / self.mean_length.diagonal() + self.damping
        lengths = guess_lengths * own_lengths[:, None]
        products = np.einsum("ivwc,iwc->ivw", guesses, own) / np.sqrt(self.mean_length * self.mean_length.diagonal())
        angle, size = np.arctanh(0.99 * products / np.sqrt(lengths)), (lengths - 1) / (lengths + 1)
        return np.stack([angle, size, angle * size], axis=3)


def _own(guesses: Array) -> Array:
    return np.einsum("ivvc->ivc", guesses)


def _pairs(first: Array, second: Array) -> Array:
    return first[:, :, None] & second[:, None, :] & ~np.eye(first.shape[1], dtype=bool)
