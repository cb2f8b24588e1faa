"""How much a facet should count, judged from normal rows alone."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from manyview.core import blocks as ops
from manyview.core.types import Array, Block
from manyview.detect.default.facet import Facet
from manyview.detect.default.process import Process
from manyview.detect.default.sample import Sample, spread_over

_ROWS = 256
_PARTS = 4


def relevance(facet: Facet, sample: Sample, separation: float, view_width: int, rng: np.random.Generator) -> float:
    """Near 0 for noise; 1 or more for a facet whose columns hang together, or that agrees with another view.

    `separation` is the squared distance, in deviations, between real and swapped pairs with the closest other view.
    """
    if facet.geometry.kind == "size":
        return 0.0
    real, scrambled = _real_and_scrambled_variance(facet, sample, rng)
    n = len(sample.stretch)
    gap, spread = np.log(scrambled / real).mean(), np.log(scrambled).var() + np.log(real).var()
    significance = max(gap / np.sqrt(spread / len(real) + 1e-9) - 1, np.sqrt(separation * n / 2), 0)
    # A few columns, or a few rows, cannot be expected to show structure: they get the benefit of the doubt.
    belief = max(significance**2 / (significance**2 + 2), 1 / view_width, min(1, (5 / n) ** 2))
    return float(belief * np.sqrt(max(scrambled.mean() / real.mean(), 1)))


def _real_and_scrambled_variance(facet: Facet, sample: Sample, rng: np.random.Generator) -> list[Array]:
    """The process's variance at unseen rows, and at the same rows with each column shuffled by itself."""
    rows = spread_over(len(facet.members), _ROWS, rng)
    stretch = facet.stretch_of_members(sample)[rows]
    order = np.argsort(stretch, kind="stable")
    real, part = facet.process.landmarks[rows[order]], stretch[order] * _PARTS // (stretch.max() + 1)
    scrambled = ops.stack_rows([_scrambled(real[part == label], rng) for label in np.unique(part)])
    if facet.geometry.kind == "unit":
        scrambled = normalize(scrambled)
    process = Process(real, facet.process.width)
    novelty, _ = process.held_out(ops.stack_rows([real, scrambled]), np.r_[part, part], part)
    return np.split(novelty**2, 2)


def _scrambled(points: Block, rng: np.random.Generator) -> Block:
    if not sparse.issparse(points):
        return rng.permuted(points, axis=0)
    order = rng.permutation(points.nnz)
    dealt = sparse.csr_array((points.data[order], points.indices[order], points.indptr.copy()), points.shape)
    dealt.sum_duplicates()
    return dealt
