"""Self-supervised methods (section 4.4): predict views from other views."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.deep.fusion import FUSIONS, Fusion
from manyview.detect.deep.layers import Initialiser
from manyview.detect.deep.method import Method
from manyview.detect.deep.networks import Architecture, Network
from manyview.errors import InputError, listing, unknown

Selection = str | int | Sequence[str | int]


class _FusedPrediction(Method):
    """Eq. 28: the input views are joined by `fusion`, a name or a fusion method."""

    joins_views = True
    fusion: str | Fusion

    @property
    def _fusion(self) -> Fusion:
        if isinstance(self.fusion, Fusion):
            return self.fusion
        if not isinstance(self.fusion, str) or self.fusion not in FUSIONS:
            raise unknown("fusion", self.fusion, FUSIONS)
        return FUSIONS[self.fusion]()

    def check(self, names: list[str]) -> None:
        self._fusion.check(names)

    def own_weights(self, init: Initialiser, architecture: Architecture) -> nn.Module:
        return self._fusion.own_weights(init, architecture)


@stored("deep.pprd")
class PlainPrediction(_FusedPrediction):
    """`pprd`: predict each view from the fusion of the others. A lone view predicts itself."""

    def __init__(self, fusion: str | Fusion = "sum"):
        self.fusion = fusion

    def route(self, network: Network, codes: Tensor) -> Tensor:
        _, views, rows, _ = codes.shape
        if views == 1:
            return codes
        others = ~torch.eye(views, dtype=torch.bool, device=codes.device)
        used = others[:, :, None].expand(-1, -1, rows).reshape(views, -1, 1)
        return self._fusion.fuse(network.own, codes.repeat(1, 1, views, 1), used).unflatten(1, (views, rows))


@stored("deep.sprd")
class SplitPrediction(Method):
    """`sprd`: predict every view from each single view, and average the rounds."""

    joins_views = True

    def route(self, network: Network, codes: Tensor) -> Tensor:
        return codes.flatten(1, 2)[:, None].expand(-1, codes.shape[1], -1, -1)


@stored("deep.view-prediction")
class ViewPrediction(_FusedPrediction):
    """Eqs. 27 to 29: predict the `outputs` from the fusion of the `inputs`. Views go by name, or position from 0."""

    def __init__(self, inputs: Selection, outputs: Selection, fusion: str | Fusion = "sum"):
        self.inputs = inputs
        self.outputs = outputs
        self.fusion = fusion

    def check(self, names: list[str]) -> None:
        super().check(names)
        inputs, outputs = _mask(self.inputs, names), self.targets(names)
        if not inputs.any() or not outputs.any():
            raise InputError("ViewPrediction takes at least one view in inputs and one in outputs.")
        if unused := [name for name, used in zip(names, inputs | outputs, strict=True) if not used]:
            raise InputError(f"View {listing(unused)} is in neither inputs nor outputs: add it, or leave it out of X.")

    def targets(self, names: list[str]) -> Array:
        return _mask(self.outputs, names)

    def route(self, network: Network, codes: Tensor) -> Tensor:
        used = torch.as_tensor(_mask(self.inputs, list(network.architecture.shapes)), device=codes.device)
        return self._fusion.fuse(network.own, codes, used[:, None, None])[:, None].expand_as(codes)


def _mask(selection: Selection, names: list[str]) -> Array:
    chosen = np.zeros(len(names), bool)
    for view in [selection] if isinstance(selection, str | int) else selection:
        if view not in names and view not in range(len(names)):
            raise unknown("view", view, names)
        chosen[names.index(view) if isinstance(view, str) else view] = True
    return chosen
