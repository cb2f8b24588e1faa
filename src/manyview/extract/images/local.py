"""Dense local descriptors, for a batch of N x side x side x 3 bytes at a time.

Each sums per-pixel bins over cells. The sums are separable, so they are two matrix products an image.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manyview.core.types import Array

PALETTE_SIZE = 50
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
_HOG_CELL = 8
_CLIP = 0.2


class Local(NamedTuple):
    """`values` is images x patches x features. `centres` is patches x 2, as shares of the side."""

    values: Array
    centres: Array


def grey(pixels: Array) -> Array:
    """From 0 to 255. Summed in a fixed order, so that equal pixels stay exactly equal."""
    red, green, blue = (pixels[..., channel] * weight for channel, weight in enumerate(_LUMINANCE))
    return red + green + blue


def unit_length(values: Array, floor: float = 1e-12) -> Array:
    """Along the last axis. What is shorter than `floor` stays short."""
    return values / np.maximum(np.sqrt(np.einsum("...i,...i->...", values, values)), floor)[..., None]


def colour(pixels: Array, palette: Array) -> Local:
    """Histograms over the nearest palette colours, in patches of 8, 12 and 16 pixels at a step of 4."""
    side = pixels.shape[1]
    closeness = pixels.reshape(len(pixels), -1, 3).astype(np.float32) @ (2 * palette.T) - (palette**2).sum(1)
    bins = np.eye(PALETTE_SIZE, dtype=np.float32)[closeness.argmax(2)].reshape(*pixels.shape[:3], -1)
    scales = []
    for patch in (8, 12, 16):
        centres = _grid(side, patch, 4)
        inside = np.abs(np.arange(side) + 0.5 - centres[:, None, None]) <= patch / 2 - 0.5
        scales.append(_local(unit_length(_cell_sums(bins, inside)[..., 0, 0, :]), centres, side))
    return _together(scales)


def hog(pixels: Array, stack: int) -> Local:
    """Felzenszwalb's 31 features a cell of 8 pixels, in stacks of `stack` x `stack` cells at a step of 6."""
    side, padding = pixels.shape[1], 4 * stack + 12
    padded = np.pad(pixels.transpose(3, 0, 1, 2), [(0, 0), (0, 0), *[(padding, padding)] * 2], "symmetric")
    centres = _grid(side, 1, 6)
    # A ring of cells lies around each stack, for its normalisation.
    weights = _bilinear(centres + padding, stack + 2, _HOG_CELL, side + 2 * padding)
    signed = _cell_sums(_orientation_bins(*_strongest_gradient(padded), 18), weights)
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = np.einsum("...i,...i->...", unsigned, unsigned)
    energy = energy[..., 1:, :] + energy[..., :-1, :]
    block_scale = 1 / np.sqrt(energy[..., 1:] + energy[..., :-1] + 1e-4)
    cells = np.concatenate([signed[..., 1:-1, 1:-1, :], unsigned[..., 1:-1, 1:-1, :]], axis=-1)
    features = np.zeros((*cells.shape[:-1], 31), np.float32)
    for block, (down, right) in enumerate(np.ndindex(2, 2)):
        clipped = np.minimum(cells * block_scale[..., down : down + stack, right : right + stack, None], _CLIP)
        features[..., :27] += 0.5 * clipped
        features[..., 27 + block] = np.einsum("...i->...", clipped[..., :18]) / 18**0.5
    return _local(features, centres, side)


def sift(pixels: Array) -> Local:
    """4 x 4 cells of 8 orientations, in patches of 8, 16 and 24 pixels at a step of 6."""
    side = pixels.shape[1]
    blur = np.exp(-(np.subtract.outer(np.arange(side), np.arange(side)) ** 2) / (2 * 0.8**2))
    blur = (blur / blur.sum(1, keepdims=True)).astype(np.float32)
    down, right = np.gradient(blur @ grey(pixels) @ blur.T, axis=(1, 2))
    bins = _orientation_bins(down, right, 8)
    scales = []
    for patch in (8, 16, 24):
        centres = _grid(side, patch, 6)
        scales.append(_local(_cell_sums(bins, _bilinear(centres, 4, patch / 4, side)), centres, side))
    values, centres = _together(scales)
    # The floors keep a flat patch's rounding noise from growing into a pattern.
    return Local(unit_length(np.minimum(unit_length(values, floor=20), _CLIP), floor=_CLIP), centres)


def _grid(side: int, patch: int, step: int) -> Array:
    """The centres of the patches that fit along a side, with equal margins."""
    starts = np.arange(0, side - patch + 1, step)
    return starts + (side - patch - starts[-1]) // 2 + patch / 2


def _bilinear(centres: Array, cells: int, width: float, side: int) -> Array:
    """Patches x cells x pixels: each pixel's share in each cell, along one axis."""
    cell_centres = centres[:, None] + width * (np.arange(cells) - (cells - 1) / 2)
    return np.maximum(0, 1 - np.abs(np.arange(side) + 0.5 - cell_centres[..., None]) / width)


def _cell_sums(bins: Array, weights: Array) -> Array:
    """Images x side x side x bins, to images x patch rows x patch columns x cell rows x cell columns x bins."""
    (count, side, _, depth), (patches, cells, _) = bins.shape, weights.shape
    along = weights.reshape(-1, side).astype(np.float32)
    sums = along @ (along @ bins.reshape(count, side, -1)).reshape(count, -1, side, depth)
    return sums.reshape(count, patches, cells, patches, cells, depth).transpose(0, 1, 3, 2, 4, 5)


def _strongest_gradient(channels: Array) -> tuple[Array, Array]:
    """At each pixel of channels x images x side x side, the gradient of the channel that changes most."""
    if (channels[1:] == channels[0]).all():
        channels = channels[:1]
    down, right = np.gradient(channels.astype(np.float32), axis=(2, 3))
    strength = down * down + right * right
    for channel in range(1, len(channels)):
        stronger = strength[channel] > strength[0]
        for values in (down, right, strength):
            values[0] += stronger * (values[channel] - values[0])
    return down[0], right[0]


def _orientation_bins(down: Array, right: Array, count: int) -> Array:
    """Share each gradient's length between its two nearest of `count` directions."""
    length = np.sqrt(down * down + right * right).ravel()
    direction = np.arctan2(down, right).ravel() * np.float32(count / (2 * np.pi))
    below = np.floor(direction)
    share_above = length * (direction - below)
    wrapped = np.arange(count)
    first, below = np.arange(0, length.size * count, count), below.astype(np.intp)
    bins = np.zeros(length.size * count, np.float32)
    bins[first + wrapped[below]] = length - share_above
    bins[first + wrapped[below + 1]] = share_above
    return bins.reshape(*down.shape, count)


def _local(values: Array, centres: Array, side: int) -> Local:
    places = np.stack(np.meshgrid(centres, centres, indexing="ij"), axis=-1).reshape(-1, 2)
    return Local(values.reshape(len(values), len(places), -1), places / side)


def _together(scales: Sequence[Local]) -> Local:
    values, centres = zip(*scales, strict=True)
    return Local(np.concatenate(values, axis=1), np.concatenate(centres))
