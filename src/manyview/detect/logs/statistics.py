"""Statistics of training series, whose rows depend on their neighbours."""

import numpy as np

from manyview.core.types import Array

# The `drift` above which a column wanders.
WANDERS = 2.0
_STRETCHES = 10
_FEWEST_FOR_DRIFT = 48
# A move of this many median ones is a step.
_STEP = 6
_GROSS = 16
# A cycle's mean varies by this share of the signal by chance, and by more if the period is a part of a row out.
_CHANCE_LEVEL = 0.03
_FEWEST_CYCLES = 5
_LEAST_CORRELATION = 0.4
_MOST_RUNS = 5


def autocorrelation(series: Array) -> Array:
    """Return lags x columns, for lags from 0 up to half the length."""
    n = len(series)
    # The transform is quick for a length that is a small multiple of a power of two.
    step = 1 << max(n.bit_length() - 3, 1)
    spectrum = np.fft.rfft(np.subtract(series.T, series.mean(0)[:, None], order="C"), (3 * n // 2 // step + 1) * step)
    covariance = np.fft.irfft(spectrum.real**2 + spectrum.imag**2)[:, : max(n // 2, 1)].T
    return covariance / (covariance[0] + 1e-12)


def independent_rows(series: Array) -> Array:
    """Return, per column, how many independent rows would measure its variance as well as these do."""
    correlation = autocorrelation(series)
    before_first_zero = np.cumsum(correlation < 0, axis=0) == 0
    return len(series) / (2 * (correlation**2 * before_first_zero).sum(0) - 1).clip(1)


def drift(series: Array, length: int, periods: Array) -> Array:
    """Return, per column, how much further it moves in an eighth of a sequence's `length` than in a 64th.

    That is about 1 for a level, however noisy, and 3.5 for a random walk. Steps between levels do not count.
    A cycle would hide the drift beneath it, so where `periods` is not 0, the mean over a cycle counts too.
    """
    drifts = _drift(series, length)
    for j in np.flatnonzero(periods):
        level = _moving_means(series[:, [j]], periods[j])
        if level.std() > (_CHANCE_LEVEL + 1 / periods[j]) * series[:, j].std() and _lasts(level[:: periods[j]]):
            drifts[j] = max(drifts[j], _drift(level, min(length, len(level)))[0])
    return drifts


def _lasts(means: Array) -> bool:
    """Return whether successive cycles' means are far more alike than chance makes them (von Neumann's ratio)."""
    return len(means) >= 2 * _FEWEST_CYCLES and bool(np.mean(np.diff(means, axis=0) ** 2) / 2 < means.var() / 3)


def _moving_means(series: Array, rows: int) -> Array:
    total = np.cumsum(series, axis=0)
    return (total[rows:] - total[:-rows]) / rows


def _drift(series: Array, length: int) -> Array:
    if length < _FEWEST_FOR_DRIFT:
        return np.ones(series.shape[1])
    short = max(2, length // 64)
    smooth, step = _moving_means(series, short), max(1, short // 4)

    near = abs(smooth[short:] - smooth[:-short])
    usual, far = np.median(near[::step], axis=0), []
    steps_so_far = np.cumsum(near > _STEP * usual, axis=0)
    for lag in (length // 8, length // 6):
        across_a_step = steps_so_far[lag::step] > steps_so_far[:-lag:step]
        distances = abs(smooth[lag:-short:step] - smooth[: -short - lag : step])
        far.append(np.ma.median(np.ma.array(distances, mask=across_a_step), axis=0).filled(0))
    ratio = np.min(far, axis=0) / (usual + 1e-6)
    # A signal that mostly stands still, and moves in steps, holds levels.
    return np.where(usual > 0.25 * near.mean(0), ratio, 1)


def without_episodes(sizes: Array) -> Array:
    """Return non-negative series, scaled down in the one or two stretches where they are far above the rest.

    So a single episode in the training log does not set the bar for all of it.
    """
    if len(sizes) < 4 * _STRETCHES:
        return sizes
    parts = np.array_split(sizes, _STRETCHES)
    levels = np.sqrt([(part**2).mean(0) for part in parts]) + 1e-12
    ordered = np.sort(levels, axis=0)
    # Stretches with nothing in them, as before a sensor was fitted, are nothing to go by.
    usual = np.where(ordered[-3] > 1e-6, ordered[-3], ordered[-1])
    excess = np.where(levels > 2 * usual, levels / usual, 1)
    return np.concatenate([part / own for part, own in zip(parts, excess, strict=True)])


def normal_scale(sizes: Array) -> Array:
    """Return, per column, the standard deviation of a normal variable that is as wide, in its bulk and in its tail."""
    sizes = without_episodes(sizes)
    tail = np.quantile(sizes.T.copy(), 0.99, axis=1, overwrite_input=True)
    return np.maximum(np.sqrt((np.minimum(sizes, 2 * tail) ** 2).mean(0)), tail / 2.58)


def discounted(deviations: Array, freedom: Array | float) -> Array:
    """Return about the normal deviate that is as rare as Student's t.

    A scale from few rows makes weak evidence, but never so weak that a gross fault does not count.
    """
    squares, freedom = deviations**2, np.asarray(freedom, deviations.dtype)
    found = np.divide(squares, freedom)
    found += 1  # NumPy's log1p is ten times as slow as its log on most processors.
    np.multiply(np.log(found, out=found), freedom, out=found)
    squares *= 0.25
    return np.sqrt(np.maximum(found, squares.clip(0, _GROSS**2, out=squares), out=found), out=found)


def periods(values: Array, breaks: Array) -> Array:
    """Return each column's period in rows, or 0 if it does not repeat. `breaks` marks each run's first row."""
    starts = np.flatnonzero(breaks)
    lengths = np.diff(starts, append=len(values))
    # Rows on two sides of a gap say nothing of a period, and only runs of several cycles show one.
    longest = np.argsort(-lengths)[:_MOST_RUNS]
    length = lengths[longest[-1]] if lengths[longest[-1]] > lengths.max() / 2 else lengths.max()
    if length < 4 * _FEWEST_CYCLES or not values.size:
        return np.zeros(values.shape[1], int)
    runs = [np.nan_to_num(values[starts[i] : starts[i] + length]) for i in longest if lengths[i] >= length]
    whole = np.mean([autocorrelation(run) for run in runs], axis=0)
    correlation = whole[: length // _FEWEST_CYCLES]
    lowest, again = np.minimum.accumulate(correlation), whole[: 2 * len(correlation) : 2]
    rebound = np.where((lowest < 0.2) & (correlation > _LEAST_CORRELATION) & (again > 0.1), correlation - lowest, 0)
    peaks = np.where((rebound >= np.roll(rebound, 1, 0)) & (rebound > np.roll(rebound, -1, 0)), rebound, 0)[:-1]
    heights = peaks.max(0)
    return np.argmax(peaks > 0.9 * heights, axis=0) * (heights > _LEAST_CORRELATION)


def carried_forward(values: Array) -> Array:
    """Return the columns with each empty cell at the last reading before it, or at 0."""
    last_known = np.maximum.accumulate(np.where(values == values, np.arange(len(values))[:, None], 0))
    return np.nan_to_num(np.take_along_axis(values, last_known, axis=0))
