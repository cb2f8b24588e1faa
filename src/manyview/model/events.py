"""Describe events, as their rows arrive."""

from base64 import b32encode
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, TypeAlias

import numpy as np

from manyview.core.types import Array
from manyview.detect.alarm import Alarm
from manyview.detect.events import Run
from manyview.model.scores import Findings, Scores
from manyview.model.sources.base import Source

# The places, then the keys of `_COLUMNS`, then `reason` and `standing` where the results have them.
Event: TypeAlias = dict[str, Any]

_COLUMNS = {"start": object, "end": object} | dict.fromkeys(["first_row", "last_row", "peak_row", "rows"], int)
_COLUMNS |= {"peak_score": float, "top_view": object}
_NAMING = ("event", "severity")
# A live run adds these keys to an event.
_LIVE_KEYS = ("status", "number")


class EventTracker:
    """Follows the runs of flagged rows that the alarm's rule counts as events. Batches' sizes make no difference.

    An event's `rows` is the span of its flagged rows, `top_view` the view that most of them blame, and `reason` that
    of its peak. `state` holds only numbers and text, and lets another tracker go on where this one stopped.
    """

    def __init__(self, alarm: Alarm, source: Source, state: dict[str, Any] | None = None):
        self.alarm, self.source = alarm, source
        # The number of rows so far, in all and per place; and each place's runs, which may be too short yet.
        self.state: dict[str, Any] = state or {"rows": 0, "steps": {}, "runs": {}}
        self._places: list[str] = []

    @property
    def open(self) -> list[Event]:
        """The events that may still go on, the standing ones among them."""
        return [_event(run) for runs in self.state["runs"].values() for run in runs if run["open"]]

    def add(self, batch: Scores) -> tuple[list[Event], list[Event]]:
        """Take the next batch of results, and return the events that opened in it and those that closed."""
        results, findings = batch.columns, batch.findings
        places, opened, closed = self.source.places(results), list[Event](), list[Event]()
        self._places = places
        results = results | {"is_anomaly": self.source.in_events(results, self.alarm)}
        for key, rows in rows_by_place([results[name] for name in places], len(results["is_anomaly"])).items():
            if key in self.state["runs"] or results["is_anomaly"][rows].any():
                place = {_key(name): str(results[name][rows[0]]) for name in places}
                self._follow(key, place, rows, results, findings if self.alarm.by_cause else None, opened, closed)
            self.state["steps"][key] = self.state["steps"].get(key, 0) + len(rows)
        self.state["rows"] += len(results["is_anomaly"])
        return sorted(opened, key=lambda event: event["last_row"]), closed

    def place_of(self, results: dict[str, Array], row: int) -> dict[str, Any]:
        """Return where and when an event would begin that follows one of the rows which were added last."""
        place = {_key(name): str(results[name][row]) for name in self.source.places(results)}
        start = self.source.spans(results, np.array([row]))[1].tolist()[0]
        return {"place": place, "start": start, "view": str(results["top_view"][row])}

    def open_without_rows(self, where: dict[str, Any], culprit: str, reason: str) -> Event:
        """Open an event at a `place_of` some row. Rows that are flagged for the same culprit go on with it."""
        key, row = "\0".join(where["place"].values()), self.state["rows"]
        run = self.alarm.rule.opened(self.state["runs"].setdefault(key, []), self.state["steps"].get(key, 0), culprit)
        run.update(place=where["place"], start=where["start"], end=where["start"], views={where["view"]: 0}, stood="")
        run.update(first_row=row, last_row=row, peak_row=row, peak_score=float(self.alarm.threshold), reason=reason)
        return _event(run)

    def forget(self, keys: Iterable[str]) -> None:
        """Drop what is known of these places."""
        for key in keys:
            self.state["steps"].pop(key, None)
            self.state["runs"].pop(key, None)

    def finish(self) -> list[Event]:
        """Close the open events, since no more rows will come, and return them."""
        closed, self.state["runs"] = self.open, {}
        return closed

    def table(self, events: Iterable[Event]) -> dict[str, Array]:
        """Return the events as columns."""
        return event_table(events, self._places)

    def _follow(
        self,
        key: str,
        place: dict[str, str],
        rows: Array,
        results: dict[str, Array],
        findings: Findings | None,
        opened: list[Event],
        closed: list[Event],
    ) -> None:
        """Take one place's rows. Only those are looked at where a run can begin, go on or end."""
        rule, runs, before = self.alarm.rule, self.state["runs"].pop(key, []), self.state["steps"].get(key, 0)
        flagged, standing = results["is_anomaly"][rows], results.get("standing")
        matters = flagged | (np.arange(len(rows)) == len(rows) - 1)
        if standing is not None:
            changes = standing[rows[1:]] != standing[rows[:-1]]
            matters |= np.r_[True, changes] | np.r_[changes, True]
        spans = (own.tolist() for own in self.source.spans(results, rows[matters]))
        for at, start, end in zip(np.flatnonzero(matters).tolist(), *spans, strict=True):
            row, step = int(rows[at]), before + at
            lasting = "" if standing is None else standing[row]
            named = {name for run in runs for name in run["culprits"] if f", {name}, " in f", {lasting}, "}
            # After an unflagged row, the next is the first that a run could go on with.
            closed += [_event(run) for run in rule.expire(runs, step + (not flagged[at]), start, named) if run["open"]]
            for run in runs:
                if run["standing"]:
                    run.update(end=end, stood=", ".join(run["standing"]))
            if flagged[at]:
                culprits = [finding.name for finding in findings[row]] if findings else []
                own, new = rule.add(runs, step, float(results["anomaly_score"][row]), culprits)
                for run in own:
                    self._extend(run, place, results, row, start, end)
                    # Where events share a row, each has its own part of the reason.
                    said = [str(one) for one in findings[row] if one.name in run["culprits"]] if findings else []
                    if said and run["peak_row"] == run["last_row"]:
                        run["reason"] = " | ".join(said)
                opened += [_event(new)] if new else []
        if runs:
            self.state["runs"][key] = runs

    def _extend(
        self, run: Run, place: dict[str, str], results: dict[str, Array], row: int, start: Any, end: Any
    ) -> None:
        if "place" not in run:
            run.update(place=place, start=start, first_row=self.state["rows"] + row, views={})
            run.update({"stood": ""} if "standing" in results else {})
        view, score = str(results["top_view"][row]), float(results["anomaly_score"][row])
        run["views"][view] = run["views"].get(view, 0) + 1
        run.update(end=end, last_row=self.state["rows"] + row)
        # Equal rows' scores differ by rounding, which depends on how they were batched.
        if score > run.get("peak_score", -np.inf) + 1e-9:
            run.update(peak_score=score, peak_row=run["last_row"])
            if "reason" in results:
                run["reason"] = str(results["reason"][row])


