"""Tables and sensor logs, from files, frames or dicts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from scipy import sparse

from manyview.core.fingerprints import row_fingerprints
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.splitter import in_time_order, several_groups
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.estimator import classifies
from manyview.extract.encoding import Encoding
from manyview.extract.registry import recognise, table_encoding
from manyview.extract.tables import read
from manyview.extract.windows import Windows
from manyview.io.dataset import Dataset, origin_of, origin_of_names
from manyview.io.tables.inputs import table_inputs
from manyview.io.tables.layout import Layout
from manyview.io.tables.reader import find_layout, read_in_batches, read_training
from manyview.io.tables.rows import output_name
from manyview.io.tables.times import joined_stamps
from manyview.model.alarm import Alarm
from manyview.model.drift import warn_of_drift
from manyview.model.sources.base import Source, Training
from manyview.options.tables import TableOptions

stored("tables.options")(TableOptions)

_EVENT_GAP = 2
_EVENT_ROWS = 3


@stored("tables.source", options=TableOptions, layout_=Layout)
class TableSource(Source):
    """`layout_` says what each column is for. A later table may have them in another order, among others."""

    name = "tables"

    def read_training(self, data: Any, normal: Sequence[str] = (), classes: bool = False) -> Records:
        self.layout_, tables = find_layout(table_inputs(data, self.options), self.options, recognise)
        records = read_training(tables, self.layout_, self.options)
        # A file of labels is for these rows only, and a label's position is for this file only.
        self.options = replace(self.options, labels=None, label=self.layout_.label)
        return records

    def read(self, data: Any, encoding: Encoding, normal: Sequence[str] = ()) -> Iterator[Records]:
        inputs = table_inputs(data, self.options)
        return read_in_batches(inputs, self.layout_, self.options, encoding.width, encoding.remembers)

    def preview(self) -> Encoding:
        return table_encoding(self.layout_, self.options, codes=True)

    def prepare(self, records: Records, estimator: Any) -> Training:
        encoding = table_encoding(self.layout_, self.options, codes=getattr(estimator, "takes_category_codes", False))
        views, groups = encoding.fit_encode(records), several_groups(records.groups)
        windows = next((encoder for encoder in encoding.encoders if isinstance(encoder, Windows)), None)
        if not classifies(estimator):
            if windows:
                windows.check_enough(records)
            warn_of_drift(encoding.cleaned(records), self.layout_.of_kind("number"))
            groups = in_time_order(len(records), groups) if self.in_time_order else groups
        alarm = Alarm(gap_rows=max(_EVENT_GAP, windows.length // 2 if windows else 0), least_rows=_EVENT_ROWS)
        return Training(encoding, estimator, records, views, groups, alarm)

    def extract(self, data: Any) -> Dataset:
        dataset = read(data, **vars(self.options))
        for note in dataset.notes:
            log.info(note)
        # Sparse views are weighted or coded by what these very rows hold.
        learnt = any(map(sparse.issparse, dataset.views.blocks.values()))
        origin = origin_of(row_fingerprints(dataset.views)) if learnt else origin_of_names(dataset.views)
        return replace(dataset, origin=origin)

    def fingerprints(self, records: Records, views: Views, encoding: Encoding) -> Array:
        """From the numbers alone, where a training row's views differ from those that it gets in its file."""
        numeric = self.layout_.of_kind("number")
        if numeric and not all(encoder.repeatable for encoder in encoding.encoders):
            views = Views([encoding.cleaned(records).numbers(numeric)])
        return row_fingerprints(views)

    @property
    def in_time_order(self) -> bool:
        return bool(self.layout_.time or self.options.window)

    @property
    def time_column(self) -> str | None:
        return output_name(self.layout_.time[0]) if len(self.layout_.time) == 1 else None

    def places(self, results: dict[str, Array]) -> list[str]:
        return [name for name in ("source", output_name(self.layout_.group or "")) if name in results]

    def spans(self, results: dict[str, Array], rows: Array) -> tuple[Array, Array]:
        stamps = joined_stamps({name: results[output_name(name)][rows] for name in self.layout_.time})
        return super().spans(results, rows) if stamps is None else (stamps, stamps)
