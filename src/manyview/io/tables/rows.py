"""Turn one table's batches into samples, in time order."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from manyview.core.blocks import has_nan
from manyview.core.progress import log
from manyview.core.records import row_numbers
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.tables.features import Features, Rows
from manyview.io.tables.layout import Layout
from manyview.io.tables.table import Batch, Table
from manyview.io.tables.times import backward_share, joined_stamps, parse_times, time_order
from manyview.io.tables.windows import Windows
from manyview.options.tables import TableOptions

# A string takes about as much memory as this many numbers.
_TEXT_COST = 10
BATCH_CELLS = 2**21
_OWN_COLUMNS = {
    "id",
    "row",
    "source",
    "anomaly_score",
    "p_value",
    "is_anomaly",
    "top_view",
    "prediction",
    "probability",
}


class RowStream:
    """The rows of one table. `source` names its file, and `index` numbers it, where there are several."""

    def __init__(self, table: Table, layout: Layout, options: TableOptions, source: str | None = None, index: int = 0):
        self.table, self.layout, self.options, self.source, self.index = table, layout, options, source, index
        found, self._label = layout.locate(table, options.label)
        self._numbers = [found[name] for name in layout.numeric]
        self.found = {name: found[name] for name in (*layout.categorical, *layout.carried, layout.id) if name in found}
        self._texts = list(dict.fromkeys([*self.found.values(), *([] if self._label is None else [self._label])]))
        self._sequence_of: dict[str, int] = {}
        self.count = 0
        self.empty_cells = np.zeros(len(self._numbers), int)
        self._last_stamp: list[str] = []
        self._warned = False

    def whole(self) -> Batch:
        return self.table.whole(self._numbers, self._texts)

    def batches(self, features: Features) -> Iterator[Batch]:
        """Of bounded size, unless windows need the rows of a file that is far out of order."""
        row_cost = sum(map(len, features.columns.values())) + _TEXT_COST * len(self._texts)
        batches = _regrouped(self.table.batches(self._numbers, self._texts), max(1, BATCH_CELLS // row_cost))
        first = next(batches)
        stamps = self._stamps(first) if features.window else None
        if stamps is not None and backward_share(self._times(stamps)) > 0.1:
            yield Batch.concatenate([first, *batches])
        else:
            batches = chain([first], batches)
            del first, stamps
            yield from batches

    def categories(self, batch: Batch) -> Array:
        texts = np.empty((len(batch), len(self.layout.categorical)), object)
        for k, name in enumerate(self.layout.categorical):
            texts[:, k] = self._values(batch, self.found[name])
        return texts

    def rows(self, batch: Batch, features: Features, windows: Windows | None) -> Rows:
        positions = row_numbers(len(batch), self.count) - 1
        self.count += len(batch)
        if has_nan(batch.numbers):
            self.empty_cells += np.isnan(batch.numbers).sum(axis=0)
        if (order := self._order(batch)) is not None:
            batch, positions = Batch(batch.numbers[order], batch.texts[order]), positions[order]
        ids, groups = self._text(batch, self.layout.id), self._text(batch, self.layout.group)
        carried = {name: self._text(batch, name) for name in self.layout.carried}
        sequences, texts = self._sequences(groups, len(batch)), self.categories(batch)
        source = {} if self.source is None else {"source": np.full(len(batch), self.source, object)}
        return Rows(
            views=features.views(batch.numbers, windows.advance(batch.numbers, sequences) if windows else None, texts),
            ids=positions + 1 if ids is None else ids,
            labels=None if self._label is None else self._values(batch, self._label),
            groups=groups,
            carried=source
            | {output_name(k): np.full(len(batch), "", object) if v is None else v for k, v in carried.items()},
            features=features,
            texts=texts,
            sequences=sequences,
            positions=positions,
        )

    def _values(self, batch: Batch, column: int) -> Array:
        return self.table.without_missing(batch.texts[:, self._texts.index(column)], column)

    def _text(self, batch: Batch, name: str | None) -> Array | None:
        return batch.texts[:, self._texts.index(self.found[name])] if name in self.found else None

    def _sequences(self, groups: Array | None, n: int) -> Array:
        codes = [0] if groups is None else [self._sequence_of.setdefault(g, len(self._sequence_of)) for g in groups]
        return np.broadcast_to(np.array(codes, np.int64) + (self.index << 32), n)

    def _stamps(self, batch: Batch) -> Array | None:
        stamps = joined_stamps({n: part for n in self.layout.time if (part := self._text(batch, n)) is not None})
        missing = frozenset(self.table.cell_reader.missing_words)
        if stamps is None or missing.isdisjoint(stamps):
            return stamps
        return np.array(["" if stamp in missing else stamp for stamp in stamps], object)

    def _times(self, stamps: Array) -> Array:
        try:
            return parse_times(stamps, self.options.date_format)
        except InputError as error:
            raise InputError(f"{self.table.path}, column {self.layout.time[0]!r}: {error}") from None

    def _order(self, batch: Batch) -> Array | None:
        """None where the rows are in order already."""
        if (stamps := self._stamps(batch)) is None:
            return None
        times = self._times(np.concatenate([np.array(self._last_stamp, object), stamps]))
        earlier, times = times[: len(self._last_stamp)], times[len(self._last_stamp) :]
        if (earlier > times.min()).any() and not self._warned and self.layout.group is None:
            log.warning(f"{self.table.path} is too large to sort whole, and its times go back: it is sorted in parts.")
            self._warned = True
        order = time_order(times) if backward_share(times) else None
        self._last_stamp = [stamps[-1 if order is None else order[-1]]]
        return order


def output_name(column: str) -> str:
    """Keep a carried column clear of those that manyview adds."""
    key = column.lower()  # Parquet's writer ignores case.
    return f"input_{column}" if key in _OWN_COLUMNS or key.startswith("score_") else column


def _regrouped(batches: Iterator[Batch], size: int) -> Iterator[Batch]:
    """The same rows, in batches of `size` at most."""
    held: list[Batch] = []
    for batch in batches:
        held.append(batch)
        while sum(map(len, held)) >= size:
            joined = Batch.concatenate(held)
            held = [Batch(joined.numbers[size:], joined.texts[size:])]
            yield Batch(joined.numbers[:size], joined.texts[:size])
    if sum(map(len, held)):
        yield Batch.concatenate(held)
