"""The bounded parts of the training rows that the default detector works from."""

from dataclasses import dataclass

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import MOST_HELD_OUT
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.check import Split

_FEWEST_ROWS_PER_VIEW = 64
_SINGLE_PRECISION_FROM = 3000
_MOST_POOLED = 50_000
_MOST_POOLED_CELLS = 2**23
_FOLDS = 5
_FOLDS_WHEN_FEW = 10
_FEW = 1000
_SCOUTS = 200
_LONELY_SHARE = 0.01


@dataclass
class Pool:
    """The rows that counts are taken from."""

    views: Views
    stretch: Array
    held_out: Array

    @classmethod
    def draw(cls, views: Views, split: Split) -> "Pool":
        n, width, rng = len(views), views.dense_width, split.rng
        rows = spread_over(n, int(np.clip(_MOST_POOLED_CELLS // max(width, 1), MOST_HELD_OUT, _MOST_POOLED)), rng)
        rows = _with_every_view(np.union1d(rows, split.held_out), views, _FEWEST_ROWS_PER_VIEW, rng)
        return cls(views if len(rows) == n else views[rows], split.stretch[rows], rows.searchsorted(split.held_out))

    @property
    def fold(self) -> Array:
        return _folds(self.stretch)


@dataclass
class Sample:
    """The rows that are scored as if unseen. The `typical` ones set the threshold, and the others are there to be kept.

    `rows` are their positions in the pool. `landmarks` and `references` are the positions, among them, of the rows
    that the kernels and the neighbour search keep.
    """

    views: Views
    rows: Array
    stretch: Array
    fold: Array
    typical: Array
    landmarks: Array
    references: Array
    dtype: str

    @classmethod
    def draw(
        cls, pool: Pool, numbers: Array, n_landmarks: int, n_references: int, rng: np.random.Generator
    ) -> "Sample":
        """`numbers` are the pool's."""
        n = len(pool.views)
        typical = pool.held_out
        lonely = _lonely_rows(numbers, rng) if n > min(n_landmarks or n, n_references or n) else typical[:0]
        landmarks, references = (_kept(pool.views, typical, lonely, most, rng) for most in (n_landmarks, n_references))
        rows = np.union1d(typical, np.r_[landmarks, references])
        dtype = "float32" if n >= _SINGLE_PRECISION_FROM else "float64"
        views = pool.views if len(rows) == n else pool.views[rows]
        typical, landmarks, references = (rows.searchsorted(part) for part in (typical, landmarks, references))
        return cls(views, rows, pool.stretch[rows], pool.fold[rows], typical, landmarks, references, dtype)


def spread_over(n: int, most: int, rng: np.random.Generator) -> Array:
    """One index from each of `most` equal parts of range(n): even cover, and no beat with a periodic process."""
    if n <= most:
        return np.arange(n)
    edges = np.arange(most + 1) * n // max(most, 1)
    return rng.integers(edges[:-1], edges[1:])


def _folds(stretch: Array) -> Array:
    """Coarser than stretches, for the parts that are fitted again for each."""
    return stretch % (_FOLDS_WHEN_FEW if len(stretch) < _FEW else _FOLDS)


def _kept(views: Views, typical: Array, lonely: Array, most: int, rng: np.random.Generator) -> Array:
    """Up to an eighth are lonely rows, so that a rare mode is not left out."""
    if not most or most >= len(views):
        return typical[: most and None]
    lonely = lonely[spread_over(len(lonely), most // 8, rng)]
    others = np.setdiff1d(typical, lonely, assume_unique=True)
    kept = np.union1d(lonely, others[spread_over(len(others), most - len(lonely), rng)])
    return _with_every_view(kept, views, min(_FEWEST_ROWS_PER_VIEW, most), rng)


def _with_every_view(rows: Array, views: Views, fewest: int, rng: np.random.Generator) -> Array:
    for present in views.present.T:
        if present[rows].sum() < fewest:
            own = np.flatnonzero(present)
            rows = np.union1d(rows, own[spread_over(len(own), _FEWEST_ROWS_PER_VIEW, rng)])
    return rows


def _lonely_rows(numbers: Array, rng: np.random.Generator) -> Array:
    """The rows that are furthest from the second nearest of a few scouts: one may have hit a rare mode."""
    n = len(numbers)
    scouts = numbers[spread_over(n, _SCOUTS, rng)]
    columns = np.flatnonzero(np.fmax.reduce(scouts, axis=0) > np.fmin.reduce(scouts, axis=0))
    if not len(columns) or n < 2 * _SCOUTS:
        return np.empty(0, int)
    scouts = scouts[:, columns]
    centre, spread = np.nanmean(scouts, axis=0), np.nanstd(scouts, axis=0)

    def points(rows: Array) -> Array:
        scaled = ((rows - centre) / spread).clip(-1e4, 1e4).astype(np.float32)
        return np.nan_to_num(scaled) if ops.has_nan(scaled) else scaled

    scouts, distances = points(scouts), np.empty(n)
    for chunk in ops.row_chunks(n, _SCOUTS + len(columns), cells=2**18):
        own = points(numbers[chunk, columns])
        apart = own @ (-2 * scouts.T) + ops.squared_lengths(scouts)
        distances[chunk] = np.partition(apart, 1, axis=1)[:, 1] + ops.squared_lengths(own)
    return np.sort(np.argsort(distances)[-int(_LONELY_SHARE * n) :])
