"""One machine's checks, fitted on its own rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.logs.base import SeriesCheck
from manyview.detect.logs.columns import Columns
from manyview.detect.logs.series import LogSettings, Readings, Series, Signs
from manyview.extract.base import Memory

# A longer log is learned from blocks of its rows.
_MOST_CELLS, _MOST_ROWS, _FEWEST_ROWS, _BLOCK = 600_000, 60_000, 4_000, 500
_MOST_UPSETS = 3


@stored("logs.machine", columns=Columns, checks=[SeriesCheck])
class Machine:
    """Of the checks that it is given, it keeps those that have something to judge."""

    def __init__(self, settings: LogSettings, checks: Sequence[SeriesCheck]):
        self.columns, self.checks = Columns(settings), list(checks)

    def fit(self, readings: Readings, judges_all: bool = True) -> dict[str, Array]:
        """Learn, and return each check's strength for every row, as if unseen; or nothing without `judges_all`."""
        sample = blocks_to_learn(readings.cells)
        series = self.columns.fit(readings.taken(sample))
        found, spiked = [], np.asarray(series.spiked)
        for check in self.checks:
            found.append(signs := check.fit(replace(series, past=series.past.afresh()), self.columns))
            if signs and signs.shift is not None:
                series.values[:, check.columns] -= signs.shift
                spiked[:, check.columns] -= signs.shift
        self.checks = [check for check, signs in zip(self.checks, found, strict=True) if signs]
        if not judges_all:
            return {}
        strengths = np.zeros((len(self.checks), len(readings)))
        tame = np.equal(np.isnan(series.values), np.isnan(spiked)).all(1)
        if tame.sum() < len(readings):
            for run in np.split(np.arange(len(readings)), np.flatnonzero(readings.firsts)[1:]):
                memory = Memory()
                for rows in (run[chunk] for chunk in ops.row_chunks(len(run), readings.cells.shape[1], cells=2**15)):
                    strengths[:, rows] = [own.strength.max(1) for own in self.signs(readings[rows], memory)[1]]
        held_out = {}
        for check, own, signs in zip(self.checks, strengths, filter(None, found), strict=True):
            own[sample] = np.where(tame, signs.strength.max(1), np.maximum(signs.strength.max(1), own[sample]))
            own = _without_upsets(own)
            # It is the tail that later rows widen.
            held_out[check.kind] = own + signs.margin * np.minimum(own.argsort().argsort() / (0.9 * len(own)), 1) ** 4
        return held_out

    def signs(self, readings: Readings, memory: Memory) -> tuple[Series, list[Signs]]:
        """Return the next rows of a sequence, with each check's signs."""
        series = self.columns.read(readings, memory)
        found = []
        for check in self.checks:
            found.append(signs := check.signs(series, self.columns))
            if signs.shift is not None:
                series.values[:, check.columns] -= signs.shift
        return series, found


def blocks_to_learn(cells: Array) -> Array:
    """Return the positions of all the rows or, for a long log, of blocks of them.

    Most blocks are evenly spaced. The rest are those least like any taken so far, so that a single stop is not missed.
    """
    most = int(np.clip(_MOST_CELLS // cells.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    if len(cells) <= most:
        return np.arange(len(cells))
    starts, count, known = np.arange(0, len(cells), _BLOCK), most // _BLOCK, cells == cells
    means = np.add.reduceat(np.where(known, cells, 0), starts) / np.add.reduceat(known, starts, dtype=int).clip(1)
    means /= means.std(0) + 1e-300
    taken, distances = np.zeros(len(starts), bool), np.full(len(starts), np.inf)
    even = evenly_spaced(len(starts), 3 * count // 4)
    for i in range(count):
        block = even[i] if i < len(even) else distances.argmax()
        taken[block], distances = True, np.minimum(distances, ((means - means[block]) ** 2).sum(1))
    return np.flatnonzero(np.repeat(taken, _BLOCK)[: len(cells)])


def _without_upsets(strengths: Array) -> Array:
    """Return the strengths with other rows' in place of a few long, gross runs, which must not set the threshold.

    Upsets that keep coming are part of normal running, so any further ones stay.
    """
    low, middle, raised = np.quantile(strengths, [0.1, 0.5, 0.7])
    run = (np.cumsum(strengths <= raised) + 1) * (strengths > raised)
    gross = np.bincount(run, (strengths > max(middle + 4 * (middle - low), 4.0)) & (run > 0))
    worst = np.argsort(-gross)[:_MOST_UPSETS]
    upset = np.isin(run, worst[gross[worst] >= max(5, len(strengths) / 100)])
    strengths[upset] = strengths[~upset][np.linspace(0, (~upset).sum() - 1, upset.sum()).astype(int)]
    return strengths
