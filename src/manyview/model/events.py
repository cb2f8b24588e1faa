"""Group flagged rows into events, as the rows arrive."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from manyview.core.types import Array
from manyview.detect.alarm import Alarm
from manyview.model.sources.base import Source

# The places, then the keys of `_COLUMNS`, then `reason` where the results have one.
Event: TypeAlias = dict[str, Any]

_COLUMNS = {"start": object, "end": object} | dict.fromkeys(["first_row", "last_row", "peak_row", "rows"], int)
_COLUMNS |= {"peak_score": float, "top_view": object}
# A live run adds these keys to an event.
_LIVE_KEYS = ("status", "number")


class EventTracker:
    """Finds the runs of flagged rows that the alarm rule counts as events. Batches' sizes make no difference.

    An event's `rows` is its whole span, `top_view` the view that most of its flagged rows blame, and `reason` that of
    its peak. `state` holds only numbers and text, and lets another tracker go on where this one stopped.
    """

    def __init__(self, alarm: Alarm, source: Source, state: dict[str, Any] | None = None):
        self.alarm, self.source = alarm, source
        # The number of rows so far, in all and per place; and each place's run, which may be too short yet.
        self.state: dict[str, Any] = state or {"rows": 0, "steps": {}, "runs": {}}

    @property
    def open(self) -> list[Event]:
        """The events that may still go on."""
        return [_event(run) for run in self.state["runs"].values() if self._counts(run)]

    def add(self, results: dict[str, Array]) -> tuple[list[Event], list[Event]]:
        """Take the next batch of results, and return the events that opened in it and those that closed."""
        flagged, places = self.source.in_events(results, self.alarm), self.source.places(results)
        keys, steps, last_rows = self._steps([results[name] for name in places], len(flagged))
        if not flagged.any() and self.state["runs"].keys().isdisjoint(keys):
            self.state["rows"] += len(flagged)
            return [], []
        rows = np.union1d(np.flatnonzero(flagged), last_rows)
        starts, ends = self.source.spans(results, rows)
        runs, opened, closed = self.state["runs"], [], []
        for row, start, end in zip(rows.tolist(), starts.tolist(), ends.tolist(), strict=True):
            key, step, is_flagged = keys[row], int(steps[row]), bool(flagged[row])
            if (run := runs.get(key)) and self.alarm.ends_event(step - run["step"] - is_flagged, start, run["end"]):
                closed.append(runs.pop(key))
            if is_flagged:
                if key not in runs:
                    runs[key] = self._new_run(
                        {_key(name): str(results[name][row]) for name in places}, start, row, step
                    )
                self._extend(runs[key], results, row, step, end)
                if sum(runs[key]["views"].values()) == self.alarm.least_rows:
                    opened.append(_event(runs[key]))
        self.state["rows"] += len(flagged)
        return opened, [_event(run) for run in closed if self._counts(run)]

    def finish(self) -> list[Event]:
        """Close the open events, since no more rows will come, and return them."""
        closed, self.state["runs"] = self.open, {}
        return closed

    def _counts(self, run: dict[str, Any]) -> bool:
        return bool(sum(run["views"].values()) >= self.alarm.least_rows)

    def _steps(self, places: list[Array], n: int) -> tuple[list[str], Any, list[int]]:
        """Return each row's place, its position among that place's rows, and each place's last row."""
        seen = self.state["steps"]
        if n == 1 or all((column == column[0]).all() for column in places):
            key = "\0".join(str(column[0]) for column in places)
            seen[key] = seen.get(key, 0) + n
            return [key] * n, np.arange(seen[key] - n, seen[key]), [n - 1]
        keys, steps, last = ["\0".join(map(str, place)) for place in zip(*places, strict=True)], [], {}
        for row, key in enumerate(keys):
            steps.append(seen.get(key, 0))
            seen[key], last[key] = steps[-1] + 1, row
        return keys, steps, list(last.values())

    def _new_run(self, place: dict[str, str], start: Any, row: int, step: int) -> dict[str, Any]:
        return {"place": place, "start": start, "first_row": self.state["rows"] + row, "first_step": step, "views": {}}

    def _extend(self, run: dict[str, Any], results: dict[str, Array], row: int, step: int, end: Any) -> None:
        view, score = str(results["top_view"][row]), float(results["anomaly_score"][row])
        run["views"][view] = run["views"].get(view, 0) + 1
        run.update(step=step, end=end, last_row=self.state["rows"] + row)
        if score > run.get("peak_score", -np.inf):
            run.update(peak_score=score, peak_row=run["last_row"])
            if "reason" in results:
                run["reason"] = str(results["reason"][row])


def _key(place: str) -> str:
    """Keep the name of a user's column of groups clear of an event's own keys."""
    return f"input_{place}" if place in _COLUMNS or place in _LIVE_KEYS else place


def _event(run: dict[str, Any]) -> Event:
    known = run | {"rows": run["step"] - run["first_step"] + 1, "top_view": max(run["views"], key=run["views"].get)}
    return run["place"] | {name: known[name] for name in (*_COLUMNS, "reason") if name in known}


def event_table(events: Iterable[Event], places: Iterable[str] = ()) -> dict[str, Array]:
    """Return the events as columns, the earliest first. `places` names the first columns of a table with no rows."""
    ordered = sorted(events, key=lambda event: event["first_row"])
    names = ordered[0] if ordered else [*map(_key, places), *_COLUMNS]
    table = {name: np.array([event[name] for event in ordered], _COLUMNS.get(name, object)) for name in names}
    if ordered and not isinstance(ordered[0]["start"], str):
        table |= {name: np.array(table[name].tolist()) for name in ("start", "end")}
    return table
