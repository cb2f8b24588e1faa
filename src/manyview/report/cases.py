"""What the page says of each of the strangest rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from manyview.core.records import Records
from manyview.core.text import counted
from manyview.io.labels import label_texts
from manyview.report.embedded import picture_url
from manyview.report.moved import has_readable_features
from manyview.report.summary import Notable, Summary, event_span

_MOST_PICTURES = 9
_PICTURE_BYTES_A_CASE = 180_000


@dataclass
class Reading:
    """A feature's value beside its normal range."""

    name: str
    value: float
    low: float
    high: float

    @property
    def outside(self) -> bool:
        return not self.low <= self.value <= self.high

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


def cases(summary: Summary) -> list[Case]:
    return [_case(summary, notable) for notable in summary.notable()]


def _case(summary: Summary, notable: Notable) -> Case:
    model, samples = summary.model, notable.scores.samples
    values = {name: column[0] for name, column in notable.scores.columns.items()}
    title = str(values["id"]) if "id" in values else f"{values['video']}, frame {values['frame']}"
    subtitle = ", ".join(str(column[0]) for column in list(samples.carried.values())[:3]) if "id" in values else ""
    if notable.event is not None and summary.events is not None:
        peak = f"row {title}" if "id" in values else f"frame {values['frame']}"
        title = event_span(summary.events, notable.event)
        subtitle = f"{counted(summary.events['rows'][notable.event], summary.unit)}, peak at {peak}"
    label = "" if samples.labels is None else str(label_texts(samples.labels)[0])
    shown = model.source.pictures(model, samples)[:_MOST_PICTURES] if isinstance(samples, Records) else []
    pictures = [
        (picture.caption, picture_url(picture.pixels, _PICTURE_BYTES_A_CASE // len(shown))) for picture in shown
    ]
    label = (samples.class_names or {}).get(label, label)
    return Case(title, subtitle, label, values, _readings(summary, notable), pictures)


def _readings(summary: Summary, notable: Notable) -> list[Reading]:
    model, views = summary.model, notable.scores.views
    if model.classifies or views is None or not np.any(views.present):
        return []
    why = model.estimator.explain(views)
    if not has_readable_features(model, why.top_view[0]):
        return []
    rows = zip(why.top_features[0], why.feature_values[0], why.normal_low[0], why.normal_high[0], strict=True)
    return [Reading(name, float(value), float(low), float(high)) for name, value, low, high in rows if name]
