"""Categories that are lost, new, or much more or less common. A column of a few distinct numbers counts as one too."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from manyview.core.stored import stored
from manyview.core.text import numbers
from manyview.core.types import Array
from manyview.detect.batches.change import Change, Histogram, Profile, in_rows, quoted
from manyview.detect.batches.relations import GROUPS
from manyview.detect.batches.summary import Summary
from manyview.detect.batches.values import Values
from manyview.detect.batches.variation import Comparison, Variation

_MOST_NAMED, _RAREST_NAMED = 30, 0.01
_MOST_KNOWN = 20_000
# Sizes that matter, as Cohen's h.
_NEW, _MIX, _DEFAULT = 0.3, 0.4, 0.5
# A value is lost when it has less than this part of its usual share.
_LOST = 0.05


@stored("batches.categories", column=str, named="float[_]", labels=[str], known="float[_]", usual=Variation)
@dataclass
class Categories(Profile):
    """The bins are the `named` values, the commonest first; the other `known` ones; new ones; and no value."""

    column: str
    named: Array
    labels: list[str]
    known: Array
    usual: Variation

    @classmethod
    def fit(cls, column: str, training: Summary) -> "Categories":
        cells = _cells(training, column)
        values = Values(cells)
        named = values.lasting(_MOST_NAMED, _RAREST_NAMED)
        # A value that only one stretch holds was new to the rest, which shows how common new values are.
        usual = Variation.fit(_bins(cells, named, values.lasting(_MOST_KNOWN)), _weights(named))
        known = values.distinct if len(values.distinct) <= _MOST_KNOWN else values.repeated[:_MOST_KNOWN].copy()
        return cls(column, named, _labels(named, training, column), known, usual)

    def groups(self, summary: Summary) -> Array:
        bins = _bins(_cells(summary, self.column), self.named, self.known)
        return np.where(bins > len(self.named) + 1, -1, np.minimum(bins, GROUPS - 1))

    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        cells, new = _cells(batch, self.column), len(self.named) + 1
        bins = _bins(cells, self.named, self.known)
        found = self.usual.compare(bins, _weights(self.named), batch)
        sizes, named = found.share_change, np.arange(new + 1) < len(self.named)
        # New values that take the place of old ones are one change, and so are lost ones and the rise of the others.
        for kind, matters in (
            ("new", (np.arange(new + 1) == new) & (sizes >= _NEW)),
            ("default", named & (sizes >= _DEFAULT) & (found.now == 1) & (len(self.named) > 2)),
            ("lost", named & (found.now < _LOST * found.then)),
            ("mix", named & (np.abs(sizes) >= _MIX)),
        ):
            for at in sorted(np.flatnonzero(matters).tolist(), key=lambda at: -abs(sizes[at])):
                if found.p_value(at) < level:
                    what = self._new_values(cells[bins == new], batch) if at == new else f"is {self.labels[at]}"
                    reason = f"{quoted(self.column)} {what} {in_rows(found.now[at], found.then[at])}"
                    yield Change(self.column, kind, reason, abs(sizes[at]), self._histogram(found))
                    return

    def _new_values(self, cells: Array, batch: Summary) -> str:
        values, counts = np.unique(cells, return_counts=True)
        examples = ", ".join(_labels(values[np.argsort(-counts, kind="stable")[:3]], batch, self.column))
        return f"has the new value {examples}" if len(values) == 1 else f"has new values, such as {examples},"

    def _histogram(self, found: Comparison) -> Histogram:
        labels = [*(label.strip("'") for label in self.labels), "(other)", "(new)"]
        return Histogram(labels, found.then.tolist(), found.now.tolist())


def _cells(summary: Summary, column: str) -> Array:
    """Numbers are compared in single precision, since a database may hold them so."""
    cells = summary[column]
    if summary.measures.kinds[column] == "category":
        return cells
    mantissas, exponents = np.frexp(cells)
    return np.asarray(
        np.where(cells == np.floor(cells), cells, np.ldexp(mantissas.astype(np.float32), exponents, dtype=float))
    )


def _labels(values: Array, summary: Summary, column: str) -> list[str]:
    if summary.measures.kinds[column] == "number":
        return numbers(*values.tolist())
    return [quoted(summary.texts.get(int(value), "?")) for value in values]


def _bins(cells: Array, named: Array, known: Array) -> Array:
    values, places = np.unique(cells, return_inverse=True)
    bins = np.select([np.isin(values, known), np.isfinite(values)], [len(named), len(named) + 1], len(named) + 2)
    _, among_values, among_named = np.intersect1d(values, named, return_indices=True)
    bins[among_values] = among_named
    return np.asarray(bins[places])


def _weights(named: Array) -> Array:
    return np.vstack([np.eye(len(named) + 2), np.full(len(named) + 2, np.nan)])
