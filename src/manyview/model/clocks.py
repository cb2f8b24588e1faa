"""Tell which rows of a stream are late, by the last time that each group has reached."""

import zlib
from math import inf
from typing import Any

import numpy as np

from manyview.columns.times import epoch_unit, is_clock_change
from manyview.core.records import Records
from manyview.core.types import Array

LATE_CALLS_TO_RESET = 10
# A step in time of this many usual ones, which a later row takes back, was a wrong timestamp.
_LEAP = 100
_MOST_AT_ONE_TIME = 10_000

# `last` is a group's latest time, and `rows` the checksums of its rows at that time. `step` is its last advance, and
# `leap` the times between which it last leapt. `first` holds its first row's time and checksum. `late_calls` counts the
# calls in a row that had only late rows, moving forward, and `late_time` is where they have reached.
Clock = dict[str, Any]


class Clocks:
    """A row is late if its time is before its group's last. `state` holds a clock per group, of numbers and text.

    A row at the last time is new, as it is in a file, unless it equals one that was scored and follows late rows in
    the same call, as when a batch is sent again.
    """

    def __init__(self, state: dict[str, Clock] | None = None):
        self.state = state or {}

    def judge(self, records: Records) -> tuple[Array, dict[str, Clock]]:
        """Return a mask of the late rows, and the clocks to `advance` to."""
        late, clocks = np.zeros(len(records), bool), {}
        for key, rows in records.sequences().items():
            clock = clocks[key] = dict(self.state.get(key) or _new_clock(records, rows[0]))
            if records.times is not None and (behind := _run(clock, records, rows)):
                late[behind] = True
        return late, clocks

    def advance(self, clocks: dict[str, Clock]) -> None:
        for key, clock in clocks.items():
            self.state.pop(key, None)  # The group that was heard last comes last.
            self.state[key] = clock


def _run(clock: Clock, records: Records, rows: Array) -> list[int]:
    """Move the clock through one group's rows, and return the late ones."""
    assert records.times is not None
    times = records.times[rows].tolist()
    late, at_last, may_repeat = list[int](), list[int](), list[int]()
    for row, time in zip(rows.tolist(), times, strict=True):
        if time == 0 and epoch_unit(clock["last"]):  # The cell was empty.
            time = records.times[row] = clock["last"]
        if time == clock["last"]:
            if may_repeat and (checksum := row_checksum(records, row)) in may_repeat:
                may_repeat.remove(checksum)
                late.append(row)
            else:
                at_last.append(row)
        elif time > clock["last"] or (not late and _was_set_back(clock, time, records, row)):
            _move(clock, time)
            at_last, may_repeat = [row], []
        else:
            may_repeat = may_repeat if late else list(clock["rows"])
            late.append(row)
    clock["rows"] = (clock["rows"] + [row_checksum(records, row) for row in at_last])[-_MOST_AT_ONE_TIME:]
    if len(late) == len(rows):
        clock.update(late_calls=clock["late_calls"] + 1 if times[0] > clock["late_time"] else 1, late_time=times[-1])
    return late


def _move(clock: Clock, time: float) -> None:
    step = time - clock["last"]
    if step < 0:
        clock["leap"] = []
    elif _LEAP * clock["step"] < step:
        clock.update(leap=[clock["last"], time], step=step)
    else:
        clock["step"] = step
    clock.update(last=time, rows=[], late_calls=0, late_time=-inf)


def _new_clock(records: Records, row: int) -> Clock:
    first = [] if records.times is None else [float(records.times[row]), row_checksum(records, row)]
    steps = {"step": inf, "leap": [], "late_calls": 0, "late_time": -inf}
    return {"first": first, "last": -inf, "rows": [], **steps}


def _was_set_back(clock: Clock, time: float, records: Records, row: int) -> bool:
    """Whether an earlier time is the clock's doing, so that the row is new all the same."""
    last, step = clock["last"], clock["step"]
    if (leap := clock.get("leap")) and leap[0] < time < leap[1]:
        return True
    if clock["late_calls"]:
        return bool(clock["late_calls"] >= LATE_CALLS_TO_RESET and time > clock["late_time"])
    if epoch_unit(last):
        return is_clock_change(last, time, step)
    # A counter, or a clock with no date, starts again.
    first_time, first_row = clock["first"] or [0, None]
    return bool(time <= max(first_time, last / 100) and row_checksum(records, row) != first_row)


def row_checksum(records: Records, row: int) -> int:
    cells = [column.item(row) for column in (*records.columns.values(), *records.carried.values())]
    return zlib.crc32(ascii(cells).encode())
