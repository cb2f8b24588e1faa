"""Join the checks' evidence into one score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.threads import in_threads
from manyview.core.types import Array
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.explanation import Finding
from manyview.detect.surprise import SurpriseScale
from manyview.extract.base import Memory

# The most cells and rows of a chunk. A thread's should stay near the processor.
_CHUNK_CELLS, _CHUNK_ROWS, _ROWS_PER_THREAD = 2**22, 2**14, 2**11
_FINDINGS_PER_THREAD = 256
# A check that is not a row's strongest still names its findings where its share over its p-value is this high.
_WORTH_NAMING = np.log(3)
_NO_ODDS = -20
# Without ties, one normal row in twenty has a surprise of 3. With them, odds up to _TIED_ODDS are taken for rounding.
_GRADED, _TIED_ODDS = 2.5, 3
# Findings of these kinds name cells that are not wrong by themselves, and give way to any that are.
_VAGUE = ("apart", "together")


@dataclass
class Judgement:
    """Some rows' `scores`, with the `evidence` of each check, in the scorer's order.

    Where faults are known, `resembles` has the one that each row is like, or "".
    """

    scores: Array
    evidence: list[Evidence]
    resembles: Array | None = None

    def __getitem__(self, rows: Any) -> "Judgement":
        resembles = None if self.resembles is None else self.resembles[rows]
        return Judgement(self.scores[rows], [own[rows] for own in self.evidence], resembles)

    @property
    def noted(self) -> Array:
        """A mask of the rows that have a finding whether or not they are flagged."""
        noted = np.zeros(len(self.scores), bool)
        for own in self.evidence:
            noted |= False if own.noted is None else own.noted
        return noted

    @property
    def has_opinion(self) -> Array:
        """A mask of the rows that some check has judged. The others, such as still frames, set no threshold."""
        strengths = [strength for own in self.evidence for strength in own.strengths.values()]
        return np.asarray(~np.isnan(strengths).all(0))

    @property
    def standing(self) -> Array | None:
        """For a log, each row's columns that have a lasting change, as text."""
        return next((own.standing for own in self.evidence if own.standing is not None), None)

    def view_scores(self, names: Sequence[str]) -> Array:
        """Return rows x views: the worst that any check says of each view, or NaN where none says anything."""
        scores = np.full((len(names), len(self.scores)), np.nan)
        for own in self.evidence:
            for name, deviations in own.by_view.items():
                place = names.index(name)
                scores[place] = np.fmax(scores[place], deviations)
        return scores.T

    def disagreement(self, view_scores: Array) -> Array:
        """Return the most that any check finds, or else how far the worst view is above the best."""
        if known := [own.disagreement for own in self.evidence if own.disagreement is not None]:
            return np.fmax.reduce(known)
        return np.nan_to_num(np.fmax.reduce(view_scores, axis=1) - np.fmin.reduce(view_scores, axis=1))


