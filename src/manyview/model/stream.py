"""Score rows as they come."""

import sys
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from manyview.columns.fitted import FILE_KINDS
from manyview.core.records import Records, row_numbers
from manyview.core.types import Array
from manyview.detect import METHOD_VERSION
from manyview.errors import InputError, listing
from manyview.model.batch_events import WindowTracker
from manyview.model.clocks import Clock, Clocks
from manyview.model.events import Event
from manyview.model.file.codec import encode
from manyview.model.file.container import checksum
from manyview.model.live_input import TableRows, reader_for
from manyview.model.recent_rows import memory_from, with_batch
from manyview.model.scores import Scores, concatenate_columns
from manyview.model.silence import silence_of

if TYPE_CHECKING:
    from manyview.model.event_rows import EventRows
    from manyview.model.model import Model

LONGEST_GROUP_NAME = 256


class TooManyGroupsError(InputError):
    """A row names a new group, and the stream keeps no more."""


class OtherColumnsError(InputError):
    """A state comes from a model that reads other input."""


class Stream:
    """Keeps what the encoders remember, and the open events, between calls.

    Over all calls, the results and events are those of one file with the same rows in time order. A row that is
    earlier than its group's last is late: it is scored without the earlier calls' rows, and changes no window or event.

    Args:
        model: A fitted model of anything but video.
        state: The `state` of an earlier stream, to go on from. Its model may since have been updated, or fitted anew on
            the same columns: what it remembered is then built again from the last rows.
        max_groups: Beyond this number, the group that has been silent longest is forgotten, unless training knew it
            or it has an open event. If there is no such group, rows of a group that training did not know are refused.
        opens_paths: Whether a cell of images or sounds may name a file. If not, it must hold the file's bytes.

    Attributes:
        opened: The events that opened in the last call.
        closed: The events that closed in the last call.
        event_rows: What keeps the rows of a log's events, if the caller sets it.
        late: A mask of the last call's results that are for late rows.
    """

    def __init__(
        self,
        model: "Model",
        state: dict[str, Any] | None = None,
        *,
        max_groups: int | None = None,
        opens_paths: bool = True,
    ):
        self.model, self.max_groups = model, max_groups
        is_log = model.source.in_time_order or model.encoding.remembers
        self.reader = reader_for(model, needs_group=is_log, opens_paths=opens_paths)
        self._keeps_order = is_log and isinstance(self.reader, TableRows)
        self._keeps_rows = self._keeps_order and set(FILE_KINDS).isdisjoint(self.reader.layout.kinds.values())
        self._about = self._describe_model()
        state = deepcopy(state) or {"rows": 0, "memory": {}, "events": None, "clocks": {}, "model": self._about}
        self._rows, self._memory, self._clocks = state["rows"], state["memory"], Clocks(state["clocks"])
        self._tracker, self._recent = model.event_tracker(state["events"], live=True), state.get("recent", [])
        if state.get("model") != self._about:
            self._take_over_from(state.get("model", {}))
        self._silence = silence_of(model, self._tracker, state.get("silence"))
        self.event_rows: EventRows | None = None
        self.opened: list[Event] = []
        self.closed: list[Event] = []
        self.late: Array = np.zeros(0, bool)

    @property
    def state(self) -> dict[str, Any]:
        """All that the stream remembers, as dicts, lists, numbers, text and arrays. The next call changes it."""
        events = self._tracker and self._tracker.state
        past = {"memory": self._memory, "recent": self._recent, "clocks": self._clocks.state}
        past |= {"silence": self._silence.state} if self._silence else {}
        return {"model": self._about, "rows": self._rows, "events": events, **past}

    @property
    def open_events(self) -> list[Event]:
        return self._tracker.open if self._tracker else []

    @property
    def groups(self) -> int:
        """How many groups have a past that is kept."""
        return len(self._clocks.state)

    def score(self, rows: Any) -> Scores:
        """Return the results for one dict, a list of dicts or a frame, in the order given.

        If any row cannot be read, an InputError names its column, and the stream stays as it was.
        """
        return self.score_records(self.reader.read(rows))

    def score_records(self, records: Records, *, late_events: bool = False) -> Scores:
        """Like `score`, for rows that have been read.

        With `late_events`, the late rows are known to be no repeats, so runs of flags among them are events too.
        """
        records, late, clocks = self._in_scoring_order(records)
        expired = self._groups_to_forget(clocks)
        self.opened, self.closed, self.late = [], [], late
        given = None if _is_rising(records.positions) else np.argsort(records.positions)  # type: ignore[arg-type]
        if records.ids.dtype.kind == "i":
            ids = row_numbers(len(records), self._rows)
            records = replace(records, ids=ids if given is None else ids[np.argsort(given)])
        scores = self._with_late_rows(records, late, late_events) if late.any() else self._in_turn(records)
        if given is not None:
            scores, self.late = scores[given], late[given]
        self._clocks.advance(clocks)
        self._forget(expired if self._keeps_order else self._oldest_beyond_limit())
        self._rows += len(records)
        return scores

    def notice_silence(self, now: float) -> list[Event]:
        """Open and return an event for each machine of a log whose rows are overdue. Call it often, with the time."""
        return self._silence.events(now) if self._silence else []

    def notice_replay(self, name: str) -> list[Event]:
        """Return the event for an input that brought no new row. A log has none: its exports may overlap."""
        if not isinstance(self._tracker, WindowTracker):
            return []
        return [self._tracker.about_input("replay", f"Every row of {name} was scored before")]

    def close(self) -> list[Event]:
        """End the open events, since no more rows will come, and return them."""
        return self._tracker.finish() if self._tracker else []

    def _describe_model(self) -> dict[str, Any]:
        """`identity` says whether a memory fits this model, and the rest whether a state does."""
        if not isinstance(self.reader, TableRows):
            return {"source": self.model.source.name, "names": sorted(self.reader.columns)}
        about = {"source": self.model.source.name, "identity": identity_of(self.model)}
        layout = self.reader.layout
        names = sorted(name for name in layout.names if name != layout.label)
        return about | {"names": names, "kinds": dict(layout.kinds), "order": [layout.group, *layout.time]}

    def _take_over_from(self, earlier: dict[str, Any]) -> None:
        """Keep all but the earlier model's memory. A state of the first format says nothing about its model."""

        def same(fact: str) -> bool:
            return bool(earlier.get(fact) == self._about.get(fact))

        same_features = "kinds" in earlier and earlier["kinds"].keys() == self._about.get("kinds", {}).keys()
        if earlier and not (same("source") and (same("names") or same_features)):
            raise OtherColumnsError(f"The state is another model's, with the columns {listing(earlier['names'], 8)}.")
        if earlier and not same("order"):
            raise OtherColumnsError("The state is another model's, with other columns of groups or times.")
        self._memory, self._recent = {}, self._recent if self._keeps_rows and same("kinds") else []
        if self._recent:
            self._memory = memory_from(self._recent, self.model, self._tracker)
            known = self._clocks.state
            self._memory = {part: {k: own[k] for k in own if k in known} for part, own in self._memory.items()}

    def _in_scoring_order(self, records: Records) -> tuple[Records, Array, dict[str, Clock]]:
        """The reader has sorted the rows, but they keep the order that they came in if that makes none late."""
        if not self._keeps_order:
            return records, np.zeros(len(records), bool), {}
        if not _is_rising(records.positions):
            as_given = records[np.argsort(records.positions)]  # type: ignore[arg-type]
            late, clocks = self._clocks.judge(as_given)
            if not late.any():
                return as_given, late, clocks
        return records, *self._clocks.judge(records)

    def _groups_to_forget(self, clocks: dict[str, Clock]) -> list[str]:
        """Return the groups that must make room for the new ones among these."""
        if self.max_groups is None or not (new := [key for key in clocks if key not in self._clocks.state]):
            return []
        column = self.reader.layout.group
        if len(max(new, key=len)) > LONGEST_GROUP_NAME:
            raise InputError(f"The column {column!r} holds a name of more than {LONGEST_GROUP_NAME} characters.")
        if (excess := self.groups + len(new) - self.max_groups) <= 0:
            return []
        busy = {event.get(f"input_{column}", event.get(column or "")) for event in self.open_events}
        idle = (key for key in self._clocks.state if not (key in clocks or key in busy or key in self._trained_groups))
        expired = list(islice(idle, excess))
        if len(expired) < excess and (unknown := [key for key in new if key not in self._trained_groups]):
            raise TooManyGroupsError(
                f"The column {column!r} holds {unknown[-1]!r}, a group too many: `max_groups` is {self.max_groups:,}."
            )
        return expired

    def _oldest_beyond_limit(self) -> list[str]:
        """A table's groups have no clocks or events, but a check may remember each one's ids."""
        limit = self.max_groups or sys.maxsize
        return [key for own in self._memory.values() for key in islice(own, max(len(own) - limit, 0))]

    @cached_property
    def _trained_groups(self) -> set[str]:
        return set(self.model.kept.records().sequences()) if self.model.kept else set()

    def _forget(self, groups: list[str]) -> None:
        if self._tracker:
            self._tracker.forget(groups)
        for by_group in (self._clocks.state, *self._memory.values(), self._silence.state if self._silence else {}):
            for key in groups:
                by_group.pop(key, None)

    def _with_late_rows(self, records: Records, late: Array, late_events: bool) -> Scores:
        parts = [self.model.score_records(records[late], {})]
        opened, closed = list[Event](), list[Event]()
        if isinstance(self._tracker, WindowTracker):  # A window takes rows as they come.
            opened, closed = self._tracker.add(parts[0])
        elif self._tracker:
            if late_events and (apart := self.model.event_tracker(self._tracker.state | {"steps": {}, "runs": {}})):
                opened, closed = apart.add(parts[0])
                closed += apart.finish()
            self._tracker.state["rows"] += len(parts[0])
        if not late.all():
            parts.append(self._in_turn(records[~late]))
        self.opened, self.closed = opened + self.opened, closed + self.closed
        places = np.argsort(np.argsort(~late, kind="stable"))
        columns = {name: cells[places] for name, cells in concatenate_columns([part.columns for part in parts]).items()}
        findings = [own for part in parts for own in part.findings or ()]
        return Scores(columns, records, findings=[findings[place] for place in places.tolist()] if findings else None)

    def _in_turn(self, records: Records) -> Scores:
        # Encoders get copies of their groups' memories, so that a failure leaves the stream as it was.
        keys = list(records.sequences()) if self._memory else []
        memory = {part: {key: _copied(own[key]) for key in keys if key in own} for part, own in self._memory.items()}
        scores: Scores = self.model.score_records(records, memory)
        for part, own in memory.items():
            if own:
                self._memory.setdefault(part, {}).update(own)
        if self._keeps_rows:
            self._recent = with_batch(self._recent, records)
        if self._tracker:
            self.opened, self.closed = self._tracker.add(scores)
            if self._silence:
                self._silence.note(records, scores.columns)
                if self.event_rows:
                    before = self._tracker.state["rows"] - len(records)
                    self.event_rows.add(self.model, records, before, self._tracker.open, self.closed)
            if not (self._keeps_order or isinstance(self._tracker, WindowTracker)):  # A recording comes whole.
                self.closed += self._tracker.finish()
                self._tracker.state["steps"].clear()
        return scores


def identity_of(model: "Model") -> str:
    """Return a checksum of the model's training rows, columns, encoders and checks, but not of its threshold."""
    arrays: dict[str, Array] = {}
    checks = getattr(getattr(model.estimator, "scorer_", None), "checks", [])

    def described(part: object) -> Any:
        try:
            return encode(part, arrays)
        except InputError:  # A user's own encoder or check need not be one that can be saved.
            return type(part).__name__

    parts = [METHOD_VERSION, model.trained_on, getattr(model.source, "layout_", None), model.encoding, *checks]
    description = list(map(described, parts))
    return checksum(description, arrays)


def _is_rising(positions: Array | None) -> bool:
    return positions is None or len(positions) < 2 or bool((np.diff(positions) > 0).all())


def _copied(tree: Any) -> Any:
    """A quicker `deepcopy`, for what a memory may hold."""
    if isinstance(tree, dict):
        return {key: _copied(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return list(map(_copied, tree))
    return tree.copy() if isinstance(tree, np.ndarray) else tree
