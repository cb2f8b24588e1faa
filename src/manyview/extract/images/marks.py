"""Learn what a crack or a pit would look like on these surfaces, from marks that are drawn on normal tiles.

Distance from normal patches alone is blind to a faint line where the normal surfaces vary a lot. Training on
made-up defects follows CutPaste (Li et al., 2021).
"""

from collections.abc import Sequence
from math import isqrt

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, maximum_filter1d
from torch.nn import functional

from manyview.core.stored import stored
from manyview.core.types import Array

_MARKS_PER_TILE = 4
_LINE_SHARE, _DARK_SHARE = 0.6, 0.7
# Marks are drawn on a square of this many units, at this many pixels per unit, and then shrunk to the tile.
_UNITS, _FINENESS = 224, 3
# A patch is marked if its pixels changed by this many grey levels on average, and untouched below the second.
_MARKED, _UNTOUCHED = 1.5, 0.02
_RIDGE = 0.15
# Each distance from normal patches is given as much room as this many features.
_FEATURES_PER_DISTANCE = 100
_FOLDS = 4


def marred(tile: Array, rng: np.random.Generator) -> Array:
    """Return a tile's bytes with a few dark or bright lines and spots on them."""
    pixels = tile.astype(np.float32)
    for _ in range(_MARKS_PER_TILE):
        tone = 0 if rng.random() < _DARK_SHARE else 255
        pixels += _mark(len(tile), rng)[..., None] * rng.uniform(0.2, 0.8) * (tone - pixels)
    return pixels.round().astype(np.uint8)


def _mark(side: int, rng: np.random.Generator) -> Array:
    """Return how much of each pixel one jagged line or one spot covers."""
    canvas, start = Image.new("L", (_UNITS * _FINENESS,) * 2), rng.uniform(0.05, 0.95, 2) * _UNITS
    if rng.random() < _LINE_SHARE:
        count = rng.integers(4, 20)
        bends = rng.normal(0, rng.uniform(0.05, 0.6), count) + rng.normal(0, 0.1, count).cumsum()
        points = start + rng.uniform(2, 6) * _directions(rng.uniform(0, 2 * np.pi) + bends).cumsum(0)
        width = round(_FINENESS * _size_between(0.7, 4, rng))
        ImageDraw.Draw(canvas).line((_FINENESS * points).ravel().tolist(), fill=255, width=width)
    else:
        radii = _size_between(1.5, 12, rng) * rng.uniform(0.5, 1.3, (9, 1))
        points = start + radii * _directions(np.linspace(0, 2 * np.pi, len(radii), endpoint=False))
        ImageDraw.Draw(canvas).polygon((_FINENESS * points).ravel().tolist(), fill=255)
    cover = np.asarray(canvas.resize((side, side), Image.Resampling.BOX), np.float32) / 255
    return np.asarray(gaussian_filter(cover, rng.uniform(0.3, 0.9)))


def _directions(angles: Array) -> Array:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _size_between(least: float, most: float, rng: np.random.Generator) -> float:
    return float(least * (most / least) ** rng.random())


def patch_signs(features: Sequence[torch.Tensor], distances: Array) -> Array:
    """Return tiles x patches x signs: the features of each depth, and then the log of each depth's distance."""
    parts = [own.float().cpu().numpy() for own in features]
    return np.concatenate([*parts, np.moveaxis(np.log(distances), 0, -1)], axis=2)


def patch_changes(clean: Array, marked: Array, patch_count: int) -> Array:
    """Return tiles x grid x grid: by how many grey levels the marks changed each patch."""
    changes = torch.from_numpy(np.abs(marked.astype(np.float32) - clean).mean(3))
    return functional.adaptive_avg_pool2d(changes, isqrt(patch_count)).numpy()


def strongest_runs(scores: Array, length: int) -> Array:
    """Return, for each of some sets of tiles x patches, the highest mean along a run of `length` patches.

    A run goes across or down a tile, and may bend by one patch at each step.
    """
    side = isqrt(scores.shape[2])
    grids, length = scores.reshape(len(scores), -1, side, side), min(length, side)
    sums = grids = np.concatenate([grids, grids.swapaxes(2, 3)], axis=1)
    for step in range(1, length):
        sums = maximum_filter1d(sums[..., :-1], 3, axis=2) + grids[..., step:]
    return np.asarray(sums.max((1, 2, 3)) / length)


@stored("images.mark-finder", weights="float[_, _]")
class MarkFinder:
    """Logistic regressions from a patch's signs to whether it holds a mark, each without one fold of the images.

    `weights` has one row per fold, which ends with the intercept.
    """

    weights: Array

    @classmethod
    def of(cls, clean: Array, marked: Array, changes: Array, stretches: Array, depth_count: int) -> "MarkFinder | None":
        """Learn from the signs of some tiles before and after marks were drawn. None if too few marks show."""
        from sklearn.linear_model import LogisticRegression

        # A mark's neighbours see it too, so they are examples of neither kind.
        nearby = functional.max_pool2d(torch.from_numpy(changes), 3, 1, 1).flatten(1).numpy()
        every, owners = np.arange(clean.shape[1]), np.broadcast_to(stretches[:, None], nearby.shape)
        chosen = [changes.reshape(nearby.shape) > _MARKED, (nearby < _UNTOUCHED) & (every % 3 == 0)]
        chosen.append(np.broadcast_to(every % 2 == 0, nearby.shape))
        signs = np.concatenate([own[rows] for own, rows in zip((marked, marked, clean), chosen, strict=True)])
        fold = np.concatenate([owners[rows] for rows in chosen]) % _FOLDS
        is_mark = np.arange(len(signs)) < chosen[0].sum()
        if len(np.unique(fold[is_mark])) < 2:
            return None

        normal = signs[~is_mark]
        centre, unit = normal.mean(0), normal.std(0) + np.float32(1e-4)
        unit[:-depth_count] = unit[:-depth_count].mean()
        unit[-depth_count:] /= np.sqrt(_FEATURES_PER_DISTANCE)
        signs, slopes = (signs - centre) / unit, []
        for rows in (fold != label for label in range(_FOLDS)):
            model = LogisticRegression(C=1 / (_RIDGE * rows.sum()), max_iter=1000).fit(signs[rows], is_mark[rows])
            slopes.append(model.coef_[0] / unit)
        finder = cls()
        finder.weights = np.array([_standardised(own, normal) for own in slopes])
        return finder

    def __call__(self, signs: Array, left_out: int | None = None) -> Array:
        """Return folds x tiles x patches: how like a mark each is. A training image gets the fit without it alone."""
        weights = self.weights if left_out is None else self.weights[[left_out % len(self.weights)]]
        return np.moveaxis(signs @ weights[:, :-1].T + weights[:, -1], -1, 0)


def _standardised(slopes: Array, normal: Array) -> Array:
    """Return weights under which normal patches have mean 0 and deviation 1, so that the folds' fits compare."""
    scores = normal @ slopes
    return np.append(slopes, -scores.mean()) / (scores.std() + 1e-6)
