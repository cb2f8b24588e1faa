"""Tables and sensor logs, from files, frames or dicts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from manyview.columns.fitted import Columns
from manyview.columns.reader import find_layout, read_in_batches, read_training
from manyview.columns.rows import output_name
from manyview.columns.times import COUNTER, joined_stamps
from manyview.core.fingerprints import row_fingerprints
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.splitter import in_time_order, several_groups
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.alarm import Alarm
from manyview.detect.detector import PlainDetector
from manyview.errors import InputError
from manyview.estimator import classifies
from manyview.extract.encoding import Encoding
from manyview.extract.registry import ENCODERS, recognise, table_encoding
from manyview.extract.sampling import longest_step, time_steps
from manyview.extract.tables import read
from manyview.extract.windows import Windows, check_window_fits, window_rows
from manyview.io.dataset import Dataset, origin_of, origin_of_names
from manyview.io.tables.inputs import table_inputs
from manyview.model.budget import events_per_row, warn_if_short
from manyview.model.drift import follow_drifts
from manyview.model.sources.base import Source, Training
from manyview.model.sources.logs import log_training, log_views, refuse_log_options, wants_log_model
from manyview.options.tables import TableOptions

stored("tables.options")(TableOptions)

_EVENT_GAP = 2
_EVENT_ROWS = 3


@stored("tables.source", options=TableOptions, layout_=Columns)
class TableSource(Source):
    """`layout_` says what each column is for. A later table may have them in another order, among others."""

    name = "tables"

    def read_training(self, data: Any, normal: Sequence[str] = (), classes: bool = False) -> Records:
        self.layout_, tables = find_layout(table_inputs(data, self.options), self.options, recognise)
        records = read_training(tables, self.layout_, self.options, lambda rows: self.preview_log(rows) is not None)
        if len(features := self.layout_.features) == 1:
            cells = records.columns[features[0]]
            self.layout_.has_one_filled = bool(np.all(cells != "" if cells.dtype == object else cells == cells))
        # A file of labels is for these rows only, and so is a query. A label's position is for this file only.
        self.options = replace(self.options, labels=None, table=None, query=None, label=self.layout_.label)
        return records

    def read(self, data: Any, encoding: Encoding, normal: Sequence[str] = ()) -> Iterator[Records]:
        inputs = table_inputs(data, self.options)
        return read_in_batches(inputs, self.layout_, self.options, encoding.width, encoding.remembers)

    def preview(self) -> Encoding:
        return table_encoding(self.layout_, self.options, codes=True)

    def preview_log(self, records: Records) -> tuple[Encoding, list[str]] | None:
        """Return plain encoders for the columns that a log's model would read, and notes; None if it is no log."""
        running = records if records.active is None else records[records.active]
        if not (len(running) and wants_log_model(running, self.layout_, self.options, PlainDetector())):
            return None
        views, notes = log_views(self.layout_)
        return table_encoding(replace(self.layout_, views=views), replace(self.options, window=None), codes=True), notes

    def prepare(self, records: Records, estimator: Any) -> Training:
        window, detects = self.options.window, not classifies(estimator)
        if window is not None and detects:
            check_window_fits(window, records)
        if self.options.false_events and not (detects and self.in_time_order):
            raise InputError("`false_events` is for a detector of rows in time order: name their column with `time`.")
        gap = max(_EVENT_GAP, 0 if window is None else window_rows(window, records) // 2)
        alarm = Alarm(gap_rows=gap, least_rows=_EVENT_ROWS, row_seconds=self._row_seconds(records))
        if self.options.false_events:
            alarm.budget = events_per_row(self.options.false_events, alarm.row_seconds)
        if wants_log_model(records, self.layout_, self.options, estimator):
            warn_if_short(alarm.budget, len(records))
            return log_training(records, self.layout_, self.options, estimator, alarm)
        refuse_log_options(self.options)
        if alarm.budget and (window is not None or not isinstance(estimator, PlainDetector)):
            raise InputError("`false_events` takes the default method, and a `window` only for a sensor log.")
        encoding = table_encoding(self.layout_, self.options, codes=getattr(estimator, "takes_category_codes", False))
        views, groups = encoding.fit_encode(records), several_groups(records.groups)
        if detects:
            if windows := next((encoder for encoder in encoding.encoders if isinstance(encoder, Windows)), None):
                windows.warn_if_few(records)
            has_dates = window is None and self.layout_.time_style != COUNTER
            encoding.drifts = follow_drifts(encoding.cleaned(records), self.layout_.of_kind("number"), has_dates)
            groups = in_time_order(len(records), groups) if self.in_time_order else groups
        return Training(encoding, estimator, records, views, groups, alarm)

    def extract(self, data: Any) -> Dataset:
        dataset = read(data, **vars(self.options))
        for note in dataset.notes:
            log.info(note)
        # Sparse views are weighted or coded by what these very rows hold.
        learnt = any(map(sparse.issparse, dataset.views.blocks.values()))
        origin = origin_of(row_fingerprints(dataset.views)) if learnt else origin_of_names(dataset.views)
        return replace(dataset, origin=origin)

    def _row_seconds(self, records: Records) -> float | None:
        if self.layout_.time_style == COUNTER or not len(steps := time_steps(records, ties=True)):
            return None
        return float(steps[steps <= (longest_step(records) or 0)].mean()) or None

    def keepable(self, records: Records) -> Records:
        """Text and pictures are kept only as the views that the model uses."""
        kinds = self.layout_.kinds
        plain = {name for name in kinds if not ENCODERS[kinds[name]].takes_media}
        kept = {name: own for name, own in records.columns.items() if name in plain or isinstance(own, Views)}
        return replace(records, columns=kept)

    def readings(self, records: Records) -> dict[str, Array]:
        return {name: records.columns[name] for name in self.layout_.of_kind("number")}

    def fingerprints(self, records: Records, views: Views, encoding: Encoding) -> Array:
        """Hash only the numbers if an encoder gives a row other views in training than when it is scored."""
        numeric = self.layout_.of_kind("number")
        if numeric and not all(encoder.repeatable for encoder in encoding.encoders):
            views = Views([encoding.cleaned(records).numbers(numeric)])
        return row_fingerprints(views)

    @property
    def in_time_order(self) -> bool:
        return bool(self.layout_.time or self.options.window or self.options.sensor_log)

    @property
    def flags_empty_rows(self) -> bool:
        return self.layout_.has_one_filled

    def looks_like_log(self, records: Records) -> bool:
        return wants_log_model(records, self.layout_, self.options, PlainDetector())

    @property
    def time_column(self) -> str | None:
        return output_name(self.layout_.time[0]) if len(self.layout_.time) == 1 else None

    def places(self, results: dict[str, Array]) -> list[str]:
        return [name for name in ("source", output_name(self.layout_.group or "")) if name in results]

    def spans(self, results: dict[str, Array], rows: Array) -> tuple[Array, Array]:
        stamps = joined_stamps({name: results[output_name(name)][rows] for name in self.layout_.time})
        return super().spans(results, rows) if stamps is None else (stamps, stamps)
