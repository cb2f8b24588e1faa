"""The rows that the page lists, gathered a batch at a time."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np

from manyview.core.records import Records, holds_readings
from manyview.core.text import shortened, time_text
from manyview.core.types import Array
from manyview.detect.explanation import Finding
from manyview.extract.files import FileEncoder
from manyview.io.labels import label_texts
from manyview.model.marks import row_keys
from manyview.model.model import Model
from manyview.model.scores import Scores
from manyview.model.sources.arrays import ArraySource

MOST_ROWS = 10_000
# A classifier's page, or one with nothing flagged, shows this many of the strangest rows.
STRANGEST_ROWS = 12
_MOST_WITH_MEDIA = {"video": 40}
_MOST_WITH_MEDIA_OTHERWISE = 400
_MOST_CHARACTERS = 2000
_VERDICTS = ("anomaly_score", "p_value", "is_anomaly", "reason", "resembles", "prediction", "probability")


@dataclass
class ListedRow:
    """`position` counts all the rows of the run from 0, as an event's `first_row` does.

    `verdict` has the row's results. `scores` is kept for the rows whose pictures or sound may be shown.
    """

    position: int
    strength: float
    id: str
    time: str
    label: str
    key: str
    verdict: dict[str, object]
    findings: Sequence[Finding]
    # As JSON, which takes a tenth of the memory of a list.
    packed_cells: str
    is_peak: bool = False
    scores: Scores | None = None

    @property
    def cells(self) -> list[str]:
        """The row's texts, in the order of `Listing.columns`. Columns that only later files have are left off."""
        return list(json.loads(self.packed_cells))


class Listing:
    """Keeps the `MOST_ROWS` strongest of the rows that are flagged or have a finding, and counts them all."""

    def __init__(self, model: Model):
        self.model, self.count = model, 0
        self.columns: list[str] = []
        self._rows: list[ListedRow] = []
        self._strangest: list[ListedRow] = []
        self._files = [one.columns[0] for one in model.encoding.encoders if isinstance(one, FileEncoder)]

    @property
    def rows(self) -> list[ListedRow]:
        """The strongest first. Where there are none to list, the strangest few."""
        return self._rows or self._strangest

    def add(self, batch: Scores, before: int, peaks: Collection[int] = ()) -> None:
        """Take the results that follow `before` rows. The `peaks` of events are the first to get pictures."""
        if self.model.classifies:
            wanted, strengths = np.zeros(len(batch), bool), -batch.columns["p_value"]
        else:
            wanted, strengths = batch.columns["is_anomaly"] == 1, batch.columns["anomaly_score"]
            wanted |= np.fromiter(map(bool, batch.findings), bool, len(batch)) if batch.findings else False
        self.count += int(wanted.sum())
        kept, most = (self._rows, MOST_ROWS) if self.count else (self._strangest, STRANGEST_ROWS)
        rows = np.flatnonzero(wanted if self.count else batch.scored)
        rows = rows[strengths[rows] > kept[-1].strength] if len(kept) == most else rows
        if len(rows := rows[np.argsort(-strengths[rows], kind="stable")[:most]]):
            new = self._listed(batch[rows], before + rows, strengths[rows], set(peaks))
            kept[:] = sorted(kept + new, key=lambda row: -row.strength)[:most]
            if batch.views is not None and (self._files or self.model.source.name in ("images", "video")):
                self._keep_media(kept, batch, before)

    def _keep_media(self, kept: list[ListedRow], batch: Scores, before: int) -> None:
        most = _MOST_WITH_MEDIA.get(self.model.source.name, _MOST_WITH_MEDIA_OTHERWISE)
        for rank, row in enumerate(sorted(kept, key=lambda row: not row.is_peak)):
            if rank >= most:
                row.scores = None
            elif row.position >= before:
                row.scores = batch[[row.position - before]]

    def _listed(self, some: Scores, positions: Array, strengths: Array, peaks: set[int]) -> list[ListedRow]:
        samples, source, blank = some.samples, self.model.source, [""] * len(some)
        cells = self._cells(some)
        self.columns += [name for name in cells if name not in self.columns]
        labels = blank if samples.labels is None else label_texts(samples.labels).tolist()
        times = source.spans(some.columns, np.arange(len(some)))[0].tolist() if source.time_column else blank
        can_teach = self.model.kept is not None and isinstance(samples, Records)
        keys = row_keys(samples) if can_teach and isinstance(samples, Records) else blank
        verdicts = {name: some.columns[name].tolist() for name in _VERDICTS if name in some.columns}
        columns = [cells.get(name, blank) for name in self.columns]
        return [
            ListedRow(
                position,
                float(strengths[i]),
                str(samples.ids[i]),
                time_text(times[i]) + " s" * isinstance(times[i], float),
                (samples.class_names or {}).get(labels[i], labels[i]),
                keys[i],
                {name: values[i] for name, values in verdicts.items()},
                some.findings[i] if some.findings else (),
                json.dumps([_cell_text(column[i]) for column in columns], ensure_ascii=False, separators=(",", ":")),
                position in peaks,
            )
            for i, position in enumerate(positions.tolist())
        ]

    def _cells(self, some: Scores) -> dict[str, list[str]]:
        """Return a table's cells as they were written, or the values of an array that is narrow enough to read."""
        samples = some.samples
        if isinstance(samples, Records) and samples.written is not None:
            cells = {name: samples.texts(name).tolist() for name in samples.written.column_names}
            # A reader elsewhere has no need to know a picture's folder.
            cells |= {
                name: [PureWindowsPath(cell).name for cell in cells[name]] for name in self._files if name in cells
            }
            return {"source": samples.carried["source"].tolist()} | cells if "source" in samples.carried else cells
        cells = {}
        if isinstance(self.model.source, ArraySource) and some.views is not None:
            for view, block in some.views.blocks.items():
                if holds_readings(block):
                    for name, values in zip(self.model.estimator.schema_.feature_names(view), block.T, strict=True):
                        cells[name] = ["" if value != value else f"{value:.6g}" for value in values.tolist()]
        return cells


def _cell_text(text: str) -> str:
    is_plain = text.isprintable() and len(text) <= _MOST_CHARACTERS
    return text if is_plain else shortened(text.replace("\r\n", "\n").replace("\n", " ↵ "), _MOST_CHARACTERS)
