"""The cells by which a forest tells some rows that the user has shown from the normal ones."""

import numpy as np

from manyview.core import blocks as ops
from manyview.core.columns import ColumnStats
from manyview.core.stored import shared_state
from manyview.core.types import Array, Block
from manyview.core.views import Views

_MOST_COLUMNS_PER_VIEW = 512
_LARGEST = 1e30


@shared_state(columns=["int[_]"], fill="float[_]")
class TellingCells:
    """Keeps each view's `columns`, and the normal means that `fill` their gaps."""

    def _choose_cells(self, normal: Views, shown: Views) -> None:
        self.columns = list(map(_telling_columns, normal.blocks.values(), shown.blocks.values()))
        self.fill = ColumnStats.of(self._taken(normal)).mean

    def _cells(self, views: Views) -> Array:
        cells = self._taken(views)
        return np.where(np.isnan(cells), self.fill, cells).astype(np.float32)

    def _taken(self, views: Views) -> Array:
        blocks = zip(views.blocks.values(), self.columns, strict=True)
        cells = np.hstack([ops.dense(ops.flat(block)[:, columns]) for block, columns in blocks], dtype=float)
        return cells.clip(-_LARGEST, _LARGEST).astype(np.float32)


def _telling_columns(normal: Block, shown: Block) -> Array:
    """All of a view's columns or, of a wide one, those in which the shown rows' mean is furthest from normal."""
    if ops.width(normal) <= _MOST_COLUMNS_PER_VIEW:
        return np.arange(ops.width(normal))
    usual, own = ColumnStats.of(normal), ColumnStats.of(shown)
    shift = np.abs(own.mean - usual.mean) / (usual.std + own.std + usual.std.mean() + 1e-300)
    return np.sort(np.argsort(-shift, kind="stable")[:_MOST_COLUMNS_PER_VIEW])
