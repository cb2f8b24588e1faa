"""The model for tables, sensor logs and data set files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.fingerprints import row_fingerprints
from manyview.core.progress import log
from manyview.core.splitter import in_time_order
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.io.arrays.reader import holds_arrays, read_arrays_like
from manyview.io.dataset import Dataset, check_same_origin
from manyview.io.label_file import with_labels
from manyview.io.reading import data_files, read_in_batches, read_whole
from manyview.io.tables.features import Features, Rows
from manyview.io.tables.reader import read_new_table
from manyview.io.tables.rows import output_name
from manyview.io.tables.times import joined_stamps
from manyview.model.base import Model
from manyview.model.drift import drifting_columns
from manyview.model.events import group_events
from manyview.options.tables import TableOptions

stored("tables.options")(TableOptions)

_DRIFT_SAMPLE = 6000
_VERDICTS = ("is_anomaly", "anomaly_score", "top_view")
_FEWEST_WINDOWS = 50
_EVENT_GAP = 2
_EVENT_ROWS = 3


@stored("tables.model", label_=(str, None), origin_=str)
class TableModel(Model[Dataset]):
    """`extractor` has the columns' roles, categories and windows; it is None for a file of arrays."""

    extractor: Features | None = None
    options: TableOptions
    label_: str | None = None
    origin_ = ""

    def read_training(self, paths: list[Path]) -> Dataset:
        data = read_whole(data_files(paths, self.options), self.options)
        self.origin_ = data.origin
        self.extractor = data.features if isinstance(data, Rows) else None
        # A file of labels is for these rows only, and a label's position is for this file only.
        self.label_ = self.extractor.layout.label if self.extractor else self.options.label
        self.options = replace(self.options, labels=None, label=self.label_)
        return data

    def read(self, paths: list[Path]) -> Iterator[Dataset]:
        files = data_files(paths, self.options)
        if self.extractor:
            yield from read_in_batches(files, self.extractor, self.options)
            return
        if tables := [file for file in files if not holds_arrays(file)]:
            raise InputError(f"The model was fitted on a file of arrays, such as MAT or npz, and {tables[0]} is none.")
        data = read_arrays_like(files, self.options, self.estimator.schema_.shapes, self.label_)
        check_same_origin(self.origin_, data.origin)
        if self.options.labels:
            (data,) = with_labels([data], self.options.labels)
        for rows in ops.row_chunks(*data.views.shape, cells=2**24):
            yield data[rows]

    def files(self, paths: list[Path]) -> list[Path]:
        """The files that `read_file` can take one at a time: none, if they must be read together."""
        apart = self.extractor and not self.extractor.layout.files and not self.options.labels
        return data_files(paths, self.options) if apart else []

    def read_file(self, file: Path, files: list[Path]) -> Iterator[Dataset]:
        """The batches that `read` gives for one of `files`."""
        assert self.extractor
        return read_new_table(file, files, self.extractor, self.options)

    def fit_samples(self, samples: Dataset) -> None:
        if samples.groups is not None and len(set(samples.groups.tolist())) < 2:
            samples = replace(samples, groups=None)
        if isinstance(samples, Rows) and not self.classifies:
            _check_window(samples)
            _warn_of_drift(samples)
            if samples.features.is_log and samples.groups is None:
                # Sensors wander slowly, so a short held-out stretch is too like its neighbours to stand for new data.
                samples = replace(samples, groups=in_time_order(len(samples)))
        super().fit_samples(samples)

    def fit_views(self, samples: Dataset) -> Views:
        if not isinstance(samples, Rows):
            return samples.views
        self.extractor, views = samples.refitted()
        return views

    def views_of(self, samples: Dataset) -> Views:
        return samples.views_by(self.extractor) if isinstance(samples, Rows) and self.extractor else samples.views

    def fingerprints(self, samples: Dataset, views: Views) -> Array:
        """Without windows, since a training row's differ from those that it gets in its file."""
        if isinstance(samples, Rows) and self.extractor and self.extractor.window and self.extractor.layout.numeric:
            views = Views([self.extractor.numbers_in(views)[0]])
        return row_fingerprints(views)

    @property
    def time_column(self) -> str | None:
        time = self.extractor.layout.time if self.extractor else []
        return output_name(time[0]) if len(time) == 1 else None

    def event_columns(self, columns: dict[str, Array], start: int) -> dict[str, Array]:
        """Only the flagged rows, unless groups take turns: then the others' rows are needed to measure gaps."""
        assert self.extractor
        layout = self.extractor.layout
        rows = np.flatnonzero((columns["is_anomaly"] == 1) | (layout.group is not None))
        names = ["id", *_VERDICTS, *self._sequence_columns(columns), *map(output_name, layout.time)]
        return {name: columns[name][rows] for name in names} | {"row": start + rows}

    def events(self, columns: dict[str, Array]) -> dict[str, Array] | None:
        if not self.extractor or not self.extractor.is_log:
            return None
        layout, keys = self.extractor.layout, self._sequence_columns(columns)
        rows = columns.get("row", np.arange(len(columns["id"])))
        sequence = np.zeros(len(rows), int)
        for name in keys:
            sequence = sequence * len(rows) + np.unique(columns[name], return_inverse=True)[1]
        order = np.argsort(sequence, kind="stable")
        events = group_events(
            *(columns[name][order] for name in _VERDICTS),
            source=sequence[order],
            steps=None if layout.group else rows[order],
            max_gap=max(_EVENT_GAP, (self.extractor.window or 0) // 2),
            min_length=_EVENT_ROWS,
        )
        earliest_first = np.argsort(order[events["first_row"]])
        events = {name: values[earliest_first] for name, values in events.items()}
        at = {name: order[events[name]] for name in ("first_row", "last_row", "peak_row")}

        def when(positions: Array) -> Array:
            stamps = joined_stamps({name: columns[output_name(name)][positions] for name in layout.time})
            return columns["id"][positions] if stamps is None else stamps

        where = {name: columns[name][at["first_row"]] for name in keys}
        span = {"start": when(at["first_row"]), "end": when(at["last_row"])}
        return where | span | events | {name: rows[positions] for name, positions in at.items()}

    def _sequence_columns(self, columns: dict[str, Array]) -> list[str]:
        group = self.extractor.layout.group if self.extractor else None
        return [name for name in ("source", output_name(group or "")) if name in columns]


def _check_window(rows: Rows) -> None:
    if not (window := rows.features.window):
        return
    if (longest := np.unique(rows.sequences, return_counts=True)[1].max()) <= window:
        raise InputError(f"`window={window}` is too long: no file or group has more than {longest:,} training rows.")
    if (count := len(rows) // window) < _FEWEST_WINDOWS:
        log.warning(
            f"The training rows make only {count} separate windows, so false alarms may exceed the rate: "
            "check with evaluate, and correct it with calibrate."
        )


def _warn_of_drift(rows: Rows) -> None:
    sample = rows.views[evenly_spaced(len(rows), _DRIFT_SAMPLE)]
    if moved := drifting_columns(rows.features.numbers_in(sample)[0], rows.features.layout.numeric):
        more = f" and {len(moved) - 5} more" if moved[5:] else ""
        log.warning(
            f"The training data drifts from its first third to its last: {', '.join(moved[:5])}{more}. "
            "If that goes on, normal rows will be flagged: leave such columns out, or fit on their whole range."
        )
