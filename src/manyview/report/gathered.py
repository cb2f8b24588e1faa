"""All that the page needs beyond the terminal's summary, gathered a batch at a time."""

from functools import cached_property

import numpy as np

from manyview.core.records import Records
from manyview.core.types import Array
from manyview.model.evaluation import Outcomes
from manyview.model.events import Event
from manyview.model.marks import row_keys
from manyview.model.model import Model
from manyview.model.recordings import RECORDING_IS_ANOMALY, recordings_table
from manyview.model.scores import Scores
from manyview.report.causes import Causes
from manyview.report.listing import Listing
from manyview.report.timeline import Timeline
from manyview.report.traces import Span, Traces

_SINGLE_ROWS_TRACED = 30


class Gathered:
    """It keeps about 40 bytes of every row, and more of a bounded number of them.

    `last_keys` has the key of each event's last row, by which a mark finds the event again.
    """

    def __init__(self, model: Model):
        self.model, self.listing, self.causes = model, Listing(model), Causes()
        self.timeline, self.traces, self.row_traces = Timeline(model), Traces(model), Traces(model)
        self.last_keys: dict[str, str] = {}
        self.recordings: list[dict[str, Array]] = []
        # A classifier's rows that are like no class.
        self.unfamiliar = 0
        self._outcomes: list[Outcomes] = []
        self._rows = 0

    def add(self, batch: Scores, runs: list[Event], strengths: list[float]) -> None:
        """Take the next results, with the events that are runs of rows and are open or have just closed."""
        before, self._rows = self._rows, self._rows + len(batch)
        self._outcomes.append(Outcomes.of(self.model, batch))
        self.listing.add(batch, before, [event["peak_row"] for event in runs])
        if self.model.classifies:
            self.unfamiliar += int((batch.columns["p_value"] <= 0.05).sum())
            return
        self.causes.add(batch.findings or ())
        if RECORDING_IS_ANOMALY in batch.columns:
            self.recordings.append(recordings_table(batch.columns))
        x, pairs = self.timeline.add(batch), zip(runs, strengths, strict=True)
        spans = [Span(one["event"], one["first_row"], one["last_row"], strength) for one, strength in pairs]
        spans = [span for span in spans if span.last >= before]
        self.traces.add(batch, before, x, spans)
        self.row_traces.add(batch, before, x, _single_rows(batch, before, spans))
        if spans and self.model.kept is not None and isinstance(batch.samples, Records):
            keys = row_keys(batch.samples[np.array([span.last - before for span in spans])])
            self.last_keys |= {span.key: key for span, key in zip(spans, keys, strict=True)}

    @cached_property
    def outcomes(self) -> Outcomes:
        parts, self._outcomes = self._outcomes, []
        return Outcomes.join(parts)


def _single_rows(batch: Scores, before: int, events: list[Span]) -> list[Span]:
    """Return the strongest flagged rows that no event spans."""
    scores, is_single = batch.columns["anomaly_score"], batch.columns["is_anomaly"] == 1
    for event in events:
        is_single[max(event.first - before, 0) : event.last - before + 1] = False
    rows = np.flatnonzero(is_single)
    rows = rows[np.argsort(-scores[rows], kind="stable")[:_SINGLE_ROWS_TRACED]].tolist()
    return [Span(str(before + row), before + row, before + row, float(scores[row])) for row in rows]
