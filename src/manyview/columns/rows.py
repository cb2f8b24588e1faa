"""Turn one table's batches into records, in time order."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from manyview.columns.fitted import FILE_KINDS, Columns
from manyview.columns.times import backward_share, joined_stamps, parse_times, time_order, time_style, times_and_zones
from manyview.core.blocks import has_nan
from manyview.core.progress import log
from manyview.core.records import Records, row_numbers
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.tables.attachments import contents
from manyview.io.tables.table import Batch, Table
from manyview.options.tables import TableOptions

# A string takes about as much memory as this many numbers.
_TEXT_COST = 10
BATCH_CELLS = 2**21
_OWN_COLUMNS = {
    *(
        "id",
        "row",
        "source",
        "anomaly_score",
        "p_value",
        "is_anomaly",
        "top_view",
        "disagreement",
        "reason",
        "resembles",
    ),
    *("prediction", "probability"),
}


class RowStream:
    """The rows of one table. `source` names its file, and `index` numbers it, where there are several."""

    def __init__(self, table: Table, layout: Columns, options: TableOptions, source: str | None = None, index: int = 0):
        self.table, self.layout, self.options, self.source, self.index = table, layout, options, source, index
        self.found, self._label = layout.locate(table, options.label)
        self._numeric = layout.numeric
        self._numbers = [self.found[name] for name in self._numeric]
        texts = [self.found[name] for name in layout.textual if name in self.found]
        self._texts = list(dict.fromkeys([*texts, *([] if self._label is None else [self._label])]))
        self.count = 0
        self.empty_cells = np.zeros(len(self._numbers), int)
        self._last_stamp: list[str] = []
        self._warned = False

    def whole(self) -> Batch:
        return self.table.whole(self._numbers, self._texts)

    def batches(self, width: int, in_order: bool) -> Iterator[Batch]:
        """Yield batches whose views, of `width` numbers per row, fit in memory.

        A file that is far out of order comes whole, if the rows are needed `in_order`.
        """
        row_cost = max(width, len(self._numbers)) + _TEXT_COST * len(self._texts)
        batches = _regrouped(self.table.batches(self._numbers, self._texts), max(1, BATCH_CELLS // row_cost))
        first, second = next(batches), next(batches, None)
        if second is None:
            yield first
            return
        stamps = self._stamps(first) if in_order else None
        batches = chain([first, second], batches)
        del first, second
        if stamps is not None and backward_share(self._parsed(parse_times, stamps, self.layout.time_style)) > 0.1:
            yield Batch.concatenate(list(batches))
        else:
            yield from batches

    def time_style(self, batch: Batch) -> str:
        """Return what these rows show about how times are written, which a single row may not."""
        return "" if (stamps := self._stamps(batch)) is None else str(self._parsed(time_style, stamps))

    def records(self, batch: Batch) -> Records:
        layout, n = self.layout, len(batch)
        positions = row_numbers(n, self.count) - 1
        self.count += n
        if has_nan(batch.numbers):
            self.empty_cells += np.isnan(batch.numbers).sum(axis=0)
        times, zones, order = self._times(batch)
        if order is not None:
            batch, positions = Batch(batch.numbers[order], batch.texts[order]), positions[order]
        numbers = dict(zip(self._numeric, batch.numbers.T, strict=True))
        columns = numbers | {name: self._cells(batch, name) for name, kind in layout.kinds.items() if kind != "number"}
        carried = {} if self.source is None else {"source": np.full(n, self.source, object)}
        carried |= {output_name(name): self._text(batch, name) for name in layout.carried}
        return Records(
            columns=columns,
            ids=self._text(batch, layout.id) if layout.id in self.found else positions + 1,
            labels=None if self._label is None else self._values(batch, self._label),
            groups=self._text(batch, layout.group) if layout.group in self.found else None,
            carried=carried,
            times=times,
            zones=zones,
            files=np.full(n, self.index),
            positions=positions,
            active=self._active(batch, numbers),
        )

    def _active(self, batch: Batch, numbers: dict[str, Array]) -> Array | None:
        masks = [
            one.holds(numbers[one.column] if one.column in numbers else self._cells(batch, one.column))
            for one in self.layout.only
        ]
        return np.all(masks, axis=0) if masks else None

    def _cells(self, batch: Batch, name: str) -> Array:
        """A feature's text, empty where it is absent."""
        if name not in self.found:
            return self._text(batch, name)
        if self.layout.kinds.get(name) in FILE_KINDS:
            return contents(self._blanked(self._text(batch, name)), self.table.folder_of(self.found[name]))
        if self.layout.kinds.get(name) in ("date", "blank"):
            return self._blanked(self._text(batch, name))
        return self._values(batch, self.found[name])

    def _values(self, batch: Batch, column: int) -> Array:
        return self.table.without_missing(batch.texts[:, self._texts.index(column)], column)

    def _text(self, batch: Batch, name: Any) -> Array:
        if name not in self.found:
            return np.full(len(batch), "", object)
        return batch.texts[:, self._texts.index(self.found[name])]

    def _blanked(self, texts: Array) -> Array:
        missing = frozenset(self.table.cell_reader.missing_words)
        return texts if missing.isdisjoint(texts) else np.array(["" if t in missing else t for t in texts], object)

    def _stamps(self, batch: Batch) -> Array | None:
        stamps = joined_stamps({name: self._text(batch, name) for name in self.layout.time if name in self.found})
        return None if stamps is None else self._blanked(stamps)

    def _parsed(self, parse: Any, stamps: Array, *style: str) -> Any:
        try:
            return parse(stamps, self.options.date_format, *style)
        except InputError as error:
            raise InputError(f"{self.table.path}, column {self.layout.time[0]!r}: {error}") from None

    def _times(self, batch: Batch) -> tuple[Array | None, Array | None, Array | None]:
        """Return the times and their zones in order, and the order of the rows: None if they are in order already."""
        if (stamps := self._stamps(batch)) is None:
            return None, None, None
        with_last = np.concatenate([np.array(self._last_stamp, object), stamps])
        times, zones = self._parsed(times_and_zones, with_last, self.layout.time_style)
        zones = zones[len(self._last_stamp) :]
        earlier, times = times[: len(self._last_stamp)], times[len(self._last_stamp) :]
        if (earlier > times.min()).any() and not self._warned and self.layout.group is None:
            log.warning(f"{self.table.path} is too large to sort whole, and its times go back: it is sorted in parts.")
            self._warned = True
        order = time_order(times) if backward_share(times) else None
        self._last_stamp = [stamps[-1 if order is None else order[-1]]]
        return (times, zones, None) if order is None else (times[order], zones[order], order)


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
