"""Tell rows in time order from independent rows, and from rows that are merely sorted by kind."""

from typing import Any

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.calibration import STRETCHES, evenly_spaced
from manyview.core.types import Array, Block
from manyview.core.views import Views

_LAG = 4
_ROWS = 500
_STRETCHES_IN_TIME = 4


def stretch_count(views: Views, groups: Any) -> int:
    """How many stretches to hold out in turn. A process wanders, so only a long one is as new as the future."""
    return _STRETCHES_IN_TIME if groups is None and in_time_order(views) else STRETCHES


def in_time_order(views: Views) -> bool:
    """Whether a row is clearly more like the next one than like one a few further on."""
    if len(views) < 5 * _LAG:
        return False
    rows = evenly_spaced(len(views) - _LAG, _ROWS)
    growth = sum(_growth(ops.flat(block), rows) for block in views.blocks.values())
    # The share of rows where the distance grows, less the share where it shrinks: 0, give or take 1 / sqrt(n).
    return bool(np.sign(growth).mean() > max(0.2, 3.5 / np.sqrt(len(rows))))


def _growth(block: Block, rows: Array) -> Array:
    """How much further the later row is than the next, with each column in units of its usual step."""
    here = block[rows].astype(float)
    near, far = (abs(block[rows + lag] - here) for lag in (1, _LAG))
    for steps in (near, far):
        values = steps.data if sparse.issparse(steps) else steps
        values[np.isnan(values)] = 0
    return (far - near) @ (1 / ((near + far).sum(0) + 1e-300))
