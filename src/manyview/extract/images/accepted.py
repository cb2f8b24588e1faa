"""Forgive the patches that are like what was odd about pictures which the user has accepted."""

from dataclasses import dataclass
from functools import cached_property
from math import isqrt

import numpy as np
import torch
from scipy.ndimage import binary_dilation

from manyview.core.stored import stored
from manyview.core.types import Array

# A patch is odd from this heat on, where 1 is about the hottest of a normal picture.
_ODD = 0.85
# A patch's distance to the accepted ones, over its distance to the normal ones, must be below the first of these. The
# rim of a mark is partly background, so beside such a patch the second will do.
_ALIKE, _ALIKE_AT_THE_RIM = 0.6, 1.3
_MOST_PER_PICTURE, _MOST = 512, 8192


@stored("images.accepted-patches", features="float[n, _]", pictures="int[n]")
@dataclass
class AcceptedPatches:
    """The odd patches' `features` at the network's last depth, each with the digest of its picture.

    They are kept whole. The library's axes are those of normal patches, on which all that is odd looks alike.
    """

    features: Array
    pictures: Array

    @classmethod
    def of(cls, features: torch.Tensor, heat: Array, picture: int) -> "AcceptedPatches":
        """Take one picture's odd patches, given tiles x patches of features and of heat."""
        hottest = np.argsort(-heat.ravel())[: min(np.count_nonzero(heat > _ODD), _MOST_PER_PICTURE)]
        return cls(features.flatten(0, 1)[hottest].half().cpu().numpy(), np.full(len(hottest), picture, np.uint64))

    @classmethod
    def joined(cls, parts: list["AcceptedPatches"]) -> "AcceptedPatches":
        """Beyond the limit, those of the earliest parts are dropped."""
        return cls(
            np.concatenate([p.features for p in parts])[-_MOST:], np.concatenate([p.pictures for p in parts])[-_MOST:]
        )

    def without(self, pictures: Array) -> "AcceptedPatches":
        kept = ~np.isin(self.pictures, pictures)
        return AcceptedPatches(self.features[kept], self.pictures[kept])

    def forgiven(self, features: torch.Tensor, distances: Array, heat: Array) -> Array:
        """Return a mask of tiles x patches, given their features, their distances to normal patches and their heat."""
        if not len(self.features):
            return np.zeros(heat.shape, bool)
        likeness = np.stack([(tile.float().cpu() @ self._bank.T).amax(1).numpy() for tile in features])
        ratios, side = (2 - 2 * likeness) / distances, isqrt(heat.shape[1])
        cores = ((ratios < _ALIKE) & (heat > _ODD)).reshape(-1, side, side)
        return np.asarray(binary_dilation(cores, np.ones((1, 3, 3))).reshape(heat.shape) & (ratios < _ALIKE_AT_THE_RIM))

    @cached_property
    def _bank(self) -> torch.Tensor:
        return torch.tensor(self.features, dtype=torch.float32)
