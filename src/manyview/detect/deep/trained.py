"""A trained network, and the errors that it gives."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from manyview.core import blocks as ops
from manyview.core.scaling import Scaler
from manyview.core.stored import state_of, stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.detect.deep.batches import scaled
from manyview.detect.deep.layers import Initialiser
from manyview.detect.deep.method import Method
from manyview.detect.deep.networks import Architecture, Network


@stored("deep.trained-network", method=Method, architecture=Architecture, scalers=[Scaler], weights={str: "any[...]"})
@dataclass(repr=False, eq=False)
class TrainedNetwork:
    """It computes in double precision, so that a score does not depend on the rows that it is computed with."""

    method: Method
    architecture: Architecture
    scalers: list[Scaler]
    weights: dict[str, Array]

    @cached_property
    def network(self) -> Network:
        network = self.method.network(self.architecture, Initialiser())
        network.load_state_dict({k: torch.tensor(w, dtype=torch.float64) for k, w in self.weights.items()}, assign=True)
        return network.requires_grad_(False)

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self)

    def errors(self, views: Views, device: torch.device, kept: Array | None = None) -> Array:
        """(rows, views): each view's error over its dimension, NaN where the view is missing.

        `kept` is (cases, rows, views). It gives errors of that shape, as if the other views were missing.
        """
        if kept is None:
            parts = [self._errors(inputs) for _, inputs in self._chunks(views, device)]
            return np.where(views.present, np.concatenate(parts), np.nan)
        if not self.method.joins_views:
            return np.where(kept, self.errors(views, device), np.nan)
        errors = np.empty(kept.shape)
        absent = self._inputs((np.full((1, width), np.nan) for width in views.widths), device)
        for rows, inputs in self._chunks(views, device):
            for case, masks in enumerate(torch.tensor(kept[:, rows], device=device).mT[..., None]):
                errors[case, rows] = self._errors(list(map(torch.where, masks, inputs, absent)))
        return np.where(kept, errors, np.nan)

    def cell_errors(self, views: Views, view: int, device: torch.device) -> Array:
        """(rows, features) of one view."""
        parts = [self.method.cell_errors(self.network, inputs)[view][0] for _, inputs in self._chunks(views, device)]
        return torch.cat(parts).cpu().numpy()

    def _errors(self, inputs: list[Tensor]) -> Array:
        return self.method.view_errors(self.network, inputs)[0].T.cpu().numpy()

    def _chunks(self, views: Views, device: torch.device) -> Iterator[tuple[slice, list[Tensor]]]:
        """Scaled rows on the device, few enough that their activations fit in memory."""
        self.network.to(device)
        rounds = len(views.names) if self.method.joins_views else 1
        for rows in ops.row_chunks(
            len(views), rounds * (views.shape[1] + len(views.names) * max(self.architecture.hidden))
        ):
            yield rows, self._inputs(views[rows].blocks.values(), device)

    def _inputs(self, blocks: Iterable[Block], device: torch.device) -> list[Tensor]:
        pairs = zip(self.scalers, blocks, strict=True)
        return [scaled(scaler, block, np.float64)[None].to(device) for scaler, block in pairs]
