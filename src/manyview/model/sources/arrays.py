"""Research files, such as MAT and npz, which hold views already."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from manyview.columns.label_file import with_labels
from manyview.core import blocks as ops
from manyview.core.inputs import Schema
from manyview.core.records import Records, holds_readings, known_about
from manyview.core.splitter import several_groups
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.alarm import Alarm
from manyview.errors import InputError
from manyview.extract.encoding import Encoding
from manyview.extract.numbers import Arrays
from manyview.io.arrays.reader import read_arrays, read_arrays_like
from manyview.io.dataset import Dataset, check_same_origin
from manyview.io.tables.inputs import array_files
from manyview.model.sources.base import Source, Training
from manyview.options.tables import TableOptions


@stored("tables.array-source", options=TableOptions, schema_=Schema, label_=(str, None), origin_=str)
class ArraySource(Source):
    """`origin_` stands for the images or video that the training file's views were learnt from, if any."""

    name = "tables"

    def read_training(self, data: Any, normal: Sequence[str] = (), classes: bool = False) -> Records:
        dataset = read_arrays(array_files(data, self.options), self.options)
        (dataset,) = with_labels([dataset], self.options.labels)
        self.schema_, self.label_, self.origin_ = Schema.of(dataset.views), self.options.label, dataset.origin
        self._fields = dataset.views.fields
        # A file of labels is for these rows only.
        self.options = replace(self.options, labels=None)
        return self._records(dataset)

    def read(self, data: Any, encoding: Encoding, normal: Sequence[str] = ()) -> Iterator[Records]:
        if not (files := array_files(data, self.options)):
            raise InputError("The model was fitted on arrays, so it takes a file such as MAT or npz, and no table.")
        dataset = read_arrays_like(files, self.options, self.schema_.shapes, self.label_)
        check_same_origin(self.origin_, dataset.origin)
        (dataset,) = with_labels([dataset], self.options.labels)
        records = self._records(dataset)
        return (records[rows] for rows in ops.row_chunks(*dataset.views.shape, cells=2**24))

    def preview(self) -> Encoding:
        return Encoding([Arrays(list(self.schema_.shapes), self.schema_.columns)])

    def prepare(self, records: Records, estimator: Any) -> Training:
        views = (encoding := self.preview()).fit_encode(records)
        views.fields = views.fields | getattr(self, "_fields", {})
        return Training(encoding, estimator, records, views, several_groups(records.groups), Alarm())

    def keepable(self, records: Records) -> Records:
        return records

    def readings(self, records: Records) -> dict[str, Array]:
        return {name: records.columns[view][:, j].astype(float) for name, (view, j) in self._places(records).items()}

    def with_column(self, records: Records, name: str, values: Array) -> Records:
        view, j = self._places(records)[name]
        block = records.columns[view].astype(float)
        block[:, j] = values
        return super().with_column(records, view, block)

    def _places(self, records: Records) -> dict[str, tuple[str, int]]:
        """Return each reading's view and position. Features of images or video are no readings."""
        views = [] if self.origin_ else [view for view, block in records.columns.items() if holds_readings(block)]
        return {name: (view, j) for view in views for j, name in enumerate(self.schema_.feature_names(view))}

    def _records(self, dataset: Dataset) -> Records:
        return Records(columns=self.schema_.conform(dataset.views, "the model").blocks, **known_about(dataset))
