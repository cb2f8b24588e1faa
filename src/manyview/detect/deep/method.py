"""What a deep method supplies. Each default is that of a plain autoencoder a view."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from manyview.core.types import Array
from manyview.detect.deep.batches import Batch, Batches
from manyview.detect.deep.layers import Initialiser
from manyview.detect.deep.networks import Architecture, Network

Loss = Callable[[Network, Batch], Tensor]


class Method(BaseEstimator):
    """Codes are (fits, views, rows, latent): several fits train at once, and nothing may mix them.

    A missing view enters its encoder as the training mean. Its error counts in neither the loss nor the score.
    """

    bias = True
    joins_views = False
    """Whether a view's error depends on the other views."""

    def check(self, names: list[str]) -> None:
        """Raise `InputError` if an option is wrong for views of these names."""

    def own_weights(self, init: Initialiser, architecture: Architecture) -> nn.Module:
        """What the method learns besides encoders and decoders. It becomes `network.own`."""
        return nn.Module()

    def targets(self, names: list[str]) -> Array:
        """A mask of the views that have an error."""
        return np.ones(len(names), bool)

    def route(self, network: Network, codes: Tensor) -> Tensor:
        """What each view's decoder is given. Several rounds go one after another on the rows' axis."""
        return codes

    def penalty(self, codes: Tensor, present: Tensor) -> Tensor | float:
        """What is added to the reconstruction loss, summed over fits. `present` is (fits, views, rows), 1 or 0."""
        return 0.0

    def loss(self, network: Network, batch: Batch) -> Tensor:
        """Eq. 6, averaged over rows, plus the penalty."""
        codes = network.encode(batch.views)
        errors = network.cell_errors(self.route(network, codes), batch.views)
        return batch.mean(torch.stack([cells.sum(2) for cells in errors], 1)) + self.penalty(codes, batch.present)

    def stages(self, network: Network, batches: Batches, epochs: int) -> Iterator[tuple[Loss, int]]:
        """The losses to minimise in turn, each with its number of epochs."""
        yield self.loss, epochs

    def cell_errors(self, network: Network, views: Sequence[Tensor]) -> list[Tensor]:
        """(fits, rows, features) a view: which features are out of place."""
        return network.cell_errors(self.route(network, network.encode(views)), views)

    def view_errors(self, network: Network, views: Sequence[Tensor]) -> Tensor:
        """(fits, views, rows): each view's error over its dimension."""
        return torch.stack([cells.mean(2) for cells in self.cell_errors(network, views)], 1)

    def network(self, architecture: Architecture, init: Initialiser) -> Network:
        return Network(architecture, init, self.bias, self.own_weights(init, architecture))
