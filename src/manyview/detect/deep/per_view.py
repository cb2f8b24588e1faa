"""One-class models of each view alone (section 4.3)."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from manyview.core.checks import check_count
from manyview.core.stored import stored
from manyview.detect.deep.batches import Batch, Batches
from manyview.detect.deep.layers import Initialiser
from manyview.detect.deep.method import Loss, Method
from manyview.detect.deep.networks import Architecture, Network


@stored("deep.dae")
class Autoencoders(Method):
    """`dae`, Eqs. 23 and 24: each view's reconstruction error."""


@stored("deep.dsv")
class DeepSVDD(Method):
    """`dsv`, Eqs. 25 and 26: each code's squared distance to a fixed centre.

    The centre is the mean code after `pretrain_epochs` as an autoencoder (by default, the detector's `epochs`).
    With biases or a learned centre, the network could send every sample to the centre.
    """

    bias = False

    def __init__(self, pretrain_epochs: int | None = None):
        self.pretrain_epochs = pretrain_epochs

    def check(self, names: list[str]) -> None:
        if self.pretrain_epochs is not None:
            check_count("pretrain_epochs", self.pretrain_epochs, least=0)

    def own_weights(self, init: Initialiser, architecture: Architecture) -> nn.Module:
        own = nn.Module()
        own.register_buffer("centre", init.uniform((1, len(architecture.shapes), 1, architecture.latent), 0).detach())
        return own

    def stages(self, network: Network, batches: Batches, epochs: int) -> Iterator[tuple[Loss, int]]:
        yield super().loss, epochs if self.pretrain_epochs is None else self.pretrain_epochs
        total = count = torch.zeros(())
        with torch.no_grad():
            for batch in batches:
                present = batch.present[..., None]
                total = total + (network.encode(batch.views) * present).sum(2, keepdim=True)
                count = count + present.sum(2, keepdim=True)
            network.own.centre = total / count.clamp(min=1)
        yield self.loss, epochs

    def loss(self, network: Network, batch: Batch) -> Tensor:
        return batch.mean(self.view_errors(network, batch.views)) * network.architecture.latent

    def view_errors(self, network: Network, views: Sequence[Tensor]) -> Tensor:
        return (network.encode(views) - network.own.get_buffer("centre")).square().mean(3)

    def cell_errors(self, network: Network, views: Sequence[Tensor]) -> list[Tensor]:
        """Nothing is reconstructed, so a feature's share of the distance is its value times its gradient."""
        with torch.enable_grad():
            views = [view.detach().requires_grad_() for view in views]
            gradients = torch.autograd.grad(self.view_errors(network, views).sum(), views)
        return [view.detach() * gradient for view, gradient in zip(views, gradients, strict=True)]
