"""Tell which rows of a stream are late or repeated, by the last time that each group has reached."""

import zlib
from math import inf
from typing import Any

import numpy as np

from manyview.columns.times import DAY, epoch_unit, is_clock_change
from manyview.core.records import Records
from manyview.core.types import Array

LATE_CALLS_TO_RESET = 10
# A step in time of this many usual ones, which the next row takes back, was a wrong timestamp.
_LEAP = 1000
_MOST_AT_ONE_TIME = 10_000

# `last` is a group's latest time, and `rows` the checksums of its rows at that time. `step` and `earlier_step` are its
# last two advances. `first` holds its first row's time and checksum. `late_calls` counts the calls in a row that had
# only late rows, moving forward, and `late_time` is where they have reached.
Clock = dict[str, Any]


class Clocks:
    """A row is late if its time is before its group's last. `state` holds a clock per group, of numbers and text.

    A row at the last time is new, as it is in a file, unless it equals one that was scored and comes in a replay:
    after late rows in the same call, or after `expect_replay`.
    """

    def __init__(self, state: dict[str, Clock] | None = None):
        self.state = state or {}
        # For each group that has not passed its last time yet, the rows at that time that have not come again.
        self._replaying: dict[str, list[int]] = {}

    def expect_replay(self, expected: bool = True) -> None:
        """Say whether the next rows may start with some that were scored before."""
        self._replaying = {key: list(clock["rows"]) for key, clock in self.state.items() if expected}

    def judge(self, records: Records) -> tuple[Array, Array, dict[str, Clock]]:
        """Return masks of the late rows and of those among them that are replayed, and the clocks to `advance` to."""
        late, replayed = np.zeros((2, len(records)), bool)
        clocks = {}
        for key, rows in records.sequences().items():
            clock = clocks[key] = dict(self.state.get(key) or _new_clock(records, rows[0]))
            if records.times is not None and (behind := self._run(clock, records, rows, key)):
                late[behind], replayed[behind] = True, key in self._replaying
        return late, replayed, clocks

    def advance(self, clocks: dict[str, Clock]) -> None:
        for key, clock in clocks.items():
            if (unmatched := clock.pop("unmatched", None)) is None:
                self._replaying.pop(key, None)
            elif key in self._replaying:
                self._replaying[key] = unmatched
            self.state.pop(key, None)  # The group that was heard last comes last.
        self.state.update(clocks)

    def _run(self, clock: Clock, records: Records, rows: Array, key: str) -> list[int]:
        """Move the clock through one group's rows, and return the late ones."""
        assert records.times is not None
        times, in_replay = records.times[rows].tolist(), key in self._replaying
        unmatched = list(self._replaying[key]) if in_replay else None
        late: list[int] = []
        at_last: list[int] = []
        for row, time in zip(rows.tolist(), times, strict=True):
            if time == 0 and epoch_unit(clock["last"]):  # The cell was empty.
                time = records.times[row] = clock["last"]
            if time == clock["last"]:
                if unmatched and (checksum := _checksum(records, row)) in unmatched:
                    unmatched.remove(checksum)
                    late.append(row)
                else:
                    at_last.append(row)
            elif time > clock["last"] or (not late and _was_set_back(clock, time, records, row, in_replay)):
                step = time - clock["last"] if time > clock["last"] else clock["step"]
                clock.update(last=time, step=step, earlier_step=clock["step"], rows=[], late_calls=0, late_time=-inf)
                at_last, unmatched = [row], None
            else:
                unmatched = list(clock["rows"]) if unmatched is None and not late else unmatched
                late.append(row)
        clock["rows"] = (clock["rows"] + [_checksum(records, row) for row in at_last])[-_MOST_AT_ONE_TIME:]
        if len(late) == len(rows):
            moves_on = times[0] > clock["late_time"] and not in_replay
            clock.update(late_calls=clock["late_calls"] + 1 if moves_on else 1, late_time=times[-1])
        clock["unmatched"] = unmatched
        return late


def _new_clock(records: Records, row: int) -> Clock:
    first = [] if records.times is None else [float(records.times[row]), _checksum(records, row)]
    steps = {"step": inf, "earlier_step": inf, "late_calls": 0, "late_time": -inf}
    return {"first": first, "last": -inf, "rows": [], **steps}


def _was_set_back(clock: Clock, time: float, records: Records, row: int, in_replay: bool) -> bool:
    """Whether an earlier time is the clock's doing, so that the row is new all the same."""
    last, step = clock["last"], clock["step"]
    if clock["late_calls"]:
        return bool(clock["late_calls"] >= LATE_CALLS_TO_RESET and time > clock["late_time"] and not in_replay)
    if time > last - step and _LEAP * clock["earlier_step"] < step < inf:
        return True
    if epoch_unit(last):
        return is_clock_change(last, time, step) and (not in_replay or _is_changeover_day(time))
    # A counter, or a clock with no date, starts again.
    first_time, first_row = clock["first"] or [0, None]
    return bool(time <= max(first_time, last / 100) and _checksum(records, row) != first_row)


def _is_changeover_day(time: float) -> bool:
    """Summer time ends on a Sunday in spring or autumn, depending on the hemisphere."""
    month = np.datetime64(int(time), "s").astype("datetime64[M]").astype(int) % 12 + 1
    return time // DAY % 7 == 3 and month in (3, 4, 10, 11)


def _checksum(records: Records, row: int) -> int:
    cells = [column.item(row) for column in (*records.columns.values(), *records.carried.values())]
    return zlib.crc32(ascii(cells).encode())
