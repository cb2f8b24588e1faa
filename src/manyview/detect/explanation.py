"""Why each sample got its score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from manyview.core.types import Array


@dataclass(repr=False)
class Explanation:
    """A row a sample.

    `view_scores` (n, V) are in deviations from what normal samples get; a missing view is NaN. `disagreement` (n,)
    is higher where the views do not belong together; for `Detector` it is the log odds of that.
    `top_features` (n, k) names the features of `top_view` that are most out of place, with their `feature_values`
    and the range that holds 98% of the training rows. A view with fewer than k features leaves empty names.
    """

    view_names: list[str]
    anomaly_score: Array
    p_values: Array
    view_scores: Array
    disagreement: Array
    top_view: Array
    top_features: Array
    feature_values: Array
    normal_low: Array
    normal_high: Array

    def __len__(self) -> int:
        return len(self.anomaly_score)

    def reason(self, row: int) -> str:
        """One sample's top features beside their normal ranges."""
        features = self.top_features[row], self.feature_values[row], self.normal_low[row], self.normal_high[row]
        return "; ".join(
            f"{name} = {value:.4g} (normal {low:.4g} to {high:.4g})"
            for name, value, low, high in zip(*features, strict=True)
            if name
        )

    def to_frame(self, backend: Any = "pandas") -> Any:
        """A pandas or Polars frame."""
        import narwhals as nw

        columns = {
            "anomaly_score": self.anomaly_score,
            "p_value": self.p_values,
            "top_view": self.top_view.astype(str),
            "top_features": np.array([self.reason(row) for row in range(len(self))]),
            "disagreement": self.disagreement,
            **{f"score_{name}": self.view_scores[:, v] for v, name in enumerate(self.view_names)},
        }
        return nw.from_dict(columns, backend=backend).to_native()

    def __repr__(self) -> str:
        lines = [
            f"  row {row}: p = {self.p_values[row]:.3g}, view {self.top_view[row]}: {self.reason(row)}"
            for row in np.argsort(-self.anomaly_score)[:5]
        ]
        return "\n".join([f"Explanation of {len(self)} rows, the strangest first:", *lines])
