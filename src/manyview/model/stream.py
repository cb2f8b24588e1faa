"""Score rows as they come."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from manyview.core.records import Records, row_numbers
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.model.clocks import Clock, Clocks
from manyview.model.events import Event
from manyview.model.live_input import TableRows, reader_for
from manyview.model.scores import Scores, concatenate_columns

LONGEST_GROUP_NAME = 256


class TooManyGroupsError(InputError):
    """A row names a new group, and the stream keeps no more."""


class Stream:
    """Keeps what the encoders remember, and the open events, between calls.

    Over all calls, the results and events are those of one file with the same rows in time order. A row that is
    earlier than its group's last is late: it is scored without the earlier calls' rows, and changes no window or event.

    Args:
        model: A fitted model of anything but video.
        state: The `state` of an earlier stream of this model, to go on from.
        max_groups: Rows that would bring the number of groups above this are refused.
        opens_paths: Whether a cell of images or sounds may name a file. If not, it must hold the file's bytes.

    Attributes:
        opened: The events that opened in the last call.
        closed: The events that closed in the last call.
        late: A mask of the last call's results that are for late rows.
        skipped: How many rows have been left out after `expect_replay`.
    """

    def __init__(
        self,
        model: Any,
        state: dict[str, Any] | None = None,
        *,
        max_groups: int | None = None,
        opens_paths: bool = True,
    ):
        self.model, self.max_groups = model, max_groups
        state = deepcopy(state) or {"rows": 0, "memory": {}, "events": None, "clocks": {}}
        self._rows, self._memory, self._clocks = state["rows"], state["memory"], Clocks(state["clocks"])
        self._tracker = model.event_tracker(state["events"])
        is_log = model.source.in_time_order or model.encoding.remembers
        self.reader = reader_for(model, needs_group=is_log, opens_paths=opens_paths)
        self._keeps_order = is_log and isinstance(self.reader, TableRows)
        self.opened: list[Event] = []
        self.closed: list[Event] = []
        self.late: Array = np.zeros(0, bool)
        self.skipped = 0

    @property
    def state(self) -> dict[str, Any]:
        """All that the stream remembers, as dicts, lists, numbers, text and arrays. The next call changes it."""
        events = self._tracker and self._tracker.state
        return {"rows": self._rows, "memory": self._memory, "events": events, "clocks": self._clocks.state}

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
        scores = self.score_records(self.reader.read(rows))
        if scores is None:
            raise InputError("All these rows were scored before.")
        return scores

    def expect_replay(self, expected: bool = True) -> None:
        """Leave out the next rows of each group, up to the last that has been scored."""
        self._clocks.expect_replay(expected)

    def score_records(self, records: Records) -> Scores | None:
        """Like `score`, for rows that have been read. Returns None if all were left out as a replay."""
        records, late, replayed, clocks = self._in_scoring_order(records)
        self._check_groups(clocks)
        if skipped := np.count_nonzero(replayed):
            records, late = records[~replayed], late[~replayed]
        scores, self.opened, self.closed, self.late = None, [], [], late
        if len(records):
            given = None if _is_rising(records.positions) else np.argsort(records.positions)  # type: ignore[arg-type]
            if records.ids.dtype.kind == "i":
                ids = row_numbers(len(records), self._rows)
                records = replace(records, ids=ids if given is None else ids[np.argsort(given)])
            scores = self._scored(records, late)
            if given is not None:
                scores, self.late = scores[given], late[given]
        self._clocks.advance(clocks)
        self._rows += len(records)
        self.skipped += int(skipped)
        return scores

    def close(self) -> list[Event]:
        """End the open events, since no more rows will come, and return them."""
        return self._tracker.finish() if self._tracker else []

    def _in_scoring_order(self, records: Records) -> tuple[Records, Array, Array, dict[str, Clock]]:
        """The reader has sorted the rows, but they keep the order that they came in if that makes none late."""
        if not self._keeps_order:
            return records, *np.zeros((2, len(records)), bool), {}  # type: ignore[return-value]
        if not _is_rising(records.positions):
            as_given = records[np.argsort(records.positions)]  # type: ignore[arg-type]
            late, replayed, clocks = self._clocks.judge(as_given)
            if (late == replayed).all() and late.sum() <= self._clocks.judge(records)[0].sum():
                return as_given, late, replayed, clocks
        return records, *self._clocks.judge(records)

    def _check_groups(self, clocks: dict[str, Clock]) -> None:
        if self.max_groups is None or not (new := [key for key in clocks if key not in self._clocks.state]):
            return
        column = self.model.source.layout_.group
        if len(max(new, key=len)) > LONGEST_GROUP_NAME:
            raise InputError(f"The column {column!r} holds a name of more than {LONGEST_GROUP_NAME} characters.")
        if self.groups + len(new) > self.max_groups:
            raise TooManyGroupsError(
                f"The column {column!r} holds {new[-1]!r}, a group too many: `max_groups` is {self.max_groups:,}."
            )

    def _scored(self, records: Records, late: Array) -> Scores:
        if not late.any():
            return self._in_turn(records)
        alone: Scores = self.model.score_records(records[late], {})
        if self._tracker:
            self._tracker.state["rows"] += len(alone)
        if late.all():
            return alone
        columns = concatenate_columns([alone.columns, self._in_turn(records[~late]).columns])
        places = np.argsort(np.argsort(~late, kind="stable"))
        return Scores({name: values[places] for name, values in columns.items()}, records)

    def _in_turn(self, records: Records) -> Scores:
        # Encoders get copies of their groups' memories, so that a failure leaves the stream as it was.
        keys = list(records.sequences()) if self._memory else []
        memory = {part: {key: _copied(own[key]) for key in keys if key in own} for part, own in self._memory.items()}
        scores: Scores = self.model.score_records(records, memory)
        for part, own in memory.items():
            if own:
                self._memory.setdefault(part, {}).update(own)
        if self._tracker:
            self.opened, self.closed = self._tracker.add(scores.columns)
            if not self._keeps_order:  # A recording comes whole.
                self.closed += self._tracker.finish()
                self._tracker.state["steps"].clear()
        return scores


def _is_rising(positions: Array | None) -> bool:
    return positions is None or len(positions) < 2 or bool((np.diff(positions) > 0).all())


def _copied(tree: Any) -> Any:
    """A quicker `deepcopy`, for what a memory may hold."""
    if isinstance(tree, dict):
        return {key: _copied(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return list(map(_copied, tree))
    return tree.copy() if isinstance(tree, np.ndarray) else tree
