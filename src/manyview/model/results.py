"""A model's results for some data: in batches, or as one table."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np

from manyview.core.arrow import stacked
from manyview.core.blocks import is_frame
from manyview.core.database_paths import with_table
from manyview.core.files import PathLike, as_paths
from manyview.core.types import Array
from manyview.io.databases.writing import check_tables, staged
from manyview.io.results.table_file import table_writer
from manyview.io.tables.frame import is_stream, read_frame
from manyview.io.tables.table import Table
from manyview.model.events import Event
from manyview.model.recordings import verdicts_by_recording
from manyview.model.scores import Scores, as_frame, concatenate_columns

if TYPE_CHECKING:
    from manyview.model.model import Model


class Results:
    """Iterating gives a `Scores` per batch, so that a file of any size takes little memory."""

    def __init__(self, model: "Model", data: Any, batches: list[Scores] | None = None):
        data = read_frame(data, model.options) if is_stream(data) else data
        self.model, self._data, self._batches = model, data, batches
        self._event_table: dict[str, Array] | None = None

    def __iter__(self) -> Iterator[Scores]:
        return iter(self._batches or self.model.score_batches(self.model.read(self._data)))

    @property
    def columns(self) -> dict[str, Array]:
        """The whole table that the command line would write, as arrays."""
        return self._whole[0]

    def to_frame(self, backend: str | None = None) -> Any:
        """Return the table as a "pandas" or "polars" frame: by default of the input's kind, or else pandas.

        A log's rows are in time order. With a pandas frame as input, each keeps its index.
        """
        frame = as_frame(self.columns, self._backend(backend), self._whole[2])
        if all(map(nw.dependencies.is_pandas_like_dataframe, (self._data, frame))) and len(frame) == len(self._data):
            frame.index = self._data.index[self._whole[1]]
        return frame

    def findings(self, backend: str | None = None) -> Any:
        """Return a frame with a row for each wrong cell, view or place in a picture, and what was expected of it."""
        self.model.check_detects("Listing findings")
        return as_frame(
            concatenate_columns([self.model.findings_table(batch) for batch in self._kept()]), self._backend(backend)
        )

    def recordings(self, backend: str | None = None) -> Any:
        """Return one verdict for each recording of sound, as a frame like that of `to_frame`."""
        table = verdicts_by_recording(self.columns, self.model.source, self.model.alarm.rate)
        return as_frame(table, self._backend(backend))

    def events(self, backend: str | None = None) -> Any:
        """Return what is wrong with the batch, or a log's or a video's runs of flagged rows, as a frame."""
        return as_frame(self._events, self._backend(backend))

    def to_database(
        self,
        url: PathLike,
        *,
        results: str | None = "manyview_results",
        findings: str | None = None,
        events: str | None = None,
        force: bool = False,
    ) -> None:
        """Write new tables of these names, in one transaction. With `force`, they replace any that exist."""
        names = {"results": results, "findings": findings, "events": events}
        outputs = {what: with_table(url, name) for what, name in names.items() if name}
        sources = as_paths(self._data) if isinstance(self._data, str | os.PathLike) else []
        options = vars(self.model.options)
        check_tables(outputs, sources, options.get("table") or options.get("query"), force)
        with staged(outputs, force) as files, ExitStack() as stack:
            write = {what: stack.enter_context(table_writer(file)) for what, file in files.items() if file}
            for batch in self._tracked() if events else self._kept():
                if results:
                    write["results"](batch.columns)
                if findings:
                    write["findings"](self.model.findings_table(batch))
            if events:
                write["events"](self._events)

    @property
    def _events(self) -> dict[str, Array]:
        if self._event_table is None:
            deque(self._tracked(), maxlen=0)
        assert self._event_table is not None
        return self._event_table

    def _tracked(self) -> Iterator[Scores]:
        """Yield the batches, and find their events on the way, so that the rows are not scored twice."""
        self.model.check_has_events("Finding events")
        tracker, closed = self.model.event_tracker(), list[Event]()
        assert tracker
        for batch in self._kept():
            closed += tracker.add(batch)[1]
            yield batch
        self._event_table = tracker.table(closed + tracker.finish())

    def _backend(self, given: str | None) -> Any:
        return given or (nw.from_native(self._data).implementation if is_frame(self._data) else "pandas")

    def _kept(self) -> Iterator[Scores]:
        """Iterate, and keep the batches of input that can be read only once."""
        if self._batches is None and isinstance(self._data, Table):
            self._batches = list(self)
        return iter(self)

    @cached_property
    def _whole(self) -> tuple[dict[str, Array], Array, Any]:
        """The columns, each row's position in its input, and the rows' typed times."""
        parts, times = [], []
        for batch in self._kept():
            parts.append((batch.columns, getattr(batch.samples, "positions", None)))
            times.append(batch.typed_times)
        positions = np.concatenate([np.empty(0, int), *(own for _, own in parts if own is not None)])
        # A column that some files have as text stays text.
        alike = all(own is not None and own.schema == times[0].schema for own in times)  # type: ignore[union-attr]
        return concatenate_columns([own for own, _ in parts]), positions, stacked(times) if alike else None
