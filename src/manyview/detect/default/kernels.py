"""Judge whole views: how new each is to its Gaussian process, and whether it goes with the others."""

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.detect.default.agreement import Agreement, leading_components
from manyview.detect.default.choice import choose_geometries
from manyview.detect.default.facet import Facet
from manyview.detect.default.geometry import RarityGeometry
from manyview.detect.default.relevance import relevance
from manyview.detect.default.sample import Sample

# Standardised columns beside a direction that was found to be better.
_SECOND_CHOICE_WEIGHT = 0.2
_PAIRS_AT_ONCE = 2**19
_MOST_PAIRS_FITTED = 2**21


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

    # A filled gap can look like a mismatch, so its log odds shrink by this power of the share of cells that are known.
    gap_discount = 3.0

    def fit_held_out(self, sample: Sample, scaling: str, rng: np.random.Generator) -> tuple[Array, Array]:
        """Fit, and return the sample's terms had each stretch been unseen, and the facets' weights."""
        flat = [ops.flat(block) for block in sample.views.blocks.values()]
        geometries, blocks = choose_geometries(flat, sample.views.present, scaling, rng)
        self.sparse_views = [sparse.issparse(block) for block in blocks]
        self.facets = [Facet(v, geometry, blocks[v], sample) for v, own in enumerate(geometries) for geometry in own]
        self.main_facets = self.facet_views.searchsorted(np.arange(len(blocks))).tolist()
        terms = self._held_out_terms(blocks, sample, rng)
        weights = relevance(self.facets, sample, self.agreement.separation.max(1), rng)
        for i, facet in enumerate(self.facets):
            if isinstance(facet.geometry, RarityGeometry):
                weights[i] = 0
            elif i not in self.main_facets and not self.sparse_views[facet.view]:
                weights[i] *= _SECOND_CHOICE_WEIGHT
        return terms, weights / weights.sum()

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

    def _held_out_terms(self, blocks: list[Block], sample: Sample, rng: np.random.Generator) -> Array:
        """Learn to guess each view from each other one, and return the sample's terms."""
        count = int(np.clip(256 // len(blocks), 2, 32))
        targets = np.zeros((len(sample.landmarks), len(blocks), count), sample.dtype)
        if len(blocks) > 1:
            for facet in (self.facets[i] for i in self.main_facets):
                targets[facet.members, facet.view] = leading_components(facet.process.gram, count, rng)
        novelties, guesses, self.guessers = [], [], []
        for i, facet in enumerate(self.facets):
            novelty, weights = facet.held_out(blocks[facet.view], sample)
            novelties.append(novelty)
            if i in self.main_facets:
                known = ops.flat(targets[facet.members])
                guesses.append(weights @ known)
                self.guessers.append(facet.process.regression(known))
        novelty = self._novelty(novelties, sample.views)
        if len(blocks) > 1 and len(novelty) >= 2 * len(sample.landmarks):
            self._guess_from_all_rows(guesses, novelty[:, self.main_facets] > 0, blocks, sample.fold)
        rows = sample.typical[:: len(sample.typical) * len(blocks) ** 2 // _MOST_PAIRS_FITTED + 1]
        self.agreement = Agreement(_stacked(guesses, rows), novelty[rows][:, self.main_facets] > 0, rng)
        return self._terms(novelty, guesses, blocks)

    def _guess_from_all_rows(self, guesses: list[Array], placed: Array, blocks: list[Block], fold: Array) -> None:
        """Learn the other views again from the whole sample, with the landmarks as a basis. Changes the guesses."""
        owner = np.arange(guesses[0].shape[1]) * len(guesses) // guesses[0].shape[1]
        targets = np.hstack([guess[:, owner == view] * placed[:, [view]] for view, guess in enumerate(guesses)])
        for view, facet in enumerate(self.facets[i] for i in self.main_facets):
            points, others = facet.points(blocks[view]), owner != view
            found = facet.process.regression_on(points, targets[:, others], placed[:, view], fold)
            self.guessers[view][:, others], guesses[view][:, others] = found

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
