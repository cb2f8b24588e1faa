"""The one training loop. It trains a stack of independent fits; a single fit is a stack of one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil, prod

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from manyview.core.progress import track
from manyview.core.types import Array
from manyview.detect.deep.batches import MOST_RESIDENT_CELLS, Batches, TrainingSet
from manyview.detect.deep.layers import Initialiser
from manyview.detect.deep.method import Loss, Method
from manyview.detect.deep.networks import Architecture, Network
from manyview.detect.deep.trained import TrainedNetwork
from manyview.errors import InputError

# Stacking saves the cost of each call, which on a CPU pays only while the weights stay in its cache.
_MOST_STACKED_WEIGHTS = {"cpu": 2**21, "cuda": 2**26}


@dataclass
class Trainer:
    method: Method
    architecture: Architecture
    epochs: int
    learning_rate: float
    weight_decay: float
    device: torch.device

    def train(self, sets: Sequence[TrainingSet]) -> list[TrainedNetwork]:
        """Each set's trained network: the same, but for rounding, as if it were trained alone."""
        weights: dict[int, dict[str, Array]] = {}
        for stack in self._stacks(sets):
            label = f"Training ({len(weights) + len(stack)} of {len(sets)} networks)"
            weights.update(zip(stack, self._train_stack([sets[i] for i in stack], label), strict=True))
        return [TrainedNetwork(self.method, self.architecture, own.scalers, weights[i]) for i, own in enumerate(sets)]

    def _stacks(self, sets: Sequence[TrainingSet]) -> Iterator[Array]:
        """Groups of sets that take the same number of steps, and are small enough to train together."""
        widths = [prod(shape) for shape in self.architecture.shapes.values()]
        sizes = [*self.architecture.hidden, self.architecture.latent]
        weights = 2 * (sum(widths) * sizes[0] + len(widths) * int(np.dot(sizes[:-1], sizes[1:])))
        steps = [own.batches_per_epoch for own in sets]
        for _, group in groupby(np.argsort(steps, kind="stable"), steps.__getitem__):
            alike = list(group)
            cells = sum(widths) * max(len(sets[i].rows) for i in alike)
            most = max(1, min(_MOST_STACKED_WEIGHTS[self.device.type] // weights, MOST_RESIDENT_CELLS // cells))
            yield from np.array_split(alike, ceil(len(alike) / most))

    def _train_stack(self, sets: list[TrainingSet], label: str) -> list[dict[str, Array]]:
        network = self.method.network(self.architecture, Initialiser([own.generator for own in sets])).to(self.device)
        batches = Batches(sets, self.method.targets(list(self.architecture.shapes)), self.device)
        try:
            for loss, epochs in self.method.stages(network, batches, self.epochs):
                self._minimise(loss, network, batches, epochs, label)
        except torch.linalg.LinAlgError as error:
            raise _diverged() from error
        if not all(values.sum().isfinite() for values in network.parameters()):
            raise _diverged()
        return network.weights_by_fit(len(sets))

    @torch.enable_grad()
    def _minimise(self, loss: Loss, network: Network, batches: Batches, epochs: int, label: str) -> None:
        optimiser = Adam(list(network.parameters()), self.learning_rate, self.weight_decay)
        steps = (batch for _ in range(epochs) for batch in batches)
        for batch in track(steps, label, epochs * batches.count):
            optimiser.step(loss(network, batch))


class Adam:
    """PyTorch's fused Adam, without `torch.optim.Adam`'s work a step and its import of the compiler.

    Adam treats each weight alone, so the sum of the fits' losses trains each as its own loss would.
    """

    def __init__(self, weights: list[Tensor], learning_rate: float, weight_decay: float):
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.weights = weights
        self.state = [(torch.zeros_like(w), torch.zeros_like(w), w.new_zeros(())) for w in weights]

    def step(self, loss: Tensor) -> None:
        found = torch.autograd.grad(loss, self.weights, allow_unused=True)
        parts = zip(self.weights, found, self.state, strict=True)
        used = [(weight, gradient.contiguous(), *state) for weight, gradient, state in parts if gradient is not None]
        weights, gradients, means, squares, steps = map(list, zip(*used, strict=True))
        with torch.no_grad():
            adam(
                weights, gradients, means, squares, [], steps,
                fused=True, lr=self.learning_rate, weight_decay=self.weight_decay,
                beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False,
            )  # fmt: skip


def _diverged() -> InputError:
    return InputError("Training diverged: lower learning_rate, or use scaling='auto'.")
