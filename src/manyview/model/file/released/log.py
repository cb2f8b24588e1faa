"""The model of a sensor log in format 2. None of its code is kept: it is fitted again on the rows that it holds."""

from dataclasses import dataclass, replace

import numpy as np

from manyview.core.calibration import Calibrator
from manyview.core.stored import State
from manyview.detect.alarm import Alarm
from manyview.detect.detector import PlainDetector
from manyview.extract.readings import LogReadings

# The held-out training scores had a known mean. Scores whose mean is this many deviations off came from `calibrate`.
_CALIBRATED = 0.01


@dataclass
class ReleasedLogDetector:
    """What is left of the detector until then. `usual` and `spread` describe its held-out training scores."""

    alarm_: Alarm
    usual: float
    spread: float
    has_faults: bool
    is_outdated = True

    @classmethod
    def of(cls, state: State) -> "ReleasedLogDetector":
        return cls(state["alarm_"], state["usual_"], state["spread_"], state["known_faults_"] is not None)

    def unfitted(self) -> PlainDetector:
        # A budget wrote the rate that it came to over the user's.
        return PlainDetector(random_state=0) if self.alarm_.budget else PlainDetector(self.alarm_.rate, random_state=0)

    def calibration_carried_to(self, alarm: Alarm) -> Alarm:
        """Return a new fit's alarm, with its normal scores moved and stretched as `calibrate` did the old ones.

        The file has the scores of the calibration rows, but not the rows. Known faults put them on another scale.
        """
        assert self.alarm_.calibrator and alarm.calibrator
        old, new = (self.alarm_.calibrator.scores - self.usual) / self.spread, alarm.calibrator.scores
        if self.has_faults or abs(old.mean()) < _CALIBRATED:
            return alarm
        calibrator = Calibrator(new.mean() + new.std() * old.mean() + (new - new.mean()) * old.std())
        limit = alarm.limit and float(np.interp(alarm.limit, new, calibrator.scores) + max(alarm.limit - new[-1], 0))
        return replace(alarm, calibrator=calibrator, limit=limit)


def readings_of(state: State) -> LogReadings:
    """Return an encoder of the same columns, to stand in for the old one."""
    return LogReadings(state["views"], [])
