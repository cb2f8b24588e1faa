"""What the page says of each of the strangest rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup, escape

from manyview.core.records import Records
from manyview.core.rows import Rows
from manyview.core.text import counted, numbers
from manyview.io.labels import label_texts
from manyview.report.embedded import picture_url, plot_url
from manyview.report.moved import has_readable_features
from manyview.report.plots import plot_trace
from manyview.report.record import PictureFolders, WholeRecord, whole_record
from manyview.report.summary import Notable, Summary, event_span

_MOST_PICTURES = 9
_PICTURE_BYTES_A_CASE = 180_000


@dataclass
class Reading:
    """A feature's value beside its normal range, or the one expected given the rest of its row."""

    name: str
    value: float
    low: float
    high: float
    heading: str = "normal"

    @property
    def outside(self) -> bool:
        return not self.low <= self.value <= self.high

    @property
    def texts(self) -> list[str]:
        """The value and the range's ends, with enough digits to tell them apart."""
        return numbers(self.value, self.low, self.high)

    def position(self, number: float) -> float:
        """Where a number goes on a gauge that holds the range and the value, in percent."""
        span = self.high - self.low
        left, right = min(self.low - span / 4, self.value), max(self.high + span / 4, self.value)
        return round(100 * (number - left) / (right - left), 1) if right > left else 50


@dataclass
class Case:
    title: str
    subtitle: str
    label: str
    row: dict[str, Any]
    readings: list[Reading] = field(default_factory=list)
    pictures: list[tuple[str, str]] = field(default_factory=list)
    cells: dict[str, Markup] = field(default_factory=dict)
    spectra: list[tuple[str, str]] = field(default_factory=list)
    traces: list[tuple[str, str]] = field(default_factory=list)


def cases(summary: Summary, picture_folders: Sequence[Path]) -> list[Case]:
    # In a scan, the training pictures are just those that the table names.
    allowed = PictureFolders(picture_folders, with_training=not summary.is_scan)
    return [_case(summary, notable, allowed) for notable in summary.notable()]


def _case(summary: Summary, notable: Notable, allowed: PictureFolders) -> Case:
    model, samples = summary.model, notable.scores.samples
    values = {name: column[0] for name, column in notable.scores.columns.items()}
    title = str(values["id"]) if "id" in values else f"{values['video']}, frame {values['frame']}"
    whole, shown = WholeRecord(), []
    if isinstance(samples, Records) and notable.scores.views is not None:
        whole = whole_record(model, samples, notable.scores.views, allowed)
        shown = (model.source.pictures(model, samples) + whole.pictures)[:_MOST_PICTURES]
    carried = [str(column[0]) for name, column in samples.carried.items() if name not in whole.cells]
    subtitle = ", ".join(carried[:3]) if "id" in values and model.source.name != "sound" else ""
    if notable.event is not None and summary.events is not None:
        peak = f"row {title}" if "id" in values else f"frame {values['frame']}"
        title = event_span(summary.events, notable.event)
        subtitle = f"{counted(summary.events['rows'][notable.event], summary.unit)}, peak at {peak}"
    label = "" if samples.labels is None else str(label_texts(samples.labels)[0])
    pictures = [
        (picture.caption, picture_url(picture.pixels, _PICTURE_BYTES_A_CASE // len(shown))) for picture in shown
    ]
    label = (samples.class_names or {}).get(label, label)
    # The page shortens all text but markup, and a record's text is to be read whole.
    cells = {name: escape(text) for name, text in whole.cells.items()}
    traces = [(trace.name, plot_url(partial(plot_trace, trace), 6.2, 1.35)) for trace in notable.traces]
    readings = [] if traces else _readings(summary, notable)
    return Case(title, subtitle, label, values, readings, pictures, cells, whole.spectra, traces)


def _readings(summary: Summary, notable: Notable) -> list[Reading]:
    model, views = summary.model, notable.scores.views
    if model.classifies or views is None or not np.any(views.present):
        return []
    why = model.estimator.explain(
        Rows(samples, views) if isinstance(samples := notable.scores.samples, Records) else views
    )
    if not has_readable_features(model, why.top_view[0]):
        return []
    cells = [(one.name, one.value, one.low, one.high) for one in why.findings[0] if isinstance(one.value, float)]
    return [Reading(*cell, heading="expected") for cell in cells if np.isfinite(cell[1:]).all()]
