"""Fusion methods (section 4.1): encode each view, fuse the codes, and decode every view from the joint code."""

from abc import ABC, abstractmethod
from math import sqrt

import torch
from torch import Tensor, nn

from manyview.core.checks import check_count
from manyview.core.stored import stored
from manyview.detect.deep.layers import Dense, Initialiser, activation
from manyview.detect.deep.method import Method
from manyview.detect.deep.networks import Architecture, Network


class Fusion(Method, ABC):
    """A subclass supplies `fuse`."""

    joins_views = True

    @abstractmethod
    def fuse(self, own: nn.Module, codes: Tensor, used: Tensor) -> Tensor:
        """Joint codes (fits, rows, latent) of the views where `used`, a mask that broadcasts to (views, rows, 1)."""

    def route(self, network: Network, codes: Tensor) -> Tensor:
        every_view = codes.new_ones((codes.shape[1], 1, 1), dtype=torch.bool)
        return self.fuse(network.own, codes, every_view)[:, None].expand_as(codes)


@stored("deep.sum")
class SumFusion(Fusion):
    """`sum`, Eq. 8: the mean of the codes."""

    def fuse(self, own: nn.Module, codes: Tensor, used: Tensor) -> Tensor:
        return (codes * used).sum(1) / used.sum(0)


@stored("deep.max")
class MaxFusion(Fusion):
    """`max`, Eq. 9: the largest of the codes, element by element."""

    def fuse(self, own: nn.Module, codes: Tensor, used: Tensor) -> Tensor:
        return codes.where(used, -torch.inf).amax(1)


@stored("deep.nn")
class NetworkFusion(Fusion):
    """`nn`, Eq. 10: activation(W cat(codes) + b)."""

    def own_weights(self, init: Initialiser, architecture: Architecture) -> nn.Module:
        return Dense(init, len(architecture.shapes) * architecture.latent, architecture.latent)

    def fuse(self, own: nn.Module, codes: Tensor, used: Tensor) -> Tensor:
        return activation(own((codes * used).transpose(1, 2).flatten(2)))


class LowRankTensor(nn.Module):
    """The weights of Eq. 13. The factors' biases are the weights of a 1 that is appended to each code."""

    def __init__(self, init: Initialiser, views: int, latent: int, rank: int):
        super().__init__()
        self.factors = Dense(init, latent, rank * latent, groups=views)
        # Factors of about 1 keep the product over any number of views from vanishing or exploding.
        self.factors.bias = init.uniform((views, 1, rank * latent), 1 / sqrt(latent), centre=1.0)
        self.bias = init.uniform((1, 1, latent), 0.0, centre=-1.0)

    def forward(self, codes: Tensor, used: Tensor, largest_factor: float) -> Tensor:
        factors = self.factors(codes.flatten(0, 1)).unflatten(0, codes.shape[:2])
        product, *others = factors.clamp(-largest_factor, largest_factor).where(used, 1.0).unbind(1)
        for factor in others:
            product = product * factor
        return product.unflatten(2, (-1, codes.shape[3])).mean(2) + self.bias


@stored("deep.tf", largest_factor=float)
class TensorFusion(Fusion):
    """`tf`, Eqs. 11 to 13: a linear map of the codes' outer product, through a weight tensor of this `rank`."""

    # Factors start near 1. The bound keeps one wild input from growing to the power of the number of views.
    largest_factor = 10.0

    def __init__(self, rank: int = 8):
        self.rank = rank

    def check(self, names: list[str]) -> None:
        check_count("rank", self.rank)

    def own_weights(self, init: Initialiser, architecture: Architecture) -> nn.Module:
        return LowRankTensor(init, len(architecture.shapes), architecture.latent, self.rank)

    def fuse(self, own: nn.Module, codes: Tensor, used: Tensor) -> Tensor:
        return own(codes, used, self.largest_factor)


FUSIONS: dict[str, type[Fusion]] = {"sum": SumFusion, "max": MaxFusion, "nn": NetworkFusion, "tf": TensorFusion}
