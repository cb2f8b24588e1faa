"""The parts of the default method, put together."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import MOST_HELD_OUT
from manyview.core.seeds import generator
from manyview.core.stored import PARTS, Added, State, stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.detect.base import BaseDetector
from manyview.detect.default.categories import Categories
from manyview.detect.default.evidence import Evidence
from manyview.detect.default.findings import Found, category_findings, number_findings
from manyview.detect.default.given_scores import GivenScores
from manyview.detect.default.kernels import Kernels
from manyview.detect.default.layout import Layout, score_views
from manyview.detect.default.numbers import Numbers
from manyview.detect.default.odds import Odds, Terms
from manyview.detect.default.own_rows import OwnRows
from manyview.detect.default.sample import Pool, Sample
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.errors import InputError

MOST_VIEWS = 64
MOST_LANDMARKS = 8192
_CHUNK_ROWS = 1024
# Up to this many numbers in several views are also one table, whose rows are compared with their neighbours.
_WIDEST_JOINT_TABLE = 64
_REFERENCES_PER_LANDMARK = 5
_REFERENCE_CELLS_PER_LANDMARK = 512
_VIEWS_WITH_ALL_LANDMARKS = 8


def _with_kernels_alone(state: State, version: int) -> State:
    """Version 1 had no other part, and held theirs itself."""
    if "fusion_" not in state:
        return state
    keys = "sparse_views", "facets", "main_facets", "guessers", "agreement"
    kernels = PARTS["detect.kernels"].restore(
        {key: state.pop(f"{key}_", None) for key in keys} | {"gap_discount": 0.0}, 1
    )
    views, none = np.arange(len(kernels.main_facets)), np.empty(0, int)
    terms = Terms(np.empty((0, len(kernels.facets) + len(views))), *np.empty((3, 0, 0)))
    odds = Odds(terms, state["fusion_"], True, [views, none, none], len(views))
    return state | {"layout_": None, "kernels_": kernels, "numbers_": None, "categories_": None, "fusion_": odds}


@stored(
    "detect.default",
    version=2,
    upgrade=_with_kernels_alone,
    layout_=(Layout, None),
    kernels_=(Kernels, None),
    numbers_=(Numbers, None),
    categories_=(Categories, None),
    fusion_=Odds,
    own_rows_=OwnRows,
    given_=Added((GivenScores, None), None),
)
class PlainDetector(BaseDetector):
    """All that `Detector` does, which explains the parameters, but with no need of scikit-learn."""

    takes_category_codes = True
    layout_: Layout | None
    kernels_: Kernels | None
    numbers_: Numbers | None
    categories_: Categories | None
    fusion_: Odds
    own_rows_: OwnRows
    given_: GivenScores | None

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
        odds, shares = self.fusion_, np.zeros(len(self.view_names_))
        if odds.evidence:
            shares[odds.kernel_views] = np.bincount(odds.evidence.facet_views, odds.evidence.weights)
        else:
            shares[odds.number_views] = 1
        if len(odds.category_views) and odds.novelty:
            share = odds.novelty.weights[-1]
            shares *= 1 - share
            np.add.at(shares, odds.category_views, share / len(odds.category_views))
        if self.given_:
            shares[self.given_.views] = self.given_.prior_odds / len(self.given_.views)
            shares /= shares.sum()
        return {self.view_names_[view]: float(shares[view]) for view in np.argsort(-shares, kind="stable")}

    @property
    def geometries_(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {name: [] for name in self.view_names_}
        for facet in self.kernels_.facets if self.kernels_ else []:
            found[self.view_names_[self.fusion_.kernel_views[facet.view]]].append(facet.geometry.kind)
        for view in [] if self.kernels_ else self.fusion_.number_views:
            found[self.view_names_[view]].append("standard")
        return found

    def evidence(self, scores: Array) -> Array:
        """Return anomaly scores as positive sizes. Far out, a score is ten times the logarithm of its evidence."""
        return np.exp(np.minimum(scores / 10, 500))

    def _fit(self, views: Views, groups: Any) -> Array:
        if not isinstance(self.n_landmarks, Integral) or not 2 <= self.n_landmarks <= MOST_LANDMARKS:
            raise InputError(
                f"n_landmarks must be a whole number from 2 to {MOST_LANDMARKS}, not {self.n_landmarks!r}."
            )
        if len(views.names) > MOST_VIEWS:
            raise InputError(f"There are {len(views.names)} views, and the limit is {MOST_VIEWS}: join some of them.")
        rng = generator(self.random_state)
        layout = self.layout_ = Layout(views, tabular=self.scaling == "auto")
        whole = np.flatnonzero([view.has_rest for view in layout.views])
        n_numbers, fields = np.count_nonzero(~layout.context), layout.categories
        judged = np.array([i for i, field in enumerate(fields) if not field.context], int)
        if not len(whole) + len(judged):
            raise InputError("Every feature is context, so there is nothing to judge.")
        is_table = all(view.is_table for view in layout.views) and (len(whole) < 2 or n_numbers <= _WIDEST_JOINT_TABLE)
        self.kernels_ = Kernels() if len(whole) > 1 or not is_table else None
        self.numbers_ = Numbers(layout.context, is_table) if n_numbers else None
        self.categories_ = Categories() if len(judged) else None

        pool = Pool.draw(views, groups, views.dense_width, rng)
        pooled = layout.cells(pool.views)
        sample = Sample.draw(pool, pooled.numbers, *self._sizes(len(whole), n_numbers, is_table), rng)
        cells, weights = pooled[pool.sample_rows], np.ones(len(layout.context))
        kernels = numbers = categories = evidence = None
        if self.kernels_:
            kernels, shares = self.kernels_.fit_held_out(
                replace(sample, views=self._rest(sample.views)), self.scaling, rng
            )
            evidence = Evidence(kernels[sample.typical], shares, self.kernels_.facet_views)
            weights = _column_weights(layout, whole[evidence.facet_views], shares)
        if self.numbers_:
            numbers = self.numbers_.fit_held_out(cells, [len(field.values) + 1 for field in fields], weights, sample)
        if self.categories_:
            categories = self.categories_.fit_held_out(
                fields, pooled, self._wide(pool.views), pool, _described(layout, views)
            )

        terms = self._gathered(len(sample.views), kernels, numbers, categories)
        owners = [
            whole if evidence else whole[:0],
            np.unique(layout.number_views if self.numbers_ else whole[:0]),
            layout.category_views[judged],
        ]
        self.fusion_ = Odds(terms, evidence, not is_table, owners, len(views.names))
        self.fusion_.emphases = self.categories_.emphases() if self.categories_ else None
        joined = np.hstack(terms)
        others = sum(len(view.numbers) if view.is_table else _WIDEST_JOINT_TABLE // 8 for view in layout.views)
        self.fusion_.fit_novelty(self.fusion_.split(joined[sample.typical]), len(judged) / (len(judged) + others))
        self.given_ = GivenScores(sample.views, scores) if (scores := score_views(views)) else None
        joined = self._with_given(joined, sample.views)
        kept = np.arange(len(joined)) if self.categories_ else np.union1d(sample.landmarks, sample.references)
        self.own_rows_ = OwnRows(sample.views[kept], joined[kept], sample.stretch[kept])
        return joined[sample.typical]

    def _sizes(self, n_views: int, n_numbers: int, is_table: bool) -> tuple[int, int, int]:
        """Return how many rows to hold out, how many the kernels keep, and how many the neighbour search keeps."""
        crowd = max(n_views / _VIEWS_WITH_ALL_LANDMARKS, 1)
        landmarks = max(int(self.n_landmarks / np.sqrt(crowd)), 2) if self.kernels_ else 0
        per_landmark = np.clip(_REFERENCE_CELLS_PER_LANDMARK / max(n_numbers, 1), 1, _REFERENCES_PER_LANDMARK)
        references = max(int(self.n_landmarks * (per_landmark if is_table else 0.5)), 2) if n_numbers else 0
        return int(MOST_HELD_OUT / max(crowd / 4, 1)), landmarks, references

    def _terms(self, views: Views) -> Array:
        kernels = self.kernels_(self._rest(views)) if self.kernels_ else None
        numbers = categories = None
        if self.layout_:
            cells = self.layout_.cells(views)
            numbers = self.numbers_(cells) if self.numbers_ else None
            categories = self.categories_(cells, self._wide(views)) if self.categories_ else None
        terms = np.hstack(self._gathered(len(views), kernels, numbers, categories))
        return self.own_rows_.recall(views, self._with_given(terms, views))

    def _with_given(self, terms: Array, views: Views) -> Array:
        return np.hstack([terms, self.given_.deviates(views)]) if self.given_ else terms

    def _fuse(self, terms: Array) -> Array:
        return self.given_.added_to(self.fusion_(terms), terms) if self.given_ else self.fusion_(terms)

    def _gathered(
        self, n: int, kernels: Array | None, numbers: tuple[Array, Array] | None, categories: tuple[Array, Array] | None
    ) -> Terms:
        none = np.empty((n, 0))
        novelties, by_view = (numbers[0], self._by_view(numbers[1])) if numbers else (none, none)
        if categories:
            novelties = np.column_stack([novelties, categories[1]])
        return Terms(none if kernels is None else kernels, novelties, by_view, categories[0] if categories else none)

    def _by_view(self, surprises: Array) -> Array:
        """Return the log of each view's share of the mean of exp(surprise), over the cells that are known."""
        assert self.layout_
        starts = self.layout_.number_starts
        known = surprises == surprises
        counts, surprises = np.add.reduceat(known, starts, axis=1, dtype=np.int32), np.fmax(surprises, -80)
        top = np.maximum.reduceat(surprises, starts, axis=1)
        odds = np.exp(np.maximum(surprises - np.repeat(top, np.diff(starts, append=known.shape[1]), axis=1), -80))
        shares = np.add.reduceat(odds, starts, axis=1) / np.maximum(counts.sum(1, keepdims=True), 1)
        return np.where(counts > 0, np.log(shares) + top, np.nan)

    def _rest(self, views: Views) -> Views:
        return self.layout_.rest(views) if self.layout_ else views

    def _wide(self, views: Views) -> list[Block]:
        """The views, such as text, that speak to a category only as a whole."""
        assert self.layout_
        rest = self.layout_.rest(views)
        return [ops.flat(rest[view.name]) for view in self.layout_.views if not view.is_table]

    def _chunks(self, views: Views) -> Iterator[slice]:
        return ops.row_chunks(len(views), max(views.dense_width, 2**23 // _CHUNK_ROWS), cells=2**23)

    def _blame(self, terms: Array) -> tuple[Array, Array]:
        parts = self.fusion_.split(terms)
        scores = self.fusion_.view_scores(parts)
        if self.given_:
            scores[:, self.given_.views] = self.given_.last_of(terms)
        return scores, self.fusion_.disagreement(parts)

    def _feature_errors(self, views: Views, view: int) -> Array:
        """A cell's surprise given the rest of its row. In other views, the difference from the nearest landmarks."""
        odds, own = self.fusion_, self.layout_.views[view] if self.layout_ else None
        errors, terms = np.full((len(views), views.widths[view]), -np.inf), odds.split(self._terms(views))
        if not (own and own.is_table):
            assert self.kernels_ and odds.evidence
            place, scores = int(odds.kernel_views.searchsorted(view)), odds.evidence.facet_scores(terms.kernels)
            found = self.kernels_.feature_errors(self._rest(views), place, odds.evidence.weights, scores)
            errors[:, own.rest if own and own.rest is not None else slice(None)] = found
        elif self.layout_ and self.numbers_:
            surprises = self.numbers_(self.layout_.cells(views), self.own_rows_.stretches(views))[1]
            errors[:, own.numbers] = np.nan_to_num(surprises[:, self.layout_.number_views == view], nan=-np.inf)
        judged = [field for field in own.categories if not field.context] if own else []
        for field, column in zip(judged, terms.categories[:, odds.category_views == view].T, strict=True):
            cells = ops.dense(views[views.names[view]][:, field.start : field.stop])
            place = field.start + np.nan_to_num(cells).argmax(1)
            errors[np.arange(len(views)), place] = np.nan_to_num(column - np.log(odds.number_odds), nan=-np.inf)
        return errors

    def _findings(self, views: Views, terms: Array, top: Array, texts: Mapping[str, Array]) -> list[list[Finding]]:
        """The cells at fault and, where it is a whole view that is new or does not fit, that view."""
        if not self.layout_:
            return super()._findings(views, terms, top, texts)
        layout, odds, parts = self.layout_, self.fusion_, self.fusion_.split(terms)
        cells, found = layout.cells(views), list(self._view_findings(parts))
        found += self.given_.findings(terms, views.names) if self.given_ else []
        names = [
            self.schema_.feature_names(view.name)[i] for view in layout.views if len(view.numbers) for i in view.numbers
        ]
        if self.numbers_:
            prior = np.log(odds.number_odds / len(names))
            found += number_findings(self.numbers_, cells, self.own_rows_.stretches(views), names, prior)
        if self.categories_:
            codes = [*(field.name for field in layout.categories), *(names[i] for i in self.categories_.binned)]
            blocks = [*(view.name for view in layout.views if not view.is_table), ""]
            found += category_findings(
                self.categories_, layout.categories, cells, self._wide(views), parts.categories, (codes, blocks), texts
            )
        ranked: list[list[tuple[float, Finding]]] = [[] for _ in range(len(views))]
        for row, strength, finding in sorted(found, key=lambda item: -item[1]):
            if not ranked[row] or (len(ranked[row]) < MOST_FINDINGS and strength > min(ranked[row][0][0] - 1, 0)):
                ranked[row].append((strength, finding))
        names = self.view_names_
        return [
            [f for _, f in own] or [Finding(names[view], kind="view")] for own, view in zip(ranked, top, strict=True)
        ]

    def _view_findings(self, terms: Terms) -> Found:
        odds = self.fusion_
        if not (odds.evidence and self.layout_):
            return
        views = [self.layout_.views[view] for view in odds.kernel_views]
        mismatch, worst = (
            odds.of_parts(terms)[0],
            np.nan_to_num(odds.evidence.mismatches(terms.kernels), nan=-np.inf).argmax(1),
        )
        for row in np.flatnonzero(mismatch > 1):
            yield row, mismatch[row], Finding(views[worst[row]].name, kind="mismatch")
        for view, own in zip(views, odds.evidence.view_novelties(terms.kernels).T, strict=True):
            for row in [] if view.is_table else np.flatnonzero(own > odds.shift):
                yield (
                    row,
                    odds.shift * own[row] - odds.shift**2 / 2 - np.log(len(views)),
                    Finding(view.name, kind="view"),
                )


def _described(layout: Layout, views: Views) -> list[int]:
    """Return the positions, among the wide views, of those that are text or pictures."""
    wide = (views.fields.get(view.name, []) for view in layout.views if not view.is_table)
    return [i for i, fields in enumerate(wide) if any(field.kind in ("text", "image") for field in fields)]


def _column_weights(layout: Layout, facet_views: Array, shares: Array) -> Array:
    """Each view's share of the weight is split among its numbers. The mean square is one."""
    owners = layout.number_views
    squares = np.bincount(facet_views, shares, len(layout.views))[owners] / np.bincount(owners)[owners]
    return np.where(layout.context, 1, np.sqrt(squares * len(owners) / (squares.sum() + 1e-12) + 1e-4))
