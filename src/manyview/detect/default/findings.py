"""Say which cells of a row are at fault, and what was expected of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyview.core.types import Array, Block
from manyview.detect.default.categories import Categories
from manyview.detect.default.clues import CountClue
from manyview.detect.default.culprits import culprits
from manyview.detect.default.layout import Cells, Layout
from manyview.detect.default.numbers import Numbers
from manyview.detect.default.odds import Odds
from manyview.detect.explanation import Finding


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
        faults = np.zeros(odds.shape, bool)
        faults[rows[is_fault], columns[is_fault]] = True
        hidden = faults[rows] & is_fault[:, None]
        hidden[np.arange(len(rows)), columns] = True
        said = dict(self._of_numbers(rows, columns, hidden)) | dict(self._of_categories(rows, columns, hidden, texts))
        found: list[list[Finding]] = [[] for _ in range(n)]
        for i in sorted(said):
            found[rows[i]].append(said[i])
        return found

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
        fields, views = self.layout.categories, self.layout.views
        parents = [*(field.name for field in fields), *(self.names[i] for i in self.categories.binned)]
        blocks = [*(view.name for view in views if not view.is_table), ""]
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
