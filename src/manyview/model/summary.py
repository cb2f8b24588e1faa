"""What a run of scoring found, gathered a batch at a time."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

import numpy as np
from scipy.special import bdtrc

from manyview.core.calibration import NEVER
from manyview.core.progress import log
from manyview.core.text import counted, time_text
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import listing
from manyview.model.base import Model
from manyview.model.evaluation import Outcomes
from manyview.model.kinds import unit_of
from manyview.model.moved import MovedColumn, moved_columns
from manyview.model.row_sample import RowSample
from manyview.model.scores import Scores, concatenate_columns
from manyview.model.timeline import Timeline

MOST_SHOWN = 12
# More are kept than shown, because events join across batches.
_MOST_PEAKS = 10 * MOST_SHOWN
_EVENTS_TOLD = 5
_MOST_ROWS_UNASKED = 500_000


@dataclass
class Notable:
    """One strange row, with all that is needed to explain it. `event` indexes the run's events."""

    row: int
    strength: float
    scores: Scores
    event: int | None = None


class Summary:
    """Counts, the strangest rows and small samples of features.

    `for_report` keeps a few numbers of every row too. Events are found unasked only while they take little memory.
    """

    def __init__(self, model: Model, for_report: bool = False, for_events: bool = False):
        self.model, self.for_report = model, for_report
        self.rows = self.scored = self.flagged = 0
        self.unscored_ids: list[str] = []
        self.in_time_order = False
        self.unit = unit_of(model.options)
        # A detector's flagged rows by their top view, or a classifier's rows by their prediction.
        self.counts: Counter[str] = Counter()
        # A detector's flagged rows, or any of a classifier's.
        self.sample = RowSample()
        self.timeline = Timeline()
        self._event_parts: list[dict[str, Array]] = []
        self._room_for_events = np.inf if for_report or for_events else _MOST_ROWS_UNASKED
        self._outcomes: list[Outcomes] = []
        self._strangest: list[Notable] = []
        self._peaks: list[Notable] = []

    def add(self, batch: Scores) -> None:
        columns, scored = batch.columns, batch.scored
        tallied = scored if self.model.classifies else columns["is_anomaly"] == 1
        verdicts = columns["prediction" if self.model.classifies else "top_view"][tallied]
        self.counts.update(verdicts.tolist())
        if batch.views is not None and (self.for_report or not self.model.classifies):
            labels = batch.samples.labels
            self.sample.add(batch.views, tallied, columns.get("prediction") if labels is None else labels)
        if not self.rows:
            self.in_time_order = not self.model.classifies and self.model.events(columns) is not None
        if self.in_time_order and self._room_for_events >= 0:
            self._event_parts.append(self.model.event_columns(columns, self.rows))
            self._room_for_events -= len(self._event_parts[-1]["is_anomaly"])
        if self.for_report:
            self._add_for_report(batch)
        self.unscored_ids += batch.samples.ids[~scored][: 5 - len(self.unscored_ids)].tolist()
        self.rows += len(batch)
        self.scored += int(scored.sum())
        self.flagged += 0 if self.model.classifies else len(verdicts)

    def _add_for_report(self, batch: Scores) -> None:
        columns = batch.columns
        self.timeline.add(
            columns["p_value" if self.model.classifies else "anomaly_score"],
            columns.get("video", columns.get("source")),
            columns.get(self.model.time_column or ""),
        )
        self._outcomes.append(Outcomes.of(self.model, batch))
        rows = np.flatnonzero(batch.scored)
        strangeness = -columns["p_value"] if self.model.classifies else columns["anomaly_score"]
        self._strangest = self._best(self._strangest, batch, rows, strangeness[rows], MOST_SHOWN)
        if self.in_time_order and (events := self.model.events(columns)):
            self._peaks = self._best(self._peaks, batch, events["peak_row"], self._strength(events), _MOST_PEAKS)

    def _best(self, kept: list[Notable], batch: Scores, rows: Array, strengths: Array, most: int) -> list[Notable]:
        best = np.argsort(-strengths, kind="stable")[:most]
        new = [Notable(self.rows + int(rows[i]), float(strengths[i]), batch[[rows[i]]]) for i in best]
        return sorted(kept + new, key=lambda notable: -notable.strength)[:most]

    def _strength(self, events: dict[str, Array]) -> Array:
        """Length counts as well as height, since a long run gives many short events by chance."""
        return (events["peak_score"] - self.model.threshold) * np.sqrt(events["rows"])

    @cached_property
    def outcomes(self) -> Outcomes:
        parts, self._outcomes = self._outcomes, []
        return Outcomes.join(parts)

    @cached_property
    def events(self) -> dict[str, Array] | None:
        if not self.in_time_order or self._room_for_events < 0:
            return None
        parts, self._event_parts = self._event_parts, []
        return self.model.events(concatenate_columns(parts))

    def strongest_events(self, most: int) -> Array:
        """Indices into `events`."""
        strengths = np.empty(0) if self.events is None else self._strength(self.events)
        return np.argsort(-strengths, kind="stable")[:most]

    def notable(self) -> list[Notable]:
        """The peak of each of the strongest events or, without events, the strangest rows."""
        found = []
        for event in self.strongest_events(MOST_SHOWN).tolist():
            assert self.events is not None
            first, last, top = (self.events[name][event] for name in ("first_row", "last_row", "peak_row"))
            if inside := [notable for notable in self._peaks + self._strangest if first <= notable.row <= last]:
                peak = max(inside, key=lambda notable: (notable.row == top, *notable.scores.columns["anomaly_score"]))
                found.append(replace(peak, event=event))
        return found or self._strangest

    @property
    def expected(self) -> float:
        """How many rows would be flagged if all were normal."""
        return self.scored * self.model.estimator.false_alarm_rate if self.can_flag else 0.0

    @property
    def can_flag(self) -> bool:
        return self.model.threshold != NEVER

    def exceeds_chance(self, times: float) -> bool:
        """Whether normal rows would hardly ever give so many flags, even at `times` the false-alarm rate."""
        rate = min(1.0, times * self.model.estimator.false_alarm_rate)
        return bool(self.flagged and bdtrc(self.flagged - 1, self.scored, rate) < 0.001)

    @property
    def beyond_chance(self) -> bool:
        """Far more flags than chance gives, with room for the threshold's own error."""
        return self.exceeds_chance(times=2)

    @property
    def mostly_flagged(self) -> bool:
        return self.flagged > self.scored / 2

    @cached_property
    def moved(self) -> list[MovedColumn]:
        views: Views | None = self.sample.views
        return moved_columns(self.model, views) if views is not None and self.beyond_chance else []

    def tell(self) -> None:
        """Log the findings."""
        if missed := self.rows - self.scored:
            log.warning(
                f"{counted(missed, self.unit)} could not be scored, for lack of values: {listing(self.unscored_ids)}."
            )
        if self.model.classifies:
            log.info(f"Classified {self.scored:,} {self.unit}s into {len(self.counts)} classes.")
            return
        count = f"{self.flagged:,} of {self.scored:,} {self.unit}s ({self.flagged / max(self.scored, 1):.1%})"
        log.info(f"Flagged {count}; chance gives {self.expected:,.0f}.")
        if self.beyond_chance:
            moved = "; the columns that moved:" if self.moved else "."
            log.warning(f"Far more {self.unit}s are flagged than chance allows{moved}")
            for column in self.moved:
                log.info(f"  {column}")
            if self.mostly_flagged:
                log.info("If this is a new way of running and no fault, fit again on it, or run manyview calibrate.")
        self._tell_events()

    def _tell_events(self) -> None:
        if self._room_for_events < 0:
            log.info("The run is too long to list its events here: ask for them with `events`.")
        if (events := self.events) is None or not (count := len(events["rows"])):
            return
        log.info(f"{counted(count, 'event')}{', the strongest' if count > _EVENTS_TOLD else ''}:")
        for i in sorted(self.strongest_events(_EVENTS_TOLD).tolist()):
            log.info(
                f"  {event_span(events, i)}: {counted(events['rows'][i], self.unit)}, view {events['top_view'][i]}"
            )


def event_span(events: dict[str, Array], index: int) -> str:
    """Where and when. The columns before `start` name the video, file or machine."""
    where = "".join(f"{events[name][index]}, " for name in takewhile("start".__ne__, events))
    start, end = time_text(events["start"][index]), time_text(events["end"][index])
    if start[10:11] == " " and start[:11] == end[:11]:
        end = end[11:]
    return f"{where}{start} to {end}{' s' if 'video' in events else ''}"
