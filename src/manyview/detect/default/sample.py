"""The bounded part of the training rows that the default detector works from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from manyview.core.calibration import MOST_HELD_OUT
from manyview.core.splitter import stretch_count, stretches
from manyview.core.types import Array
from manyview.core.views import Views

_FEWEST_ROWS_A_VIEW = 64
_SINGLE_PRECISION_FROM = 3000


@dataclass
class Sample:
    """Rows for calibration. `landmarks` are the positions of those among them that the model keeps."""

    views: Views
    stretch: Array
    landmarks: Array
    dtype: str

    @classmethod
    def draw(cls, views: Views, groups: Any, n_landmarks: int, rng: np.random.Generator) -> "Sample":
        n = len(views)
        kept = spread_over(n, n_landmarks, rng)
        for present in views.present.T:
            if present[kept].sum() < min(_FEWEST_ROWS_A_VIEW, n_landmarks):
                own = np.flatnonzero(present)
                kept = np.union1d(kept, own[spread_over(len(own), _FEWEST_ROWS_A_VIEW, rng)])
        others = np.setdiff1d(np.arange(n), kept, assume_unique=True)
        rows = np.union1d(kept, others[spread_over(len(others), max(0, MOST_HELD_OUT - len(kept)), rng)])
        dtype = "float32" if n >= _SINGLE_PRECISION_FROM else "float64"
        stretch = stretches(n, groups, stretch_count(views, groups))[rows]
        return cls(views if len(rows) == n else views[rows], stretch, rows.searchsorted(kept), dtype)


def spread_over(n: int, most: int, rng: np.random.Generator) -> Array:
    """One index from each of `most` equal parts of range(n): even cover, and no beat with a periodic process."""
    if n <= most:
        return np.arange(n)
    edges = np.arange(most + 1) * n // max(most, 1)
    return rng.integers(edges[:-1], edges[1:])
