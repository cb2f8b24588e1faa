"""The one rule for which rows are flagged, and which runs of them are events."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manyview.core.calibration import NEVER, Calibrator
from manyview.core.stored import stored
from manyview.core.types import Array


@stored(
    "detect.alarm",
    rate=float,
    calibrator=(Calibrator, None),
    gap_rows=(int, None),
    gap_seconds=(float, None),
    least_rows=int,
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
        limit: The threshold that keeps an alarm budget, in place of the false-alarm rate's.
        budget: How many events per normal row the user has asked for.
        false_events: How many events to expect per normal row, if that is known.
        row_seconds: The usual time from one row of a machine to its next, if the rows have a clock.
    """

    rate: float = 0.05
    calibrator: Calibrator | None = None
    gap_rows: int | None = None
    gap_seconds: float | None = None
    least_rows: int = 1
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

    def verdicts(self, scores: Array) -> dict[str, Array]:
        """Return the columns `anomaly_score`, `p_value` and `is_anomaly`."""
        flagged = self.flags(scores).astype(np.int8)
        return {"anomaly_score": scores, "p_value": self.p_values(scores), "is_anomaly": flagged}

    def ends_event(self, unflagged_rows: int, start: Any, last_end: Any) -> bool:
        """Return whether a row at `start` is too far from an event's last flagged row to be part of it."""
        if self.gap_rows is not None and unflagged_rows > self.gap_rows:
            return True
        return self.gap_seconds is not None and start - last_end > self.gap_seconds + 1e-4

    def events(self, flagged: Array, sequences: Array | None = None) -> tuple[Array, Array, Array]:
        """Return each event's first row, the row at which it opens, and its last, among rows that are all at hand.

        The rows are in time order within each of their `sequences`. Only gaps in rows count.
        """
        order = np.arange(len(flagged)) if sequences is None else np.argsort(sequences, kind="stable")
        hits = np.flatnonzero(flagged[order])
        apart = np.diff(hits) > (self.gap_rows or 0) + 1
        if sequences is not None:
            apart |= sequences[order[hits[1:]]] != sequences[order[hits[:-1]]]
        starts, stops = np.flatnonzero(np.r_[True, apart]), np.r_[np.flatnonzero(apart) + 1, len(hits)]
        starts, stops = (edge[stops - starts >= self.least_rows] for edge in (starts, stops))
        return order[hits[starts]], order[hits[starts + self.least_rows - 1]], order[hits[stops - 1]]
