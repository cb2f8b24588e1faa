"""Rank and flag the rows of dirty data, by a detector that is fitted on the rows that are least in doubt."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from manyview.core import blocks as ops
from manyview.core.progress import track
from manyview.core.rows import Rows
from manyview.core.splitter import spread_over
from manyview.core.types import Array
from manyview.detect.base import BaseDetector
from manyview.detect.check import Evidence
from manyview.detect.dirty.gross import GrossScreen
from manyview.detect.dirty.remoteness import remoteness, standardised
from manyview.detect.dirty.rule import posterior_odds, stand_apart
from manyview.detect.scorer import Judgement
from manyview.detect.tables.features import Features

# The shares that are left out of the first fit for being remote, and of the second for a doubtful view.
_REMOTE, _MISMATCHED = 0.1, 0.08
# A number is wrong where its cautious p-value, allowing for the row's other numbers, is under one in a thousand.
_WRONG_NUMBER = 6.9
# These kinds of evidence are log likelihood ratios. A row is flagged where the odds are two to one against it.
_RATIOS, _LEAST_ODDS = ("mismatch", "label"), np.log(2)
# Turns a row's oddness, in deviations, into rough log odds, to rank it among the mismatched rows.
_SLOPE, _EVEN_AT = 1.5, 7.0
_MOST_FITTED, _CHUNK_ROWS = 20_000, 2**14


@dataclass
class OddRows:
    """What a scan makes of some rows.

    Attributes:
        scores: Rough log odds of a fault.
        flagged: A mask of the faults.
        kind: A mask of the rows that stand apart, but may be a kind of their own.
        judgement: That of the detector as it is left.
    """

    scores: Array
    flagged: Array
    kind: Array
    judgement: Judgement


def odd_rows(
    rows: Rows,
    detector: BaseDetector,
    fit: Callable[[Array], None],
    rng: np.random.Generator,
    gross: Array | None = None,
) -> OddRows:
    """Judge every row. `fit` fits the detector on the rows at some positions, which it then judges as if unseen.

    Each row of a log depends on the ones before, so it is the caller that finds a log's `gross` faults.
    """
    accepted = np.zeros(len(rows), bool) if rows.records.accepted is None else rows.records.accepted
    is_log = gross is not None

    def judged_without(suspects: Array, step: str) -> Judgement:
        kept = np.flatnonzero(~suspects)
        kept = kept if is_log else kept[spread_over(len(kept), _MOST_FITTED, rng)]
        # A rare view, such as a remark, makes its rows remote, but no detector can be fitted without some of them.
        present = rows.views.present
        rare = present[:, ~present[kept].any(0)].any(1)
        fit(np.union1d(kept, np.flatnonzero(accepted | rare)))
        return detector.judge(rows, {}) if is_log else _judged(rows, detector, step)

    screen, remote = None, None
    if gross is None:
        screen, remote = _screened(rows, rng)
        gross = screen.faults & ~accepted
    first = judged_without(gross if remote is None else gross | _highest(remote, ~gross, _REMOTE), "Ranking rows")
    doubts = _highest(first.scores, ~gross, _REMOTE * is_log)
    for ratios in (_strength(first, name) for name in _RATIOS):
        doubts |= _highest(ratios, ~gross, _MISMATCHED) & (ratios > 0)
    first_scores, doubts = first.scores, _at_most_a_third(doubts | _resembling(first), first.scores)
    first_odds = _fault_odds(first)
    del first
    second = judged_without(gross | doubts, "Checking rows")

    odds = _fault_odds(second)
    flagged = (_strength(second, "number") > _WRONG_NUMBER) | (odds > _LEAST_ODDS)
    if remote is None:
        flagged |= stand_apart(np.log(detector.magnitudes(second.scores) + 1e-9))
    flagged = gross | (flagged & ~screen.of_a_kind(flagged, in_part=True) if screen else flagged)
    if detector.alarm_.calibrator:
        is_strange = detector.alarm_.flags(second.scores)
        flagged = (flagged & (is_strange | ~accepted.any())) | (_resembling(second) & is_strange)
    # The user's word on some rows says more than any measure of remoteness.
    has_feedback = accepted.any() or second.resembles is not None
    oddness = second.scores if remote is None or has_feedback else remote + 2 * standardised(first_scores)
    scores = np.logaddexp(_SLOPE * (standardised(oddness, ~gross) - _EVEN_AT), (first_odds + odds) / 2)
    kind = screen.kind & ~flagged if screen else np.zeros(len(rows), bool)
    return OddRows(scores, flagged & ~accepted, kind & ~accepted, second)


def without_cell_checks(rows: Rows) -> Rows:
    """Return rows on which a detector learns no rules for cells. Those of a dirty table are learnt in another way."""
    return Rows(replace(rows.records, kinds={}), rows.views)


def _screened(rows: Rows, rng: np.random.Generator) -> tuple[GrossScreen, Array | None]:
    """Return the gross faults and, if every view is a table, how remote each row is."""
    views = rows.views
    features = Features(views[spread_over(len(views), _MOST_FITTED, rng)], tabular=True)
    screen = GrossScreen(features.cells(views), rng)
    measures = remoteness(views, features, ~screen.faults, rng)
    screen.add(measures.distance)
    is_table = all(view.is_table for view in features.views)
    for view in features.views:
        # Words and the like are compared by direction, which says nothing of a row of noise.
        if not view.is_table and view.has_whole and view.name not in views.fields:
            screen.add(np.sqrt(ops.squared_lengths(view.whole_of(views))))
    return screen, measures.level if is_table else None


def _judged(rows: Rows, detector: BaseDetector, step: str) -> Judgement:
    chunks = list(ops.row_chunks(len(rows), 1, _CHUNK_ROWS))
    parts = [detector.judge(rows[chunk], {}) for chunk in track(chunks, step, len(chunks))]
    evidence = [Evidence.concatenate(own) for own in zip(*(part.evidence for part in parts), strict=True)]
    resembles = None if parts[0].resembles is None else np.concatenate([np.asarray(part.resembles) for part in parts])
    return Judgement(np.concatenate([part.scores for part in parts]), evidence, resembles)


def _strength(judgement: Judgement, name: str) -> Array:
    """Return one kind of evidence, which is minus infinity where no check gives it."""
    given = [own.strengths[name] for own in judgement.evidence if name in own.strengths]
    return np.fmax.reduce([np.full(len(judgement.scores), -np.inf), *given])


def _fault_odds(judgement: Judgement) -> Array:
    return np.logaddexp.reduce([posterior_odds(_strength(judgement, name)) for name in _RATIOS])


def _resembling(judgement: Judgement) -> Array:
    return np.zeros(len(judgement.scores), bool) if judgement.resembles is None else judgement.resembles != ""


def _highest(levels: Array, among: Array, share: float) -> Array:
    if not share:
        return np.zeros(len(among), bool)
    return levels > np.quantile(levels[among], 1 - share, method="lower")


def _at_most_a_third(doubts: Array, scores: Array) -> Array:
    """A detector needs rows to learn from, whatever the first one made of them."""
    return doubts if doubts.mean() < 1 / 3 else doubts & (scores > np.quantile(scores, 2 / 3))
