"""Dense local descriptors, for a batch of N x side x side x 3 bytes at a time.

Each sums per-pixel bins over cells. The sums are separable, so they are two matrix products an image.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from manyview.core.types import Array

PALETTE_SIZE = 50
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
_HOG_CELL = 8
_CLIP = 0.2


class Local(NamedTuple):
    """`values` is images x features x patches. `cells` says which of the image's 4 x 4 cells each patch is in."""

    values: Array
    cells: Array


def grey(pixels: Array) -> Array:
    """From 0 to 255. Summed in a fixed order, so that equal pixels stay exactly equal."""
    red, green, blue = (pixels[..., channel] * weight for channel, weight in enumerate(_LUMINANCE))
    return red + green + blue


def unit_length(values: Array) -> Array:
    """Along the second axis."""
    return values * (1 / _lengths(values, floor=1e-12))


def _lengths(values: Array, floor: float) -> Array:
    return np.maximum(np.sqrt(squared_lengths(values)), floor)[:, None]


def squared_lengths(values: Array) -> Array:
    return np.einsum("ni...,ni...->n...", values, values)


def colour(pixels: Array, palette: Array) -> Local:
    """Histograms over the nearest palette colours, in patches of 8, 12 and 16 pixels at a step of 4."""
    count, side = pixels.shape[:2]
    closeness = pixels.reshape(count, -1, 3).astype(np.float32) @ (2 * palette.T)
    closeness -= squared_lengths(palette)
    nearest = closeness.argmax(2).astype(np.uint8).reshape(count, 1, side, side)
    bins = (nearest == np.arange(PALETTE_SIZE, dtype=np.uint8)[:, None, None]).astype(np.float32)
    scales = []
    for patch in (8, 12, 16):
        centres = _grid(side, patch, 4)
        inside = (np.abs(np.arange(side) + 0.5 - centres[:, None]) < patch / 2).astype(np.float32)
        scales.append(_local(unit_length(inside @ _along_rows(bins, inside)), centres, side))
    values, cells = zip(*scales, strict=True)
    return Local(np.concatenate(values, axis=2), np.concatenate(cells))


def hog(pixels: Array, stack: int) -> Local:
    """Felzenszwalb's 31 features a cell of 8 pixels, in stacks of `stack` x `stack` cells at a step of 6."""
    count, side = pixels.shape[:2]
    centres = _grid(side, 1, 6)
    # A ring of cells lies around each stack, for its normalisation.
    signed = _mirrored_cell_sums(_orientation_bins(*_strongest_gradient(pixels), 18), centres, stack + 2)
    unsigned = signed[:, :9] + signed[:, 9:]
    energy = squared_lengths(unsigned)
    energy = energy[:, 1:] + energy[:, :-1]
    block_scale = 1 / np.sqrt(energy[:, :, 1:] + energy[:, :, :-1] + 1e-4)
    cells = np.concatenate([signed[:, :, 1:-1, 1:-1], unsigned[:, :, 1:-1, 1:-1]], axis=1).reshape(count, 27, -1)
    features, clipped = np.zeros((count, 31, cells.shape[2]), np.float32), np.empty_like(cells)
    for block, (down, right) in enumerate(np.ndindex(2, 2)):
        scale = block_scale[:, down : down + stack, right : right + stack].reshape(count, 1, -1)
        np.multiply(cells, scale / 2, out=clipped).clip(0, _CLIP / 2, out=clipped)
        features[:, :27] += clipped
        features[:, 27 + block] = np.full(18, 2 / 18**0.5, np.float32) @ clipped[:, :18]
    return _local(features, centres, side)


def sift(pixels: Array) -> Local:
    """4 x 4 cells of 8 orientations, in patches of 8, 16 and 24 pixels at a step of 6."""
    side = pixels.shape[1]
    blur, slope = _gaussian_filters(side)
    images = grey(pixels)
    bins = _orientation_bins(slope @ _along_rows(images, blur), blur @ _along_rows(images, slope), 8)
    weights, cells = _sift_layout(side)
    values, done = np.empty((len(pixels), 128, len(cells)), np.float32), 0
    for along in weights:
        patches = len(along) // 4
        sums = (along @ _along_rows(bins, along)).reshape(-1, 32, patches, 4, patches).swapaxes(2, 3)
        values[..., done : done + patches**2].reshape(sums.shape)[:] = sums
        done += patches**2
    # The floors keep a flat patch's rounding noise from growing into a pattern.
    values *= 1 / _lengths(values, floor=20)
    values.clip(0, _CLIP, out=values)
    values *= 1 / _lengths(values, floor=_CLIP)
    return Local(values, cells)


