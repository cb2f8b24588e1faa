"""A column of numbers whose unit, level or spread has changed, or in which a default value has taken over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from manyview.core.stored import stored
from manyview.core.text import number, numbers
from manyview.core.types import Array
from manyview.detect.batches.change import Change, Histogram, Profile, in_rows, quoted
from manyview.detect.batches.relations import GROUPS
from manyview.detect.batches.summary import Summary
from manyview.detect.batches.values import Lumps, Values
from manyview.detect.batches.variation import Comparison, Variation, tail

# The statistics: a value's rank, the rank of its size unless it is zero, how far its rank is from the middle, whether
# it lies far outside the training range, and then whether it is each of the common values.
LEVEL, MAGNITUDE, SPREAD, OUTSIDE, _COMMON = range(5)
_PERCENTS = np.linspace(0, 1, 101)
_MIDDLE = slice(20, 81, 10)
_MOST_COMMON, _RAREST_COMMON = 20, 0.01
_PLOTTED_BINS = 16
# Sizes that matter. A shift is in standard deviations, and a change of unit needs both a factor and a small shift.
_SHIFT, _SHIFT_OF_UNIT, _FACTOR, _SHARE_OUTSIDE, _SHARE_REPLACED = 0.4, 0.1, 1.25, 0.1, 0.05


@stored(
    "batches.scale",
    edges="float[_]",
    counts="int[b]",
    common="int[_]",
    quantiles="float[101]",
    sizes="float[_]",
    margin=float,
)
@dataclass
class Scale:
    """Bins with about equal `counts` of training values, and a last one for no value.

    Zero has a bin to itself, and so has each of the commonest values: `common` lists their bins. `sizes` are the middle
    quantiles of the absolute values that are not zero. A value is far outside if it is `margin` beyond them all.
    """

    edges: Array
    counts: Array
    common: Array
    quantiles: Array
    sizes: Array
    margin: float

    @classmethod
    def fit(cls, cells: Array, common: Sequence[float] = ()) -> "Scale":
        values = np.sort(cells[np.isfinite(cells)])
        quantiles = _quantiles(values)
        width, own = values[-1] - values[0], np.r_[common, 0.0]
        # A column that outgrew the range of its first half will go on growing.
        first, second = np.array_split(cells[np.isfinite(cells)], 2)
        low, high = np.quantile(second if len(second) else first, [0.1, 0.9])
        margin = float(width / 4 + 40 * max(high - first.max(), first.min() - low, 0))
        cuts = np.r_[own, quantiles[::3], quantiles[-1], values[0] - margin, values[-1] + margin]

        def near(values: Array) -> Array:
            """A value is still itself in single precision."""
            return np.asarray(np.minimum(2e-7 * np.abs(values), 1e-5 * width))

        edges = np.unique(np.r_[cuts - near(cuts), np.nextafter(own + near(own), np.inf)])
        scale = cls(
            edges,
            np.zeros(len(edges) + 2, int),
            np.searchsorted(edges, common, "right"),
            quantiles,
            _sizes(values),
            margin,
        )
        scale.counts[:-1] = np.diff(np.r_[0, np.searchsorted(values, edges), len(values)])
        return scale

    def bins(self, cells: Array) -> Array:
        return np.where(np.isfinite(cells), np.searchsorted(self.edges, cells, "right"), len(self.edges) + 1)

    @cached_property
    def weights(self) -> Array:
        counts, edges, (low, high) = self.counts[:-1], self.edges, self.quantiles[[0, -1]]
        centres = np.r_[-np.inf, edges[:-1] / 2 + edges[1:] / 2, np.inf]
        level, order = _ranks(counts), np.argsort(np.abs(centres), kind="stable")
        is_zero = np.arange(len(counts)) == np.searchsorted(edges, 0, "right")
        magnitude = np.where(is_zero, np.nan, _ranks((counts * ~is_zero)[order])[np.argsort(order)])
        outside = np.abs(centres - (low + high) / 2) > (high - low) / 2 + self.margin
        common = np.eye(len(counts))[:, self.common]
        weights = np.column_stack([level, magnitude, np.abs(2 * level - 1), outside, common])
        return np.vstack([weights, np.full(weights.shape[1], np.nan)])

    def groups(self, cells: Array) -> Array:
        return np.nan_to_num(np.minimum(self.weights[:, LEVEL] * GROUPS, GROUPS - 1), nan=-1).astype(int)[
            self.bins(cells)
        ]

    def histogram(self, values: Array) -> Histogram:
        ends = np.r_[self.quantiles[[1, -2]], _quantiles(values)[[1, -2]]]
        edges = np.linspace(ends.min(), ends.max(), _PLOTTED_BINS + 1)
        below = np.interp(np.nextafter(edges[1:-1], -np.inf), self.quantiles, _PERCENTS)
        now = np.bincount(np.searchsorted(edges[1:-1], values, "right"), minlength=_PLOTTED_BINS) / len(values)
        labels = [f"{low} to {high}" for low, high in pairwise(numbers(*edges.tolist(), digits=3))]
        return Histogram(labels, np.diff(np.r_[0, below, 1]).tolist(), now.tolist(), edges.tolist())


@stored("batches.numbers", column=str, scale=Scale, usual=Variation, next_share=float, lumps=Lumps, is_whole=bool)
@dataclass
class Numbers(Profile):
    """`next_share` is that of the commonest value without a bin of its own, and `lumps` are those of such values."""

    column: str
    scale: Scale
    usual: Variation
    next_share: float
    lumps: Lumps
    is_whole: bool

    @classmethod
    def fit(cls, column: str, training: Summary) -> "Numbers":
        cells = training[column]
        values = Values(cells)
        common = values.lasting(_MOST_COMMON, _RAREST_COMMON)
        scale = Scale.fit(cells, common.tolist())
        usual = Variation.fit(scale.bins(cells), scale.weights)
        next_share = float(values.counts[~np.isin(values.repeated, common)].max(initial=1) / len(values))
        lumps = Lumps.fit(np.where(np.isin(cells, common), np.nan, cells))
        return cls(column, scale, usual, next_share, lumps, not (values.distinct % 1).any())

    def groups(self, summary: Summary) -> Array:
        return self.scale.groups(summary[self.column])

    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        cells = batch[self.column]
        if not len(values := cells[np.isfinite(cells)]):
            return
        found = self.usual.compare(self.scale.bins(values), self.scale.weights, batch)
        default, moved = self._default(values, found, batch, level), self._moved(values, found, level)
        if default and moved and (moved[0] == "unit" or self._others_moved(values, default[0])):
            default = None
        kind, what = ("default", default[1]) if default else moved or ("", "")
        if kind:
            size = np.abs(found.mean_change[:OUTSIDE]).max()
            yield Change(self.column, kind, f"{quoted(self.column)} {what}", size, self.scale.histogram(values))

    def _default(self, values: Array, found: Comparison, batch: Summary, level: float) -> tuple[float, str] | None:
        """Return a value that has taken the place of many others, and the words for that."""
        distinct, counts = np.unique(values, return_counts=True)
        shares, bins = counts / len(values), self.scale.bins(distinct)
        statistic = np.full(len(self.scale.counts), -1)
        statistic[self.scale.common] = _COMMON + np.arange(len(self.scale.common))
        at = statistic[bins]
        before = np.where(at >= 0, found.then[at], self.next_share)
        top = int(np.argmax(shares - before))
        now, then, at = shares[top], before[top], at[top]
        if (
            counts[top] < 3
            or now - then < (1 - then) * (_SHARE_REPLACED + 0.2 * then)
            or (at < 0 and self.lumps.allow(now, batch))
        ):
            return None
        # Any value could have come first, so its first row proves nothing.
        p_value = (
            found.p_value(at) if at >= 0 else tail(then, found.rows_then[LEVEL], now - 1 / len(values), len(values))
        )
        usual = in_rows(now, then) if at >= 0 else in_rows(now, then).replace("; ", "; at most ")
        return (
            (distinct[top], f"is {number(distinct[top], 6)} {usual}")
            if p_value < level / (1 + len(self.scale.common) * (then < 0.1))
            else None
        )

    def _moved(self, values: Array, found: Comparison, level: float) -> tuple[str, str] | None:
        """Return how the values have moved as a whole, and the words for that."""
        shifts, then = np.abs(found.mean_change), self.scale.quantiles
        ratios = np.log(_sizes(values) / self.scale.sizes) if shifts[MAGNITUDE] >= _SHIFT_OF_UNIT else np.zeros(1)
        matters = {
            LEVEL: shifts[LEVEL] >= _SHIFT,
            MAGNITUDE: abs(ratios.mean()) >= np.log(_FACTOR),
            SPREAD: shifts[SPREAD] >= _SHIFT,
            OUTSIDE: found.now[OUTSIDE] >= _SHARE_OUTSIDE,
        }
        shown = [at for at, large in matters.items() if large and found.p_value(at) < level]
        # Whole numbers that have become fractions show a new unit even where the values are too spread out to.
        fractions = np.count_nonzero(values % 1) / max(found.rows_now[MAGNITUDE], 1) if self.is_whole else 0
        is_converted = (
            fractions > 0.5 and tail(0, found.rows_then[MAGNITUDE], fractions, found.rows_now[MAGNITUDE]) < level
        )
        if not (shown or is_converted):
            return None
        now = _quantiles(values)
        if matters[MAGNITUDE] and _is_scaled(now[10:91:10], then[10:91:10], factor := np.exp(ratios.mean())):
            return "unit", f"is about {float(f'{factor:.2g}'):,.12g} times as large as in training"
        if not shown:
            return "unit", f"has fractions {in_rows(np.count_nonzero(values % 1) / len(values), 0)}"
        if shown == [OUTSIDE]:
            low, high = numbers(then[0], then[-1])
            return "level", f"is far outside {low} to {high} {in_rows(found.now[OUTSIDE], 0)}"
        if shifts[LEVEL] >= shifts[SPREAD] and now[50] != then[50]:
            return "level", "has a median of {}; {} in training".format(*numbers(now[50], then[50]))
        ends = numbers(*now[[10, 90]], *then[[10, 90]])
        kind = "level" if shifts[LEVEL] >= shifts[SPREAD] else "spread"
        return kind, "mostly lies from {} to {}; from {} to {} in training".format(*ends)

    def _others_moved(self, values: Array, default: float) -> bool:
        """Return whether the values other than the default have moved too, so that it is not the cause."""
        then, own = self.scale.counts[:-1].copy(), self.scale.bins(np.array(default))
        then[own] *= own not in self.scale.common
        ranks = _ranks(then)[self.scale.bins(values[values != default])]
        # Two standard errors of a mean of ranks, and a little more.
        return bool(len(ranks) and then.any() and abs(ranks.mean() - 0.5) > 0.6 / np.sqrt(len(ranks)) + 0.04)


def _is_scaled(now: Array, then: Array, factor: float) -> bool:
    """Return whether a factor explains the change of these quantiles, and does so better than an offset."""
    misfit = np.abs(now - factor * then).sum()
    return bool(misfit < np.abs(now - then).sum() / 2 and misfit < np.abs(now - then - np.median(now - then)).sum())


def _quantiles(values: Array) -> Array:
    return np.asarray(np.sort(values)[np.round(_PERCENTS * (len(values) - 1)).astype(int)])


def _sizes(values: Array) -> Array:
    sizes = np.abs(values[values != 0])
    return _quantiles(sizes if len(sizes) else np.ones(1))[_MIDDLE]


def _ranks(counts: Array) -> Array:
    return np.asarray((np.cumsum(counts) - counts / 2) / max(counts.sum(), 1))
