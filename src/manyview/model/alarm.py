"""The one rule for which rows are flagged, and which runs of them are events."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from manyview.core.calibration import NEVER, Calibrator
from manyview.core.stored import Added, stored
from manyview.core.types import Array


@stored(
    "model.alarm",
    calibrator=(Calibrator, None),
    gap_rows=(int, None),
    gap_seconds=(float, None),
    least_rows=int,
    limit=Added((float, None), None),
    budget=Added((float, None), None),
    false_events=Added((float, None), None),
    row_seconds=Added((float, None), None),
)
@dataclass(kw_only=True)
class Alarm:
    """A row is flagged where its p-value is at most the detector's `false_alarm_rate`, or its score is above `limit`.

    Args:
        calibrator: The scores of normal rows, where those are not the detector's own samples, as with video frames.
        gap_rows: An event goes on through this many unflagged rows.
        gap_seconds: An event goes on through a pause this long.
        least_rows: An event takes this many flagged rows.
        limit: The threshold that keeps an alarm budget, in place of the false-alarm rate's.
        budget: How many events per normal row the user has asked for.
        false_events: How many events to expect per normal row, if that is known.
        row_seconds: The usual time from one row of a machine to its next, if the rows have a clock.
    """

    calibrator: Calibrator | None = None
    gap_rows: int | None = None
    gap_seconds: float | None = None
    least_rows: int = 1
    limit: float | None = None
    budget: float | None = None
    false_events: float | None = None
    row_seconds: float | None = None

    def verdicts(self, detector: Any, scores: Array) -> dict[str, Array]:
        """Return the columns `anomaly_score`, `p_value` and `is_anomaly`."""
        calibrator = self.calibrator or detector.calibrator_
        p_values = calibrator.p_values(scores) if calibrator else np.full(len(scores), np.nan)
        flagged = p_values <= detector.false_alarm_rate if self.limit is None else scores > self.limit
        return {"anomaly_score": scores, "p_value": p_values, "is_anomaly": flagged.astype(np.int8)}

    def threshold(self, detector: Any) -> float:
        """Return the score above which rows are flagged. It is `NEVER` without enough calibration."""
        if self.limit is not None:
            return self.limit
        calibrator = self.calibrator or detector.calibrator_
        return float(calibrator.threshold(detector.false_alarm_rate)) if calibrator else NEVER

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
