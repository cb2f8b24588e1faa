"""Check what a column of numbers all but always does: hold one value, or whole ones, or no negative ones."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.tables.columns import NumberColumns
from manyview.detect.tables.features import Features
from manyview.detect.tables.normal_scale import as_deviations
from manyview.extract.base import Memory

_RARELY_NEGATIVE = 0.005
_FEWEST_WHOLE = 100


@stored("detect.habit-check", features=Features, columns=NumberColumns, share=float)
class HabitCheck(Check):
    """A break of habit is as surprising as it was rare in training. A constant's is more so, the further it moves."""

    is_thread_safe = True

    def __init__(self, features: Features, columns: NumberColumns, share: float):
        self.features, self.columns, self.share = features, columns, share

    @property
    def shares(self) -> Mapping[str, float]:
        return {"habit": self.share}

    def fit(self, rows: Rows, split: Split) -> Evidence:
        return self._evidence(self._surprises(self.features.numbers(rows.views[split.held_out]), counted=1))

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        return self._evidence(self._surprises(self.features.numbers(rows.views)))

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        values, found = self.features.numbers(rows.views), [list[Finding]() for _ in range(len(rows))]
        if (surprises := self._surprises(values)).any():
            worst = np.argsort(-surprises, axis=1, kind="stable")[:, :MOST_FINDINGS]
            for row, place in zip(*np.nonzero(np.take_along_axis(surprises, worst, axis=1)), strict=True):
                column = worst[row, place]
                name, value = self.features.number_name(rows.views, column), float(values[row, column])
                usual = float(self.columns.usual[column])
                if self.columns.is_constant[column]:
                    found[row].append(Finding(name, value, usual, usual, decimals=int(self.columns.decimals[column])))
                elif value < 0 and self._signed[column]:
                    found[row].append(Finding(name, value, 0.0, np.inf))
                else:
                    found[row].append(Finding(name, value, words=f"{name} is {value:,.1f}; expected a whole number"))
        return found

    def feature_errors(self, rows: Rows, view: int) -> Array | None:
        surprises = self._surprises(self.features.numbers(rows.views))
        return self.features.spread_numbers(np.where(surprises > 0, surprises, -np.inf), rows.views, view)

    def _surprises(self, values: Array, counted: int = 0) -> Array:
        """Return rows x numbers, which is zero where a habit holds. A `counted` row is among those of training."""
        columns, surprises = self.columns, np.zeros(values.shape, np.float32)
        if len(constant := self._constant):
            change = np.abs(values[:, constant] - columns.usual[constant])
            size = np.log1p(change / np.maximum(np.abs(columns.usual[constant]), 1))
            rarity = _rarity(columns.changes[constant] - counted, columns.count[constant])
            surprises[:, constant] = np.where(change > columns.tolerance[constant], rarity + size, 0)
        if len(whole := self._whole):
            # One decimal place is a slipped point. More come from a filled gap or another unit, and are judged by size.
            tenths = 10 * (values[:, whole] % 1)
            has_slipped = (np.abs(tenths - np.rint(tenths)) < 1e-3) & (tenths > 0.5) & (tenths < 9.5)
            surprises[:, whole] = has_slipped * _rarity(np.zeros(1), columns.count[whole])
        if (negative := (values < 0) & self._signed).any():
            rows, signed = negative.nonzero()
            surprises[rows, signed] = _rarity(columns.negatives[signed] - counted, columns.count[signed])
        return surprises

    def _evidence(self, surprises: Array) -> Evidence:
        strength = surprises.max(1)
        if not strength.any():
            return Evidence({"habit": strength}, dict.fromkeys(self._names, strength * np.nan))
        broken = np.where(surprises > 0, as_deviations(surprises), np.nan)
        return Evidence({"habit": strength}, self.features.by_view(broken, self.features.number_views))

    @cached_property
    def _names(self) -> list[str]:
        return [view.name for view in self.features.views if len(view.numbers)]

    @cached_property
    def _constant(self) -> Array:
        return np.flatnonzero(self.columns.is_constant & ~self.features.context)

    @cached_property
    def _whole(self) -> Array:
        columns = self.columns
        is_whole = (columns.decimals == 0) & (columns.count >= _FEWEST_WHOLE)
        return np.flatnonzero(is_whole & ~columns.is_constant & ~self.features.context)

    @cached_property
    def _signed(self) -> Array:
        columns = self.columns
        return (columns.negatives <= _RARELY_NEGATIVE * columns.count) & ~columns.is_constant & ~self.features.context


def _rarity(count: Array, rows: Array) -> Array:
    # Few of the columns that never broke their habit are about to, so no break at all counts as a tenth of one.
    return np.log((rows + 1) / (np.maximum(count, 0) + 0.1))
