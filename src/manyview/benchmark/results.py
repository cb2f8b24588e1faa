"""A run's rows, and the means, deviations, tests and ranks that sum them up."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from manyview.benchmark.metrics import TITLES, UNRANKED
from manyview.benchmark.published import Entry, Published
from manyview.benchmark.significance import TESTS, Ranking
from manyview.core.files import PathLike
from manyview.core.types import Array
from manyview.errors import InputError, unknown
from manyview.io.results.table_file import table_writer

Row: TypeAlias = dict[str, Any]
BEST_VIEW = "view=best"


@dataclass
class Summary:
    """One method on one data set. `values` has a figure a repeat, the mean over its normal classes.

    A repeat with a failed fit is left out whole, since the mean of the other classes would not be comparable.
    `p_value` is from the run's test against the best method, and NaN with fewer than two repeats.
    """

    dataset: str
    method: str
    variant: str
    values: Array
    failed: int
    published: Published | None = None
    p_value: float = np.nan
    is_best: bool = False
    repeats: list[int] = field(default_factory=list)

    @property
    def mean(self) -> float:
        return float(self.values.mean()) if len(self.values) else np.nan

    @property
    def deviation(self) -> float:
        """Over the repeats, dividing by their number: that reading gives Table III's p-values from its figures."""
        return float(self.values.std()) if len(self.values) > 1 else np.nan


@dataclass(repr=False)
class Results:
    """`rows` has a dict a fit and variant. `entries` has the catalogue entry of each data set that has one.

    `test` compares each method with the best: "student", as the paper does, or "paired-t" or "wilcoxon".
    """

    rows: list[Row]
    entries: Mapping[str, Entry] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    test: str = "student"

    @property
    def metrics(self) -> list[str]:
        measured = {name for row in self.rows for name in row}
        return [name for name in TITLES if name in measured]

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row["status"] != "ok"]

    def summary(self, metric: str | None = None) -> list[Summary]:
        """Every data set, method and variant, by default in AUROC or accuracy."""
        if not self.metrics:
            raise InputError(f"No fit succeeded; the first ended with: {self.rows[0]['error']}")
        metric = metric or self.metrics[0]
        if metric not in self.metrics:
            raise unknown("metric", metric, self.metrics)
        cells = [self._summarise(key, rows, metric) for key, rows in self._cells().items()]
        if metric not in UNRANKED:
            for rivals in grouped((cell for cell in cells if not cell.variant), "dataset").values():
                compare(rivals, self.test)
        return cells

    def best_views(self, metric: str | None = None) -> list[Summary]:
        """Each method on its best single view. That view is chosen in hindsight, by test AUROC or accuracy."""
        pairs = zip(self.summary(), self.summary(metric), strict=True)
        best: dict[tuple[str, str], tuple[float, Summary]] = {}
        for ranked, cell in pairs:
            key, merit = (cell.dataset, cell.method), np.nan_to_num(ranked.mean, nan=-1)
            if cell.variant.startswith("view=") and (key not in best or merit > best[key][0]):
                cell.published = self._published(*key, BEST_VIEW, metric or self.metrics[0])
                best[key] = merit, cell
        cells = [cell for _, cell in best.values()]
        for rivals in grouped(cells, "dataset").values():
            compare(rivals, self.test)
        return cells

    def ranking(self, metric: str | None = None) -> Ranking | None:
        """The ranks of the methods that have a figure on every data set. It takes three of them, and two data sets."""
        cells = [cell for cell in self.summary(metric) if not cell.variant]
        means = {method: [cell.mean for cell in own] for method, own in grouped(cells, "method").items()}
        count = len(grouped(cells, "dataset"))
        whole = {method: own for method, own in means.items() if np.isfinite(own).sum() == count}
        return Ranking.of(whole) if len(whole) > 2 and count > 1 and metric not in UNRANKED else None

    def columns(self) -> dict[str, Array]:
        """The rows as a dict of arrays, which pandas and Polars both take."""
        names = dict.fromkeys(name for row in self.rows for name in row if name not in TITLES)
        described = {name: np.array([row[name] for row in self.rows]) for name in names}
        return described | {name: np.array([row.get(name, np.nan) for row in self.rows]) for name in self.metrics}

    def write(self, path: PathLike) -> None:
        """Write the rows as .parquet or .csv."""
        with table_writer(Path(path)) as write:
            write(self.columns())

    def _cells(self) -> dict[tuple[str, str, str], list[Row]]:
        cells = defaultdict(list)
        for row in self.rows:
            cells[row["dataset"], row["method"], row["variant"]].append(row)
        return cells

    def _summarise(self, key: tuple[str, str, str], rows: list[Row], metric: str) -> Summary:
        repeats = defaultdict(list)
        for row in rows:
            repeats[row["repeat"]].append(row.get(metric, np.nan))
        means = {repeat: mean for repeat, figures in sorted(repeats.items()) if not np.isnan(mean := np.mean(figures))}
        failed = sum(row["status"] != "ok" for row in rows)
        return Summary(*key, np.array([*means.values()]), failed, self._published(*key, metric), repeats=[*means])

    def _published(self, dataset: str, method: str, variant: str, metric: str) -> Published | None:
        return self.entries[dataset].figures.get((method, variant, metric)) if dataset in self.entries else None

    def __repr__(self) -> str:
        return f"Results({len(self.rows)} rows, {len(self.failures)} failed)"


def grouped(cells: Iterable[Summary], attribute: str) -> dict[Any, list[Summary]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[getattr(cell, attribute)].append(cell)
    return groups


def compare(rivals: list[Summary], test: str) -> None:
    """Mark the best, and test each against it. A paired test takes the repeats that both finished."""
    finished = [cell for cell in rivals if len(cell.values)]
    if len(finished) < 2:
        return
    best = max(finished, key=lambda cell: cell.mean)
    for cell in finished:
        ours, theirs = cell.values, best.values
        if TESTS[test].is_paired:
            _, here, there = np.intersect1d(cell.repeats, best.repeats, return_indices=True)
            ours, theirs = ours[here], theirs[there]
        cell.is_best, cell.p_value = cell.mean == best.mean, TESTS[test].p_value(ours, theirs)
