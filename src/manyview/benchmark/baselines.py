"""Two methods for data that has no clean part: a cross-view nearest-neighbour baseline, and `scan`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import euclidean_distances

from manyview.core import blocks as ops
from manyview.core.checks import check_count
from manyview.core.progress import quietly
from manyview.core.scaling import Scaler
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.io.arrays.native import write
from manyview.io.dataset import Dataset
from manyview.model.scanning import scan


class CrossViewNeighbours(BaseEstimator):
    """`cross-knn`: the mean distance, in one view, to the training rows that are nearest in another.

    Each ordered pair of views gives a distance, which is standardised by its median and median absolute deviation over
    the training rows. The score is their mean. A row with only one view is judged by its neighbours in that view.

    After `fit`, `decision_scores_` has the training rows' scores, for which no row is its own neighbour.
    """

    def __init__(self, n_neighbors: int = 10, scaling: str = "auto"):
        self.n_neighbors = n_neighbors
        self.scaling = scaling

    def fit(self, X: Views, y: Any = None) -> Self:
        check_count("n_neighbors", self.n_neighbors)
        self.scalers_ = [Scaler(block, self.scaling) for block in X.blocks.values()]
        self.rows_, self.present_ = self._scaled(X), X.present
        distances = self._distances(X, is_training=True)
        self.usual_ = np.ma.median(distances, axis=0).filled(0)
        spread = np.ma.median(abs(distances - self.usual_), axis=0).filled(0)
        self.spread_ = np.where(spread > 0, spread, 1)
        self.decision_scores_ = self._scores(distances)
        return self

    def anomaly_score(self, X: Views) -> Array:
        return self._scores(self._distances(X, is_training=False))

    def _scaled(self, views: Views) -> list[Block]:
        pairs = zip(self.scalers_, views.blocks.values(), strict=True)
        return [scaler.transform(block, np.float64) for scaler, block in pairs]

    def _distances(self, views: Views, is_training: bool) -> Any:
        """Rows x the view that finds the neighbours x the view that measures them, masked where one is missing."""
        scaled, (known, count) = self._scaled(views), self.present_.shape
        found, k = np.ma.masked_all((len(views), count, count)), min(self.n_neighbors, known - 1)
        for rows in ops.row_chunks(len(views), known * count):
            apart = np.stack([euclidean_distances(a[rows], b) for a, b in zip(scaled, self.rows_, strict=True)])
            apart[~(views.present[rows].T[:, :, None] & self.present_.T[:, None])] = np.inf
            if is_training:
                apart[:, np.arange(apart.shape[1]), np.arange(known)[rows]] = np.inf
            for view, own in enumerate(apart):
                nearest = np.take_along_axis(apart, np.argpartition(own, k - 1)[None, :, :k], axis=2)
                found[rows, view] = np.ma.masked_invalid(np.where(nearest[view] < np.inf, nearest, np.inf)).mean(2).T
        return found

    def _scores(self, distances: Any) -> Array:
        relative, same = (distances - self.usual_) / self.spread_, np.eye(len(self.usual_), dtype=bool)
        across, within = relative[:, ~same].mean(1), relative[:, same].mean(1)
        return np.ma.filled(np.ma.where(np.ma.getmaskarray(across), within, across), np.nan)


class Scan(BaseEstimator):
    """The default detector as `manyview scan` runs it on a file. It scores only the rows that it is fitted on."""

    multi_view = True

    def __init__(self, random_state: int | None = None):
        self.random_state = random_state

    def fit(self, X: Views, y: Any = None) -> Self:
        with TemporaryDirectory() as folder, quietly():
            write(Dataset(views=X, ids=np.arange(len(X))), path := Path(folder, "views.npz"))
            self.decision_scores_ = scan(path, seed=self.random_state).columns["anomaly_score"]
        return self
