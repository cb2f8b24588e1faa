"""Tell a sensor log from a table of independent events that happens to have a time column."""

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.records import Records
from manyview.core.types import Array

FEWEST_ROWS = 50
_ROWS = 4000
_LAGS = 3
_DEPENDENT = 0.3


def is_sensor_log(records: Records, numbers: list[str], categories: list[str]) -> bool:
    """Return whether rows in time order are readings of a process, which its past helps to judge.

    They are if half of the columns of numbers resemble their last rows. On a regular clock one such column is enough,
    and so is plain noise about steady levels, unless a category changes at random, as those of sales or trips do.
    Rows in random order with an irregular clock are a sample of records.
    """
    sequences = list(records.sequences().values())
    order = np.concatenate(sequences)
    sequence = np.repeat(np.arange(len(sequences)), list(map(len, sequences)))
    starts = np.flatnonzero(sequence[_LAGS:] == sequence[:-_LAGS])
    if not numbers or len(starts) < FEWEST_ROWS - _LAGS:
        return False
    runs = order[starts[evenly_spaced(len(starts), _ROWS)] + np.arange(_LAGS + 1)[:, None]]
    columns = [records.columns[name][runs] for name in numbers]
    columns = [own for own in columns if len(np.unique(own[own == own])) > 1]
    measured = [own for own in columns if len(np.unique(own[own == own])) > 2] or columns
    dependent = [_resembles_its_past(own) for own in measured]
    is_regular = records.times is not None and _is_regular(records.times[runs[1]] - records.times[runs[0]])
    if sum(dependent) >= max(len(measured) / 2, 1) and (is_regular or not _is_shuffled(records.positions, runs)):
        return True
    if not is_regular:
        return False
    if any(dependent):
        return True
    lasting = all((own[0] == own[1]).mean() > 0.8 for own in (records.columns[name][runs] for name in categories))
    return lasting and sum(map(_is_plain_noise, measured)) >= 0.75 * len(measured)


def _resembles_its_past(runs: Array) -> bool:
    """`runs` are lags x rows. Ranks see past wild values, and the values themselves show a stop in a steady log."""
    known, ranks = runs[runs == runs], np.full(runs.shape, np.nan)
    _, levels, counts = np.unique(known, return_inverse=True, return_counts=True)
    ranks[runs == runs] = (2 * counts.cumsum() - counts)[levels]
    for values in (ranks, runs.clip(*np.quantile(known, [0.02, 0.98]))):
        centred = np.nan_to_num(values - np.nanmean(values))
        centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300
        if abs(centred[1:] @ centred[0]).max() > max(_DEPENDENT, 4 / np.sqrt(runs.shape[1])):
            return True
    return False


def _is_shuffled(positions: Array | None, runs: Array) -> bool:
    """Return whether rows that follow one another in time lie anywhere in their file, as those of a sample do."""
    if positions is None:
        return False
    rises = np.diff(positions[runs], axis=0) > 0
    return bool((rises[1:] != rises[:-1]).mean() > 0.6)


def _is_regular(steps: Array) -> bool:
    usual = np.median(steps)
    return bool(usual > 0 and (abs(steps - usual) <= 0.25 * usual).mean() > 0.7)


def _is_plain_noise(runs: Array) -> bool:
    """Return whether a column has one hump, with neither a long tail nor a lean."""
    low, high = np.nanquantile(runs, [0.25, 0.75])
    # Codes such as -999 are no part of the noise.
    tame = runs[abs(runs - low) <= 100 * (high - low)]
    if not len(tame):
        return False
    lowest, low, middle, high, highest = np.quantile(tame, [0.05, 0.25, 0.5, 0.75, 0.95])
    span = highest - lowest
    return bool(1.7 * (high - low) < span < 3.6 * (high - low) and abs(highest + lowest - 2 * middle) < 0.3 * span)
