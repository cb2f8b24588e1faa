"""A run's rows, and the means, deviations and t-tests that the papers report."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import stats

from manyview.benchmark.metrics import TITLES, UNRANKED
from manyview.benchmark.published import Entry, Published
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
    `p_value` is from Student's t-test against the best method, and NaN with fewer than two repeats.
    """

    dataset: str
    method: str
    variant: str
    values: Array
    failed: int
    published: Published | None = None
    p_value: float = np.nan
    is_best: bool = False

    @property
    def mean(self) -> float:
        return float(self.values.mean()) if len(self.values) else np.nan

    @property
    def deviation(self) -> float:
        """Over the repeats, dividing by their number: that reading gives Table III's p-values from its figures."""
        return float(self.values.std()) if len(self.values) > 1 else np.nan


@dataclass(repr=False)
class Results:
    """`rows` has a dict a fit and variant. `entries` has the catalogue entry of each data set that has one."""

    rows: list[Row]
    entries: Mapping[str, Entry] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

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
                compare(rivals)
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
            compare(rivals)
        return cells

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
        values = np.array([np.mean(figures) for figures in repeats.values()])
        failed = sum(row["status"] != "ok" for row in rows)
        return Summary(*key, values[~np.isnan(values)], failed, self._published(*key, metric))

    def _published(self, dataset: str, method: str, variant: str, metric: str) -> Published | None:
        return self.entries[dataset].figures.get((method, variant, metric)) if dataset in self.entries else None

    def __repr__(self) -> str:
        return f"Results({len(self.rows)} rows, {len(self.failures)} failed)"


def grouped(cells: Iterable[Summary], attribute: str) -> dict[Any, list[Summary]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[getattr(cell, attribute)].append(cell)
    return groups


def compare(rivals: list[Summary]) -> None:
    """Mark the best, and test each against it."""
    finished = [cell for cell in rivals if len(cell.values)]
    if len(finished) < 2:
        return
    best = max(finished, key=lambda cell: cell.mean)
    for cell in finished:
        cell.is_best = cell.mean == best.mean
        cell.p_value = student_p_value(cell.values, best.values)


def student_p_value(first: Array, second: Array) -> float:
    """Two-sided, unpaired and with a pooled variance."""
    if min(len(first), len(second)) < 2:
        return np.nan
    if not (np.ptp(first) or np.ptp(second)):
        return float(first[0] == second[0])
    moments = [value for sample in (first, second) for value in (sample.mean(), sample.std(ddof=1), len(sample))]
    return float(stats.ttest_ind_from_stats(*moments).pvalue)
