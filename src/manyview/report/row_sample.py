"""A fair sample of rows that arrive in batches."""

import numpy as np

from manyview.core.types import Array
from manyview.core.views import Views
from manyview.io.labels import label_texts

_MOST_ROWS = 1000
_MOST_CELLS = 2**22


class RowSample:
    """Each row draws a random key, and the smallest keys stay."""

    def __init__(self) -> None:
        self.views: Views | None = None
        self.labels: Array = np.empty(0, str)
        self._keys: Array = np.empty(0)
        self._rng = np.random.default_rng(0)

    def add(self, views: Views, wanted: Array, labels: Array | None = None) -> None:
        if not wanted.any():
            return
        most = int(np.clip(_MOST_CELLS // views.shape[1], 50, _MOST_ROWS))
        keys = self._rng.random(np.count_nonzero(wanted))
        drawn = np.argsort(keys)[:most]
        rows = np.flatnonzero(wanted)[drawn]
        keys = np.concatenate([self._keys, keys[drawn]])
        kept = np.argsort(keys)[:most]
        self._keys = keys[kept]
        self.views = (views[rows] if self.views is None else Views.concatenate([self.views, views[rows]]))[kept]
        texts = np.full(len(rows), "") if labels is None else label_texts(labels[rows])
        self.labels = np.concatenate([self.labels, texts])[kept]
