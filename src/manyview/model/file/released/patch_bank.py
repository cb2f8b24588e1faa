"""The patches of a model that version 0.1.0 fitted. It still scores, but new fits make a `PatchLibrary`."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil

import numpy as np
import torch
from torch.nn import functional

from manyview.core.stored import stored
from manyview.core.types import Array


@stored(
    "images.patch-bank", features="float[n, _]", owners="int[n]", floor=float, usual_peak=float, strangest_share=float
)
class PatchBank:
    """Training images' patch features, from a transformer's last tokens. Its methods are `PatchLibrary`'s."""

    across, most_per_image, depths, peak_count, varied = 0, 1, (), 1, False
    accepted = None
    features: Array
    floor: float
    usual_peak: float
    strangest_share: float

    def peaks(self, sizes: Array) -> Array:
        ordered = np.sort(sizes)
        return np.log(ordered[:, -ceil(self.strangest_share * ordered.shape[1]) :].mean(1))

    def strangeness(self, peaks: Array) -> Array:
        return np.maximum(peaks, self.floor)

    def heat(self, sizes: Array) -> Array:
        return sizes / self.usual_peak

    def sizes(self, features: Sequence[torch.Tensor], left_out: None = None) -> Array:
        ((patches,),) = features
        return (1 - (self._bank.to(patches.device) @ patches.T).amax(0)).clamp(min=1e-4).cpu().numpy()[None]

    @cached_property
    def _bank(self) -> torch.Tensor:
        return functional.normalize(torch.tensor(self.features, dtype=torch.float32))
