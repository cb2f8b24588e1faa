"""The one comparison: is a batch's mean of something further from training's than training's own stretches are?"""

from dataclasses import dataclass

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.stored import stored
from manyview.core.types import Array

# Training is cut into this many stretches, then into twice as many, and so on while they are long enough.
_STRETCHES, _MOST_HALVINGS, _SHORTEST = 12, 9, 20
# Stretches are cut without regard to where batches began, which hides a third of their variance, and they are few.
_CAUTION = 2.0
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
        n, width = len(bins), len(weights)
        halvings = int(np.clip(np.log2(max(n / _STRETCHES / _SHORTEST, 1)), 0, _MOST_HALVINGS))
        stretches = _STRETCHES << halvings
        counts = np.bincount(np.arange(n) * stretches // n * width + bins, minlength=stretches * width)
        counts = counts.reshape(stretches, width).astype(float)
        count, mean, variance = _moments(counts.sum(axis=0), weights)
        rows, sums = counts @ ~np.isnan(weights), counts @ np.nan_to_num(weights)
        sizes, extra = [], []
        for _ in range(halvings + 1):
            free = np.maximum((rows > 0).sum(axis=0) - 1, 1)
            spread = ((sums - rows * mean) ** 2 / np.maximum(rows, 1)).sum(axis=0) / np.maximum(variance, 1e-12) / free
            # By chance alone `spread` is 1, give or take the root of 2 / free.
            extra.append(np.maximum(spread - 1 - np.sqrt(2 / free), 0) / np.maximum(count / (free + 1) - 1, 1))
            sizes.append(n / len(rows))
            rows, sums = rows[::2] + rows[1::2], sums[::2] + sums[1::2]
        return cls(mean, variance, count, np.array(sizes), np.array(extra, np.float32))

    def compare(self, bins: Array, weights: Array, batch_rows: int) -> "Comparison":
        """`bins` are those of a sample from a batch of `batch_rows`."""
        count, mean, variance = _moments(np.bincount(bins, minlength=len(weights)).astype(float), weights)
        extra = self.extra[max(int(np.searchsorted(self.sizes, batch_rows, "right")) - 1, 0)]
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


def _moments(counts: Array, weights: Array) -> tuple[Array, Array, Array]:
    count, filled = counts @ ~np.isnan(weights), np.nan_to_num(weights)
    mean = np.clip(counts @ filled / np.maximum(count, 1), 0, 1)
    return count, mean, np.maximum(counts @ filled**2 / np.maximum(count, 1) - mean**2, 0)