def rows_by_place(places: list[Array], n: int) -> dict[str, Array]:
    """Return the rows of each place, given the columns that name it."""
    if n == 1 or all((column == column[0]).all() for column in places):
        return {"\0".join(str(column[0]) for column in places): np.arange(n)}
    rows: dict[str, list[int]] = {}
    for row, place in enumerate(zip(*places, strict=True)):
        rows.setdefault("\0".join(map(str, place)), []).append(row)
    return {key: np.array(own) for key, own in rows.items()}


def _key(place: str) -> str:
    """Keep the name of a user's column of groups clear of an event's own keys."""
    return f"input_{place}" if place in (*_COLUMNS, *_NAMING, *_LIVE_KEYS) else place


def _event(run: Run) -> Event:
    known = run | {"rows": run["step"] - run["first_step"] + 1, "top_view": max(run["views"], key=run["views"].get)}
    event = run["place"] | {name: known[name] for name in (*_COLUMNS, "reason") if name in known}
    event |= {"event": _name(run), "severity": "critical" if run["severe"] else "warning"}
    return event | ({"standing": run["stood"]} if "stood" in run else {})


def _name(run: Run) -> str:
    """The same event gets the same name however its rows were read. It starts with a letter, so it is no number."""
    digest = sha256(repr([*run["place"].values(), str(run["start"])]).encode()).digest()
    return "e" + b32encode(digest).decode()[:7].lower()


def event_table(events: Iterable[Event], places: Iterable[str] = ()) -> dict[str, Array]:
    """Return the events as columns, the earliest first. `places` names the first columns of a table with no rows."""
    ordered = sorted(events, key=lambda event: event["first_row"])
    names = ordered[0] if ordered else [*map(_key, places), *_COLUMNS, *_NAMING]
    table = {name: np.array([event[name] for event in ordered], _COLUMNS.get(name, object)) for name in names}
    if ordered and not isinstance(ordered[0]["start"], str):
        table |= {name: np.array(table[name].tolist()) for name in ("start", "end")}
    return table
