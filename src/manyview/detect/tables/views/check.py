"""The check of whole views."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.threads import in_threads
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.explanation import Finding
from manyview.detect.tables.features import Features, ViewFeatures
from manyview.detect.tables.normal_scale import as_surprise, log_mean_exp
from manyview.detect.tables.own_rows import OwnRows
from manyview.detect.tables.sample import Sample
from manyview.detect.tables.views.agreement import Agreement, leading_components
from manyview.detect.tables.views.choice import choose_geometries
from manyview.detect.tables.views.geometry import RarityGeometry
from manyview.detect.tables.views.model import ViewModel
from manyview.detect.tables.views.novelty import Novelty
from manyview.detect.tables.views.relevance import relevance
from manyview.extract.base import Memory

_SINGLE_PRECISION_FROM = 3000
# Of standardised columns, beside a direction that was found to be better.
_SECOND_CHOICE_WEIGHT = 0.2
# A filled gap can look like a mismatch, so its log odds shrink by this power of the share of cells that are known.
_GAP_DISCOUNT = 3
# Single views of normal rows have heavy tails, so beyond this surprise one view counts only by its logarithm.
_HEAVY_TAIL = 3
_PAIRS_AT_ONCE, _MOST_PAIRS_FITTED = 2**19, 2**21


@stored(
    "detect.view-check",
    features=Features,
    n_landmarks=int,
    scaling=str,
    given_shares={str: float},
    is_sparse=[bool],
    models=[ViewModel],
    main_models=[int],
    guessers=["float[_, _]"],
    agreement=Agreement,
    novelty=Novelty,
    own_rows=OwnRows,
)
class ViewCheck(Check):
    """Gives up to three kinds of evidence from one set of kernel values. It gives those that have a share.

    - "new views": the row is new in its views taken together, each weighted by how much structure it shows.
    - "one view": some one view is far out, whatever its weight.
    - "mismatch": each view is ordinary, but one does not go with the others.

    A view has a model for each way in which its rows are compared. Its main one also guesses the other views.
    """

    is_thread_safe = True
    most_above_odds = MappingProxyType({"mismatch": 1.0, "new views": 1.0})

    def __init__(self, features: Features, n_landmarks: int, scaling: str, shares: Mapping[str, float]):
        self.features, self.n_landmarks, self.scaling = features, n_landmarks, scaling
        self.given_shares = dict(shares)

    @property
    def shares(self) -> Mapping[str, float]:
        return self.given_shares

    @cached_property
    def views(self) -> list[ViewFeatures]:
        """The views that hold more than categories, context and ready-made scores."""
        return [view for view in self.features.views if view.has_whole]

    def fit(self, rows: Rows, split: Split) -> Evidence:
        sample = Sample.draw(rows.views, split, self.features, self.n_landmarks)
        fingerprints = Rows.of(sample.views[sample.kept]).fingerprints
        whole = Views.trusted({view.name: view.whole_of(sample.views) for view in self.views}, {})
        sample, dtype = replace(sample, views=whole), "float32" if len(rows) >= _SINGLE_PRECISION_FROM else "float64"
        geometries, blocks = choose_geometries(list(whole.blocks.values()), whole.present, self.scaling, split.rng)
        self.is_sparse = [sparse.issparse(block) for block in blocks]
        self.models = [ViewModel(v, one, blocks[v], sample, dtype) for v, own in enumerate(geometries) for one in own]
        self.main_models = self._owners.searchsorted(np.arange(len(blocks))).tolist()
        novelties, guesses = self._fit_guessers(blocks, sample, split.rng)

        weights = relevance(self.models, sample, self.agreement.separation.max(1), split.rng)
        for i, model in enumerate(self.models):
            if isinstance(model.geometry, RarityGeometry):
                weights[i] = 0
            elif i not in self.main_models and not self.is_sparse[model.view]:
                weights[i] *= _SECOND_CHOICE_WEIGHT
        self.novelty = Novelty(novelties[sample.held_out], weights / weights.sum())
        evidence = self._evidence(novelties, guesses, blocks)
        self.own_rows = OwnRows(fingerprints, evidence[sample.kept], sample.stretch[sample.kept])
        return evidence[sample.held_out]

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        blocks = self._blocks(rows.views)
        return self.own_rows.recall(rows, self._evidence(*self._scored(blocks), blocks))

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        """The view that does not fit, or else the newest. In a view of numbers, other checks name the cells."""
        nothing = np.full(len(rows), -np.inf)
        odds = {name: evidence.surprises.get(name, nothing) + np.log(share) for name, share in self.shares.items()}
        is_mismatch = odds.pop("mismatch", nothing) >= np.max([nothing, *odds.values()], axis=0)
        blame = np.nan_to_num(np.array([evidence.by_view[view.name] for view in self.views]).T, nan=-np.inf)
        mismatches = np.nan_to_num(evidence.details["mismatches"], nan=-np.inf)
        is_mismatch &= evidence.strengths.get("mismatch", nothing) > -1
        # Two views disagree equally, and then the newer is named.
        worst = np.where(is_mismatch, (mismatches + 1e-3 * blame).argmax(1), blame.argmax(1))
        found: list[list[Finding]] = []
        for view, mismatched in zip((self.views[place] for place in worst), is_mismatch, strict=True):
            is_new = bool(odds) and not view.is_table
            found.append(
                [Finding(view.name, kind="mismatch" if mismatched else "view")] if mismatched or is_new else []
            )
        return found

    def feature_errors(self, rows: Rows, view: int) -> Array | None:
        """Return a view's differences from the landmarks that are nearest over all views, in its worst model."""
        features = self.features.views[view]
        if features.is_table:
            return None
        place, blocks = self.views.index(features), self._blocks(rows.views)
        distances = np.zeros((len(rows), max(model.members[-1] for model in self.models) + 1))
        for i in self.main_models:
            model, block = self.models[i], blocks[self.models[i].view]
            own = model.process.distances(model.points(block)) / model.process.width
            excess = (own - own.mean(1, keepdims=True)) * ops.present_rows(block)[:, None]
            distances[:, model.members] += self.novelty.weights[i] * excess
        candidates = np.flatnonzero(self._owners == place)
        worst = self.novelty.blame(self.novelty.deviations(self._scored(blocks)[0]))[:, candidates].argmax(1)
        errors = np.full((len(rows), rows.views.widths[view]), -np.inf)
        columns = np.arange(errors.shape[1]) if features.whole is None else features.whole
        for choice in np.unique(worst):
            own = np.flatnonzero(worst == choice)
            found = self.models[candidates[choice]].feature_errors(blocks[place][own], distances[own])
            errors[own[:, None], columns] = found
        return errors

    def view_contributions(self, names: list[str]) -> Mapping[str, float]:
        weights = np.bincount(self._owners, self.novelty.weights) * self.shares.get("new views", 0)
        return {view.name: float(weight) for view, weight in zip(self.views, weights, strict=True)}

    def geometries(self, names: list[str]) -> Mapping[str, list[str]]:
        return {
            view.name: [*dict.fromkeys(model.geometry.kind for model in self.models if model.view == place)]
            for place, view in enumerate(self.views)
        }

    def _blocks(self, views: Views) -> list[Block]:
        """Return the views stored as they were in training: sparse or dense."""
        pairs = zip(self.views, self.is_sparse, strict=True)
        return [(ops.as_sparse if is_sparse else ops.dense)(view.whole_of(views)) for view, is_sparse in pairs]

    def _scored(self, blocks: list[Block]) -> tuple[Array, list[Array]]:
        """Return rows x models of novelties, and what each view guesses of all the views, as components x rows."""
        guessers, novelties, guesses = dict(zip(self.main_models, self.guessers, strict=True)), [], []
        for i, model in enumerate(self.models):
            novelty, kernel = model.score(blocks[model.view])
            novelties.append(novelty)
            if i in guessers:
                guesses.append(guessers[i].T @ kernel.T)
        return self._where_present(novelties, blocks), guesses

    def _fit_guessers(self, blocks: list[Block], sample: Sample, rng: np.random.Generator) -> tuple[Array, list[Array]]:
        """Learn to guess each view from each other one, and return what `_scored` would for unseen rows."""
        count = int(np.clip(256 // len(blocks), 2, 32))
        targets = np.zeros((len(sample.kept), len(blocks), count), self.models[0].dtype)
        if len(blocks) > 1:
            for model in (self.models[i] for i in self.main_models):
                targets[model.members, model.view] = leading_components(model.process.gram, count, rng)

        from_all_rows = len(blocks) > 1 and len(sample.rows) >= 2 * len(sample.kept)

        def held_out(i: int) -> tuple[Array, ...]:
            model = self.models[i]
            novelty, features = model.held_out(blocks[model.view], sample)
            if i not in self.main_models:
                return (novelty,)
            known = targets[model.members, model.view] if from_all_rows else ops.flat(targets[model.members])
            guesser, of_features = model.process.regression(known)
            return novelty, of_features.T @ features.T, guesser

        found = in_threads(held_out, range(len(self.models)))
        guesses, self.guessers = ([found[i][part] for i in self.main_models] for part in (1, 2))
        novelties = self._where_present([own[0] for own in found], blocks)
        placed = novelties[:, self.main_models] > 0
        if from_all_rows:
            self._guess_from_all_rows(guesses, placed, blocks, sample.fold)
        rows = sample.held_out[:: len(sample.held_out) * len(blocks) ** 2 // _MOST_PAIRS_FITTED + 1]
        self.agreement = Agreement(_stacked(guesses, rows), placed[rows].T, rng)
        return novelties, guesses

    def _guess_from_all_rows(self, guesses: list[Array], placed: Array, blocks: list[Block], fold: Array) -> None:
        """Add the other views to each view's guesses of itself. They are learned with the landmarks as a basis."""
        count, targets = len(guesses[0]), np.hstack([own.T * placed[:, [view]] for view, own in enumerate(guesses)])

        def learn(view: int) -> None:
            model, own = self.models[self.main_models[view]], slice(view * count, (view + 1) * count)
            weights, found = model.process.regression_on(model.points(blocks[view]), targets, placed[:, view], fold)
            weights[:, own], found[:, own] = self.guessers[view], guesses[view].T
            self.guessers[view], guesses[view] = weights, np.ascontiguousarray(found.T)

        in_threads(learn, range(len(guesses)))

    def _where_present(self, novelties: list[Array], blocks: list[Block]) -> Array:
        present = np.array([ops.present_rows(block) for block in blocks])
        return np.where(present[self._owners], novelties, np.nan).T

    def _evidence(self, novelties: Array, guesses: list[Array], blocks: list[Block]) -> Evidence:
        deviations, mismatches = self.novelty.deviations(novelties), self._mismatches(novelties, guesses, blocks)
        disagreement = log_mean_exp(mismatches)
        strengths = {"mismatch": disagreement} if "mismatch" in self.shares else {}
        if "new views" in self.shares:
            is_absent = np.isnan(disagreement)
            strengths["new views"] = np.where(is_absent, np.nan, as_surprise(self.novelty.pool(deviations)))
        if "one view" in self.shares:
            strengths["one view"] = np.arcsinh(self.novelty.worst_surprise(deviations) / _HEAVY_TAIL)
        blame = np.maximum.reduceat(self.novelty.blame(deviations), self.main_models, axis=1) + mismatches.clip(0)
        by_view = {view.name: own for view, own in zip(self.views, blame.T, strict=True)}
        return Evidence(
            strengths, by_view, disagreement if len(blocks) > 1 else None, details={"mismatches": mismatches}
        )

    def _mismatches(self, novelties: Array, guesses: list[Array], blocks: list[Block]) -> Array:
        """Return the log odds that each view came from another sample."""
        main = novelties[:, self.main_models]
        chunks = ops.row_chunks(len(main), len(guesses) ** 2, _PAIRS_AT_ONCE)
        odds = np.hstack(in_threads(lambda rows: self.agreement(_stacked(guesses, rows), main[rows].T > 0), chunks)).T
        if any(map(ops.has_nan, blocks)):
            known = np.array([1 - ops.count_per_row(block, np.isnan) / block.shape[1] for block in blocks]).T
            odds = np.minimum(odds, odds * np.where(np.isnan(main), 1, known).min(1, keepdims=True) ** _GAP_DISCOUNT)
        return np.where(np.isnan(main), np.nan, odds)

    @cached_property
    def _owners(self) -> Array:
        """The view of each model."""
        return np.array([model.view for model in self.models])


def _stacked(guesses: list[Array], rows: Array | slice) -> Array:
    stacked = np.array([guess[:, rows] for guess in guesses])
    return stacked.reshape(len(guesses), len(guesses), -1, stacked.shape[2])
