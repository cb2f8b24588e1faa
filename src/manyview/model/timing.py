"""How a log's events compare with its labels: false events per unit of time, and the delay to detection."""

from typing import Any

import numpy as np

from manyview.core.types import Array
from manyview.detect.alarm import Alarm
from manyview.detect.events import EventRule


def event_figures(
    alarm: Alarm, flagged: Array, faulty: Array, scores: Array, sequences: Array, times: Array
) -> dict[str, Any]:
    """Return the figures for rows that are in time order within each of their `sequences`.

    A fault is a run of faulty rows. It is caught when an event is open during it, and its delay is the time until then.
    An event with no faulty row is false. Times are in seconds, and None for a log with no clock.
    """
    order = np.argsort(sequences, kind="stable")
    flagged, faulty, sequences, times = flagged[order], faulty[order], sequences[order], times[order]
    first, opened, last = alarm.rule.find(flagged, scores[order], sequences)
    faulty_so_far = np.r_[0, np.cumsum(faulty)]
    false_events = int(np.count_nonzero(faulty_so_far[last + 1] == faulty_so_far[first]))
    start, _, end = EventRule(gap_rows=0).find(faulty, sequences=sequences)
    noticed = np.maximum(np.r_[opened, len(flagged)][last.searchsorted(start)], start)
    start, noticed = start[noticed <= end], noticed[noticed <= end]
    normal_seconds = np.count_nonzero(~faulty) * (alarm.row_seconds or 0)
    return {
        "false_events": false_events,
        "false_events_per_day": false_events * 86_400 / normal_seconds if normal_seconds else None,
        "faults": len(end),
        "faults_caught": len(start),
        "median_delay_rows": float(np.median(noticed - start)) if len(start) else None,
        "median_delay_seconds": (
            float(np.median(times[noticed] - times[start])) if len(start) and alarm.row_seconds else None
        ),
    }
