"""Notice, in a live run, that a machine has stopped sending rows."""

from typing import TYPE_CHECKING, Any

from manyview.core.durations import duration_text
from manyview.core.records import Records
from manyview.core.types import Array
from manyview.detect.logs.check import LogCheck
from manyview.detect.logs.columns import DAY
from manyview.model.events import Event, EventTracker

if TYPE_CHECKING:
    from manyview.model.model import Model


class Silence:
    """Rows are late by the clock of the caller, whatever their own stamps say.

    A machine may be silent for as long as training allows between its rows. One that sends its rows in bundles, as a
    daily export does, may also take twice the time that its last bundle covered.

    `state` has, for each group: when it was last heard, what its last bundle covered, and where an event would begin.
    """

    def __init__(self, check: LogCheck, tracker: EventTracker, state: dict[str, Any] | None = None):
        self._check, self._tracker = check, tracker
        self.state: dict[str, dict[str, Any]] = state or {}

    def note(self, records: Records, results: dict[str, Array]) -> None:
        """Take the rows that were just scored. They count as heard at the next call of `events`."""
        if records.times is None:
            return
        for group, rows in records.sequences().items():
            known = self.state.get(group)
            first = known["first"] if known and known["heard"] is None else float(records.times[rows[0]])
            times = {"heard": None, "first": first, "last": float(records.times[rows[-1]])}
            self.state[group] = times | {"where": self._tracker.place_of(results, int(rows[-1]))}

    def events(self, now: float) -> list[Event]:
        """Open and return an event for each machine that has now been silent for too long."""
        opened = []
        for group, known in list(self.state.items()):
            if known["heard"] is None:
                known["heard"] = now
            silent = now - known["heard"]
            if silent > max(self._check.longest_pause(group), 2 * min(known["last"] - known["first"], DAY)):
                reason = f"no row has come for {duration_text(silent)}"
                opened.append(self._tracker.open_without_rows(known["where"], self._check.settings.time, reason))
                del self.state[group]
        return opened


def silence_of(model: "Model", tracker: object, state: dict[str, Any] | None) -> Silence | None:
    """Return what watches for silence; None unless the model is a log's."""
    if isinstance(tracker, EventTracker) and model.alarm.by_cause:
        return Silence(model.estimator.scorer_.checks[0], tracker, state)
    return None
