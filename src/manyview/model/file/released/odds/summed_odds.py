"""The parts of the released default method, put together as one check."""

from collections.abc import Iterator
from functools import cached_property
from types import MappingProxyType

import numpy as np

from manyview.core import blocks as ops
from manyview.core.inputs import Schema
from manyview.core.rows import Rows
from manyview.core.stored import Added, stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.detect import check
from manyview.detect.check import Check
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.normal_range import NormalRange
from manyview.detect.tables.links import Links
from manyview.detect.top_features import features_out_of_range
from manyview.extract.base import Memory
from manyview.model.file.released.odds.categories import Categories
from manyview.model.file.released.odds.findings import Inquiry
from manyview.model.file.released.odds.given_scores import GivenScores
from manyview.model.file.released.odds.kernels import Kernels
from manyview.model.file.released.odds.layout import Layout
from manyview.model.file.released.odds.numbers import Numbers
from manyview.model.file.released.odds.odds import Odds, Terms
from manyview.model.file.released.odds.own_rows import OwnRows

_CHUNK_ROWS = 1024


@stored(
    "released.summed-odds",
    schema_=Schema,
    normal_ranges_=[NormalRange],
    layout_=(Layout, None),
    kernels_=(Kernels, None),
    numbers_=(Numbers, None),
    categories_=(Categories, None),
    fusion_=Odds,
    own_rows_=OwnRows,
    links_=Added((Links, None), None),
    given_=Added((GivenScores, None), None),
)
class SummedOdds(Check):
    """The log of the summed odds of each way of being anomalous."""

    schema_: Schema
    normal_ranges_: list[NormalRange]

    shares = MappingProxyType({"odds": 1.0})
    layout_: Layout | None
    kernels_: Kernels | None
    numbers_: Numbers | None
    categories_: Categories | None
    fusion_: Odds
    own_rows_: OwnRows
    links_: Links | None
    given_: GivenScores | None

    def view_contributions(self, names: list[str]) -> dict[str, float]:
        odds, shares = self.fusion_, np.zeros(len(names))
        if odds.evidence:
            shares[odds.kernel_views] = np.bincount(odds.evidence.facet_views, odds.evidence.weights)
        else:
            shares[odds.number_views] = 1
        if len(odds.category_views) and odds.novelty:
            share = odds.novelty.weights[-1]
            shares *= 1 - share
            np.add.at(shares, odds.category_views, share / len(odds.category_views))
        if self.given_:
            shares[self.given_.views] += self.given_.prior_odds / len(self.given_.views)
            shares /= shares.sum()
        return {names[view]: float(shares[view]) for view in np.argsort(-shares, kind="stable")}

    def geometries(self, names: list[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {name: [] for name in names}
        for facet in self.kernels_.facets if self.kernels_ else []:
            own = found[names[self.fusion_.kernel_views[facet.view]]]
            own += [] if facet.geometry.kind in own else [facet.geometry.kind]
        for view in [] if self.kernels_ else self.fusion_.number_views:
            found[names[view]].append("standard")
        return found

    def evidence(self, rows: Rows, memory: Memory) -> check.Evidence:
        views = rows.views
        return self._evidence(np.concatenate([self._terms(views[chunk]) for chunk in self._chunks(views)]), views.names)

    def _evidence(self, terms: Array, names: list[str]) -> check.Evidence:
        scores, disagreement = self._blame(terms)
        by_view = dict(zip(names, scores.T, strict=True))
        return check.Evidence({"odds": self._fuse(terms)}, by_view, disagreement, details={"terms": terms})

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
        odds = np.exp(np.maximum(surprises - top.repeat(self.layout_.number_counts, axis=1), -80))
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
            scores[:, self.given_.views] = np.fmax(scores[:, self.given_.views], self.given_.last_of(terms))
        return scores, self.fusion_.disagreement(parts)

    def feature_errors(self, rows: Rows, view: int) -> Array:
        """A cell's surprise given the rest of its row. In other views, the difference from the nearest landmarks."""
        views = rows.views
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
            if field.kind == "category":
                continue  # Its code would tell a reader nothing. The findings have its text.
            cells = ops.dense(views[views.names[view]][:, field.start : field.stop])
            place = field.start + np.nan_to_num(cells).argmax(1)
            errors[np.arange(len(views)), place] = np.nan_to_num(column - odds.number_shift, nan=-np.inf)
        return errors

    def findings(self, rows: Rows, evidence: check.Evidence) -> list[list[Finding]]:
        """The cells at fault and, where it is a whole view that is new or does not fit, that view."""
        views, terms, texts = rows.views, evidence.details["terms"], rows.records.columns
        top = np.nan_to_num([*evidence.by_view.values()], nan=-np.inf).argmax(0)
        if not (layout := self.layout_):
            return features_out_of_range(rows, top, self.feature_errors, self.schema_, self.normal_ranges_)
        parts, found = self.fusion_.split(terms), [list[Finding]() for _ in top]
        if self.numbers_ or self.categories_:
            fitted = layout, self.numbers_, self.categories_, self.fusion_, self._number_names
            inquiry = Inquiry(*fitted, layout.cells(views), self._wide(views), self.own_rows_.stretches(views))
            found = inquiry.findings(parts.categories, texts)
        of_cells = np.logaddexp(*self.fusion_.of_parts(parts)[1:])
        odds, blamed, is_mismatch = self.fusion_.of_worst_view(parts, [not view.is_table for view in layout.views])
        for row in np.flatnonzero(odds > np.maximum(of_cells, 0)):
            finding = Finding(views.names[blamed[row]], kind="mismatch" if is_mismatch[row] else "view")
            found[row] = [finding, *found[row][: (MOST_FINDINGS - 1) * (is_mismatch[row] or of_cells[row] > 0)]]
        for row, strength, finding in self.given_.findings(terms, views.names) if self.given_ else []:
            place = 0 if strength > max(odds[row], of_cells[row]) else MOST_FINDINGS - 1
            others = [other for other in found[row] if other != finding]
            found[row] = [*others[:place], finding, *others[place:]][:MOST_FINDINGS]
        unexplained = [row for row, view in enumerate(top) if not found[row] and layout.views[view].is_table]
        if self.numbers_ and unexplained:
            for place, own in zip(unexplained, inquiry.differences(np.array(unexplained)), strict=True):
                found[place] = own
        return [own or [Finding(views.names[view], kind="view")] for own, view in zip(found, top, strict=True)]

    @cached_property
    def _number_names(self) -> list[str]:
        return self.layout_.number_names(self.schema_.columns) if self.layout_ else []
