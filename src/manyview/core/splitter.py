"""Choose the rows to hold out: contiguous stretches or whole groups, since a row's neighbours would give it away."""

from typing import Any

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.calibration import check_calibration, evenly_spaced
from manyview.core.fingerprints import row_fingerprints
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.errors import InputError

STRETCHES = 20
# A process wanders slowly, so a short stretch is too like its neighbours to stand for the future.
_STRETCHES_IN_TIME = 5
_FOLDS = 5
_HOLDOUT_FROM = 2000
_ROWS = 500
_MOST_COPIES = 8


def group_codes(groups: Any, n: int) -> Array:
    """Number the groups from 0, in the order in which they first appear."""
    groups = np.asarray(groups)
    if groups.shape != (n,):
        raise InputError(f"groups must have one value for each of the {n} rows, but its shape is {groups.shape}.")
    _, first, codes = np.unique(groups.astype(str), return_index=True, return_inverse=True)
    if len(first) < 2:
        raise InputError("Calibration holds whole groups out, so it takes at least two groups.")
    return np.argsort(np.argsort(first))[codes]


def stretches(n: int, groups: Any = None, count: int = STRETCHES) -> Array:
    """Number the rows by the stretch that they are held out with.

    Stretches are contiguous, because neighbours in time resemble each other and would leak. There are many,
    so that a file sorted by operating mode does not lose a whole mode at once. A group is never split.
    """
    codes = np.arange(n) if groups is None else group_codes(groups, n)
    sizes = np.bincount(codes)
    stretch_of_group = (np.cumsum(sizes) - sizes) * count // n
    stretch_of_group[-1] = max(stretch_of_group[-1], 1)
    return np.unique(stretch_of_group, return_inverse=True)[1][codes]


def spread_over(n: int, most: int, rng: np.random.Generator) -> Array:
    """One index from each of `most` equal parts of range(n): even cover, and no beat with a periodic process."""
    if n <= most:
        return np.arange(n)
    edges = np.arange(most + 1) * n // max(most, 1)
    return rng.integers(edges[:-1], edges[1:])


def held_out_folds(n: int, groups: Any = None, calibration: str = "auto", count: int = STRETCHES) -> list[Array]:
    """Row masks to hold out in turn: several for few rows, and one for many."""
    check_calibration(calibration)
    fold = stretches(n, groups, count) % _FOLDS
    masks = [fold == k for k in range(fold.max() + 1)]
    if calibration == "kfold" or (calibration == "auto" and (n < _HOLDOUT_FROM or len(masks) < _FOLDS)):
        return masks
    return masks[-1:]


def several_groups(groups: Array | None) -> Array | None:
    """Return the groups, or None unless there are two or more to hold out."""
    return groups if groups is not None and (groups != groups[0]).any() else None


def in_time_order(n: int, groups: Array | None = None, count: int = 0) -> Array:
    """Return the groups in which to hold out rows that are in time order: their own, or else a few long stretches.

    `count` asks for more stretches, where each is still long enough.
    """
    own = several_groups(groups)
    return stretches(n, count=max(count, _STRETCHES_IN_TIME)) if own is None else own


def held_out_share(n: int, share: float, groups: Array | None, rng: np.random.Generator) -> Array:
    """Return a mask of about `share` of the rows, in stretches that are drawn at random."""
    stretch = stretches(n, groups, max(STRETCHES, round(1 / share)))
    count = stretch.max() + 1
    return np.isin(stretch, rng.permutation(count)[: np.clip(round(share * count), 1, count - 1)])


def held_out_stretches(views: Views, groups: Any) -> Array:
    """Number the rows by the stretch that they are held out with, of as many as suit their order, up to `STRETCHES`."""
    return stretches(len(views), groups, stretch_count(views, groups)) % STRETCHES


def stretch_count(views: Views, groups: Any) -> int:
    """How many contiguous stretches to hold out in turn, going by how rows grow apart with their distance in the file.

    A process that wanders needs long ones, since only those are as new as the future. Where rows are only sorted,
    each is a stretch, or a whole kind would be unseen at once. Independent rows, and a short memory, get the usual.
    """
    n = len(views)
    if groups is not None or n < 2 * STRETCHES:
        return STRETCHES
    # Within a run of one kind, the second next row is as like as the next.
    if _grow_apart(views, 1, 4) and _grow_apart(views, 1, 2, least=0.15):
        return _STRETCHES_IN_TIME if _grow_apart(views, max(1, n // 100), n // STRETCHES) else STRETCHES
    return n if _grow_apart(views, 1, n // 3, keys=True) else STRETCHES


def without_copies(views: Views) -> Array | None:
    """Return the rows that are left without the copies that overlapping exports make, or None if there are none.

    Rows also repeat by chance where columns have few values, and then new rows will too. But if f(k) rows come k times
    by chance, k! f(k) has no peak. So a peak at k shows that rows were copied up to k times.
    """
    _, row, counts = np.unique(row_fingerprints(views), return_inverse=True, return_counts=True)
    tally = np.bincount(counts, minlength=_MOST_COPIES + 2)
    peaks = [
        k
        for k in range(2, _MOST_COPIES + 1)
        if k * tally[k] ** 2 > 4 * (k + 1) * (tally[k - 1] + 2) * (tally[k + 1] + 2)
    ]
    if not peaks:
        return None
    order, nth = np.argsort(row, kind="stable"), np.empty(len(row), int)
    nth[order] = np.arange(len(row)) - (np.cumsum(counts) - counts)[row[order]]
    return np.flatnonzero(nth % max(peaks, key=lambda k: k * tally[k]) == 0)


def _grow_apart(views: Views, near_lag: int, far_lag: int, least: float = 0.3, *, keys: bool = False) -> bool:
    """With `keys`, the columns that the rows are sorted by count too."""
    rows = evenly_spaced(len(views) - far_lag, _ROWS)
    growth = sum(_growth(ops.flat(block), rows, near_lag, far_lag, keys) for block in views.blocks.values())
    # The share of rows where the distance grows, less the share where it shrinks: 0, give or take 1 / sqrt(n).
    return bool(np.sign(growth).mean() > max(least, 11.7 * least / np.sqrt(len(rows))))


def _growth(block: Block, rows: Array, near_lag: int, far_lag: int, keys: bool) -> Array:
    """How much further the far row is than the near one, with each column in units of its usual step."""
    here = block[rows].astype(float)
    near, far = (block[rows + lag] - here for lag in (near_lag, far_lag))
    for steps in (near, far):
        values = steps.data if sparse.issparse(steps) else steps
        values[np.isnan(values)] = 0
    is_key = ((far > 0).sum(0) == 0) | ((far < 0).sum(0) == 0)
    near, far = abs(near), abs(far)
    return (far - near) @ ((keys | ~is_key) / ((near + far).sum(0) + 1e-300))
