"""An encoder and a decoder a view."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.deep.layers import Dense, ImageDecoder, ImageEncoder, Initialiser, activation

ERRORS = {"l2": F.mse_loss, "l1": F.l1_loss}


@stored("deep.architecture", shapes={str: [int]}, hidden=[int], latent=int, error=str)
@dataclass
class Architecture:
    """`shapes` has each view's shape for one sample, by the view's name."""

    shapes: dict[str, tuple[int, ...]]
    hidden: list[int]
    latent: int
    error: str


class Network(nn.Module):
    """The encoders and decoders of a stack of fits, and in `own` the weights that their method adds.

    Only a view's outermost layers depend on its shape. The inner ones have the same sizes in every view, so they
    are stacked over views as well as over fits; the views share no weights.
    """

    def __init__(self, architecture: Architecture, init: Initialiser, bias: bool, own: nn.Module):
        super().__init__()
        self.architecture, self.own = architecture, own
        shapes, sizes = architecture.shapes.values(), [*architecture.hidden, architecture.latent]
        self.stems = nn.ModuleList(
            ImageEncoder(init, shape, sizes[0], bias) if len(shape) > 1 else Dense(init, shape[0], sizes[0], bias)
            for shape in shapes
        )
        self.narrowing = nn.ModuleList(Dense(init, a, b, bias, len(shapes)) for a, b in pairwise(sizes))
        self.widening = nn.ModuleList(Dense(init, a, b, bias, len(shapes)) for a, b in pairwise(sizes[::-1]))
        self.heads = nn.ModuleList(
            ImageDecoder(init, sizes[0], shape, bias) if len(shape) > 1 else Dense(init, sizes[0], shape[0], bias)
            for shape in shapes
        )

    def encode(self, views: Sequence[Tensor]) -> Tensor:
        """From (fits, rows, features) a view to codes (fits, views, rows, latent)."""
        hidden = torch.stack([stem(view) for stem, view in zip(self.stems, views, strict=True)], 1).flatten(0, 1)
        for layer in self.narrowing:
            hidden = layer(activation(hidden))
        return hidden.unflatten(0, (-1, len(views)))

    def decode(self, codes: Tensor) -> list[Tensor]:
        """From codes (fits, views, rows, latent) to (fits, rows, features) a view."""
        hidden = codes.flatten(0, 1)
        for layer in self.widening:
            hidden = activation(layer(hidden))
        by_view = hidden.unflatten(0, codes.shape[:2]).unbind(1)
        return [head(own) for head, own in zip(self.heads, by_view, strict=True)]

    def cell_errors(self, codes: Tensor, views: Sequence[Tensor]) -> list[Tensor]:
        """Decode (fits, views, rounds * rows, latent), and give each cell's error, averaged over the rounds."""
        error, errors = ERRORS[self.architecture.error], []
        for decoded, view in zip(self.decode(codes), views, strict=True):
            if decoded.shape == view.shape:
                errors.append(error(decoded, view, reduction="none"))
            else:
                rounds = decoded.unflatten(1, (-1, view.shape[1]))
                errors.append(error(rounds, view[:, None].expand_as(rounds), reduction="none").mean(1))
        return errors

    def weights_by_fit(self, fits: int) -> list[dict[str, Array]]:
        parts = {name: values.cpu().chunk(fits) for name, values in self.state_dict().items()}
        return [{name: chunks[fit].numpy().copy() for name, chunks in parts.items()} for fit in range(fits)]
