"""A model's results for some data: in batches, or as one table."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from manyview.core.arrow import stacked
from manyview.core.blocks import is_frame
from manyview.core.types import Array
from manyview.io.tables.frame import is_stream, read_frame
from manyview.io.tables.table import Table
from manyview.model.events import event_table
from manyview.model.recordings import recordings_table
from manyview.model.scores import Findings, Scores, as_frame, concatenate_columns


class Results:
    """Iterating gives a `Scores` per batch, so that a file of any size takes little memory."""

    def __init__(self, model: Any, data: Any, batches: list[Scores] | None = None):
        data = read_frame(data, model.options) if is_stream(data) else data
        self.model, self._data, self._batches = model, data, batches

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
        frame = as_frame(self.columns, self._backend(backend), self._whole[3])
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
        return as_frame(recordings_table(self.columns), self._backend(backend))

    def events(self, backend: str | None = None) -> Any:
        """Return the runs of flagged rows of a log or a video, as a frame like that of `to_frame`."""
        self.model.check_has_events("Finding events")
        tracker = self.model.event_tracker()
        _, closed = tracker.add(self.columns, self._whole[2])
        table = event_table(closed + tracker.finish(), self.model.source.places(self.columns))
        return as_frame(table, self._backend(backend))

    def _backend(self, given: str | None) -> Any:
        return given or (nw.from_native(self._data).implementation if is_frame(self._data) else "pandas")

    def _kept(self) -> Iterator[Scores]:
        """Iterate, and keep the batches of input that can be read only once."""
        if self._batches is None and isinstance(self._data, Table):
            self._batches = list(self)
        return iter(self)

    @cached_property
    def _whole(self) -> tuple[dict[str, Array], Array, Findings, Any]:
        """The columns, each row's position in its input, the rows' findings, and their typed times."""
        parts, times = [], []
        for batch in self._kept():
            parts.append((batch.columns, getattr(batch.samples, "positions", None), batch.findings))
            times.append(batch.typed_times)
        positions = np.concatenate([np.empty(0, int), *(own for _, own, _ in parts if own is not None)])
        findings = [row for _, _, own in parts for row in own or ()]
        # A column that some files have as text stays text.
        alike = all(own is not None and own.schema == times[0].schema for own in times)  # type: ignore[union-attr]
        return concatenate_columns([own for own, _, _ in parts]), positions, findings, stacked(times) if alike else None
