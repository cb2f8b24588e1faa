"""Layers that hold the weights of several independent fits, and run them all in one batched product.

Inputs have the fits on their first axis. So do the weights: equal slices of that axis belong to the fits in turn.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import prod, sqrt

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_SLOPE = 0.1
_SMALLEST_SIDE = 4
_FIRST_CHANNELS, _MOST_CHANNELS = 16, 128


class Initialiser:
    """Draws each fit's weights from its own generator, so that a fit does not depend on what it is stacked with.

    With no generators it makes one fit's placeholders, which take no memory, for stored weights to replace.
    """

    def __init__(self, generators: Sequence[np.random.Generator] = ()):
        self.generators, self.fits = generators, max(len(generators), 1)

    def uniform(self, shape: Sequence[int], bound: float, centre: float = 0.0) -> nn.Parameter:
        """`shape` is one fit's."""
        if not self.generators:
            return nn.Parameter(torch.empty(tuple(shape), device="meta"))
        values = np.empty((self.fits, *shape), np.float32)
        for generator, own in zip(self.generators, values, strict=True):
            generator.random(dtype=np.float32, out=own)
        return nn.Parameter(torch.from_numpy(values).flatten(0, 1).mul_(2 * bound).add_(centre - bound))


def activation(x: Tensor) -> Tensor:
    return F.leaky_relu(x, _SLOPE)


class Dense(nn.Module):
    """(fits * groups, rows, inputs) to (fits * groups, rows, outputs), initialised as `nn.Linear` is."""

    def __init__(self, init: Initialiser, inputs: int, outputs: int, bias: bool = True, groups: int = 1):
        super().__init__()
        self.weight = init.uniform((groups, inputs, outputs), 1 / sqrt(inputs))
        self.bias = init.uniform((groups, 1, outputs), 1 / sqrt(inputs)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return torch.bmm(x, self.weight) if self.bias is None else torch.baddbmm(self.bias, x, self.weight)


class Convolution(nn.Module):
    """Halves an image's sides, or doubles them if `transposed`. Images are (rows, fits * channels, height, width)."""

    def __init__(self, init: Initialiser, inputs: int, outputs: int, bias: bool, transposed: bool = False):
        super().__init__()
        self.fits, self.transposed = init.fits, transposed
        shape, fan_in = ((inputs, outputs, 4, 4), 4 * inputs) if transposed else ((outputs, inputs, 3, 3), 9 * inputs)
        self.weight = init.uniform(shape, 1 / sqrt(fan_in))
        self.bias = init.uniform((outputs,), 1 / sqrt(fan_in)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        convolve = F.conv_transpose2d if self.transposed else F.conv2d
        # A CPU has no fast convolution in double precision, which scoring otherwise uses.
        dtype = torch.float32 if x.is_cpu else x.dtype
        bias = None if self.bias is None else self.bias.to(dtype)
        return convolve(x.to(dtype), self.weight.to(dtype), bias, stride=2, padding=1, groups=self.fits)


class ImageEncoder(nn.Module):
    """(fits, rows, pixels) to (fits, rows, outputs): strided convolutions, then a dense layer."""

    def __init__(self, init: Initialiser, shape: tuple[int, ...], outputs: int, bias: bool):
        super().__init__()
        self.levels = _pyramid(shape)
        self.convolutions = nn.ModuleList(Convolution(init, a[0], b[0], bias) for a, b in pairwise(self.levels))
        self.dense = Dense(init, prod(self.levels[-1]), outputs, bias)

    def forward(self, x: Tensor) -> Tensor:
        images = _as_images(x, self.levels[0])
        for convolution in self.convolutions:
            images = activation(convolution(images))
        return self.dense(_as_rows(images, len(x)).to(x.dtype))


class ImageDecoder(nn.Module):
    """The mirror of `ImageEncoder`."""

    def __init__(self, init: Initialiser, inputs: int, shape: tuple[int, ...], bias: bool):
        super().__init__()
        self.levels = _pyramid(shape)[::-1]
        self.dense = Dense(init, inputs, prod(self.levels[0]), bias)
        self.convolutions = nn.ModuleList(Convolution(init, a[0], b[0], bias, True) for a, b in pairwise(self.levels))

    def forward(self, x: Tensor) -> Tensor:
        images = _as_images(self.dense(x), self.levels[0])
        for convolution, (_, height, width) in zip(self.convolutions, self.levels[1:], strict=True):
            images = convolution(activation(images))
            if images.shape[2:] != (height, width):
                images = images[..., :height, :width]
        return _as_rows(images, len(x)).to(x.dtype)


def _pyramid(shape: tuple[int, ...]) -> list[tuple[int, int, int]]:
    """Channels, height and width of an image and of each level under it."""
    levels = [(prod(shape[:-2]), shape[-2], shape[-1])]
    while len(levels) == 1 or max(levels[-1][1:]) > _SMALLEST_SIDE:
        _, height, width = levels[-1]
        channels = min(_FIRST_CHANNELS * 2 ** (len(levels) - 1), _MOST_CHANNELS)
        levels.append((channels, (height + 1) // 2, (width + 1) // 2))
    return levels


def _as_images(rows: Tensor, shape: tuple[int, int, int]) -> Tensor:
    return rows.transpose(0, 1).reshape(rows.shape[1], -1, *shape[1:]).contiguous(memory_format=torch.channels_last)


def _as_rows(images: Tensor, fits: int) -> Tensor:
    return images.reshape(len(images), fits, -1).transpose(0, 1)