@stored("detect.scorer", checks=[Check], scales=[{str: SurpriseScale}])
class Scorer:
    """A list of checks. A row's score is the log of the sum, over all kinds of evidence, of share / p-value.

    Each p-value comes from held-out normal rows. More evidence of one kind can only raise the sum, so no check can
    mute another. Where there is only one kind, there is nothing to join, and the score is its strength.
    """

    def __init__(self, checks: Sequence[Check]):
        self.checks = list(checks)
        self.scales: list[dict[str, SurpriseScale]] = []

    @property
    def remembers(self) -> bool:
        """Whether a row's score depends on the rows before it."""
        return any(check.remembers for check in self.checks)

    def fit(self, rows: Rows, split: Split) -> Judgement:
        """Fit the checks on normal rows, and return the judgement of `rows[split.held_out]` as unseen rows."""
        # Each has random numbers of its own, so that it does not matter which is first.
        splits = [replace(split, rng=np.random.default_rng(split.rng.integers(2**63))) for _ in self._thread_safe]
        fitted = iter(in_threads(lambda pair: pair[0].fit(rows, pair[1]), zip(self._thread_safe, splits, strict=True)))
        evidence = [next(fitted) if check.is_thread_safe else check.fit(rows, split) for check in self.checks]
        if sum(len(own.strengths) for own in evidence) > 1:
            self.scales = [{name: SurpriseScale(held) for name, held in own.strengths.items()} for own in evidence]
        judgement = self.joined(evidence)
        if self.scales:
            judgement.scores = np.maximum(judgement.scores, self._least_scores(judgement))
        return judgement

    def judge(self, rows: Rows, memory: Memory) -> Judgement:
        """Score new rows. `memory` holds what the checks keep of earlier rows, and is updated."""
        safe, evidence = self._thread_safe, []
        parts = _chunks(rows, _ROWS_PER_THREAD) if safe else []
        by_check = zip(*in_threads(lambda part: [check.evidence(part, {}) for check in safe], parts), strict=True)
        for number, check in enumerate(self.checks):
            own = memory_of_check(memory, number)
            if check.is_thread_safe:
                evidence.append(Evidence.concatenate(next(by_check)))
            else:
                # A check that remembers goes group by group, and chunks would cut each group's work into small pieces.
                parts = [rows] if check.remembers else _chunks(rows, _CHUNK_ROWS)
                evidence.append(Evidence.concatenate([check.evidence(part, own) for part in parts]))
        return self.joined(evidence)

    def joined(self, evidence: list[Evidence]) -> Judgement:
        """Return the judgement that follows from each check's evidence."""
        if not self.scales:
            (strength,) = (strength for own in evidence for strength in own.strengths.values())
            return Judgement(strength, evidence)
        for check, own, scales in zip(self.checks, evidence, self.scales, strict=True):
            own.surprises = {name: scale(own.strengths[name]) for name, scale in scales.items()}
            for name in scales.keys() & check.most_above_odds.keys():
                most = np.fmax(own.strengths[name] + check.most_above_odds[name], _NO_ODDS)
                own.surprises[name] = np.minimum(own.surprises[name], most)
            if check.certain:  # One that finds nothing leaves the score as it would be without that check.
                own.surprises = {name: np.where(s > 0, s, _NO_ODDS) for name, s in own.surprises.items()}
        return Judgement(_drawn_in(np.logaddexp.reduce(self._log_odds(evidence), axis=0)), evidence)

    def findings(self, rows: Rows, judgement: Judgement, flagged: Array) -> list[list[Finding]]:
        """Return each row's findings, the strongest check's first. A row that is not `flagged` gets only noted ones."""
        odds = self._log_odds(judgement.evidence) if self.scales else np.zeros((len(self.checks), len(rows)))
        speaks = flagged & (odds >= np.minimum(odds.max(0), _WORTH_NAMING))
        said: list[list[list[tuple[float, Finding]]]] = [[] for _ in range(len(rows))]
        for check, evidence, own_odds, mask in zip(self.checks, judgement.evidence, odds, speaks, strict=True):
            if len(places := np.flatnonzero(mask if evidence.noted is None else mask | evidence.noted)):
                own = evidence[places]
                surprise = np.max([*own.surprises.values()], axis=0) if own.surprises else places * np.nan
                p_values = np.exp(-surprise.clip(0, 690))
                ranks = np.where(check.certain, np.inf, own_odds[places]).tolist()
                found = _findings(check, rows[places], own)
                for row, p_value, rank, of_row in zip(places.tolist(), p_values.tolist(), ranks, found, strict=True):
                    said[row].append([_ranked(one, p_value, rank) for one in of_row])
        return [_one_per_cell(own) for own in said]

    def feature_errors(self, rows: Rows, view: int) -> Array | None:
        """Return rows x one view's features: the most that any check finds each out of place."""
        known = [errors for check in self.checks if (errors := check.feature_errors(rows, view)) is not None]
        return np.fmax.reduce(known) if known else None

    def _least_scores(self, held_out: Judgement) -> Array:
        """Return the least that each held-out score may count as: half of what its rank stands for where none tie.

        Were most rows tied, the threshold would lie among them, and rounding would decide which new rows are flagged.
        Evidence that is tied or silent on normal rows leaves most of its share to any that is not.
        """
        graded = sum(
            np.exp(shares[name])
            for own, shares in zip(held_out.evidence, self._log_shares, strict=True)
            for name, surprises in own.surprises.items()
            if np.quantile(surprises, 0.95) > _GRADED
        )
        n = len(held_out.scores)
        odds = n / (n - held_out.scores.argsort(kind="stable").argsort()) / 2
        return _drawn_in(np.log(graded * odds + (1 - graded) * np.minimum(odds, _TIED_ODDS) if graded else odds))

    def _log_odds(self, evidence: list[Evidence]) -> Array:
        """Return checks x rows: the log of each check's sum of share / p-value."""
        odds = np.full((len(evidence), max(len(values) for own in evidence for values in own.surprises.values())), -1e9)
        for place, (own, shares) in enumerate(zip(evidence, self._log_shares, strict=True)):
            for name, surprise in own.surprises.items():
                odds[place] = np.logaddexp(odds[place], surprise + shares[name])
        return odds

    @property
    def _thread_safe(self) -> list[Check]:
        return [check for check in self.checks if check.is_thread_safe]

    @cached_property
    def _log_shares(self) -> list[dict[str, float]]:
        pairs = zip(self.checks, self.scales, strict=True)
        shares = [{name: check.shares[name] for name in scales} for check, scales in pairs]
        total = sum(sum(own.values()) for check, own in zip(self.checks, shares, strict=True) if not check.certain) or 1
        return [{name: float(np.log(share / total)) for name, share in own.items()} for own in shares]


