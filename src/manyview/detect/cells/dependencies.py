"""Columns that fix each other's values, as a postcode fixes its city, and the cells that go against their peers."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from manyview.core.types import Array
from manyview.detect.cells.column import Column, Faults, quoted
from manyview.detect.cells.rarity import chance_wrong, share_of

_SAMPLE_ROWS, _MOST_PAIRS, _FEWEST_PAIRS = 50_000, 4000, 30
_MOST_SOURCES = 3
# Rows that share a source value must agree so far beyond chance (Cohen's kappa); or, for reports, so far both ways.
_STRICT, _LOOSE, _POINTS_BACK = 0.85, 0.2, 0.5
# Less will do if the dissent looks like chance: its variance among groups is at most so many times the binomial one.
_LEAST_KAPPA, _MOST_DISPERSION = 0.6, 2
# About this share of a dependent column's cells may be wrong; or the second, if the dissent looks like chance.
_DIRT, _MOST_DIRT = 0.05, 0.25
# A group with more dissenters than errors would give it once in so many times has several right values.
_IMPLAUSIBLE = 1e-3
_FEWEST_REPORTS, _FEWEST_SUBJECTS = 5, 20


@dataclass
class Dependency:
    """How the rows that share a value of `source`, a group, vote on `target`.

    `agree`, `outvoted` and `split` mask the rows that go with their group's majority, that go against it, and whose
    group has none. Per group, `votes` is the size of the majority, `voters` that of the group, and `example` a row of
    the majority. `chance` is the probability that an outvoted cell is wrong.
    """

    source: Column
    target: Column
    agree: Array
    outvoted: Array
    split: Array
    votes: Array
    voters: Array
    example: Array
    chance: float
    are_reports: bool

    @classmethod
    def of(cls, source: Column, target: Column, kappa: float, are_reports: bool = False) -> "Dependency":
        groups, width = source.codes, len(target.values)
        voting = np.flatnonzero((groups > 0) & (target.codes > 0))
        pairs, first, pair_of, counts = np.unique(
            groups[voting].astype(np.int64) * width + target.codes[voting], True, True, True
        )
        # The last to be written wins, and that is each group's commonest pair.
        order = np.argsort(counts, kind="stable")
        votes, example, own = (np.zeros(n, np.int32) for n in (len(source.values), len(source.values), len(groups)))
        votes[pairs[order] // width], example[pairs[order] // width] = counts[order], voting[first[order]]
        own[voting] = counts[pair_of]
        voters = np.bincount(groups[voting], minlength=len(votes))
        dissent = voters - votes
        decided = (votes >= 2) & (are_reports | (votes > dissent))
        split = (~decided & (voters > 2))[groups] & (own > 0) & (2 * own < voters[groups])
        rate = dissent[decided].sum() / max(voters[decided].sum(), 1)
        chance = 1 - rate / 2
        if not are_reports:
            against = decided[groups] & (own > 0) & (own < votes[groups])
            is_chance = _is_even(dissent, voters) and _are_unalike(own[against], dissent[groups[against]], target)
            # Where one value is nearly everywhere, few cells can go against it, and each weighs more.
            share = rate / (1 - _alike_by_chance(target))
            chance = chance_wrong(share, _MOST_DIRT) if is_chance else chance_wrong(share, _DIRT) * (kappa >= _STRICT)
            decided &= bdtrc(dissent - 1, voters, rate) > _IMPLAUSIBLE
        agree, outvoted = decided[groups] & (own == votes[groups]), decided[groups] & (own < votes[groups])
        # Blanks that are common among peers that have a value mean something, such as "not yet".
        if not are_reports and chance_wrong(float(target.blank.mean()), _MOST_DIRT) <= 0.5:
            outvoted &= ~target.blank
        # A small majority may itself be the exception.
        outvoted &= np.asarray(chance * votes / (votes + 1) > 0.5)[groups]
        return cls(source, target, agree, outvoted, split, votes, voters, example, float(chance), are_reports)

    def faults(self, rows: Array, column: Column) -> Faults:
        """Return the faults of these rows, for which `column` is to blame: the target or the source."""
        groups, p_value = self.source.codes[rows], share_of(self.outvoted.sum(), len(self.target))
        sources, targets = self.source.spelled(rows), self.target.spelled(rows)
        expected, faults, made = self.target.spelled(self.example[groups]), {}, {}
        for row, group, source, target, right in zip(
            rows.tolist(), groups.tolist(), sources, targets, expected, strict=True
        ):
            if (group, target) not in made:
                if column is self.target:
                    peers = f"{self.votes[group]:,} of the {self.voters[group]:,} rows with {self.source.name}"
                    why = f"; {peers} {quoted(source)} have {quoted(right)}"
                    made[group, target] = column.finding("dependency", target, why, p_value, right)
                else:
                    why = f", which does not go with {self.target.name} {quoted(target)}"
                    made[group, target] = column.finding("dependency", source, why, p_value)
            faults[row] = made[group, target]
        return faults


def _is_even(dissent: Array, voters: Array) -> bool:
    """Whether groups differ in their dissent little more than by chance. Errors strike any, and exceptions some."""
    dissent, voters = dissent[voters > 2], voters[voters > 2]
    rate = dissent.sum() / max(voters.sum(), 1)
    return bool(np.sum((dissent - rate * voters) ** 2) <= _MOST_DISPERSION * rate * (1 - rate) * voters.sum())


def _are_unalike(alike: Array, dissenters: Array, target: Column) -> bool:
    """Whether a group's dissenters agree little more than by chance. Errors differ, and exceptions repeat.

    For each dissenter, these are how many of its group have its value, and how many dissent.
    """
    pairs, by_chance = np.sum(dissenters - 1) / 2, _alike_by_chance(target)
    return bool(pairs >= _FEWEST_PAIRS and np.sum(alike - 1) / 2 <= min(2 * by_chance + 0.05, 0.6) * pairs)


def find_dependencies(columns: list[Column], rng: np.random.Generator) -> list[Dependency]:
    """Return the few dependencies of each column that speak of the most rows."""
    if len(columns) < 2:
        return []
    agreement, never_agree, reach = _agreement(columns, rng)
    reports, found = _reports(columns, agreement, never_agree), []
    is_reported = np.asarray(reports.any(0))
    worth = np.where((agreement >= _LEAST_KAPPA) & ~is_reported[:, None], agreement**4 * reach[:, None], 0)
    for place, target in enumerate(columns):
        if is_reported[place]:
            subject = np.argmax(reports[:, place] * agreement[:, place])
            found.append(Dependency.of(columns[subject], target, agreement[subject, place], are_reports=True))
        else:
            sources = np.argsort(-worth[:, place], kind="stable")[:_MOST_SOURCES]
            found += [
                Dependency.of(columns[one], target, agreement[one, place]) for one in sources if worth[one, place]
            ]
    return [one for one in found if one.chance > 0.5]


def _agreement(columns: list[Column], rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Compare pairs of rows that share a source's value, a few thousand for each source.

    Returns, as sources x targets, Cohen's kappa and whether the pairs never agree; and how many pairs each source has.
    """
    rows = rng.permutation(len(columns[0]))[:_SAMPLE_ROWS]
    codes = np.stack([column.codes[rows] for column in columns], axis=1)
    by_chance = np.array([_alike_by_chance(column) for column in columns])
    agreement, never_agree = np.zeros((len(columns),) * 2), np.zeros((len(columns),) * 2, bool)
    reach = np.zeros(len(columns))
    for place, groups in enumerate(codes.T):
        order = np.argsort(groups, kind="stable")
        starts = np.flatnonzero((np.diff(groups[order]) == 0) & (groups[order[1:]] > 0))
        reach[place], starts = len(starts), rng.permutation(starts)[:_MOST_PAIRS]
        one, other = codes[order[starts]], codes[order[starts + 1]]
        filled = (one > 0) & (other > 0)
        pairs, alike = filled.sum(0), np.sum(filled & (one == other), axis=0)
        differ_by_chance = pairs * (1 - by_chance)
        is_known = differ_by_chance >= _FEWEST_PAIRS
        np.divide(alike - pairs * by_chance, differ_by_chance, out=agreement[place], where=is_known)
        never_agree[place] = 10 * (alike + 1) <= pairs * by_chance
    np.fill_diagonal(agreement, 0)
    return agreement, never_agree, reach


