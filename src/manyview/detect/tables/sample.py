"""The bounded part of the training rows that a check learns from."""

from dataclasses import dataclass

import numpy as np

from manyview.core.neighbours import NeighbourIndex
from manyview.core.splitter import spread_over
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.check import Split
from manyview.detect.tables.features import Features

# An expected value or range rests on at least this many rows, so that a reason gives no single row away.
FEWEST_WITNESSES = 10
_FEWEST_ROWS_PER_VIEW = 64
_MOST_POOLED, _MOST_POOLED_CELLS = 50_000, 2**23
_FOLDS, _FOLDS_WHEN_FEW, _FEW_ROWS = 5, 10, 1000
_SCOUTS = 128
_LONELY_SHARE = 0.01


@dataclass
class Sample:
    """Some training rows, each of which a check judges as if its `stretch` were unseen.

    Attributes:
        rows: Their positions among the training rows.
        fold: Coarser than stretches, for what must be fitted again without each.
        held_out: The positions, among these rows, of those that the scorer asked for.
        kept: The positions, among these rows, of those that the check keeps to compare new rows with.
    """

    views: Views
    rows: Array
    stretch: Array
    fold: Array
    held_out: Array
    kept: Array

    @classmethod
    def draw(cls, views: Views, split: Split, features: Features, most_kept: int) -> "Sample":
        """Return the held-out rows, with any others that are worth keeping."""
        kept = _rows_to_keep(views, split, features, most_kept)
        rows = np.union1d(split.held_out, kept)
        held_out, kept = rows.searchsorted(split.held_out), rows.searchsorted(kept)
        own = views if len(rows) == len(views) else views[rows]
        return cls(own, rows, split.stretch[rows], folds_of(split)[rows], held_out, kept)


def folds_of(split: Split) -> Array:
    return split.stretch % (_FOLDS_WHEN_FEW if len(split.stretch) < _FEW_ROWS else _FOLDS)


def pooled_rows(views: Views, split: Split) -> Array:
    """Return as many rows as counts are worth taking from, with the held-out ones among them."""
    most = min(_MOST_POOLED_CELLS // max(views.dense_width, 1), _MOST_POOLED)
    return np.union1d(split.held_out, spread_over(len(views), most, split.rng))


def _rows_to_keep(views: Views, split: Split, features: Features, most: int) -> Array:
    """Up to an eighth are lonely rows, so that a rare mode is not left out. Nor is a view that is seldom there."""
    if most >= len(views):
        return np.arange(len(views))
    rng, pool = split.rng, pooled_rows(views, split)
    lonely = pool[_lonely_rows(features.numbers(views if len(pool) == len(views) else views[pool]), rng)]
    if len(lonely) > most // 8:  # Ever fewer of the less lonely: the furthest mode may be small, and others follow it.
        lonely = lonely[np.unique(np.geomspace(1, len(lonely), most // 8).astype(int)) - 1]
    others = np.setdiff1d(split.held_out if len(split.held_out) >= most else pool, lonely, assume_unique=True)
    kept = np.union1d(lonely, others[spread_over(len(others), most - len(lonely), rng)])
    for present in views.present.T:
        if present[kept].sum() < min(_FEWEST_ROWS_PER_VIEW, most):
            own = np.flatnonzero(present)
            kept = np.union1d(kept, own[spread_over(len(own), _FEWEST_ROWS_PER_VIEW, rng)])
    return kept


def _lonely_rows(numbers: Array, rng: np.random.Generator) -> Array:
    """The rows that are furthest from the second nearest of a few scouts, in that order. One may be in a rare mode."""
    scouts = numbers[spread_over(len(numbers), _SCOUTS, rng)]
    varies = np.fmax.reduce(scouts, axis=0) > np.fmin.reduce(scouts, axis=0)
    if not varies.any() or len(numbers) < 3 * _SCOUTS:
        return np.empty(0, int)
    numbers, scouts = (numbers, scouts) if varies.all() else (numbers[:, varies], scouts[:, varies])
    centre, spread = np.nanmean(scouts, axis=0), np.nanstd(scouts, axis=0)
    index, points = NeighbourIndex(np.nan_to_num((scouts - centre) / spread)), numbers - centre
    points /= spread
    distances = index.nearest(points.clip(-1e4, 1e4, out=points), 2).squared[:, 1]
    return np.argsort(-distances)[: int(_LONELY_SHARE * len(numbers))]
