"""The one rule for which rows are flagged, and which runs of them are events."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from manyview.core.calibration import NEVER, Calibrator
from manyview.core.stored import stored
from manyview.core.types import Array


@stored("model.alarm", calibrator=(Calibrator, None), gap_rows=(int, None), gap_seconds=(float, None), least_rows=int)
@dataclass(kw_only=True)
class Alarm:
    """A row is flagged where its p-value is at most the detector's `false_alarm_rate`.

    Args:
        calibrator: The scores of normal rows, where those are not the detector's own samples, as with video frames.
        gap_rows: An event goes on through this many unflagged rows.
        gap_seconds: An event goes on through a pause this long.
        least_rows: An event takes this many flagged rows.
    """

    calibrator: Calibrator | None = None
    gap_rows: int | None = None
    gap_seconds: float | None = None
    least_rows: int = 1

    def verdicts(self, detector: Any, scores: Array) -> dict[str, Array]:
        """Return the columns `anomaly_score`, `p_value` and `is_anomaly`."""
        calibrator = self.calibrator or detector.calibrator_
        p_values = calibrator.p_values(scores) if calibrator else np.full(len(scores), np.nan)
        flagged = (p_values <= detector.false_alarm_rate).astype(np.int8)
        return {"anomaly_score": scores, "p_value": p_values, "is_anomaly": flagged}

    def threshold(self, detector: Any) -> float:
        """Return the score above which rows are flagged. It is `NEVER` without enough calibration."""
        calibrator = self.calibrator or detector.calibrator_
        return float(calibrator.threshold(detector.false_alarm_rate)) if calibrator else NEVER

    def ends_event(self, unflagged_rows: int, start: Any, last_end: Any) -> bool:
        """Return whether a row at `start` is too far from an event's last flagged row to be part of it."""
        if self.gap_rows is not None and unflagged_rows > self.gap_rows:
            return True
        return self.gap_seconds is not None and start - last_end > self.gap_seconds + 1e-4
