"""Logs that are a view each and have clocks of their own, side by side as one table."""

from dataclasses import replace

import numpy as np

from manyview.columns.join import Joined, beside, id_key, join_on_id_or_order, key_columns
from manyview.columns.timing import (
    Timing,
    coded,
    gaps_of,
    runs_of,
    stamps_of,
    time_candidates,
    time_columns,
    times_of,
    unfolded,
    warn_of_lost_rows,
)
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.selection import name_key, position_of
from manyview.io.tables import names as looks
from manyview.io.tables.stamps import match_stamp
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions


class _Clock:
    """One file's time columns, its rows' times, and the rows of each group; the group is None where it has none."""

    def __init__(self, table: Table, options: TableOptions, style: str):
        self.table = table.load()
        group = None if (at := position_of(options.group or "", table.names)) is None else table.names[at]
        texts = {name: table.texts(name) for name in time_candidates(table, options) if name != group}
        self.columns = time_columns(table, texts, options)
        if self.columns:
            codes, groups = coded(table.texts(group)) if group is not None else (np.zeros(len(table), int), [])
            self.runs = {id_key(groups[code]) if groups else None: run for code, run in runs_of(codes).items()}
            self.stamps = stamps_of(table, texts, self.columns)
            times = times_of(table, self.stamps, options, max(self.runs.values(), key=len), style)
            self.times, self.local_times, self.timeless = times.seconds, times.local, times.unread

    @property
    def lacks_zone(self) -> bool:
        match = match_stamp(next(filter(None, self.stamps), ""))
        return match is not None and not any(match.groupdict().get(part) for part in ("sign", "zone"))

    @property
    def gaps(self) -> Array:
        return gaps_of(np.sort(self.times[run]) for run in self.runs.values())


def side_by_side(tables: dict[str, Table], options: TableOptions) -> Joined:
    """Join training files: on their ids, else on their times, else by row order."""
    clocks = _clocks(tables, options, "")
    if clocks and _keep_time(list(clocks.values())):
        gaps = {view: clock.gaps for view, clock in clocks.items()}
        grouped = [view for view, clock in clocks.items() if None not in clock.runs] or list(clocks)
        timing = Timing.of(min(grouped, key=lambda view: np.round(np.log(np.median(gaps[view])), 1)), gaps)
        return _join_on_time(clocks, timing, options)
    return join_on_id_or_order(tables, options)


def side_by_side_like(tables: dict[str, Table], options: TableOptions, timing: Timing | None, style: str) -> Table:
    """Join later files as the training files were."""
    clocks = timing and _clocks(tables, options, style)
    return (_join_on_time(clocks, timing, options) if clocks and timing else join_on_id_or_order(tables, options)).table


def _clocks(tables: dict[str, Table], options: TableOptions, style: str) -> dict[str, _Clock] | None:
    if key_columns(list(tables.values()), options.id) or not all(time_candidates(t, options) for t in tables.values()):
        return None
    clocks = {view: _Clock(table, options, style) for view, table in tables.items()}
    if not all(clock.columns for clock in clocks.values()):
        return None
    if any(clock.lacks_zone for clock in clocks.values()):  # Its clock is then taken to be that of the others.
        for clock in (clock for clock in clocks.values() if not clock.lacks_zone):
            clock.times = clock.local_times
    starts = np.cumsum([0, *(len(clock.times) for clock in clocks.values())])
    runs = [start + run for start, clock in zip(starts, clocks.values(), strict=False) for run in clock.runs.values()]
    times = unfolded(np.concatenate([clock.times for clock in clocks.values()]), runs)
    for clock, own in zip(clocks.values(), np.split(times, starts[1:-1]), strict=True):
        clock.times = own
    return clocks


def _keep_time(clocks: list[_Clock]) -> bool:
    """Whether the times tell each file's rows apart, and are the same kind of time: an order's is not a delivery's."""
    if not all(len(clock.gaps) > 0.9 * (len(clock.times) - len(clock.runs)) for clock in clocks):
        return False
    names = [clock.columns[0] for clock in clocks]
    same_kind = len(set(map(name_key, names))) == 1 or all(map(looks.is_time_name, names))
    return same_kind or len({len(clock.times) for clock in clocks}) > 1


def _join_on_time(clocks: dict[str, _Clock], timing: Timing, options: TableOptions) -> Joined:
    """The rows are those of the file with the pace. Another gives its latest row at that time, unless that is stale."""
    paced = clocks[timing.pace]
    joined = beside(
        {view: clock.table for view, clock in clocks.items()},
        [_latest(clock, paced, view, timing) for view, clock in clocks.items()],
        options,
        "times",
        skipped={view: clock.columns for view, clock in clocks.items() if clock is not paced},
        must_agree=all(np.array_equal(clock.times, paced.times) for clock in clocks.values()),
    )
    joined.table.notes.append(f"Joined the files on time, with a row per row of {paced.table.path.name}.")
    return replace(joined, time=paced.columns, timing=timing)


def _latest(clock: _Clock, paced: _Clock, view: str, timing: Timing) -> Array:
    if np.array_equal(clock.times, paced.times) and all(
        group is None or np.array_equal(run, paced.runs.get(group, ())) for group, run in clock.runs.items()
    ):
        return np.arange(len(paced.times))
    found = np.full(len(paced.times), -1)
    warn_of_lost_rows(clock.table, clock.stamps[clock.timeless])
    for group, rows in paced.runs.items():
        if (run := clock.runs.get(group, clock.runs.get(None))) is not None:
            run = run[~clock.timeless[run]]
            run = run[np.argsort(clock.times[run], kind="stable")]
            found[rows] = np.append(run, -1)[timing.latest(view, clock.times[run], paced.times[rows])]
    if (found < 0).all():
        raise InputError(
            f"{clock.table.path} has no reading for any row of {paced.table.path}: its times run from "
            f"{clock.stamps[0]} to {clock.stamps[-1]}, and theirs from {paced.stamps[0]} to {paced.stamps[-1]}."
        )
    return found
