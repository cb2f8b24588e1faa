"""Project each view, put the results side by side, and estimate the missing ones."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from manyview.classify.base import chunks
from manyview.classify.maps import LandmarkMap, LinearMap, followed_by
from manyview.classify.moments import spans
from manyview.classify.scatter import Maps, Scatter
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views


@stored(
    "classify.projection",
    widths=[int],
    maps=[(LinearMap, LandmarkMap)],
    mean="float[k]",
    gains="float[_]",
    covariance="float[k, k]",
    ridge=float,
)
class Projector:
    """`bases` are orthonormal columns in the scatter's coordinates, one matrix per view."""

    ridge = 0.01

    def __init__(self, maps: Maps, scatter: Scatter, bases: Sequence[Array]):
        directions = [axes @ basis for axes, basis in zip(scatter.axes, bases, strict=True)]
        self.widths = [basis.shape[1] for basis in bases]
        self.maps = [followed_by(to, weights) for to, weights in zip(maps, directions, strict=True)]
        self.mean = np.concatenate([mean @ weights for mean, weights in zip(scatter.means, directions, strict=True)])
        self.gains = np.array(scatter.gains)
        self.covariance = np.block(
            [[a.T @ scatter.covariance(v, w) @ b for w, b in enumerate(bases)] for v, a in enumerate(bases)]
        )

    @property
    def columns(self) -> list[slice]:
        return spans(self.widths)

    def __call__(self, views: Views) -> Array:
        embedding = np.empty((len(views), sum(self.widths)))
        for rows in chunks(views):
            embedding[rows] = self._project(views[rows])
        return embedding

    def _project(self, views: Views) -> Array:
        parts = [to.transform(block) for to, block in zip(self.maps, views.blocks.values(), strict=True)]
        embedding = (np.hstack(parts) - self.mean) * np.repeat(self.gains, self.widths)
        for pattern in np.unique(views.present[~views.present.all(1)], axis=0):
            rows, known = (views.present == pattern).all(1), np.repeat(pattern, self.widths)
            embedding[np.ix_(rows, ~known)] = embedding[np.ix_(rows, known)] @ self._regression(known)
        return embedding

    def _regression(self, known: Array) -> Array:
        """Ridge weights from the known columns to the others."""
        covariance = self.covariance[np.ix_(known, known)]
        covariance += self.ridge * np.diag(covariance.diagonal())
        return linalg.cho_solve(linalg.cho_factor(covariance), self.covariance[np.ix_(known, ~known)])


def oriented(scatter: Scatter, bases: Sequence[Array]) -> list[Array]:
    """The bases with each direction's sign, which an eigensolver leaves to rounding, fixed by the class means."""
    # Unevenly spaced, so that classes that lie symmetrically do not cancel.
    probe = np.sqrt(np.arange(scatter.between[0].shape[1]))
    return [b * np.where(between @ probe @ b < 0, -1, 1) for between, b in zip(scatter.between, bases, strict=True)]
