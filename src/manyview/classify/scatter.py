"""Each view's scatter matrices, in the basis of its principal axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np
from scipy import linalg, sparse

from manyview.classify.maps import RANK_TOLERANCE, LandmarkMap, output_width
from manyview.classify.moments import Moments, class_sums
from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.scaling import Scaler
from manyview.core.types import Array, Block
from manyview.core.views import Views

Maps: TypeAlias = Sequence[Scaler | LandmarkMap]
_ALWAYS_NARROW = 256


def narrow_width(n_rows: int, max_rank: int) -> int:
    """The most columns at which a view is worked on as it is."""
    return min(max(n_rows, _ALWAYS_NARROW), max_rank)


def linear_maps(views: Views, codes: Array, scaling: str, max_rank: int) -> Maps:
    """Each view's scaled columns or, if it is wide, coordinates in the span of its samples.

    Of more than `max_rank` samples, that many and the class means stand for all.
    """
    return [_linear_map(Scaler(block, scaling), block, codes, max_rank) for block in views.blocks.values()]


def _linear_map(scaler: Scaler, block: Block, codes: Array, max_rank: int) -> Scaler | LandmarkMap:
    n = len(codes)
    if ops.width(block) <= narrow_width(n, max_rank):
        return scaler
    if n <= max_rank:
        return LandmarkMap.spanning(scaler, scaler.transform(block, np.float64))
    points, sizes = scaler.transform(block[evenly_spaced(n, max_rank)], np.float64), np.bincount(codes)
    sums = sum(
        class_sums(scaler.transform(block[rows], np.float64), codes[rows], len(sizes))
        for rows in ops.row_chunks(n, ops.width(block))
    )
    return LandmarkMap.spanning(scaler, ops.stack_rows([points, sparse.diags_array(1 / sizes) @ sums]))


def moments_of(maps: Maps, views: Views, codes: Array, n_classes: int) -> Moments:
    moments = Moments([output_width(to) for to in maps], n_classes)
    moments.add(maps, views, codes)
    return moments


@dataclass
class Scatter:
    """Lists have an item a view. A sample's coordinates are `gain * (x - mean) @ axes`, and all else is in those.

    There the total scatter is diagonal, `variances`, and the between-class scatter is `between @ between.T`.
    """

    n: float
    means: list[Array]
    gains: list[float]
    axes: list[Array]
    variances: list[Array]
    between: list[Array]
    cross: dict[tuple[int, int], Array]

    @classmethod
    def of(cls, moments: Moments, balance: bool, most_axes: int | None = None) -> "Scatter":
        """With `balance`, each view's total variance is 1, so that none outweighs the others by its width."""
        scatter = cls(moments.n, [], [], [], [], [], {})
        for v in range(len(moments.columns)):
            variances, axes = linalg.eigh(moments.covariance(v, v), driver="evd", check_finite=False)
            rounding = max(RANK_TOLERANCE * variances[-1], 1e-24 * (moments.mean(v) ** 2).sum())
            kept = np.flatnonzero(variances > rounding)[::-1]
            gain = float(variances[kept].sum() ** -0.5) if balance and len(kept) else 1.0
            kept = kept[:most_axes]
            scatter.means.append(moments.mean(v))
            scatter.gains.append(gain)
            scatter.axes.append(axes[:, kept])
            scatter.variances.append(gain**2 * variances[kept])
            scatter.between.append(gain * scatter.axes[v].T @ moments.between(v))
        for v, w in combinations(range(len(moments.columns)), 2):
            rotated = scatter.axes[v].T @ moments.covariance(v, w) @ scatter.axes[w]
            scatter.cross[v, w] = scatter.gains[v] * scatter.gains[w] * rotated
        return scatter

    @property
    def ranks(self) -> list[int]:
        return [len(variances) for variances in self.variances]

    def covariance(self, first: int, second: int) -> Array:
        if first == second:
            return np.diag(self.variances[first])
        return self.cross[first, second] if first < second else self.cross[second, first].T

    def within(self, bases: Sequence[Array]) -> "Scatter":
        """The scatter inside a subspace of each view, given by orthonormal columns."""
        spectra = [np.linalg.eigh((b.T * variances) @ b) for b, variances in zip(bases, self.variances, strict=True)]
        bases = [basis @ rotation[:, ::-1] for basis, (_, rotation) in zip(bases, spectra, strict=True)]
        return Scatter(
            self.n,
            self.means,
            self.gains,
            [axes @ basis for axes, basis in zip(self.axes, bases, strict=True)],
            [variances[::-1] for variances, _ in spectra],
            [basis.T @ between for between, basis in zip(self.between, bases, strict=True)],
            {(v, w): bases[v].T @ cross @ bases[w] for (v, w), cross in self.cross.items()},
        )
