"""Which parts a data set needs, and how many rows each may keep."""

from dataclasses import dataclass

import numpy as np

from manyview.core.calibration import MOST_HELD_OUT
from manyview.detect.default.layout import Layout

_WIDEST_NARROW = 64
_VIEWS_WITH_ALL_LANDMARKS = 8
_VIEWS_WITH_ALL_ROWS = 32
_REFERENCES_PER_LANDMARK = 5
# As a basis for a regression on all the rows, this share of the landmarks does as well as all of them do alone.
_BASIS_SHARE = 1 / 6


@dataclass
class Plan:
    """Rows are new or not by their neighbours if the data `is_table`, and else by each view's Gaussian process.

    That takes views of plain numbers and categories: one, or a few narrow ones, or ones with many rows.

    Attributes:
        rulers: For each ruler to use, whether it is the compressed one. Several wide views get only one.
        n_held_out, n_landmarks, n_references: How many rows to score as unseen, and to keep for the kernels and for
            the neighbour search. A part that is not needed keeps none.
    """

    is_table: bool
    rulers: tuple[bool, ...]
    n_held_out: int
    n_landmarks: int
    n_references: int

    @classmethod
    def of(cls, layout: Layout, n_rows: int, n_landmarks: int) -> "Plan":
        n_views, n_numbers = sum(view.has_rest for view in layout.views), int(np.count_nonzero(~layout.context))
        is_narrow = n_views < 2 or n_numbers <= _WIDEST_NARROW
        is_long = n_rows >= 2 * n_landmarks >= 4 * n_numbers
        is_table = all(view.is_table for view in layout.views) and (is_narrow or is_long)

        landmarks = _BASIS_SHARE if is_table and is_long else min(_VIEWS_WITH_ALL_LANDMARKS / max(n_views, 1), 1) ** 0.5
        cells = 8 * _WIDEST_NARROW if is_narrow else 4 * _WIDEST_NARROW
        references = np.clip(cells / max(n_numbers, 1), 1, _REFERENCES_PER_LANDMARK) if is_table else 0.5
        return cls(
            is_table,
            (True, False) if is_narrow else (not is_table,),
            MOST_HELD_OUT * _VIEWS_WITH_ALL_ROWS // max(n_views, _VIEWS_WITH_ALL_ROWS),
            max(int(landmarks * n_landmarks), 2) if n_views > 1 or not is_table else 0,
            max(int(references * n_landmarks), 2) if n_numbers else 0,
        )
