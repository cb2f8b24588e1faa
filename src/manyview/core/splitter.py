"""Choose the rows to hold out: contiguous stretches or whole groups, since a row's neighbours would give it away."""

from typing import Any

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.calibration import check_calibration, evenly_spaced
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.errors import InputError

STRETCHES = 20
# A process wanders slowly, so a short stretch is too like its neighbours to stand for the future.
_STRETCHES_IN_TIME = 5
_STRETCHES_WHEN_SORTED = 60
_FOLDS = 5
_HOLDOUT_FROM = 2000
_ROWS = 500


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


def stretch_count(views: Views, groups: Any) -> int:
    """How many contiguous stretches to hold out in turn, going by how rows grow apart with their distance in the file.

    A process that wanders needs long ones, since only those are as new as the future. Rows that are only sorted by
    kind need short ones, or a whole kind would be unseen. Independent rows, and a short memory, get the usual.
    """
    n = len(views)
    if groups is not None or n < 2 * STRETCHES:
        return STRETCHES
    if _grow_apart(views, 1, 4):
        return _STRETCHES_IN_TIME if _grow_apart(views, max(1, n // 100), n // STRETCHES) else STRETCHES
    return _STRETCHES_WHEN_SORTED if _grow_apart(views, 1, n // 3) else STRETCHES


def _grow_apart(views: Views, near_lag: int, far_lag: int) -> bool:
    rows = evenly_spaced(len(views) - far_lag, _ROWS)
    growth = sum(_growth(ops.flat(block), rows, near_lag, far_lag) for block in views.blocks.values())
    # The share of rows where the distance grows, less the share where it shrinks: 0, give or take 1 / sqrt(n).
    return bool(np.sign(growth).mean() > max(0.3, 3.5 / np.sqrt(len(rows))))


def _growth(block: Block, rows: Array, near_lag: int, far_lag: int) -> Array:
    """How much further the far row is than the near one, with each column in units of its usual step."""
    here = block[rows].astype(float)
    near, far = (abs(block[rows + lag] - here) for lag in (near_lag, far_lag))
    for steps in (near, far):
        values = steps.data if sparse.issparse(steps) else steps
        values[np.isnan(values)] = 0
    return (far - near) @ (1 / ((near + far).sum(0) + 1e-300))
