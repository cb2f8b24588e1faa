"""Events as a live run reports them: once when they open, and again when they close."""

from collections.abc import Sequence

import numpy as np

from manyview.core.text import counted, time_text
from manyview.core.types import Array
from manyview.model.events import Event


def event_changes(opened: Sequence[Event], closed: Sequence[Event]) -> list[Event]:
    """Return the events in the order in which they changed, each with a `status` of "open" or "closed"."""
    changes = [{"status": "open"} | event for event in opened] + [{"status": "closed"} | event for event in closed]
    return sorted(changes, key=lambda event: event["last_row"])


def change_columns(changes: Sequence[Event]) -> dict[str, Array]:
    return {name: np.array([change[name] for change in changes]) for name in changes[0]}


def change_text(change: Event) -> str:
    if "start" not in change:  # It is about the latest rows together, and not about a run of them.
        return f"{'An event opened' if change['status'] == 'open' else 'This event has closed'}: {change['reason']}."
    names = list(change)
    places = "".join(f" for {name} {change[name]!r}" for name in names[1 : names.index("start")])
    why = change.get("reason") or f"view {change['top_view']}"
    if change["status"] == "open":
        return f"An event opened at {time_text(change['start'])}{places}: {why}."
    span = f"{time_text(change['start'])} to {time_text(change['end'])}"
    return f"The event from {span}{places} closed after {counted(change['rows'], 'row')}."
