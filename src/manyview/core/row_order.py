"""What the order of the rows means for calibration."""

from typing import Any

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.calibration import STRETCHES, evenly_spaced
from manyview.core.types import Array, Block
from manyview.core.views import Views

_ROWS = 500
_STRETCHES_IN_TIME = 4
_STRETCHES_WHEN_SORTED = 60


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
