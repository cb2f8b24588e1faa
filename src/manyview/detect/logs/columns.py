"""What each of a machine's columns is like in training, and its later rows on that scale."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.logs.past import Past
from manyview.detect.logs.series import LogSettings, Readings, Series
from manyview.detect.logs.statistics import WANDERS, carried_forward, drift, periods
from manyview.errors import listing
from manyview.extract.base import Memory

DAY = 86_400
# Smaller times are counters, or seconds since a start, and have no date.
EARLIEST_DATE = 1e8
# A change is standing after a day, but no sooner than it takes to tell a steady one from noise.
_FEWEST_TO_SETTLE, _SETTLE_WITHOUT_CLOCK = 128, 1000
# A change of this share of a sensor's range counts as one standard deviation at most.
_TINY_CHANGE = 0.003
# Windows start anew after a pause of this many long but usual steps.
_BREAK = 5
# Standardised readings are cut off here, so that sums over windows keep their precision.
_FARTHEST = 1e5
_GRAINS = 10.0 ** np.arange(-6, 1)
_CHANGES_TO_SHOW_A_GRAIN = 4


@stored(
    "logs.columns",
    settings=LogSettings,
    step=float,
    longest_step=float,
    settle=float,
    length=int,
    totals="bool[c]",
    switches="bool[c]",
    sensors="int[_]",
    ends="float[2, c]",
    centre="float[c]",
    scale="float[c]",
    tolerance="float[c]",
    coarser="float[c]",
    periods="int[c]",
    wanders="bool[c]",
)
class Columns:
    """A column is a sensor, a switch or context.

    A switch holds a category, or was constant in training, or only 0 or 1. It explains the sensors, and is itself odd
    only when it takes a new value.

    Attributes:
        step: The usual time between rows, or NaN.
        settle: After how many rows a steady change is standing.
        length: The usual number of rows of a training sequence.
        totals: The running totals, which are judged by their rise.
        sensors: The positions of the sensors.
        ends: The lowest and highest training readings.
        tolerance: The standardised change that is too small to matter, beside the column's range and resolution.
        coarser: The first power of ten that is coarser than most training readings' decimals, or infinity.
        periods: The number of rows after which a column repeats, or 0.
        wanders: The columns that drift like a random walk.
    """

    def __init__(self, settings: LogSettings):
        self.settings = settings

    def fit(self, given: Readings) -> Series:
        """Learn from the training rows, and return them as a series."""
        cells, times, firsts = given.cells, given.times, given.firsts
        steps = np.where(firsts, np.nan, np.diff(times, prepend=np.nan))
        usual = steps[steps > 0] if (steps > 0).any() else np.array([np.nan])
        self.step, self.longest_step = float(np.median(usual)), _BREAK * float(np.quantile(usual, 0.9))
        self.length = int(np.median(np.diff(np.flatnonzero(firsts), append=len(firsts))))
        day = (
            max(DAY / self.step, _FEWEST_TO_SETTLE)
            if times[0] > EARLIEST_DATE and self.step > 0
            else _SETTLE_WITHOUT_CLOCK
        )
        asked = self.settings.settle_rows or (self.settings.settle_seconds or np.nan) / self.step
        self.settle = float(asked if asked == asked else day)
        past = Past({}, firsts | (abs(steps) > self.longest_step))

        is_state = np.isin(self.settings.names, list(self.settings.states))
        before = np.where(firsts[:, None], np.nan, past.previous("cells", cells))
        cells = np.where(np.isin(self.settings.names, self.settings.open_ended), np.nan, cells)
        self.totals = _are_totals(cells, before) & ~is_state
        spiked = self._with_rises(cells, before, steps)
        readings = np.where(np.column_stack([_spikes(own) for own in spiked.T]) & ~is_state, np.nan, spiked)

        known = np.where(np.isnan(readings).all(0), 0, readings)
        self.ends = np.array([np.fmin.reduce(known), np.fmax.reduce(known)])
        constant = np.ptp(self.ends, axis=0) <= 1e-9 * abs(self.ends[1])
        self.switches = is_state | constant | ((known == 0) | (known == 1) | np.isnan(known)).all(0)
        self.sensors = np.flatnonzero(~self.switches & self.judged)
        self.centre = np.nanmean(known, 0)
        self.scale = np.where(constant, np.maximum(abs(self.centre), 1), np.nanstd(known, 0))
        ordered = np.sort(known, axis=0)
        resolution = np.where((gaps := np.diff(ordered, axis=0)) > 0, gaps, np.inf).min(0, initial=np.inf)
        self.tolerance = np.maximum(_TINY_CHANGE * np.ptp(self.ends, axis=0), 0.3 * resolution) / self.scale
        self.tolerance = self.tolerance.clip(1e-3, 0.1)
        finer = [
            (is_multiple(known, grain).sum(0) < 0.3 * (known == known).sum(0)) & ~self.switches for grain in _GRAINS
        ]
        self.coarser = np.where(finer & (_GRAINS[:, None] > self.tolerance * self.scale / 2), _GRAINS[:, None], np.inf)
        self.coarser = self.coarser.min(0)

        values = self._standardised(readings)
        # A flag that is seldom raised is a command, whose timing is no concern of the machine's.
        timed = self.judged & ~is_state & ~constant & (~self.switches | (abs(self.centre - 0.5) < 0.4))
        self.periods = np.zeros(len(timed), int)
        self.periods[timed] = periods(values[:, timed], past.breaks)
        self.wanders = (drift(carried_forward(values), self.length, self.periods) > WANDERS) & ~self.switches
        steps = steps if given.is_whole else steps * np.nan
        return Series(
            readings, values, None, times, given.zones, steps, past, given.accepted, self._standardised(spiked)
        )

    def read(self, given: Readings, memory: Memory) -> Series:
        """Return the next rows of the sequence whose `memory` this is."""
        cells, times, zones = given.cells, given.times, given.zones
        steps = times - np.concatenate([[memory.get("time", np.nan)], times[:-1]])
        memory["time"] = float(times[-1])
        past = Past(memory, abs(steps) > self.longest_step)
        before = past.previous("cells", cells)
        readings = self._with_rises(cells, before, steps)
        values, grains = self._standardised(readings), self._grains(cells, before, past)
        if grains is not None:  # A reading that is rounded beyond its whole spread says nothing, unless it is far off.
            values[(grains > 2 * self.scale) & (abs(readings - self.centre) < 2 * grains)] = np.nan
        return Series(readings, values, grains, times, zones, steps if given.is_whole else steps * np.nan, past)

    def notes(self) -> list[str]:
        totals = np.array(self.settings.names)[self.totals]
        return [f"These are running totals, so their rise is judged: {listing(totals, 5)}."] if len(totals) else []

    @property
    def grains(self) -> Array:
        """Rows of coarser and coarser decimals to which each column may yet be rounded, up to whole numbers."""
        return np.minimum(self.coarser * 10.0 ** np.arange(4)[:, None], 1)

    @property
    def judged(self) -> Array:
        """A mask of the columns that can be the cause of an alarm."""
        return ~np.isin(self.settings.names, self.settings.context)

    def _standardised(self, readings: Array) -> Array:
        return np.minimum(np.maximum((readings - self.centre) / self.scale, -_FARTHEST), _FARTHEST)

    def _with_rises(self, cells: Array, before: Array, steps: Array) -> Array:
        """A total that has restarted has no rise for that row. One over several steps is shared among them."""
        if not self.totals.any():
            return cells
        rises = (cells - before) / np.fmax(np.round(steps / self.step), 1)[:, None]
        return np.where(self.totals, np.where(_restarts(cells, before), np.nan, rises), cells)

    def _grains(self, cells: Array, before: Array, past: Past) -> Array | None:
        """A grain holds from the start of a sequence, or once a few changes show it, until a reading is finer."""
        if not len(own := np.flatnonzero(self.coarser < np.inf)):
            return None
        grains, readings = self.grains[:, own], cells[:, None, own]
        known = np.broadcast_to(readings == readings, (len(cells), *grains.shape))
        changed, finer = known & (readings != before[:, None, own]), known & ~is_multiple(readings, grains)
        flat = (mask.reshape(len(cells), -1) for mask in (changed, finer))
        shown = past.counts("grains", next(flat), next(flat), _CHANGES_TO_SHOW_A_GRAIN).reshape(known.shape)
        if not (holds := (shown >= _CHANGES_TO_SHOW_A_GRAIN) & known).any():
            return None
        found = np.zeros_like(cells)
        found[:, own] = (holds * grains).max(1)
        return found


def is_multiple(readings: Array, grain: Array | float) -> Array:
    counts = readings / grain
    return abs(counts - np.rint(counts)) < 1e-6


def _restarts(cells: Array, before: Array) -> Array:
    return (cells >= 0) & (cells < before / 2)


def _are_totals(cells: Array, before: Array) -> Array:
    """Return a mask of the columns that rise often, and fall only to restart, which they do seldom."""
    rises, falls = (cells > before).sum(0), (cells < before).sum(0)
    return np.asarray((rises >= 20) & (falls <= rises / 50) & (_restarts(cells, before).sum(0) == falls))


def _spikes(column: Array) -> Array:
    """Return a mask of the rare readings that lie far outside the column's range, for a row or two, at odd times."""
    found, known = np.zeros(len(column), bool), column[column == column]
    if len(known) < 5:
        return found
    low, high = np.quantile(known, [0.01, 0.99])
    if low < high and (far := (column < 2 * low - high) | (column > 2 * high - low)).any():
        found[far] = sliding_window_view(np.pad(far, 2), 5)[far].sum(1) <= 2
    return found & (not recur_regularly(np.flatnonzero(found)))


def recur_regularly(rows: Array) -> bool:
    """Return whether these ascending rows, alone or in runs, come at a steady interval, as a signal's pulses do."""
    intervals = np.diff(rows[np.diff(rows, prepend=-2) > 1])
    if len(intervals) < 5:
        return False
    return bool((abs(intervals / np.median(intervals) - 1) < 0.15).mean() > 0.7)
