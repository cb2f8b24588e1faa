"""What the service tells Prometheus."""

from collections import deque
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from manyview.notify import Notifier

RECENT_ROWS = 1000
_LATENCIES = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


def _unsent(notifier: Notifier | None) -> int:
    return notifier.unsent if notifier else 0


class Metrics:
    """No metric is labelled by group, so their number stays fixed and they name nothing from the data."""

    def __init__(self, service: Any):
        self.registry = CollectorRegistry()
        self._recent: deque[bool] = deque(maxlen=RECENT_ROWS)
        where: dict[str, Any] = {"namespace": "manyview", "registry": self.registry}
        self.rows = Counter("rows", "Rows scored.", **where)
        self.alarms = Counter("alarms", "Rows flagged.", **where)
        self.late_rows = Counter("late_rows", "Rows that came after a later one of their group.", **where)
        self.events = Counter("events", "Events opened.", **where)
        self.refusals = Counter("refusals", "Requests refused, by HTTP status.", ["status"], **where)
        self.reloads = Counter("model_reloads", "Changes of the model file, loaded or ignored.", ["outcome"], **where)
        self.latency = Histogram("latency_seconds", "Time to answer POST /score.", buckets=_LATENCIES, **where)
        gauges = {
            "recent_flag_rate": (f"The share of the last {RECENT_ROWS} rows that were flagged.", self._recent_rate),
            "promised_flag_rate": ("The share of normal rows that the model is set to flag.", service.promised_rate),
            "open_events": ("Events that are open.", lambda: len(service.stream.open_events)),
            "groups": ("Groups whose past is kept.", lambda: service.stream.groups),
            "unsent_notifications": ("Changes of events that wait to be posted.", lambda: _unsent(service.notifier)),
        }
        for name, (meaning, value) in gauges.items():
            Gauge(name, meaning, **where).set_function(value)
        ProcessCollector(registry=self.registry)

    def count(self, results: list[dict[str, Any]]) -> None:
        flags = [row["is_anomaly"] == 1 for row in results if row.get("is_anomaly") is not None]
        self._recent.extend(flags)
        self.rows.inc(len(results))
        if alarms := sum(flags):
            self.alarms.inc(alarms)

    def _recent_rate(self) -> float:
        return sum(self._recent) / len(self._recent) if self._recent else float("nan")