def _alike_by_chance(column: Column) -> float:
    return float(np.sum((column.counts / column.counts.sum()) ** 2))


def _reports(columns: list[Column], agreement: Array, never_agree: Array) -> Array:
    """Return sources x targets: whether a group's rows are several reports of one subject, which should agree.

    Those may differ far more than a rule allows. Some column names who reports, and so never agrees within a group;
    and two or more others, unlike the traits that members of a panel share, point back to their subject.
    """
    has_groups = [np.sum(column.counts[column.counts >= _FEWEST_REPORTS]) >= 0.8 * len(column) for column in columns]
    is_particular = np.array([_alike_by_chance(column) < 1 / _FEWEST_SUBJECTS for column in columns])
    is_subject = is_particular & has_groups & never_agree.any(1)
    reports = (agreement >= _LOOSE) & (np.minimum(agreement, _POINTS_BACK) <= agreement.T) & is_subject[:, None]
    is_filled = np.array([2 * column.counts.sum() >= len(column) for column in columns])
    disputed = reports & (agreement.T >= _POINTS_BACK) & is_filled & np.all(agreement < _STRICT, axis=0)
    return np.asarray(reports & is_particular & (disputed.sum(1) >= 2)[:, None])


def confirmed(dependencies: list[Dependency], column: Column) -> Array:
    """Return a mask of the rows whose cell in this column is what a majority of peers has."""
    agree = np.zeros(len(column), bool)
    for one in dependencies:
        if one.target is column:
            agree |= one.agree
    return agree


def dissenters(dependencies: list[Dependency], suspect: Mapping[str, Array]) -> dict[str, Faults]:
    """Return the cells that break the dependencies, by column. `suspect` masks the cells that other rules fault.

    Either side of a broken dependency may be the wrong one. The cell that breaks more and keeps fewer is blamed.
    """
    blame: dict[str, Array] = {}
    for one in dependencies:
        for column in (one.source, one.target):
            own = blame.setdefault(column.name, 2 * suspect[column.name].astype(np.int16))
            own += (one.outvoted & (one.target.codes > 0)) | one.split
            own -= one.agree & (column is one.target)
    found: dict[str, Faults] = defaultdict(dict)
    for one in sorted(dependencies, key=lambda one: one.chance):
        broken = (one.outvoted & (one.target.codes > 0)) | (one.split & confirmed(dependencies, one.target))
        by_source = broken & (blame[one.source.name] > np.maximum(blame[one.target.name], 1)) & (not one.are_reports)
        found[one.source.name] = one.faults(np.flatnonzero(by_source), one.source) | found[one.source.name]
        found[one.target.name] |= one.faults(np.flatnonzero(one.outvoted & ~by_source), one.target)
    return found
