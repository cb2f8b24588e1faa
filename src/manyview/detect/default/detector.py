"""Detector: the parts of the default method, put together."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.seeds import generator
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.detect.base import BaseDetector
from manyview.detect.default.agreement import Agreement, leading_components
from manyview.detect.default.choice import choose_geometries
from manyview.detect.default.evidence import Evidence
from manyview.detect.default.facet import Facet
from manyview.detect.default.own_rows import OwnRows
from manyview.detect.default.relevance import relevance
from manyview.detect.default.sample import Sample
from manyview.errors import InputError

MOST_VIEWS = 64
MOST_LANDMARKS = 8192
_CHUNK_ROWS = 1024
# Standardised columns beside a direction that was found to be better.
_SECOND_CHOICE_WEIGHT = 0.2


@stored(
    "detect.default",
    sparse_views_=[bool],
    facets_=[Facet],
    main_facets_=[int],
    guessers_=["float[_, _]"],
    agreement_=Agreement,
    fusion_=Evidence,
    own_rows_=OwnRows,
)
class Detector(BaseDetector):
    """The default detector. It needs no tuning, and learns each view's geometry and weight from normal rows.

    A sample is anomalous if it is new in the views taken together, if its views do not belong together, or if any
    one view is far out. The model keeps up to `n_landmarks` training rows: more see finer detail, and scoring
    time grows with their square. `view_contributions_` holds each view's share of the weight, largest first.
    """

    facets_: list[Facet]
    main_facets_: list[int]
    sparse_views_: list[bool]
    own_rows_: OwnRows

    def __init__(
        self,
        false_alarm_rate: float = 0.05,
        *,
        n_landmarks: int = 1024,
        views: Mapping[str, Any] | None = None,
        scaling: str = "auto",
        calibration: str | None = "auto",
        random_state: Any = None,
    ):
        self.false_alarm_rate = false_alarm_rate
        self.n_landmarks = n_landmarks
        self.views = views
        self.scaling = scaling
        self.calibration = calibration
        self.random_state = random_state

    @property
    def view_contributions_(self) -> dict[str, float]:
        shares = np.bincount(self.fusion_.facet_views, self.fusion_.weights)
        return {self.view_names_[view]: float(shares[view]) for view in np.argsort(-shares, kind="stable")}

    @property
    def geometries_(self) -> dict[str, list[str]]:
        """How each view's rows are compared, the main way first: `standard`, `unit` (direction) or `size`."""
        return {name: [f.geometry.kind for f in self.facets_ if f.view == v] for v, name in enumerate(self.view_names_)}

    def _fit(self, views: Views, groups: Any) -> Array:
        if not isinstance(self.n_landmarks, Integral) or not 2 <= self.n_landmarks <= MOST_LANDMARKS:
            raise InputError(
                f"n_landmarks must be a whole number from 2 to {MOST_LANDMARKS}, not {self.n_landmarks!r}."
            )
        if len(views.names) > MOST_VIEWS:
            raise InputError(f"There are {len(views.names)} views, and the limit is {MOST_VIEWS}: join some of them.")
        rng = generator(self.random_state)
        sample = Sample.draw(views, groups, self.n_landmarks, rng)
        flat = [ops.flat(block) for block in sample.views.blocks.values()]
        geometries, blocks = choose_geometries(flat, sample.views.present, self.scaling, rng)
        self.sparse_views_ = [sparse.issparse(block) for block in blocks]
        self.facets_ = [Facet(v, geometry, blocks[v], sample) for v, own in enumerate(geometries) for geometry in own]
        facet_views = np.array([facet.view for facet in self.facets_])
        self.main_facets_ = facet_views.searchsorted(np.arange(len(blocks))).tolist()

        terms = self._held_out_terms(blocks, sample, rng)
        self.fusion_ = Evidence(terms, self._weights(sample, rng), facet_views)
        self.own_rows_ = OwnRows(sample.views[sample.landmarks], terms[sample.landmarks])
        return terms

    def _held_out_terms(self, blocks: list[Block], sample: Sample, rng: np.random.Generator) -> Array:
        """Learn to guess each view from each other one, and return the sample's terms."""
        count = int(np.clip(256 // len(blocks), 2, 32))
        targets = np.zeros((len(sample.landmarks), len(blocks), count), sample.dtype)
        if len(blocks) > 1:
            for facet in (self.facets_[i] for i in self.main_facets_):
                targets[facet.members, facet.view] = leading_components(facet.process.gram, count, rng)
        novelties, guesses, self.guessers_ = [], [], []
        for i, facet in enumerate(self.facets_):
            novelty, weights = facet.held_out(blocks[facet.view], sample)
            novelties.append(novelty)
            if i in self.main_facets_:
                known = ops.flat(targets[facet.members])
                guesses.append(weights @ known)
                self.guessers_.append(facet.process.regression(known))
        novelty, stacked, placed = self._arrange(novelties, guesses, sample.views.present)
        self.agreement_ = Agreement(stacked, placed, rng)
        return self._joined(novelty, stacked, placed)

    def _weights(self, sample: Sample, rng: np.random.Generator) -> Array:
        weights = relevance(self.facets_, sample, self.agreement_.separation.max(1), rng)
        for i, facet in enumerate(self.facets_):
            if i not in self.main_facets_ and not self.sparse_views_[facet.view]:
                weights[i] *= _SECOND_CHOICE_WEIGHT
        return weights / weights.sum()

    def _terms(self, views: Views) -> Array:
        blocks = self._blocks(views)
        novelties, kernels = zip(*(facet.score(blocks[facet.view]) for facet in self.facets_), strict=True)
        guesses = [kernels[i] @ guesser for i, guesser in zip(self.main_facets_, self.guessers_, strict=True)]
        terms = self._joined(*self._arrange(list(novelties), guesses, views.present))
        return self.own_rows_.recall(Views.trusted(dict(zip(views.names, blocks, strict=True)), {}), terms)

    def _arrange(self, novelties: list[Array], guesses: list[Array], present: Array) -> tuple[Array, Array, Array]:
        novelty = np.where(present[:, [facet.view for facet in self.facets_]], np.column_stack(novelties), np.nan)
        stacked = np.stack(guesses, axis=1).reshape(len(present), len(guesses), len(guesses), -1)
        return novelty, stacked, novelty[:, self.main_facets_] > 0

    def _joined(self, novelty: Array, guesses: Array, placed: Array) -> Array:
        missing = np.isnan(novelty[:, self.main_facets_])
        return np.hstack([novelty, np.where(missing, np.nan, self.agreement_(guesses, placed))])

    def _blocks(self, views: Views) -> list[Block]:
        pairs = zip(views.blocks.values(), self.sparse_views_, strict=True)
        return [(ops.as_sparse if is_sparse else ops.dense)(ops.flat(block)) for block, is_sparse in pairs]

    def _chunks(self, views: Views) -> Iterator[slice]:
        dense_width = sum(ops.width(block) for block in views.blocks.values() if not sparse.issparse(block))
        return ops.row_chunks(len(views), max(dense_width, 2**23 // _CHUNK_ROWS), cells=2**23)

    def _blame(self, terms: Array) -> tuple[Array, Array]:
        return self.fusion_.view_scores(terms), self.fusion_.disagreement(terms)

    def _feature_errors(self, views: Views, view: int) -> Array:
        """Differences from the landmarks that are nearest over all views, in the view's worst facet."""
        blocks = self._blocks(views)
        distances = np.zeros((len(views), max(facet.members[-1] for facet in self.facets_) + 1))
        for facet in (self.facets_[i] for i in self.main_facets_):
            own = facet.process.distances(facet.points(blocks[facet.view])) / facet.process.width
            excess = (own - own.mean(1, keepdims=True)) * views.present[:, [facet.view]]
            distances[:, facet.members] += self.fusion_.weights[self.main_facets_[facet.view]] * excess
        candidates = np.flatnonzero(self.fusion_.facet_views == view)
        worst = np.zeros(len(views), int)
        if len(candidates) > 1:
            worst = self.fusion_.facet_scores(self._terms(views))[:, candidates].argmax(1)
        errors = np.empty(blocks[view].shape)
        for choice in np.unique(worst):
            rows = worst == choice
            errors[rows] = self.facets_[candidates[choice]].feature_errors(blocks[view][rows], distances[rows])
        return errors
