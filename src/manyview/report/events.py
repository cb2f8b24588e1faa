"""The events as the page shows them: runs of rows, or what is wrong with a batch as a whole."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from manyview.core.durations import duration_text
from manyview.core.text import counted, shortened
from manyview.detect.batches.change import Change
from manyview.report.gathered import Gathered
from manyview.report.summary import Summary, event_span

MOST_EVENTS = 1000


@dataclass
class ShownEvent:
    """`facts` are short notes, and `bars` a label with its shares then and now. `data` is for the page's script.

    Bars of numbers are a histogram, whose `axis` has the labels of its first and last bins.
    """

    title: str
    reason: str
    tags: list[str]
    facts: list[str] = field(default_factory=list)
    bars: list[tuple[str, float, float]] = field(default_factory=list)
    axis: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)


def shown_events(summary: Summary, gathered: Gathered) -> list[ShownEvent]:
    """Return up to `MOST_EVENTS`, the strongest first."""
    if summary.changes is not None:
        return list(map(_of_batch, summary.changes[:MOST_EVENTS]))
    return [_run(summary, gathered, index) for index in summary.strongest_events(MOST_EVENTS).tolist()]


def _of_batch(change: Change) -> ShownEvent:
    histogram, axis = change.histogram, []
    if histogram and histogram.edges:
        # The direction in which a picture or a text has shifted has no unit.
        axis = ["", ""] if change.kind == "shift" else [histogram.labels[0], histogram.labels[-1]]
    return ShownEvent(
        change.column or "The whole batch",
        change.reason,
        [change.kind],
        bars=list(zip(histogram.labels, histogram.then, histogram.now, strict=True)) if histogram else [],
        axis=axis,
        data={"saved": {"kind": change.kind, "columns": [change.column, *change.others]}},
    )


def _run(summary: Summary, gathered: Gathered, index: int) -> ShownEvent:
    assert summary.events is not None
    event, (x, _, groups) = {name: column[index] for name, column in summary.events.items()}, gathered.timeline.whole
    first, last, rows, name = int(event["first_row"]), int(event["last_row"]), int(event["rows"]), event["event"]
    facts = [counted(rows, summary.unit)]
    if gathered.timeline.axis == "date" and x[last] > x[first] and not event.get("standing"):
        facts.append(duration_text(x[last] - x[first]))
    facts += [f"peak score {score_text(event['peak_score'])}", f"event {name}"]
    span = event_span(summary.events, index)
    return ShownEvent(
        span,
        event.get("reason") or f"{event['top_view']} is unlike the normal {summary.unit}s",
        ["critical"] * (event["severity"] == "critical") + ["standing"] * bool(event.get("standing")),
        facts,
        data={
            "first": first,
            "last": last,
            "peak": int(event["peak_row"]),
            "x": [float(x[first]), float(x[last])],
            "group": int(groups[first]),
            "saved": {"event": name, "when": shortened(span, 200), "rows": rows, "key": gathered.last_keys.get(name)},
        },
    )


def score_text(score: float) -> str:
    """Three digits, and no exponent."""
    return f"{score:,.0f}" if abs(score) >= 1000 else np.format_float_positional(score, 3, fractional=False, trim="-")
