"""The one rule for which rows are flagged, and which runs of them are events."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manyview.core.calibration import NEVER, Calibrator
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.events import EventRule
from manyview.extract.base import Memory

# In units of the normal scores' spread: how far above the threshold a score is severe, or above an event's first
# scores another event; how far one event raises a budget's threshold; and how far it rises for e times fewer events.
_SEVERE, _STEP_UP, _TAIL = 5.0, 1.0, 0.3
# In events: how far a threshold may sink below the fitted one, and what a severe event and its time count for.
_DEEPEST, _SEVERE_COST, _SEVERE_TIME_COST = 1.5, 0.6, 0.25
# A budget allows this share of the time in alarm. Flags that come close together are one event.
_MOST_FLAGGED, _BUDGET_GAP_ROWS, _TABLE_GAP_ROWS = 0.08, 48, 16
# Its threshold is high, so two rows above it are enough. A few unflagged rows are no pause yet.
_BUDGET_LEAST_ROWS, _PAUSE_ROWS = 2, 3
# Single rows may use this share of a budget.
_SPIKE_SHARE = 0.25
# Fewer events than this say too little of their own rate.
_FEWEST_EVENTS = 4


@stored(
    "detect.alarm",
    rate=float,
    calibrator=(Calibrator, None),
    gap_rows=(int, None),
    gap_seconds=(float, None),
    least_rows=int,
    by_cause=bool,
    usual_spike=float,
    limit=(float, None),
    budget=(float, None),
    false_events=(float, None),
    row_seconds=(float, None),
)
@dataclass(kw_only=True)
class Alarm:
    """A row is flagged where its p-value is at most `rate`, or its score is above `limit`.

    Args:
        rate: The share of normal rows to flag.
        calibrator: The scores of held-out normal rows. Without them nothing is flagged.
        gap_rows: An event goes on through this many unflagged rows.
        gap_seconds: An event goes on through a pause this long.
        least_rows: An event takes this many flagged rows.
        by_cause: Whether the rows are a log's, where a severe row, a new culprit or a much higher score opens an event.
        usual_spike: With a budget, one row opens an event only above this score, which normal spikes seldom reach.
        limit: The threshold at which an alarm budget starts, in place of the false-alarm rate's.
        budget: How many events per normal row the user has asked for.
        false_events: How many events to expect per normal row, if that is known.
        row_seconds: The usual time from one row of a machine to its next, if the rows have a clock.
    """

    rate: float = 0.05
    calibrator: Calibrator | None = None
    gap_rows: int | None = None
    gap_seconds: float | None = None
    least_rows: int = 1
    by_cause: bool = False
    usual_spike: float = 0.0
    limit: float | None = None
    budget: float | None = None
    false_events: float | None = None
    row_seconds: float | None = None

    @property
    def threshold(self) -> float:
        """The score above which rows are flagged. It is `NEVER` without enough calibration."""
        if self.limit is not None:
            return self.limit
        return float(self.calibrator.threshold(self.rate)) if self.calibrator else NEVER

    def at_rate(self, rate: float) -> "Alarm":
        """Return the alarm that flags this share of normal rows, in place of its rate or budget."""
        return replace(self, rate=rate, limit=None, budget=None, false_events=None)

    def p_values(self, scores: Array) -> Array:
        return self.calibrator.p_values(scores) if self.calibrator else np.full(len(scores), np.nan)

    def flags(self, scores: Array) -> Array:
        return self.p_values(scores) <= self.rate if self.limit is None else scores > self.limit

    def verdicts(self, scores: Array, flagged: Array | None = None) -> dict[str, Array]:
        """Return the columns `anomaly_score`, `p_value` and `is_anomaly`."""
        flagged = self.flags(scores) if flagged is None else flagged
        return {"anomaly_score": scores, "p_value": self.p_values(scores), "is_anomaly": flagged.astype(np.int8)}

    @property
    def rule(self) -> EventRule:
        """What makes flagged rows an event."""
        if not self.by_cause:
            return EventRule(self.gap_rows, self.gap_seconds, self.least_rows)
        severe = max(self.threshold + _SEVERE * self._unit, self.usual_spike)
        return EventRule(self.gap_rows, self.gap_seconds, self.least_rows, severe, _SEVERE * self._unit)

    def settled(self, scores: Array, sequences: Array | None = None) -> "Alarm":
        """Return the alarm that keeps its budget, if it has one, with the `false_events` that normal rows give.

        `scores` are of normal rows, in time order. With a budget, the alarm gets the false-alarm rate that results.
        """
        codes = None if sequences is None else np.unique(sequences.astype(str), return_inverse=True)[1]
        if not self.budget:
            events = self.rule.find(scores > self.threshold, scores, codes)[0]
            return replace(self, false_events=len(events) / len(scores))
        gap, least = (_BUDGET_GAP_ROWS, _BUDGET_LEAST_ROWS) if self.by_cause else (_TABLE_GAP_ROWS, self.least_rows)
        alarm = replace(self, gap_rows=max(self.gap_rows or 0, gap), least_rows=least, false_events=self.budget)
        alarm.usual_spike = float(np.quantile(scores, 1 - _SPIKE_SHARE * self.budget)) + self._unit
        wanted, levels = self.budget * len(scores), np.quantile(scores, 1 - np.geomspace(1e-5, _MOST_FLAGGED, 40))
        for limit in np.unique(levels)[::-1].tolist():
            count = len(replace(alarm, limit=limit).rule.find(scores > limit, scores, codes)[0])
            if count >= max(wanted, _FEWEST_EVENTS):
                break
        # Too few events to count are extrapolated: their number falls as fast as that of the flagged rows.
        limit += _TAIL * self._unit * float(np.log(max(count / wanted, 1)))
        return replace(alarm, limit=limit, rate=min(float(self.p_values(np.array([limit]))[0]), 0.5))

    def settled_on_draws(self) -> "Alarm":
        """As `settled`, for independent rows: a long normal run can be drawn from their held-out scores."""
        assert self.budget and self.calibrator
        rows = int(np.clip(15 * _FEWEST_EVENTS / self.budget, 1000, 1_000_000))
        return self.settled(np.random.default_rng(0).choice(self.calibrator.scores, rows))

    def recalibrated(self, scores: Array) -> "Alarm":
        """Return the alarm for the same normal rows with other scores, at the same rate."""
        calibrator = Calibrator(scores)
        return replace(self, calibrator=calibrator, limit=self.limit and calibrator.threshold(self.rate))

    def flags_in_turn(self, scores: Array, sequences: Callable[[], dict[str, Array]], memory: Memory) -> Array:
        """As `flags`, for the next rows of some sequences. With a budget, each one's threshold follows its events."""
        if not (self.budget and self.by_cause):
            return self.flags(scores)
        flagged, kept = np.zeros(len(scores), bool), memory.setdefault("alarm", {})
        for key, rows in sequences().items():
            state = kept.setdefault(key, {"rows": 0, "raised": 0.0, "own": 0.0, "at": 0, "runs": []})
            flagged[rows] = self._within_budget(scores[rows], state)
        return flagged

    def _within_budget(self, scores: Array, state: dict[str, Any]) -> Array:
        """Events and time in alarm raise the threshold, and it sinks by one event's worth in the time for one event.

        A severe fault costs little, since no threshold that is of any use would have hidden it.
        """
        assert self.budget and self.limit is not None
        rule, step_up, flagged = self.rule, _STEP_UP * self._unit, np.zeros(len(scores), bool)
        for row in np.flatnonzero(scores > self.limit - _DEEPEST * step_up).tolist():
            step, score = state["rows"] + row, float(scores[row])
            raised = max(state["raised"] - self.budget * (step - state["at"]), -_DEEPEST)
            # An event does not hide its own rows: what it cost counts once they have paused.
            own = state["own"] * (step - state["at"] <= _PAUSE_ROWS)
            if score > (threshold := self.limit + max(raised - own, -_DEEPEST) * step_up):
                rule.expire(state["runs"], step)
                weight = _SEVERE_COST if score > threshold + rule.much_higher else 1
                opening = weight * (rule.add(state["runs"], step, score)[1] is not None)
                time = weight * self.budget / _MOST_FLAGGED * (_SEVERE_TIME_COST if score > rule.severe else 1)
                flagged[row] = True
                state.update(raised=raised + opening + time, at=step, own=own + opening)
        state["rows"] += len(scores)
        return flagged

    @property
    def _unit(self) -> float:
        """How far the highest twentieth of normal scores is above their middle."""
        scores = self.calibrator.scores if self.calibrator else np.zeros(1)
        return max(float(scores[len(scores) * 19 // 20] - scores[len(scores) // 2]), 0.1)