@cache
def _sift_layout(side: int) -> tuple[list[Array], Array]:
    """The weights for each size of patch, and every patch's cell of the pyramid."""
    grids = {patch: _grid(side, patch, 6) for patch in (8, 16, 24)}
    weights = [_bilinear(centres, 4, patch / 4, np.arange(side)) for patch, centres in grids.items()]
    return weights, np.concatenate([_pyramid_cells(centres, side) for centres in grids.values()])


def _grid(side: int, patch: int, step: int) -> Array:
    """The centres of the patches that fit along a side, with equal margins."""
    starts = np.arange(0, side - patch + 1, step)
    return starts + (side - patch - starts[-1]) // 2 + patch / 2


def _bilinear(centres: Array, cells: int, width: float, places: Array) -> Array:
    """(Cells x patches) x places: the share of each place's pixel in each cell, along one axis."""
    cell_centres = np.add.outer(width * (np.arange(cells) - (cells - 1) / 2), centres).reshape(-1, 1)
    return np.maximum(0, 1 - np.abs(places + 0.5 - cell_centres) / width).astype(np.float32)


def _along_rows(images: Array, weights: Array) -> Array:
    """`images @ weights.T`, as one product an image, so that rounding does not depend on the batch."""
    rows = images.reshape(len(images), -1, images.shape[-1])
    return (rows @ np.ascontiguousarray(weights.T)).reshape(*images.shape[:-1], -1)


def _mirrored_cell_sums(bins: Array, centres: Array, cells: int) -> Array:
    """Images x directions x cells x cells x patches, as if the image were padded with its mirror images."""
    directions, places = np.arange(bins.shape[1]), np.arange(bins.shape[2])
    inside, before, after = (
        _bilinear(centres, cells, _HOG_CELL, seen) for seen in (places, -1 - places, 2 * len(places) - 1 - places)
    )
    columns = _along_rows(bins, inside)
    columns += _along_rows(bins, before + after)[:, len(directions) // 2 - directions]
    sums = inside @ columns
    sums += ((before + after) @ columns)[:, -directions]
    outer, patches = sums.shape[:2], len(centres)
    return sums.reshape(*outer, cells, patches, cells, patches).swapaxes(3, 4).reshape(*outer, cells, cells, -1)


@cache
def _gaussian_filters(side: int) -> tuple[Array, Array]:
    """Matrices that blur along a side, and that take the blurred slope."""
    blur = gaussian_filter1d(np.eye(side, dtype=np.float32), 0.8, axis=0)
    return blur, np.gradient(blur, axis=0)


def _strongest_gradient(pixels: Array) -> tuple[Array, Array]:
    """At each pixel, the gradient of the channel that changes most."""
    channels = np.pad(pixels.transpose(3, 0, 1, 2), [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
    channels = np.ascontiguousarray(channels, np.float32)
    down, right = channels[..., 2:, 1:-1] - channels[..., :-2, 1:-1], channels[..., 1:-1, 2:] - channels[..., 1:-1, :-2]
    strength = down * down + right * right
    for channel in (1, 2):
        stronger = (strength[channel] > strength[0]).astype(np.float32)
        for values in (down, right, strength):
            values[0] += stronger * (values[channel] - values[0])
    return down[0], right[0]


def _orientation_bins(down: Array, right: Array, count: int) -> Array:
    """Images x `count` directions x side x side: each gradient's length, shared between the two nearest."""
    images, area = len(down), down[0].size
    length = np.sqrt(down * down + right * right).ravel()
    direction = np.arctan2(down, right).ravel() * np.float32(count / (2 * np.pi))
    below = np.floor(direction)
    share_above = length * (direction - below)
    first, below = np.add.outer(count * area * np.arange(images), np.arange(area)).ravel(), below.astype(np.intp)
    planes = area * np.arange(count)
    bins = np.zeros(length.size * count, np.float32)
    bins[first + planes.take(below)] = length - share_above
    bins[first + np.roll(planes, -1).take(below)] = share_above
    return bins.reshape(images, count, *down.shape[1:])


def _pyramid_cells(centres: Array, side: int) -> Array:
    quarters = (4 * centres / side).astype(int)
    return np.add.outer(4 * quarters, quarters).ravel()


def _local(values: Array, centres: Array, side: int) -> Local:
    return Local(values.reshape(len(values), -1, len(centres) ** 2), _pyramid_cells(centres, side))
