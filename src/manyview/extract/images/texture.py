"""The descriptors that need no dictionary, for a batch of N x side x side x 3 bytes at a time."""

from functools import cache

import numpy as np
from scipy import fft

from manyview.core.types import Array
from manyview.extract.images.coding import PYRAMID_CELLS, pyramid
from manyview.extract.images.local import grey

LBP_BINS = 59
GIST_WIDTH = 4 * 8 * 16
_RING = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
_BESIDE_DIAGONAL = np.float32(2**0.5 - 1)


def lbp(pixels: Array) -> Array:
    """The shares of the 59 uniform binary patterns in each of the pyramid's 21 cells, as roots to tame rare ones."""
    codes = binary_patterns(grey(pixels))
    count, side = codes.shape[:2]
    quarter = 4 * np.arange(side) // side
    cells = 16 * np.arange(count)[:, None, None] + (4 * quarter[:, None] + quarter)
    counts = np.bincount((cells * LBP_BINS + _uniform_bins().take(codes)).ravel(), minlength=count * 16 * LBP_BINS)
    sums = pyramid(counts.astype(np.float32).reshape(count, 4, 4, LBP_BINS), np.add).reshape(count, -1, LBP_BINS)
    return np.sqrt(sums / (PYRAMID_CELLS * sums[0].sum(1, keepdims=True))).reshape(count, -1)


def binary_patterns(images: Array) -> Array:
    """For each inner pixel, a bit for each of 8 points at radius 1: whether it is at least as bright."""
    side = images.shape[1]
    # On the flat array a neighbour is a plain shift. What wraps around lands on the border, which is dropped.
    flat, reach = images.reshape(-1), side + 1
    rise = {(y, x): flat[reach + y * side + x :][: flat.size - 2 * reach] - flat[reach:-reach] for y, x in _RING}
    codes = np.zeros(flat.size, np.uint8)
    for bit, (y, x) in enumerate(_RING):
        interpolated = rise[y, x] + _BESIDE_DIAGONAL * (rise[y, 0] + rise[0, x]) if y and x else rise[y, x]
        codes[reach:-reach] |= (interpolated >= 0) * np.uint8(1 << bit)
    return codes.reshape(images.shape)[:, 1:-1, 1:-1]


@cache
def _uniform_bins() -> Array:
    """A bin for each pattern that changes at most twice around the ring, and the last for all the others."""
    patterns = np.arange(256, dtype=np.uint8)
    uniform = np.bitwise_count(patterns ^ (patterns << 1 | patterns >> 7)) <= 2
    return np.where(uniform, np.cumsum(uniform) - 1, LBP_BINS - 1)


def gist(pixels: Array) -> Array:
    """Oliva and Torralba's mean responses to 4 scales x 8 orientations of Gabor filter, in 4 x 4 blocks."""
    side = pixels.shape[1]
    total = 8 * -(-(side + 10) // 8)
    margin = (total - side) // 2
    images = np.pad(np.log1p(grey(pixels)), [(0, 0), *[(margin, total - side - margin)] * 2], "symmetric")
    low_pass, gabors = _filters(total)
    detail = images - fft.ifft2(fft.fft2(images) * low_pass).real
    contrast = np.sqrt(np.abs(fft.ifft2(fft.fft2(detail**2) * low_pass)))
    spectra = fft.fft2(detail / (0.2 + contrast))
    inside = slice(margin, margin + side)
    blocks = np.equal.outer(np.arange(4), 4 * np.arange(side) // side).astype(np.float32)
    blocks /= blocks.sum(1, keepdims=True)
    means = [
        blocks @ np.abs(fft.ifft2(spectra * gabor, overwrite_x=True)[:, inside, inside]) @ blocks.T for gabor in gabors
    ]
    return np.stack(means, axis=1).reshape(len(pixels), -1)


@cache
def _filters(side: int) -> tuple[Array, Array]:
    """The prefilter's low pass and the 32 Gabor filters, by frequency."""
    down, right = np.meshgrid(fft.fftfreq(side), fft.fftfreq(side), indexing="ij")
    radius, angle = np.hypot(down, right), np.arctan2(down, right)
    gabors = []
    for scale, orientation in np.ndindex(4, 8):
        turn = (angle + np.pi * orientation / 8 + np.pi) % (2 * np.pi) - np.pi
        gabors.append(np.exp(-3.5 * (radius / (0.3 / 1.85**scale) - 1) ** 2 - 2 * np.pi * turn**2))
    return (0.5 ** ((radius * side / 4) ** 2)).astype(np.float32), np.array(gabors, np.float32)
