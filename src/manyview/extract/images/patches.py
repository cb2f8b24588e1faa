"""Compare each patch of an image with the nearest patch of normal images, as PatchCore and AnomalyDINO do."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil, isqrt

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch.nn import functional

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.errors import InputError

# The bank is as large as this many whole images.
_DEPTH = 32
_FLOOR_QUANTILE = 0.2


def reference_count(patch_count: int) -> int:
    """How many training images lend their patches."""
    return min(max(2**15 // patch_count, 8), 4 * _DEPTH)


@stored(
    "images.patch-bank", features="float[n, _]", owners="int[n]", floor=float, usual_peak=float, strangest_share=float
)
class PatchBank:
    """Patch features of training images, of length one, and the stretch of images that each came from.

    They are thinned by a fixed pattern and not chosen for coverage, so that leaving an image out is a fair test.
    """

    strangest_share = 0.01

    def __init__(self, batches: Sequence[tuple[Array, torch.Tensor]]):
        if not batches:
            raise InputError("None of the images tried can be read.")
        owners = np.concatenate([owners for owners, _ in batches])
        features = np.concatenate([patches.half().cpu().numpy() for _, patches in batches])
        side = isqrt(features.shape[1])
        diagonal = np.add.outer(np.arange(side), np.arange(side)).ravel()
        turn = np.add.outer(np.arange(len(owners)), diagonal) * _DEPTH % len(owners)
        images, places = np.nonzero(turn < _DEPTH)
        self.features, self.owners = features[images, places], owners[images]

    def learn_scale(self, training_strangeness: Array) -> None:
        self.floor = float(np.nanquantile(training_strangeness, _FLOOR_QUANTILE))
        self.usual_peak = float(np.exp(np.nanmedian(training_strangeness)))

    def strangeness(self, patches: torch.Tensor, left_out: Array | None) -> Array:
        """Images x 1: the log of the mean distance of the strangest 1% of patches.

        A training image is not compared with its own stretch, which `left_out` gives.
        """
        ordered = np.sort(self._distances(patches, left_out), axis=1)
        return np.log(ordered[:, -ceil(self.strangest_share * ordered.shape[1]) :].mean(1, keepdims=True))

    def floored(self, strangeness: Array) -> Array:
        """To be closer than usual to the training images, as a copy of one is, must not count as strange."""
        return np.maximum(strangeness, self.floor)

    def heat_maps(self, patches: torch.Tensor, size: tuple[int, int]) -> Array:
        side = isqrt(patches.shape[1])
        coarse = torch.from_numpy(self._distances(patches, None) / self.usual_peak).reshape(-1, 1, side, side)
        maps = functional.interpolate(coarse, size, mode="bilinear")[:, 0].numpy()
        return gaussian_filter(maps, (0, size[0] / side / 4, size[1] / side / 4))

    def _distances(self, patches: torch.Tensor, left_out: Array | None) -> Array:
        bank = self._bank.to(patches.device)
        nearest = []
        for image, own in enumerate(patches):
            similarity = bank @ own.T
            if left_out is not None:
                similarity[np.flatnonzero(self.owners == left_out[image]).tolist()] = -1
            nearest.append(similarity.amax(0))
        return (1 - torch.stack(nearest)).clamp(min=1e-4).cpu().numpy()

    @cached_property
    def _bank(self) -> torch.Tensor:
        return functional.normalize(torch.tensor(self.features, dtype=torch.float32))
