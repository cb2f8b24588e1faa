"""The default detector."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.metrics import euclidean_distances

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.base import BaseDetector


@stored("detect")
class Detector(BaseDetector):
    """A Gaussian-process variance a view."""

    def __init__(
        self,
        false_alarm_rate: float = 0.05,
        *,
        views: Mapping[str, Any] | None = None,
        scaling: str = "auto",
        calibration: str | None = "auto",
        random_state: Any = None,
    ):
        self.false_alarm_rate = false_alarm_rate
        self.views = views
        self.scaling = scaling
        self.calibration = calibration
        self.random_state = random_state

    def _fit(self, views: Views) -> None:
        self._fit_scalers(views)
        self.parts_ = []
        for v, (scaler, block) in enumerate(zip(self.scalers_, views.blocks.values(), strict=True)):
            rows = np.flatnonzero(views.present[:, v])
            points = scaler.transform(block[rows[evenly_spaced(len(rows), 700)]], np.float64)
            distances = euclidean_distances(points, squared=True)
            width = 3 * distances.mean() or 1.0
            inverse = linalg.inv(np.exp(-distances / width) + 0.1 * np.eye(len(distances)))
            self.parts_.append((points, width, inverse))

    def _terms(self, views: Views) -> Array:
        terms = []
        for scaler, block, (points, width, inverse) in zip(
            self.scalers_, views.blocks.values(), self.parts_, strict=True
        ):
            k = np.exp(-euclidean_distances(scaler.transform(block, np.float64), points, squared=True) / width)
            terms.append(np.log(1.1 - ((k @ inverse) * k).sum(1)))
        return np.where(views.present, np.column_stack(terms), np.nan)

    def _feature_errors(self, views: Views, view: int) -> Array:
        return np.abs(ops.dense(self.scalers_[view].transform(views[views.names[view]])))
