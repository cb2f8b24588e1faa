"""Say which cells of a row are at fault, and what was expected of them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyview.core.types import Array, Block
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.tables.features import Cells
from manyview.model.file.released.odds.categories import Categories
from manyview.model.file.released.odds.clues import CountClue
from manyview.model.file.released.odds.culprits import culprits
from manyview.model.file.released.odds.layout import Layout
from manyview.model.file.released.odds.numbers import Numbers
from manyview.model.file.released.odds.odds import Odds


@dataclass
class Inquiry:
    """Some rows' `cells` and `wide` views, with the fitted parts that judge them.

    A column is a position among the numbers and then the judged categories. `stretch` marks training rows, and
    `names` are those of the numbers.
    """

    layout: Layout
    numbers: Numbers | None
    categories: Categories | None
    odds: Odds
    names: list[str]
    cells: Cells
    wide: list[Block]
    stretch: Array | None

    def findings(self, category_odds: Array, texts: Mapping[str, Array]) -> list[list[Finding]]:
        """Return each row's findings. `category_odds` are the rows' terms, and `texts` their cells by column name."""
        n, d = self.cells.numbers.shape
        odds = self._judge(np.arange(n), np.zeros((n, d + category_odds.shape[1]), bool), category_odds)
        rows, columns, is_fault = culprits(self._judge, odds, d, self._leaning())
        rows, columns, is_fault = self._with_details(odds, rows, columns, is_fault)
        faults = np.zeros(odds.shape, bool)
        faults[rows[is_fault], columns[is_fault]] = True
        hidden = faults[rows] & is_fault[:, None]
        hidden[np.arange(len(rows)), columns] = True
        said = dict(self._of_numbers(rows, columns, hidden)) | dict(self._of_categories(rows, columns, hidden, texts))
        found: list[list[Finding]] = [[] for _ in range(n)]
        for i in sorted(said):
            found[rows[i]].append(said[i])
        return [own[:MOST_FINDINGS] for own in found]

    def differences(self, rows: Array) -> list[list[Finding]]:
        """For rows in which no one cell is wrong, return the numbers that set each apart from the most similar."""
        assert self.numbers
        outside, low, high = self.numbers.differences(self.cells[rows], self._stretch(rows))
        cells = np.stack([self.cells.numbers[rows], low, high], axis=2)
        found: list[list[Finding]] = [[] for _ in rows]
        for i, order in enumerate(np.argsort(-outside)[:, :MOST_FINDINGS]):
            for j in order[outside[i, order] > outside[i].max() / 2]:
                value, start, end = cells[i, j].tolist()
                found[i].append(Finding(self.names[j], value, start, end, kind="apart"))
        return found

    def _with_details(self, odds: Array, rows: Array, columns: Array, is_fault: Array) -> tuple[Array, Array, Array]:
        """Where only a summary is named, such as a recording's level, add the band that stands out most, if one does.

        Of the views that one column gives, the narrowest is taken for the summary.
        """
        owners, views = _owners(self.layout), self.layout.number_views
        for owner in sorted(set(owners[views].tolist()) - {""}):
            own = np.flatnonzero(owners[views] == owner)
            names, widths = np.unique(views[own], return_counts=True)
            summary = own[views[own] == names[widths.argmin()]]
            if not len(details := np.setdiff1d(own, summary)):
                continue
            vague = np.setdiff1d(rows[np.isin(columns, summary)], rows[np.isin(columns, details)])
            best = details[odds[np.ix_(vague, details)].argmax(1)]
            stands_out = odds[vague, best] > self.odds.of_numbers(np.zeros(1))
            # It comes straight after its row's first finding.
            firsts = dict(zip(rows[::-1].tolist(), range(len(rows), 0, -1), strict=True))
            places = [firsts[row] for row in vague[stands_out].tolist()]
            added = vague[stands_out], best[stands_out], True
            rows, columns, is_fault = map(np.insert, (rows, columns, is_fault), [np.array(places, int)] * 3, added)
        return rows, columns, is_fault

    def _judge(self, rows: Array, hidden: Array, category_odds: Array | None = None) -> Array:
        cells, d = self._without(rows, hidden), len(self.names)
        odds = np.full(hidden.shape, np.nan, np.float32)
        if self.numbers:
            odds[:, :d] = self.odds.of_numbers(self.numbers(cells, self._stretch(rows))[1] - np.log(d))
        if self.categories:
            if category_odds is None:
                category_odds = self.categories(cells, [block[rows] for block in self.wide])[0]
            odds[:, d:] = category_odds + np.log(self.odds.category_odds / category_odds.shape[1]) - 1
            odds[:, d:] += self.odds.weak_odds * self.odds.labels * (odds[:, d:] > 0)
        return np.where(np.isnan(odds), -np.inf, odds)

    def _leaning(self) -> Array:
        """Toward a number that is odd by itself, and toward a category with few values, which others determine."""
        sizes = [len(model.shares) for model in self.categories.models] if self.categories else []
        oddness = self.numbers.oddness(self.cells) if self.numbers else self.cells.numbers
        return np.hstack([oddness, np.tile(-0.5 * np.log(sizes), (len(oddness), 1))])

    def _of_numbers(self, rows: Array, columns: Array, hidden: Array) -> Iterator[tuple[Any, Finding]]:
        own = np.flatnonzero(columns < len(self.names))
        if self.numbers and len(own):
            rows, columns = rows[own], columns[own]
            low, high = self.numbers.expected(self._without(rows, hidden[own]), columns, self._stretch(rows))
            for i, column, *cell in zip(own, columns, self.cells.numbers[rows, columns], low, high, strict=True):
                value, start, end = map(float, cell)
                if not start <= value <= end:
                    yield i, Finding(self.names[column], value, start, end)

    def _of_categories(
        self, rows: Array, columns: Array, hidden: Array, texts: Mapping[str, Array]
    ) -> Iterator[tuple[Any, Finding]]:
        if not self.categories:
            return
        fields, blocks = self.layout.categories, _block_names(self.layout)
        parents = [*(field.name for field in fields), *(self.names[i] for i in self.categories.binned)]
        for column in np.unique(columns[columns >= len(self.names)]):
            model, own = self.categories.models[column - len(self.names)], np.flatnonzero(columns == column)
            field, codes = fields[model.column], self.cells.codes[rows[own], model.column]
            sources = self.categories.sources(self._without(rows[own], hidden[own]), [b[rows[own]] for b in self.wide])
            for i, code, likeliest, clue in zip(own, codes, *model.expected(sources, codes), strict=True):
                expected = field.values[likeliest]
                if code == len(field.values):
                    value = str(texts[field.name][rows[i]]) if field.name in texts else None
                    yield i, Finding(field.name, value, expected=expected, kind="new")
                else:
                    source = "" if clue is None else (parents if isinstance(clue, CountClue) else blocks)[clue.source]
                    yield i, Finding(field.name, field.values[code], expected=expected, source=source, kind="category")

    def _without(self, rows: Array, hidden: Array) -> Cells:
        cells, d = self.cells[rows], len(self.names)
        cells.numbers[hidden[:, :d]] = np.nan
        if self.categories:
            judged = [model.column for model in self.categories.models]
            cells.codes[:, judged] = np.where(hidden[:, d:], -1, cells.codes[:, judged])
        return cells

    def _stretch(self, rows: Array) -> Array | None:
        return None if self.stretch is None else self.stretch[rows]


def _owners(layout: Layout) -> Array:
    """Return the column of each view that is one of several, as `mic.spectrum` is `mic`'s, and "" for the others."""
    parts = Counter(view.name.rpartition(".")[0] or view.name for view in layout.views)
    return np.array([own if parts[own := view.name.rpartition(".")[0]] > 1 else "" for view in layout.views], object)


def _block_names(layout: Layout) -> list[str]:
    """Return what to call each wide view as the source of a clue, and then the numbers, which may have no name.

    Views such as `photo.gist` and `photo.sift` go by their column's name. So do the numbers, if most are one column's.
    """
    owners, numbers = _owners(layout).tolist(), Counter[str]()
    for owner, view in zip(owners, layout.views, strict=True):
        numbers[owner] += len(view.numbers)
    main, count = numbers.most_common(1)[0]
    wide = [owner or view.name for owner, view in zip(owners, layout.views, strict=True) if not view.is_table]
    return [*wide, main if 2 * count > numbers.total() else ""]
