"""What a run of scoring found, gathered a batch at a time."""

from collections import Counter
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.calibration import NEVER
from manyview.core.progress import log
from manyview.core.text import counted, percent, shortened, time_text
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.batches.change import Change
from manyview.errors import listing
from manyview.model.batch_events import BatchTracker
from manyview.model.events import Event
from manyview.model.model import Model
from manyview.model.recordings import RECORDING_IS_ANOMALY, recordings_table
from manyview.model.scores import Scores
from manyview.report.moved import Moved, moved_columns
from manyview.report.row_sample import RowSample

if TYPE_CHECKING:
    from manyview.report.gathered import Gathered

_EVENTS_TOLD = 5
_MOST_EVENTS_UNASKED = 10_000


class Summary:
    """Counts, events and small samples of features.

    `for_report` keeps what the page needs too, in `gathered`.
    Unless it or `for_events` asks for all events, only the strongest are kept.
    In a scan the model was fitted on these very rows, so the flags are not compared with chance.
    """

    def __init__(self, model: Model, for_report: bool = False, for_events: bool = False, is_scan: bool = False):
        self.model, self.for_report, self.is_scan = model, for_report, is_scan
        self.rows = self.scored = self.flagged = self.idle = self._dropped_events = 0
        self.unscored_ids: list[str] = []
        self.tracker, self.unit = model.event_tracker(), model.source.unit
        # A detector's flagged rows by their top view, or a classifier's rows by their prediction.
        self.counts: Counter[str] = Counter()
        # How many recordings are anomalous, under 1, and how many are not.
        self.recordings: Counter[int] = Counter()
        # The flagged sounds in which everything is louder or quieter, by how many dB.
        self.gains: Counter[Any] = Counter()
        # A detector's flagged rows, or any of a classifier's.
        self.sample = RowSample()
        self._events: list[Event] = []
        self._keeps_all_events = for_report or for_events
        self.gathered: Gathered | None = None
        if for_report:
            from manyview.report import gathered  # A run without a page starts sooner.

            self.gathered = gathered.Gathered(model)

    def add(self, batch: Scores) -> None:
        columns, scored = batch.columns, batch.scored
        tallied = scored if self.model.classifies else columns["is_anomaly"] == 1
        verdicts = columns["prediction" if self.model.classifies else "top_view"][tallied]
        self.counts.update(verdicts.tolist())
        if batch.views is not None and (self.for_report or not self.model.classifies):
            labels = batch.samples.labels
            self.sample.add(batch.views, tallied, columns.get("prediction") if labels is None else labels)
        closed = self.tracker.add(batch)[1] if self.tracker else []
        self._add_events(closed)
        if self.model.source.name == "sound":
            self.gains.update(own[0].value for own in batch.findings or () if own and own[0].name == "level")
        if RECORDING_IS_ANOMALY in columns:
            self.recordings.update(recordings_table(columns)["is_anomaly"].tolist())
        if self.gathered:
            runs = closed + self.tracker.open if self.tracker and self.has_runs else []
            self.gathered.add(batch, runs, list(map(self._strength, runs)))
        self.unscored_ids += batch.samples.ids[~scored & ~batch.idle][: 5 - len(self.unscored_ids)].tolist()
        self.rows += len(batch)
        self.idle += int(batch.idle.sum())
        self.scored += int(scored.sum())
        self.flagged += 0 if self.model.classifies else len(verdicts)

    def _add_events(self, closed: list[Event]) -> None:
        self._events += closed
        if len(self._events) > _MOST_EVENTS_UNASKED and not self._keeps_all_events:
            self._dropped_events += len(self._events) - _EVENTS_TOLD
            self._events = sorted(self._events, key=self._strength)[-_EVENTS_TOLD:]

    def _strength(self, events: dict[str, Any]) -> Any:
        """Length counts as well as height, since a long run gives many short events by chance."""
        return (events["peak_score"] - self.model.threshold) * np.sqrt(events["rows"])

    @property
    def has_runs(self) -> bool:
        """Whether events are runs of rows, and not what is wrong with a batch."""
        return self.tracker is not None and not isinstance(self.tracker, BatchTracker)

    @property
    def event_count(self) -> int:
        return len(next(iter(self.events.values()))) + self._dropped_events if self.events else 0

    @cached_property
    def events(self) -> dict[str, Array] | None:
        return self.tracker.table(self._events + self.tracker.open) if self.tracker else None

    @property
    def changes(self) -> list[Change] | None:
        """The `events` of a batch, with their histograms; None where events are runs of rows."""
        return self.tracker.changes if isinstance(self.tracker, BatchTracker) else None

    def strongest_events(self, most: int) -> Array:
        """Indices into `events`."""
        strengths = self._strength(self.events) if self.events and self.has_runs else np.empty(0)
        return np.argsort(-strengths, kind="stable")[:most]

    @property
    def expected(self) -> float:
        """How many rows would be flagged if all were normal."""
        return self.scored * self.model.alarm.rate if self.can_flag else 0.0

    @property
    def can_flag(self) -> bool:
        return self.model.threshold != NEVER

    @property
    def beyond_chance(self) -> bool:
        """Whether normal rows would hardly ever give so many flags, even at twice the false-alarm rate."""
        rate = min(1.0, 2 * self.model.alarm.rate)
        if self.is_scan or self.flagged <= rate * self.scored:
            return False
        return bool(scipy.special.bdtrc(self.flagged - 1, self.scored, rate) < 0.001)

    @property
    def suggests_update(self) -> bool:
        """Whether most rows are flagged, by a model that `update` can teach them."""
        return self.flagged > self.scored / 2 and self.model.kept is not None

    @property
    def is_gain(self) -> bool:
        """Whether a change of volume explains most flags. It moves every band, so those are not listed."""
        return self.gains.total() > self.flagged / 2

    @cached_property
    def moved(self) -> list[Moved]:
        views: Views | None = None if self.is_gain else self.sample.views
        return moved_columns(self.model, views) if views is not None and self.beyond_chance else []

    def tell(self) -> None:
        """Log the findings."""
        if self.idle:
            log.info(f"{counted(self.idle, self.unit)} did not meet the conditions of `only`, and got no score.")
        if missed := self.rows - self.scored - self.idle:
            log.warning(
                f"{counted(missed, self.unit)} could not be scored, for lack of values: {listing(self.unscored_ids)}"
                f"{' and more' if missed > len(self.unscored_ids) else ''}."
            )
        if not self.scored:
            return
        if self.model.classifies:
            classes = f"{len(self.counts):,} class{'es' * (len(self.counts) > 1)}"
            log.info(f"Classified {counted(self.scored, self.unit)} into {classes}.")
            return
        count = f"{self.flagged:,} of {counted(self.scored, self.unit)} ({percent(self.flagged / self.scored)})"
        chance = "" if self.is_scan else f"; if all were normal, chance would flag about {self.expected:,.0f}"
        log.info(f"Flagged {count}{chance}.")
        if self.recordings:
            log.info(f"Flagged {self.recordings[1]:,} of {counted(self.recordings.total(), 'recording')} as a whole.")
        if self.beyond_chance:
            moved = "; the columns that moved:" if self.moved else "."
            log.warning(f"Far more {self.unit}s are flagged than chance allows{moved}")
            for column in self.moved:
                log.info(f"  {column}")
            if self.is_gain:
                gain = self.gains.most_common(1)[0][0]
                change = f"{abs(gain):.1f} dB {'louder' if gain > 0 else 'quieter'}"
                log.info(f"Everything is about {change}. If that is the recorder's gain, fit with `ignore_level`.")
            elif self.suggests_update:
                log.info("If this is a new way of running and no fault, run manyview update MODEL `accept=FILE`.")
        self._tell_events()

    def _tell_events(self) -> None:
        if self.changes is not None:
            if self.changes:
                log.warning(f"The batch as a whole has {counted(len(self.changes), 'event')}:")
            for change in self.changes:
                log.info(f"  {change.reason}.")
            return
        if (events := self.events) is None or not (count := self.event_count):
            return
        log.info(f"{counted(count, 'event')}{', the strongest' if count > _EVENTS_TOLD else ''}:")
        for i in sorted(self.strongest_events(_EVENTS_TOLD).tolist()):
            what = f"{counted(events['rows'][i], self.unit)}, view {events['top_view'][i]}"
            why = f": {shortened(events['reason'][i], 160)}" if "reason" in events and events["reason"][i] else ""
            log.info(f"  {event_span(events, i)}: {what}{why}")


def event_span(events: dict[str, Array], index: int) -> str:
    """Where and when. The columns before `start` name the video, file or machine."""
    where = "".join(f"{events[name][index]}, " for name in takewhile("start".__ne__, events))
    start, end = time_text(events["start"][index]), time_text(events["end"][index])
    if start[10:11] == " " and start[:11] == end[:11]:
        end = end[11:]
    return f"{where}{start} to {end}{' s' if isinstance(events['start'][index], float) else ''}"
