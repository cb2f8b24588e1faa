"""The one comparison: is a batch's mean of something further from training's than training's own stretches are?"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.batches.summary import Summary

# Training is cut into this many stretches, then into twice as many, and so on while they are long enough.
_STRETCHES, _MOST_HALVINGS, _SHORTEST = 12, 9, 20
# Stretches are cut without regard to where batches began, which hides a third of their variance, and they are few.
_CAUTION = 2.0
# In standard errors: rare by chance, even among hundreds of statistics.
_BEYOND_CHANCE = 5
_MOST_TRIALS = 50_000


@stored(
    "batches.variation", mean="float[s]", variance="float[s]", count="float[s]", sizes="float[k]", extra="float[k, s]"
)
@dataclass
class Variation:
    """How some statistics varied in training. Each is the `mean`, over `count` rows, of a weight from 0 to 1.

    A row's weight depends on the bin that it falls in, and NaN leaves it out. So a share has weights of 0 and 1, and a
    level has ranks. For stretches of each of the `sizes`, `extra` is the variance of their means beyond that of
    chance, as a part of the `variance` of single rows.
    """

    mean: Array
    variance: Array
    count: Array
    sizes: Array
    extra: Array

    @classmethod
    def fit(cls, bins: Array, weights: Array) -> "Variation":
        """`bins` has each training row's bin, in the rows' order, and `weights` is bins x statistics."""
        n, width, sizes = len(bins), len(weights), stretch_sizes(len(bins))
        stretches = _STRETCHES << (len(sizes) - 1)
        counts = np.bincount(_stretch_of_rows(n, stretches) * width + bins, minlength=stretches * width)
        counts = counts.reshape(stretches, width).astype(float)
        count, mean, variance = _moments(counts.sum(axis=0), weights)
        rows, sums = counts @ ~np.isnan(weights), counts @ np.nan_to_num(weights)
        extra = []
        for _ in sizes:
            free = np.maximum((rows > 0).sum(axis=0) - 1, 1)
            spread = ((sums - rows * mean) ** 2 / np.maximum(rows, 1)).sum(axis=0) / np.maximum(variance, 1e-12) / free
            # By chance alone `spread` is 1, give or take the root of 2 / free.
            extra.append(np.maximum(spread - 1 - np.sqrt(2 / free), 0) / np.maximum(count / (free + 1) - 1, 1))
            rows, sums = rows[::2] + rows[1::2], sums[::2] + sums[1::2]
        return cls(mean, variance, count, sizes, np.array(extra, np.float32))

    @property
    def is_steady(self) -> bool:
        """Whether the stretches differ no more than chance explains, as where the rows were shuffled."""
        rows = self.sizes[:, None] * self.count / (self.sizes[-1] * _STRETCHES)
        errors = self.extra * rows / np.sqrt(2 / (self.count / np.maximum(rows, 1e-9) - 1).clip(1))
        return not (errors[rows * self.variance >= 1] > _BEYOND_CHANCE).any()

    def compare(self, bins: Array, weights: Array, batch: Summary) -> "Comparison":
        """`bins` are those of the batch's sample."""
        count, mean, variance = _moments(np.bincount(bins, minlength=len(weights)).astype(float), weights)
        extra = self.extra[at_size(self.sizes, len(batch))] * batch.is_stretch
        mean = np.where((count > 0) & (self.count > 0), mean, self.mean)
        return Comparison(self.mean, mean, self.count, count, np.maximum(variance, self.variance), extra)


@dataclass
class Comparison:
    """The statistics `then`, in training, and `now`, in a batch."""

    then: Array
    now: Array
    rows_then: Array
    rows_now: Array
    variance: Array
    extra: Array

    @property
    def share_change(self) -> Array:
        """Cohen's h. It is 0.3 from 0% to 2%, from 5% to 13%, and from 50% to 65%."""
        return np.asarray(2 * (np.arcsin(np.sqrt(self.now)) - np.arcsin(np.sqrt(self.then))))

    @property
    def mean_change(self) -> Array:
        """The change in standard deviations of single rows."""
        return np.asarray((self.now - self.then) / np.sqrt(np.maximum(self.variance, 1e-12)))

    def p_value(self, at: int) -> float:
        """Return the chance that a healthy batch has this statistic so far out, on this side."""
        then, now = self.then[at], self.now[at]
        # A mean of ranks varies less than a share does, as if it were a share of more rows.
        gain = max(then * (1 - then) / max(self.variance[at], 1e-12), 1)
        return tail(then, gain * self.rows_then[at], now, gain * self.rows_now[at], _CAUTION * self.extra[at] / gain)


def stretch_sizes(rows: int) -> Array:
    """Return the lengths of the stretches that so many training rows are cut into, the shortest first."""
    halvings = int(np.clip(np.log2(max(rows / _STRETCHES / _SHORTEST, 1)), 0, _MOST_HALVINGS))
    return np.asarray(rows / _STRETCHES / 2.0 ** np.arange(halvings, -1, -1))


def at_size(sizes: Array, batch_rows: int) -> int:
    """Return which stretches a batch is compared with: the longest that are no longer than it."""
    return max(int(np.searchsorted(sizes, batch_rows, "right")) - 1, 0)


def tail(then: float, rows_then: float, now: float, rows_now: float, extra: float = 0.0) -> float:
    """Return the beta-binomial chance of a share as far from `then` as `now`. With no `extra` it is Fisher's test."""
    if now == then or min(rows_then, rows_now) < 1:
        return 1.0
    then, now = (then, now) if now > then else (1 - then, 1 - now)
    trials = round(min(rows_now, _MOST_TRIALS))
    share, weight = (then * rows_then + 1) / (rows_then + 1), 1 / (1 / (rows_then + 1) + extra)
    hits, betaln = np.arange(round(now * trials), trials + 1), scipy.special.betaln
    a, b = share * weight, (1 - share) * weight
    logs = betaln(hits + a, trials - hits + b) - betaln(a, b) - betaln(hits + 1, trials - hits + 1)
    return float(np.exp(logs).sum() / (trials + 1))


@lru_cache(maxsize=1)
def _stretch_of_rows(rows: int, stretches: int) -> Array:
    return np.arange(rows) * stretches // rows


def _moments(counts: Array, weights: Array) -> tuple[Array, Array, Array]:
    count, filled = counts @ ~np.isnan(weights), np.nan_to_num(weights)
    mean = np.clip(counts @ filled / np.maximum(count, 1), 0, 1)
    return count, mean, np.maximum(counts @ filled**2 / np.maximum(count, 1) - mean**2, 0)
