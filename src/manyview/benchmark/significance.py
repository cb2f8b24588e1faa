"""Tests of two methods over the repeats, and of several methods' ranks over the data sets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from manyview.core.types import Array

SIGNIFICANCE = 0.05


def student_p_value(first: Array, second: Array) -> float:
    """Two-sided, unpaired and with a pooled variance."""
    if min(len(first), len(second)) < 2:
        return np.nan
    if not (np.ptp(first) or np.ptp(second)):
        return float(first[0] == second[0])
    moments = [value for sample in (first, second) for value in (sample.mean(), sample.std(ddof=1), len(sample))]
    return float(stats.ttest_ind_from_stats(*moments).pvalue)


def paired_p_value(first: Array, second: Array) -> float:
    if len(differences := first - second) < 2:
        return np.nan
    if not (error := differences.std(ddof=1) / np.sqrt(len(differences))):
        return float(not differences.any())
    return float(2 * stats.t.sf(abs(differences.mean()) / error, len(differences) - 1))


def wilcoxon_p_value(first: Array, second: Array) -> float:
    if len(differences := first - second) < 2:
        return np.nan
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0


class Test(NamedTuple):
    title: str
    p_value: Callable[[Array, Array], float]
    is_paired: bool


TESTS = {
    "student": Test("Student's t-test", student_p_value, is_paired=False),
    "paired-t": Test("a paired t-test", paired_p_value, is_paired=True),
    "wilcoxon": Test("Wilcoxon's signed-rank test", wilcoxon_p_value, is_paired=True),
}


@dataclass
class Ranking:
    """Demšar's (2006) comparison of methods over several data sets.

    `ranks` has each method's mean rank, best first, where 1 is the best. `p_value` is from Friedman's test that all are
    alike. Two methods differ by Nemenyi's test, at 5%, if their ranks are more than `critical_difference` apart.
    """

    ranks: dict[str, float]
    datasets: int
    p_value: float
    critical_difference: float

    @classmethod
    def of(cls, figures: Mapping[str, Sequence[float]]) -> "Ranking":
        """From each method's figure on each data set, where higher is better."""
        table = np.array(list(figures.values()))
        methods, datasets = table.shape
        ranks = zip(figures, stats.rankdata(-table, axis=0).mean(1).tolist(), strict=True)
        p_value = stats.friedmanchisquare(*table).pvalue if np.ptp(table, axis=0).any() else 1
        reach = stats.studentized_range.ppf(1 - SIGNIFICANCE, methods, np.inf) / np.sqrt(2)
        critical = reach * np.sqrt(methods * (methods + 1) / (6 * datasets))
        return cls(dict(sorted(ranks, key=lambda pair: pair[1])), datasets, float(p_value), float(critical))

    def alike(self) -> list[tuple[float, float]]:
        """The first and last rank of each longest run of methods that the tests do not tell apart."""
        ranks = list(self.ranks.values())
        reach = self.critical_difference if self.p_value < SIGNIFICANCE else np.inf
        firsts: dict[float, float] = {}
        for first in ranks:
            if len(run := [rank for rank in ranks if first <= rank <= first + reach]) > 1:
                firsts.setdefault(run[-1], first)
        return [(first, last) for last, first in firsts.items()]
