"""Shuffled batches of scaled rows, for a stack of fits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from manyview.core import blocks as ops
from manyview.core.scaling import Scaler
from manyview.core.types import Array, Block
from manyview.core.views import Views

# A larger view is scaled batch by batch, as a sparse one is, rather than copied whole to the device.
MOST_RESIDENT_CELLS = 2**28


@dataclass
class TrainingSet:
    """One fit's data. Its generator draws the first weights and the order of the rows."""

    views: Views
    rows: Array
    scaling: str
    generator: np.random.Generator
    batches_per_epoch: int

    @cached_property
    def scalers(self) -> list[Scaler]:
        own = self.views if len(self.rows) == len(self.views) else self.views[self.rows]
        return [Scaler(block, self.scaling) for block in own.blocks.values()]


@dataclass
class Batch:
    """`views` are (fits, rows, features). `present` and `weights` are (fits, views, rows), 0 where a view is missing.

    Fits with fewer rows are padded with rows that have no views.
    """

    views: list[Tensor]
    present: Tensor
    weights: Tensor

    def mean(self, errors: Tensor) -> Tensor:
        """Average (fits, views, rows) over rows, and sum over fits and target views."""
        return (errors * self.weights).sum()


class Batches:
    """Iterating gives one epoch. Rows are dealt out evenly, so that there is no small last batch."""

    def __init__(self, sets: Sequence[TrainingSet], targets: Array, device: torch.device):
        self.sets, self.targets, self.device = sets, targets, device
        self.count = sets[0].batches_per_epoch
        self.size = ceil(max(len(own.rows) for own in sets) / self.count)
        self.starts = np.cumsum([0, *(len(own.rows) for own in sets)])
        self.rows = np.concatenate([own.rows for own in sets])
        self.present = np.concatenate([own.views.present[own.rows] for own in sets])
        self.blocks = [[own.views[name] for own in sets] for name in sets[0].views.names]
        self.resident = [self._resident(view) for view in range(len(self.blocks))]

    def _resident(self, view: int) -> Tensor | None:
        """All the fits' scaled rows of one view, on the device."""
        width = ops.width(self.blocks[view][0])
        if any(map(sparse.issparse, self.blocks[view])) or len(self.rows) * width > MOST_RESIDENT_CELLS:
            return None
        values = torch.empty((len(self.rows), width), dtype=torch.float32, device=self.device)
        for own, block, start in zip(self.sets, self.blocks[view], self.starts, strict=False):
            for chunk in ops.row_chunks(len(own.rows), width):
                values[start:][chunk] = scaled(own.scalers[view], block[own.rows[chunk]], np.float32)
        return values

    def __iter__(self) -> Iterator[Batch]:
        order, real = self._deal()
        present = (self.present[order] & real[..., None]).swapaxes(2, 3)
        weights = present * self.targets[:, None] / np.maximum(real.sum(2), 1)[..., None, None]
        masks = (torch.as_tensor(np.ascontiguousarray(a, np.float32), device=self.device) for a in (present, weights))
        indices = torch.as_tensor(order.reshape(self.count, -1), device=self.device)
        for rows, index, *own_masks in zip(order, indices, *masks, strict=True):
            views = [
                self._streamed(view, rows) if values is None else values.index_select(0, index).view(*rows.shape, -1)
                for view, values in enumerate(self.resident)
            ]
            yield Batch(views, *own_masks)

    def _deal(self) -> tuple[Array, Array]:
        """Positions in `rows`, as (batches, fits, size), and a mask that is False for padding."""
        order: Array = np.full((len(self.sets), self.size * self.count), -1)
        for places, own in zip(order, self.sets, strict=True):
            places[: len(own.rows)] = own.generator.permutation(len(own.rows))
        order = order.reshape(-1, self.size, self.count).transpose(2, 0, 1)
        return np.maximum(order, 0) + self.starts[:-1, None], order >= 0

    def _streamed(self, view: int, order: Array) -> Tensor:
        parts = zip(self.sets, self.blocks[view], self.rows[order], strict=True)
        batch = torch.stack([scaled(own.scalers[view], block[rows], np.float32) for own, block, rows in parts])
        return batch.to(self.device)


def scaled(scaler: Scaler, block: Block, dtype: type) -> Tensor:
    """A few rows of one view, as (rows, features).

    Rows of length one are stretched to a mean square of one, as standardised views have. Otherwise they would
    count for next to nothing in a joint loss and in late fusion.
    """
    values = torch.from_numpy(ops.dense(scaler.transform(block, dtype)))
    return values.mul_(sqrt(values.shape[1])) if scaler.kind == "unit" else values
