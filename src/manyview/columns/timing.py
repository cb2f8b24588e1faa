"""Readings that come at different rates: how long each stands, and which is the latest at a given time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from manyview.columns.time_columns import TimeColumns
from manyview.columns.times import HOUR, Times, checked_times, is_clock_change, joined_stamps, time_style
from manyview.core.progress import log
from manyview.core.stored import stored
from manyview.core.text import counted
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.selection import position_of
from manyview.io.tables import names as looks
from manyview.io.tables.cells import Kind
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

# How many gaps between readings it takes to judge a series that keeps to a clock, and one that does not.
_FEWEST_REGULAR, _FEWEST_IRREGULAR = 3, 20


@stored("tables.timing", pace=str, steps={str: float}, lives={str: float})
@dataclass(kw_only=True)
class Timing:
    """What training showed of some series of readings, which are tags or files.

    The series `pace` gives the rows their times. `steps` has each series' usual time between readings, and `lives`
    the age at which a reading goes missing. A series that is not in `lives` keeps its last value.
    """

    pace: str
    steps: dict[str, float]
    lives: dict[str, float]

    @classmethod
    def of(cls, pace: str, gaps: Mapping[str, Array]) -> "Timing":
        """`gaps` are the times between each series' readings."""
        steps = {name: float(np.median(own)) for name, own in gaps.items() if len(own)}
        lives = {name: life for name in steps if (life := _life(gaps[name]))}
        return cls(pace=pace, steps=steps, lives=lives)

    def silent_rows(self, name: str) -> float:
        """Return for how many rows a healthy series may give no reading, as it may at the start of a file."""
        return self.lives.get(name, np.inf) / self.steps[self.pace]

    def latest(self, name: str, times: Array, at: Array) -> Array:
        """Return the position in `times`, which are sorted, of the reading that stands at each of `at`; or -1."""
        found = np.searchsorted(times, at, "right") - 1
        if name not in self.lives or not len(times):
            return found
        rounding = 4 * np.spacing(np.abs(times).max())
        return np.where(at - times[found] < self.lives[name] - rounding, found, -1)


def gaps_of(runs: Iterable[Array]) -> Array:
    """Return the times between the readings of each run of sorted times, apart from zeros."""
    gaps = np.concatenate([np.empty(0), *map(np.diff, runs)])
    return np.asarray(gaps[gaps > 0])


def usual_gaps(gaps: Array) -> Array:
    """Return the gaps of a series that keeps to a clock, without its outages; none for another series."""
    if len(gaps) < _FEWEST_REGULAR:
        return gaps[:0]
    usual = gaps[np.abs(gaps / np.median(gaps) - 1) < 0.5]
    return np.asarray(usual if len(usual) >= 0.9 * len(gaps) else gaps[:0])


def _life(gaps: Array) -> float | None:
    """On a clock, a reading stands until the next is due. Logged on change, silence counts once it is unheard of."""
    if len(usual := usual_gaps(gaps)):
        return float(usual.max())
    return 2 * float(gaps.max()) if len(gaps) >= _FEWEST_IRREGULAR else None


def time_candidates(table: Table, options: TableOptions) -> list[str]:
    """Return the columns that may hold the rows' times."""
    given = position_of(options.time or "", table.names)
    return [
        name
        for j, (name, kind) in enumerate(table.kinds.items())
        if j == given or kind == Kind.TIME or (kind == Kind.NUMBER and _may_be_time(name))
    ]


def _may_be_time(name: str) -> bool:
    return looks.hints_at_steps(name) or looks.calendar_part(name) is not None


def time_columns(table: Table, texts: Mapping[str, Array], options: TableOptions) -> list[str]:
    """Return those of the candidates, whose cells are in `texts`, that order the rows."""
    given = position_of(options.time or "", table.names)
    time = [] if given is None else [table.names[given]]
    kinds = {name: table.kinds[name] for name in texts if name not in time}
    return TimeColumns(kinds, lambda name: [texts[name]], options, time, None).time


def times_of(table: Table, stamps: Array, options: TableOptions, run: Array, style: str = "") -> Times:
    """Return the stamps as times. The rows at `run` are one series, whose order shows how dates are written."""
    try:
        style = style or time_style(stamps[run], options.date_format)
        return checked_times(stamps, options.date_format, style).filled()
    except InputError as error:
        raise InputError(f"{table.path}: {error}") from None


def warn_of_lost_rows(table: Table, stamps: Array) -> None:
    """Say that the rows with these stamps are left out. With no time they belong to no row, which could be flagged."""
    if len(stamps):
        log.warning(
            f"{table.path}: left out {counted(len(stamps), 'reading')} with no time, such as {stamps[0][:40]!r}."
        )


def stamps_of(table: Table, texts: Mapping[str, Array], time: list[str]) -> Array:
    stamps = np.asarray(joined_stamps({name: texts[name] for name in time}))
    absent = set(table.cell_reader.missing_words)
    return stamps if absent.isdisjoint(stamps) else np.where(np.isin(stamps, list(absent)), "", stamps)


def unfolded(times: Array, runs: Iterable[Array]) -> Array:
    """Return times that keep rising where the hour repeats at the end of summer time.

    Each of `runs` has the positions of one series' readings, in the order of their logging.
    """
    second_passes: dict[float, list[Array]] = {}
    for run in runs:
        steps = np.diff(times[run])
        if 0 < len(backward := np.flatnonzero(steps < 0)) <= max(1, len(steps) / 10):
            for last in backward:
                if is_clock_change(times[run[last]], after := times[run[last + 1]], float(np.median(steps))):
                    second_passes.setdefault(after // HOUR * HOUR, []).append(run[last + 1 :])
    shifted = times.copy()
    for hour, passes in second_passes.items():
        later = times >= hour + HOUR
        later[np.concatenate(passes)] = True
        shifted[later] += HOUR
    return shifted


def runs_of(codes: Array) -> dict[int, Array]:
    """Return the positions of each code."""
    order = np.argsort(codes, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    return {int(codes[run[0]]): run for run in runs if len(run)}


def coded(texts: Array) -> tuple[Array, list[str]]:
    """Return each text's position among the distinct ones, and those, in the order in which they first come."""
    cells = texts.tolist()
    position = {text: k for k, text in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(position.__getitem__, cells), np.int64, len(cells)), list(position)
