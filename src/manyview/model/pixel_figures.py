"""How well heat maps match the masks of defects: pixel AUROC and AUPRO (Bergmann et al., 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.heat import HeatMap
from manyview.core.progress import log
from manyview.core.text import counted
from manyview.core.types import Array
from manyview.io.image_masks import mask_folder, read_mask

# Pixels are counted by their heat, in steps of about 0.5%, so that memory does not grow with the pictures' size.
_EDGES = np.geomspace(0.01, 300, 2047)
# AUPRO's curve is taken up to this share of false pixels.
_MOST_FALSE = 0.3


@dataclass
class PixelCounts:
    """By heat, for one picture: its good pixels, its defective ones, and those again as shares of their defect."""

    counts: Array
    has_mask: bool

    @classmethod
    def of(cls, picture: Any, heat: HeatMap | None) -> "PixelCounts | None":
        """None where the picture has no heat map, or no folder of masks near it."""
        if heat is None or not isinstance(picture, Path) or not (folder := mask_folder(picture)):
            return None
        mask = read_mask(folder, picture, heat.size)
        return cls(count_pixels(heat.at(heat.size), mask), mask is not None)


def count_pixels(heat: Array, mask: Array | None) -> Array:
    """Return the `counts` of `PixelCounts`."""
    mask = np.zeros(heat.shape, bool) if mask is None else mask
    steps, defects = _EDGES.searchsorted(heat), scipy.ndimage.label(mask, np.ones((3, 3)))[0][mask]
    parts = [(steps[~mask], None), (steps[mask], None), (steps[mask], 1 / np.bincount(defects)[defects])]
    return np.array([np.bincount(own, weights, len(_EDGES) + 1) for own, weights in parts], np.float32)


def pixel_figures(samples: Sequence[list[PixelCounts]], is_normal: Array) -> dict[str, float]:
    """Return the figures over the samples' pictures. A normal picture needs no mask. Without masks there are none."""
    pairs = [(picture, normal) for pictures, normal in zip(samples, is_normal, strict=True) for picture in pictures]
    usable = [picture.counts for picture, normal in pairs if normal or picture.has_mask]
    if not any(counts[1].any() for counts in usable):
        return {}
    if lacking := len(pairs) - len(usable):
        log.warning(f"The pixel figures leave out {counted(lacking, 'anomalous picture')} without a mask.")
    return figures_of_counts(np.sum(usable, axis=0, dtype=float))


def figures_of_counts(counts: Array) -> dict[str, float]:
    """Return `pixel_auroc` and `aupro`, from 0 to 1, for the sum of some pictures' counts."""
    shares = counts[:, ::-1].cumsum(1) / counts.sum(1, keepdims=True).clip(1e-12)
    false, found, overlap = np.pad(shares, ((0, 0), (1, 0)))
    within = false < _MOST_FALSE
    curve = np.r_[overlap[within], np.interp(_MOST_FALSE, false, overlap)], np.r_[false[within], _MOST_FALSE]
    return {"pixel_auroc": float(np.trapezoid(found, false)), "aupro": float(np.trapezoid(*curve) / _MOST_FALSE)}
