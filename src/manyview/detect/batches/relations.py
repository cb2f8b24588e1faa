"""Which columns went together in training, and whether they still do."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.batches.change import Change, Histogram, quoted, share_text
from manyview.detect.batches.summary import Summary
from manyview.detect.batches.variation import Variation

# Each column's values are put in so many groups, numbered from 0. No value is -1.
GROUPS = 6
MOST_ROWS = 4000
# A column is paired with others in its block only, so that the work grows with the columns and not with their square.
_BLOCK = 64
# A pair's dependence is the share of rows that would have to change group to make the two independent.
_RELATED, _STRONG = 0.04, 0.2
# The part of a relation that must be gone.
_BROKEN = 0.4
_WEIGHTS = np.array([[0], [1], [np.nan]])


@stored("batches.relation", first=str, second=str, together="bool[_, _]", strength=float, usual=Variation)
@dataclass
class Relation:
    """`together` marks the pairs of groups that came more often than by chance, in `strength` more of the rows."""

    first: str
    second: str
    together: Array
    strength: float
    usual: Variation

    def changes(self, groups: Mapping[str, Array], batch: Summary, level: float) -> Iterator[Change]:
        found = self.usual.compare(_bins(self.together, groups[self.first], groups[self.second]), _WEIGHTS, batch)
        then, now = float(found.then[0]), float(found.now[0])
        if then - now >= _BROKEN * self.strength and found.p_value(0) < level:
            reason = (
                f"{quoted(self.first)} and {quoted(self.second)} no longer go together: {share_text(now)} of rows have "
                f"a usual pair of values; {share_text(then)} in training"
            )
            shares = Histogram(["usual pairs", "other pairs"], [then, 1 - then], [now, 1 - now])
            yield Change(self.first, "relation", reason, then - now, shares, [self.second])


def find_relations(
    sample: Mapping[str, Array], groups: Mapping[str, Array]
) -> tuple[list[Relation], dict[str, list[str]]]:
    """Return each column's two strongest relations, and all the columns that it depends on at all.

    They are chosen from the groups of a `sample` of the rows, and their variation is learnt from the `groups` of all.
    """
    relations: dict[tuple[str, str], Relation] = {}
    related: dict[str, list[str]] = {}
    for start in range(0, len(groups), _BLOCK):
        names = list(groups)[start : start + _BLOCK]
        codes = np.column_stack([sample[name] for name in names])
        hot = (codes[:, :, None] == np.arange(GROUPS)).reshape(len(codes), -1).astype(np.float32)
        counts = (hot.T @ hot).reshape(len(names), GROUPS, len(names), GROUPS).transpose(0, 2, 1, 3)
        totals = np.maximum(counts.sum(axis=(2, 3), keepdims=True), 1)
        by_chance = counts.sum(axis=3, keepdims=True) * counts.sum(axis=2, keepdims=True) / totals
        together = counts > by_chance + 2 * np.sqrt(by_chance)
        strengths = ((counts - by_chance) * together / totals).sum(axis=(2, 3)) * ~np.eye(len(names), dtype=bool)
        for i, name in enumerate(names):
            related[name] = [names[j] for j in np.flatnonzero(strengths[i] >= _RELATED)]
            for j in np.argsort(-strengths[i], kind="stable")[:2]:
                if strengths[i, j] >= _STRONG and (names[j], name) not in relations:
                    usual = Variation.fit(_bins(together[i, j], groups[name], groups[names[j]]), _WEIGHTS)
                    pairs = together[i, j].copy()
                    relations[name, names[j]] = Relation(name, names[j], pairs, float(strengths[i, j]), usual)
    return list(relations.values()), related


def _bins(together: Array, first: Array, second: Array) -> Array:
    return np.where((first < 0) | (second < 0), 2, together[first, second])
