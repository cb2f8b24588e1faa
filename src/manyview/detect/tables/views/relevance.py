"""How much each view's model should count, judged from normal rows alone."""

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.splitter import spread_over
from manyview.core.types import Array, Block
from manyview.detect.tables.sample import Sample
from manyview.detect.tables.views.model import ViewModel
from manyview.detect.tables.views.process import GaussianProcess

_ROWS = 256
_PARTS = 4


def relevance(models: list[ViewModel], sample: Sample, separation: Array, rng: np.random.Generator) -> Array:
    """Near 0 for noise; 1 or more for a model whose columns hang together, or that agrees with another view.

    `separation` is each view's squared distance, in deviations, between real and swapped pairs with its closest view.
    """
    n, widths = len(sample.stretch), np.array(sample.views.widths)[[model.view for model in models]]
    significance, gain = np.zeros((2, len(models)))
    for i, model in enumerate(models):
        if model.geometry.kind != "size":
            real, scrambled = _real_and_scrambled_variance(model, sample, rng)
            error = np.sqrt((np.log(scrambled).var() + np.log(real).var()) / len(real) + 1e-9)
            significance[i] = max(np.log(scrambled / real).mean() / error - 1, np.sqrt(separation[model.view] * n / 2))
            gain[i] = np.sqrt(max(scrambled.mean() / real.mean(), 1))
    belief = significance**2 / (significance**2 + 2)
    # The benefit of the doubt: a few columns or rows cannot be expected to show structure, and if no view does,
    # none is better than another.
    doubt = np.clip(np.maximum(3 / widths, 5 / n), 1 - belief.max(), 1) ** 2
    return np.maximum(belief, doubt) * gain


def _real_and_scrambled_variance(model: ViewModel, sample: Sample, rng: np.random.Generator) -> list[Array]:
    """The process's variance at unseen rows, and at the same rows with each column shuffled by itself."""
    rows = spread_over(len(model.members), _ROWS, rng)
    stretch = model.stretch_of_members(sample)[rows]
    order = np.argsort(stretch, kind="stable")
    real, part = model.process.landmarks[rows[order]], stretch[order] * _PARTS // (stretch.max() + 1)
    scrambled = ops.stack_rows([_scrambled(real[part == label], rng) for label in np.unique(part)])
    if model.geometry.kind == "unit":
        scrambled = model.geometry.scaler.transform(scrambled, scrambled.dtype.type)
    process = GaussianProcess(real, model.process.width)
    novelty, _ = process.held_out(ops.stack_rows([real, scrambled]), np.r_[part, part], part)
    return np.split(novelty**2, 2)


def _scrambled(points: Block, rng: np.random.Generator) -> Block:
    if not sparse.issparse(points):
        return rng.permuted(points, axis=0)
    order = rng.permutation(points.nnz)
    dealt = sparse.csr_array((points.data[order], points.indices[order], points.indptr.copy()), points.shape)
    dealt.sum_duplicates()
    return dealt
