"""A deep method's one check: its network's errors, fused over the views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from manyview.core import blocks as ops
from manyview.core.inputs import Schema
from manyview.core.rows import Rows
from manyview.core.types import Array
from manyview.detect.check import Check, Evidence
from manyview.detect.deep.missing import GapAwareFusion
from manyview.detect.deep.trained import TrainedNetwork
from manyview.detect.explanation import Finding
from manyview.detect.normal_range import NormalRange
from manyview.detect.top_features import features_out_of_range
from manyview.extract.base import Memory


@dataclass
class ViewErrors(Check):
    """Its parts come fitted, since several detectors' networks may be trained at once."""

    network: TrainedNetwork
    fusion: GapAwareFusion
    device: torch.device
    schema: Schema
    ranges: Sequence[NormalRange]

    @property
    def shares(self) -> Mapping[str, float]:
        return {"error": 1}

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        chunks = ops.row_chunks(*rows.views.shape)
        errors = np.concatenate([self.network.errors(rows.views[chunk], self.device) for chunk in chunks])
        scores = self.fusion.standardise(errors)
        mean = np.nansum(scores, axis=1) / (scores == scores).sum(1).clip(1)
        by_view = dict(zip(rows.views.names, scores.T, strict=True))
        return Evidence({"error": self.fusion(errors)}, by_view, np.fmax.reduce(scores, axis=1) - mean)

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        top = np.nan_to_num([*evidence.by_view.values()], nan=-np.inf).argmax(0)
        return features_out_of_range(rows, top, self.feature_errors, self.schema, self.ranges)

    def feature_errors(self, rows: Rows, view: int) -> Array:
        return self.network.cell_errors(rows.views, view, self.device)
