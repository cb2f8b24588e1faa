"""Score rows as they come."""

from dataclasses import replace
from typing import Any

from manyview.core.records import concatenate
from manyview.errors import InputError
from manyview.io.tables.frame import is_in_memory
from manyview.model.events import Event
from manyview.model.scores import Scores


class Stream:
    """Keeps what the encoders remember, and the open events, between calls.

    Over all calls, the results and events are those of one file with the same rows.

    Args:
        model: A fitted model of tables.
        state: The `state` of an earlier stream of this model, to go on from.

    Attributes:
        opened: The events that opened in the last call.
        closed: The events that closed in the last call.
    """

    def __init__(self, model: Any, state: dict[str, Any] | None = None):
        self.model = model
        state = state or {"rows": 0, "memory": {}, "events": None}
        self._rows, self._memory = state["rows"], state["memory"]
        self._tracker = model.event_tracker(state["events"])
        self.opened: list[Event] = []
        self.closed: list[Event] = []

    @property
    def state(self) -> dict[str, Any]:
        """All that the stream remembers, as dicts, lists, numbers, text and arrays."""
        return {"rows": self._rows, "memory": self._memory, "events": self._tracker and self._tracker.state}

    def score(self, rows: Any) -> Scores:
        """Return the results for one dict, a list of dicts or a frame. A row that cannot be read changes no state."""
        if not is_in_memory(rows):
            raise InputError("A stream takes one dict, a list of dicts or a frame.")
        records = concatenate(list(self.model.read(rows)))
        if records.ids.dtype.kind == "i":
            records = replace(records, ids=records.ids + self._rows)
        scores: Scores = self.model.score_records(records, self._memory)
        self._rows += len(records)
        if self._tracker:
            self.opened, self.closed = self._tracker.add(scores.columns)
        return scores

    def close(self) -> list[Event]:
        """End the open events, since no more rows will come, and return them."""
        return self._tracker.finish() if self._tracker else []
