"""Dates that are stale or far ahead, and batches with far too few or too many rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.calibration import evenly_spaced
from manyview.core.stored import stored
from manyview.core.text import counted
from manyview.core.types import Array
from manyview.detect.batches.change import Change, Histogram, Profile, quoted, share_text
from manyview.detect.batches.measures import FILE
from manyview.detect.batches.summary import Summary
from manyview.detect.batches.variation import tail

_DAY, _YEAR = 86_400, 31_557_600
_MOST_TIMES = 4096
_SHARE_OUTSIDE = 0.05
_FEWEST_FILES = 3
# A batch's rows are too few or too many beyond this factor of the least and the most in training.
_FACTOR = 2


@stored("batches.dates", column=str, quantiles="float[101]", count=int, is_time=bool)
@dataclass
class Dates(Profile):
    """Dates move on, so later ones are fine. The clock is not asked, so that a result stays the same for ever.

    With `is_time` the dates say when a row came about, and a batch that ends well before training did is stale.
    """

    column: str
    quantiles: Array
    count: int
    is_time: bool

    @classmethod
    def fit(cls, column: str, training: Summary, is_time: bool) -> "Dates":
        times = _times(training, column)
        return cls(column, np.quantile(times, np.linspace(0, 1, 101), method="nearest"), len(times), is_time)

    def is_spanned_by(self, batch: Summary) -> bool:
        """Return whether the batch's rows are spread over the training period as the training rows are."""
        if len(times := _times(batch, self.column)) < 20:
            return False
        now, then = (np.searchsorted(own, self.quantiles, "right") / len(own) for own in (times, self.quantiles))
        return bool(self.quantiles[0] < self.quantiles[-1] and np.abs(now - then).max() < 0.1)

    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        if not len(times := _times(batch, self.column)):
            return
        first, last, name = self.quantiles[0], self.quantiles[-1], quoted(self.column)
        span, trained = last - first, f"training ran from {_day(first)} to {_day(last)}"
        early, late = times < first - span / 4 - _DAY * (not self.is_time), times > last + 2 * span + 20 * _YEAR
        shares = Histogram(
            ["before training", "during training", "after training"],
            [0.0, 1.0, 0.0],
            (np.bincount((times >= first).astype(int) + (times > last), minlength=3) / len(times)).tolist(),
        )
        for outside, word in ((early, "old"), (late, "far ahead")):
            if outside.mean() >= _SHARE_OUTSIDE and tail(0, self.count, outside.mean(), len(times)) < level:
                example = _day(np.median(times[outside]))
                reason = f"{name} is as {word} as {example} in {share_text(outside.mean())} of rows; {trained}"
                yield Change(self.column, "freshness", reason, outside.mean() + self.is_time, shares)
                return
        later = np.mean(self.quantiles[:-1] > times[-1])
        if self.is_time and later >= _SHARE_OUTSIDE and tail(later, self.count, 0, len(times)) < level:
            yield Change(self.column, "freshness", f"{name} ends on {_day(times[-1])}; {trained}", 1, shares)


@stored("batches.pace", column=str, times="float[_]", count=int)
@dataclass
class Pace(Profile):
    """Compares a later batch's rows with those in as long stretches of training. `times` are a sample of `count`."""

    column: str
    times: Array
    count: int

    @classmethod
    def fit(cls, column: str, training: Summary) -> "Pace":
        times = _times(training, column)
        return cls(column, times[evenly_spaced(len(times), _MOST_TIMES)], len(times))

    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        times, trained = _times(batch, self.column), self.times[-1] - self.times[0]
        # Rows from the training period are a part of it, and nobody knows how large a part.
        if not len(times) or np.median(times) <= self.times[-1] or not trained:
            return
        stray = len(times) // 50
        start, end = times[stray], times[-1 - stray]
        rows = np.count_nonzero((times >= start) & (times <= end)) * len(batch) / len(batch.sample)
        window, step = min(end - start, trained / 2), np.diff(np.unique(self.times)).min()
        # The same hours of other days are the fairest to compare with, if there are enough days.
        starts = np.arange(self.times[0] + (start - self.times[0]) % _DAY, self.times[-1] - window, _DAY)
        starts = starts if len(starts) >= 7 else self.times[self.times + window <= self.times[-1]]
        counts = np.searchsorted(self.times, starts + window, "right") - np.searchsorted(self.times, starts)
        # A day off says nothing of a working day, and a few of the sampled times say little of the rows.
        if not len(counts := counts[counts > 0]) or (self.count > len(self.times) and np.median(counts) < 8):
            return
        scale = self.count / len(self.times) * (end - start + step) / (window + step)
        least, usual, most = np.quantile(counts, [0.02, 0.5, 0.98]) * scale
        if _is_off(rows, least, most + 2, level):
            reason = f"The batch has {counted(len(batch), 'row')} from {_minute(times[0])} to {_minute(times[-1])}"
            yield _volume(
                f"{reason}; training had about {usual * len(batch) / rows:,.0f} in so long a time", usual, rows
            )


@stored("batches.files", counts="int[_]")
@dataclass
class Files(Profile):
    """Where each training file was a batch, compares the rows in a file with their `counts`."""

    counts: Array

    @classmethod
    def fit(cls, training: Summary, time: str | None) -> "Files | None":
        """A file is taken for a batch unless its times show that it gathers several days."""
        files = training.sample[:, FILE]
        counts = np.unique(files, return_counts=True)[1]
        if len(counts) < _FEWEST_FILES:
            return None
        if time is not None:
            spans = [
                np.ptp(own[np.isfinite(own)])
                for own in np.split(training[time], counts.cumsum()[:-1])
                if np.isfinite(own).any()
            ]
            if np.median(spans) > 2 * _DAY:
                return None
        return cls(counts)

    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        least, most = self.counts.min(), self.counts.max()
        if batch.files and _is_off(rows := len(batch) / batch.files, least, most, level):
            own = counted(round(rows), "row") + " a file" * (batch.files > 1)
            reason = f"The batch has {own}; the training files had {least:,} to {most:,}"
            yield _volume(reason, float(np.median(self.counts)), rows)


def _is_off(rows: float, least: float, most: float, level: float) -> bool:
    """These are extremes already, so a laxer level will do for what chance adds to them."""
    level = np.sqrt(level)
    if rows < least / _FACTOR:
        return bool(scipy.special.pdtr(rows, least) < level)
    return bool(rows > most * _FACTOR and scipy.special.pdtrc(rows - 1, most) < level)


def _volume(reason: str, usual: float, rows: float) -> Change:
    larger = max(usual, rows)
    return Change("", "volume", reason, histogram=Histogram(["rows"], [float(usual / larger)], [float(rows / larger)]))


def _times(summary: Summary, column: str) -> Array:
    cells = summary[column]
    return np.sort(cells[np.isfinite(cells)])


def _day(seconds: float) -> str:
    return _minute(seconds)[:-6]


def _minute(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s"))[:-3].replace("T", " ")
