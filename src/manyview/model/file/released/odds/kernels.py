"""Judge whole views: how new each is to its Gaussian process, and whether it goes with the others."""

import numpy as np

from manyview.core import blocks as ops
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.model.file.released.odds.agreement import Agreement
from manyview.model.file.released.odds.facet import Facet

_PAIRS_AT_ONCE = 2**19


@stored(
    "detect.kernels",
    sparse_views=[bool],
    facets=[Facet],
    main_facets=[int],
    guessers=["float[_, _]"],
    agreement=Agreement,
    gap_discount=float,
)
class Kernels:
    """Its terms are one column per facet (its novelty), then one per view (its mismatch); NaN for a missing view."""

    sparse_views: list[bool]
    facets: list[Facet]
    main_facets: list[int]
    guessers: list[Array]
    agreement: Agreement

    # A filled gap can look like a mismatch, so its log odds shrink by this power of the share of cells that are known.
    gap_discount = 3.0

    def __call__(self, views: Views) -> Array:
        blocks, guessers = self.blocks(views), dict(zip(self.main_facets, self.guessers, strict=True))
        novelties, guesses = [], []
        for i, facet in enumerate(self.facets):
            novelty, kernel = facet.score(blocks[facet.view])
            novelties.append(novelty)
            if i in guessers:
                guesses.append(kernel @ guessers[i])
        return self._terms(self._novelty(novelties, views), guesses, blocks)

    @property
    def facet_views(self) -> Array:
        return np.array([facet.view for facet in self.facets])

    def blocks(self, views: Views) -> list[Block]:
        """Return the views stored as they were in training: sparse or dense."""
        pairs = zip(views.blocks.values(), self.sparse_views, strict=True)
        return [(ops.as_sparse if is_sparse else ops.dense)(ops.flat(block)) for block, is_sparse in pairs]

    def feature_errors(self, views: Views, view: int, weights: Array, facet_scores: Array) -> Array:
        """Return a view's differences from the landmarks that are nearest over all views, in its worst facet."""
        blocks = self.blocks(views)
        distances = np.zeros((len(views), max(facet.members[-1] for facet in self.facets) + 1))
        for i in self.main_facets:
            facet = self.facets[i]
            own = facet.process.distances(facet.points(blocks[facet.view])) / facet.process.width
            excess = (own - own.mean(1, keepdims=True)) * views.present[:, [facet.view]]
            distances[:, facet.members] += weights[i] * excess
        candidates = np.flatnonzero(self.facet_views == view)
        worst, errors = facet_scores[:, candidates].argmax(1), np.empty(blocks[view].shape)
        for choice in np.unique(worst):
            rows = worst == choice
            errors[rows] = self.facets[candidates[choice]].feature_errors(blocks[view][rows], distances[rows])
        return errors

    def _novelty(self, novelties: list[Array], views: Views) -> Array:
        return np.where(views.present[:, self.facet_views], np.column_stack(novelties), np.nan)

    def _terms(self, novelty: Array, guesses: list[Array], blocks: list[Block]) -> Array:
        main = novelty[:, self.main_facets]
        chunks = ops.row_chunks(len(main), len(guesses) ** 2, _PAIRS_AT_ONCE)
        mismatch = np.concatenate([self.agreement(_stacked(guesses, rows), main[rows] > 0) for rows in chunks])
        if self.gap_discount and any(map(ops.has_nan, blocks)):
            known = np.array([1 - ops.count_per_row(block, np.isnan) / block.shape[1] for block in blocks]).T
            known = np.where(np.isnan(main), 1, known).min(1, keepdims=True)
            mismatch = np.minimum(mismatch, mismatch * known**self.gap_discount)
        return np.hstack([novelty, np.where(np.isnan(main), np.nan, mismatch)])


def _stacked(guesses: list[Array], rows: Array | slice) -> Array:
    stacked = np.stack([guess[rows] for guess in guesses], axis=1)
    return stacked.reshape(len(stacked), len(guesses), len(guesses), -1)