def memory_of_check(memory: Memory, number: int) -> Memory:
    """Return the part of a scorer's memory that belongs to one of its checks."""
    own: Memory = memory.setdefault(f"check {number}", {})
    return own


def _chunks(rows: Rows, most_rows: int) -> list[Rows]:
    """Return the rows in equal parts."""
    n = len(rows)
    count = min(-(-n // most_rows) + n * rows.views.dense_width // _CHUNK_CELLS, n) if n > 1 else 1
    return [rows] if count == 1 else [rows[part * n // count : (part + 1) * n // count] for part in range(count)]


def _findings(check: Check, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
    if not check.is_thread_safe or len(rows) < 2 * _FINDINGS_PER_THREAD:
        return check.findings(rows, evidence)
    parts = np.array_split(np.arange(len(rows)), len(rows) // _FINDINGS_PER_THREAD)
    return [own for part in in_threads(lambda part: check.findings(rows[part], evidence[part]), parts) for own in part]


def _drawn_in(log_odds: Array) -> Array:
    """Far out only the order matters, and plots should stay readable."""
    return 10 * np.arcsinh(log_odds / 10)


def _ranked(finding: Finding, p_value: float, log_odds: float) -> tuple[float, Finding]:
    """A finding has its check's p-value and log odds, unless it comes with a p-value of its own."""
    if math.isnan(finding.p_value):
        return log_odds, replace(finding, p_value=p_value)
    return log_odds - (math.log(finding.p_value / p_value) if finding.p_value > p_value > 0 else 0), finding


def _one_per_cell(by_check: list[list[tuple[float, Finding]]]) -> list[Finding]:
    """Every check's first finding comes before any one's second, and where several fault one cell the first stays."""
    if len(by_check) == 1 and len(by_check[0]) == 1:
        return [by_check[0][0][1]]
    said = [(turn * (odds < np.inf), -odds, finding) for own in by_check for turn, (odds, finding) in enumerate(own)]
    if any(finding.kind not in _VAGUE and against < 0 for _, against, finding in said):
        said = [item for item in said if item[2].kind not in _VAGUE]
    first: dict[object, Finding] = {}
    for *_, finding in sorted(said, key=lambda item: item[:2]):
        first.setdefault((finding.name, finding.box), finding)
    return list(first.values())
