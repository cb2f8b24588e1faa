"""Say which numbers of a row are at fault, and what was expected of them."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from manyview.core.rows import Rows
from manyview.core.types import Array
from manyview.detect.check import Evidence
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.tables.features import Cells

if TYPE_CHECKING:
    from manyview.detect.tables.neighbours import NeighbourCheck

_SUSPECTS = 3
# Two suspects explain a row equally well if the unrest that they leave differs by less than this.
_EQUAL_UNREST = 0.7
# An expected range reaches this many interquartile ranges beyond the quartiles: two deviations from the mean in all.
_WHISKER = 1.0


class NumberReasons:
    """The findings of a `NeighbourCheck` for some rows. A column is a position among its judged numbers."""

    def __init__(self, check: "NeighbourCheck", rows: Rows):
        self.check, self.views = check, rows.views
        self.cells, self.stretch = check.features.cells(rows.views), check.own_rows.stretches(rows)

    def findings(self, evidence: Evidence) -> list[list[Finding]]:
        """Return the wrong numbers or, in a row that has none, the cells that set it apart from the most similar."""
        found: list[list[Finding]] = [[] for _ in range(len(self.views))]
        if "number" in evidence.strengths:
            p_values = np.exp(-evidence.surprises.get("number", np.full(len(found), np.nan)).clip(0, 690))
            rows, columns, hidden = self._culprits()
            parts = rows, columns, *self._expected(rows, columns, hidden)
            for row, column, low, high in zip(*(part.tolist() for part in parts), strict=True):
                if finding := self._finding(row, column, low, high, "number"):
                    found[row].append(replace(finding, p_value=float(p_values[row])))
        if self.check.axis and evidence.surprises:
            odds = {name: evidence.surprises[name] + np.log(share) for name, share in self.check.shares.items()}
            rows = np.flatnonzero(odds["main axis"] >= np.max([*odds.values()], axis=0))
            for row, own in zip(rows, self._moved_together(rows), strict=True):
                found[row] = found[row] + own
        if self.check.novelty and len(rows := np.flatnonzero([not own for own in found])):
            for row, own, together in zip(rows, self._differences(rows), self._moved_together(rows), strict=True):
                found[row] = own or together
        return found

    def _culprits(self) -> tuple[Array, Array, Array]:
        """Return the row and column of each cell to name, a row's likeliest first, and the cells to hide from it.

        One wrong cell makes its relatives look wrong too. So each suspect is hidden in turn, and the fault is the one
        without which the rest looks best. Then the rest is searched for another. Cells that would explain the row as
        well are named too, and of those the oddest by itself comes first.
        """
        rows = np.arange(len(self.views))
        hidden = np.zeros((len(rows), len(self.check.space.judged)), bool)
        odds, found = self._odds(rows, hidden), []
        oddness = np.nan_to_num(np.minimum(self.check.space(self.cells)[0][:, : hidden.shape[1]] ** 2 / 2, 10))
        leaning = oddness + self.check.log_priors
        for turn in range(MOST_FINDINGS):
            suspects, every = np.argsort(-odds, axis=1, kind="stable")[:, :_SUSPECTS], np.arange(len(rows))
            own = odds[every[:, None], suspects]
            is_tried = (own > 0) | ((own == own[:, :1]) & np.isfinite(own))
            after = np.full((*suspects.shape, odds.shape[1]), -np.inf, np.float32)
            # Where only one cell is notable there is nothing to choose.
            which, place = np.nonzero(is_tried & (is_tried.sum(1, keepdims=True) > 1))
            if len(which):
                trial = hidden[rows[which]]
                trial[np.arange(len(which)), suspects[which, place]] = True
                after[which, place] = self._odds(rows[which], trial)
            unrest = np.where(is_tried, np.sqrt(np.maximum(after, 0)).sum(2), np.inf)
            is_equal = is_tried & (unrest <= unrest.min(1, keepdims=True) + _EQUAL_UNREST)
            merit = np.minimum(own, 5) + np.log1p(own.clip(0)) / 4 + leaning[rows[:, None], suspects]
            order = np.argsort(np.where(is_equal, -merit, np.inf), axis=1, kind="stable")
            best, is_found = order[:, 0], is_tried.any(1)
            goes_on = is_found & (after[every, best].max(1) > 1)
            for rank, places in enumerate(order.T[: MOST_FINDINGS - turn]):
                named = is_equal[every, places] & (~goes_on | (rank == 0))
                found.append((rows[named], suspects[every, places][named], np.full(named.sum(), rank == 0)))
            hidden[rows[is_found], suspects[every, best][is_found]] = True
            rows, odds = rows[goes_on], after[every, best][goes_on]
            if not len(rows):
                break
        rows, columns, is_fault = map(np.concatenate, zip(*found, strict=True))
        hidden = hidden[rows] & is_fault[:, None]
        hidden[np.arange(len(rows)), columns] = True
        return rows, columns, hidden

    def _odds(self, rows: Array, hidden: Array) -> Array:
        odds = self.check.cell_odds(self._without(rows, hidden), self._stretch(rows))
        return np.where(np.isnan(odds), -np.inf, odds)

    def _expected(self, rows: Array, columns: Array, hidden: Array) -> tuple[Array, Array]:
        """Return the range that is expected of one cell per row: the narrowest that any of the models gives."""
        if not len(rows):
            return np.empty(0), np.empty(0)
        check, ranges = self.check, []
        points = check.space(self._of_common_values(self._without(rows, hidden)))
        for scaler, model, own in zip(check.space.scalers, check.models, points, strict=True):
            low, high = _usual_range(model.suggestions(own, columns, self._stretch(rows)))
            ranges.append([scaler.invert(low, columns), scaler.invert(high, columns)])
        low, high = np.array(ranges)[np.diff(ranges, axis=1)[:, 0].argmin(0), :, np.arange(len(rows))].T
        # Where the rest of the row points beyond anything seen, all that is known is what is usual.
        least, most = check.columns.bounds[:, check.space.judged[columns]]
        is_beyond = (low > most + 0.1 * (most - least)) | (high < least - 0.1 * (most - least))
        low, high = np.where(is_beyond, check.columns.inner_bounds[:, check.space.judged[columns]], [low, high])
        return low, high

    def _differences(self, rows: Array) -> list[list[Finding]]:
        """Return the cells in which each row differs most from the most similar normal rows."""
        check, model = self.check, self.check.models[0]
        points = check.space(self._of_common_values(self.cells[rows]))[0]
        similar = model.similar(points, self._stretch(rows))[:, :, : model.context]
        low, high = np.quantile(similar, [0.25, 0.75], axis=1)
        own = check.space(self.cells[rows])[0][:, : model.context]
        outside = np.fmax(np.maximum(low - own, own - high), 0) * model.weights[: model.context]
        # A category is named for the value that the row has.
        outside[:, model.judged :] *= own[:, model.judged :] == 1
        found: list[list[Finding]] = [[] for _ in rows]
        for i, order in enumerate(np.argsort(-outside, axis=1)[:, :MOST_FINDINGS]):
            for j in order[outside[i, order] > outside[i].max() / 2]:
                if j >= model.judged:
                    found[i].append(self._rare_value(j - model.judged))
                    continue
                start, end = check.space.scalers[0].invert(np.array([low[i, j], high[i, j]]), j)
                if finding := self._finding(rows[i], j, start, end, "apart"):
                    found[i].append(finding)
        return found

    def _moved_together(self, rows: Array) -> list[list[Finding]]:
        """Return the columns that carry each row furthest along the main axis, beside the range of most normal rows."""
        check, columns = self.check, np.arange(len(self.check.space.judged))
        if not (check.axis and len(rows)):
            return [[] for _ in rows]
        low, high = check.space.scalers[-1].invert(check.axis.usual, columns)
        leading = np.argsort(-check.axis.pulls(check.space(self.cells[rows])[-1][:, columns]), axis=1)
        return [
            [finding for j in own[:MOST_FINDINGS] if (finding := self._finding(row, j, low[j], high[j], "together"))]
            for row, own in zip(rows, leading, strict=True)
        ]

    def _rare_value(self, indicator: int) -> Finding:
        field = self.check.features.categories[self.check.space.indicators.categories[indicator]]
        value = field.values[self.check.space.indicators.values[indicator]]
        words = f"{field.name} is {value or 'blank'}, unlike the most similar normal rows"
        return Finding(field.name, value, kind="apart", words=words)

    def _finding(self, row: int, column: int, low: float, high: float, kind: str) -> Finding | None:
        check, number = self.check, self.check.space.judged[column]
        name = check.features.number_name(self.views, number)
        return check.columns.finding(name, number, self.cells.numbers[row, number], low, high, kind)

    def _without(self, rows: Array, hidden: Array) -> Cells:
        cells = self.cells[rows]
        cells.numbers[:, self.check.space.judged] = np.where(hidden, np.nan, cells.numbers[:, self.check.space.judged])
        return cells

    def _of_common_values(self, cells: Cells) -> Cells:
        """Hide the categories' rare values, such as a person's name, from which a range would give one row away."""
        for own, common in zip(cells.codes.T, self.check.space.common, strict=True):
            own[~common[own]] = -1
        return cells

    def _stretch(self, rows: Array) -> Array | None:
        return None if self.stretch is None else self.stretch[rows]


def _usual_range(values: Array) -> tuple[Array, Array]:
    """From the quartiles of each row of values, which no few of them can move far."""
    low, high = np.quantile(values, [0.25, 0.75], axis=1)
    return low - _WHISKER * (high - low), high + _WHISKER * (high - low)
