"""Tell when the camera itself fails: its picture is black, covered, moved or frozen."""

from collections.abc import Sequence

import cv2
import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array

_WIDTH, _HEIGHT, _TILE = 96, 64, 16
GLANCE = np.dtype([("picture", np.uint8, (_HEIGHT, _WIDTH)), ("change", np.uint8), ("flicker", np.float32)])
_MOST_BACKGROUNDS = 16
_NEAR_MOTION = np.ones((25, 25), np.uint8)


def glance(pixels: Array, neighbours: Sequence[Array], moving: Array) -> Array:
    """Return a `GLANCE` record of a frame, given the frames around it and the mask of its moving pixels.

    `picture` is a grey thumbnail. `change` is the most that any part of it differs from a neighbour, and `flicker`
    the share of pixels away from motion that differ at all, as they do under a live sensor's noise.
    """
    grey, *others = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (pixels, *neighbours))
    differences = np.maximum.reduce([cv2.absdiff(grey, other) for other in others])
    calm = cv2.dilate(moving.astype(np.uint8), _NEAR_MOTION) == 0
    flicker = np.count_nonzero(differences[calm]) / calm.sum() if calm.any() else 1.0
    return np.array((_thumbnail(grey), _thumbnail(differences).max(), flicker), GLANCE)


@stored(
    "video.camera",
    backgrounds="int[n, h, w]",
    least_likeness=float,
    least_brightness=float,
    least_flicker=float,
    pauses=bool,
    alike=float,
    least_texture=float,
    most_detail=float,
    most_still_change=int,
    least_object_contrast=int,
)
class Camera:
    """What the working camera shows when nobody is there, and how its picture changes.

    Args:
        runs: `GLANCE` records of the training video, in runs of consecutive moments.

    Attributes:
        backgrounds: Median thumbnails, one for each look that the scene had, such as by day and by night.
        least_likeness: The share of tiles that must match a background.
        least_brightness: A picture whose highlights are darker than this is black.
        least_flicker: A still picture with less noise than this is frozen.
        pauses: Whether the training picture ever stood still.
    """

    alike = 0.5  # The correlation at which two tiles match. It ignores brightness and contrast.
    least_texture = 0.7  # In grey levels. A plainer tile says nothing about where the camera points.
    most_detail = 3.0  # In grey levels. It keeps a passer-by's outline from outweighing the rest of a tile.
    most_still_change = 2  # In grey levels. An encoder goes on refining a frozen picture by about this much.
    least_object_contrast = 30

    def __init__(self, runs: Sequence[Array]):
        medians = np.array([np.median(run["picture"], axis=0) for run in runs]).astype(np.uint8)
        self.backgrounds = medians[[np.argmax([len(run) for run in runs])]]
        while len(self.backgrounds) < _MOST_BACKGROUNDS and (likeness := self._likeness(medians)).min() < 0.9:
            self.backgrounds = np.concatenate([self.backgrounds, medians[[likeness.argmin()]]])
        glances = np.concatenate(runs)
        # The limits lie far below anything in training, since a false alarm here would last for hours.
        self.least_likeness = 0.65 * float(np.quantile(self._likeness(glances["picture"]), 0.01))
        self.least_brightness = 0.25 * float(_highlights(glances["picture"]).min())
        self.least_flicker = 0.2 * float(np.quantile(glances["flicker"], 0.01))
        self.pauses = bool((glances["change"] <= self.most_still_change).any())

    def faults(self, glances: Array) -> Array:
        """Return "black", "covered", "moved", "frozen" or "" for each `GLANCE` record."""
        pictures = glances["picture"]
        unlike = self._likeness(pictures) < self.least_likeness
        # An empty scene may be as still as a frozen one, but it keeps its noise and has nobody standing in it.
        frozen = glances["change"] <= self.most_still_change
        frozen[frozen] = [
            one["flicker"] < self.least_flicker or (not self.pauses and self._has_objects(one["picture"]))
            for one in glances[frozen]
        ]
        covered = unlike.copy()
        covered[unlike] = [self._is_covered(picture) for picture in pictures[unlike]]
        black = _highlights(pictures) < self.least_brightness
        return np.select([black, covered, unlike, frozen], ["black", "covered", "moved", "frozen"], "")

    def _likeness(self, pictures: Array) -> Array:
        """Return the share of textured tiles that each picture has in common with its closest background."""
        known = np.array([self._tiles(background) for background in self.backgrounds])
        lengths = np.linalg.norm(known, axis=2)
        textured = lengths > self.least_texture * _TILE
        shares = []
        for tiles in map(self._tiles, pictures):
            own = np.linalg.norm(tiles, axis=1)
            matches = (np.einsum("btp,tp->bt", known, tiles) > self.alike * lengths * own) & textured
            # A plain background, such as the night's, is matched by a plain picture.
            plain = np.mean(own <= self.least_texture * _TILE)
            shares.append(np.where(textured.any(1), matches.sum(1) / np.maximum(textured.sum(1), 1), plain).max())
        return np.array(shares, float)

    def _tiles(self, picture: Array) -> Array:
        """Return tiles x pixels of a picture's fine detail, without its noise or its shading."""
        fine, coarse = (cv2.GaussianBlur(picture.astype(np.float32), (0, 0), sigma) for sigma in (0.7, 2))
        detail = np.clip(fine - coarse, -self.most_detail, self.most_detail)
        return detail.reshape(-1, _TILE, _WIDTH // _TILE, _TILE).swapaxes(1, 2).reshape(-1, _TILE**2)

    def _is_covered(self, picture: Array) -> bool:
        """Whether much of the scene's texture is gone, where a camera that was turned would show other texture."""
        own, usual = (np.linalg.norm(self._tiles(one), axis=1) for one in (picture, self.backgrounds[0]))
        return bool(np.quantile(own, 0.3) < 0.3 * np.quantile(usual, 0.3))

    def _has_objects(self, picture: Array) -> bool:
        differences = (picture.astype(float) - self.backgrounds).reshape(len(self.backgrounds), -1)
        differences -= np.median(differences, axis=1, keepdims=True)
        return bool((np.abs(differences) > self.least_object_contrast).sum(1).min() >= _TILE)


def _thumbnail(grey: Array) -> Array:
    return cv2.resize(grey, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA)


def _highlights(pictures: Array) -> Array:
    """Each picture's brightness at the 90th percentile, which a burnt-in clock does not reach."""
    return np.quantile(pictures.reshape(len(pictures), _WIDTH * _HEIGHT), 0.9, axis=1, method="lower")
