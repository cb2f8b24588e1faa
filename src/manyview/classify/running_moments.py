"""Moments of scaled views that can take more rows, although new rows change the scaling."""

import numpy as np

from manyview.classify.moments import Moments
from manyview.core.columns import ColumnStats
from manyview.core.scaling import Scaler
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views


@stored("classify.running-moments", stats=[{str: "any[_]"}], scalers=[Scaler], moments=Moments)
class RunningMoments:
    """The first batch settles each view's kind of scaling; its centres and spreads follow all the rows."""

    def __init__(self, views: Views, scaling: str, n_classes: int):
        stats = [ColumnStats.of(block) for block in views.blocks.values()]
        self.stats = [vars(one) for one in stats]
        self.scalers = [Scaler(block, scaling, one) for block, one in zip(views.blocks.values(), stats, strict=True)]
        self.moments = Moments(views.widths, n_classes)

    def add(self, views: Views, codes: Array) -> None:
        if self.moments.n:
            self._follow_scaling(views)
        self.moments.add(self.scalers, views, codes)

    def _follow_scaling(self, views: Views) -> None:
        factors, shifts = [], []
        for v, block in enumerate(views.blocks.values()):
            stats = _pooled(ColumnStats(**self.stats[v]), ColumnStats.of(block))
            old, new = self.scalers[v], Scaler(block, self.scalers[v].kind, stats)
            new.surprise = float(np.sqrt(self.moments.n + len(views)))
            # Where a column had no value yet, its cells stand for the mean, whatever that turns out to be.
            moved = (self.stats[v]["count"] > 0) & (not new.keeps_sparse)
            shifts.append(moved * (old.centre - new.centre) * new.factor)
            factors.append(np.divide(new.factor, old.factor, out=np.zeros_like(new.factor), where=old.factor > 0))
            self.stats[v], self.scalers[v] = vars(stats), new
        self.moments.rescale(np.concatenate(factors), np.concatenate(shifts))


def _pooled(a: ColumnStats, b: ColumnStats) -> ColumnStats:
    count = a.count + b.count
    share, gap = b.count / np.maximum(count, 1), b.mean - a.mean
    variance = (1 - share) * a.std**2 + share * b.std**2 + share * (1 - share) * gap**2
    low, high = (
        np.where(a.count == 0, second, np.where(b.count == 0, first, extreme(first, second)))
        for extreme, first, second in ((np.minimum, a.low, b.low), (np.maximum, a.high, b.high))
    )
    return ColumnStats(count, a.nonzero + b.nonzero, a.mean + share * gap, np.sqrt(variance), low, high)
