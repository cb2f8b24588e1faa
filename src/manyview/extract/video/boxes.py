"""Find a frame's objects, after Yu et al. (2020). A box is left, top, right and bottom, in pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array


@stored("video.object-finder")
@dataclass(frozen=True)
class ObjectFinder:
    """What counts as an object: limits on its pixels' change, its box, and a pretrained detector's confidence."""

    least_change: float = 18
    least_area: float = 100
    longest_aspect: float = 10
    most_covered: float = 0.6
    least_confidence: float = 0.5

    def moving_pixels(self, blurred: Array, neighbours: Sequence[Array]) -> Array:
        """Where a frame differs from the frames before and after it. A lone neighbour counts twice."""
        changes = [np.maximum.reduce(cv2.split(cv2.absdiff(blurred, other))) for other in neighbours]
        return cv2.add(changes[0], changes[-1]) > self.least_change

    def find_objects(self, moving: Array, detected: Array) -> tuple[Array, list[Array]]:
        """The `detected` boxes, then those of the other moving regions, each with a mask of its own pixels."""
        boxes = self._without_covered(detected[self._large_enough(detected)])
        masks = [part if (part := crop(moving, box)).any() else ~part for box in boxes]
        rest = moving.astype(np.uint8)
        for box in boxes:
            crop(rest, box)[:] = 0
        _, regions, stats, _ = cv2.connectedComponentsWithStats(rest)
        found = np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]])
        sides = np.sort(stats[1:, 2:4], axis=1)
        for i in np.flatnonzero(self._large_enough(found) & (sides[:, 1] < self.longest_aspect * sides[:, 0])):
            boxes.append(found[i])
            masks.append(crop(regions, found[i]) == i + 1)
        return np.array(boxes, int).reshape(-1, 4), masks

    def _large_enough(self, boxes: Array) -> Array:
        return _areas(boxes) >= self.least_area

    def _without_covered(self, boxes: Array) -> list[Array]:
        """Drop each box that a larger one mostly covers."""
        boxes = boxes[np.argsort(-_areas(boxes), kind="stable")]
        corners = np.maximum(boxes[:, None, :2], boxes[:, :2]), np.minimum(boxes[:, None, 2:], boxes[:, 2:])
        covered = np.tril(_areas(np.concatenate(corners, axis=2)), -1) > self.most_covered * _areas(boxes)[:, None]
        return list(boxes[~covered.any(1)])


def blur(pixels: Array) -> Array:
    return cv2.GaussianBlur(pixels, (5, 5), 0)


def crop(image: Array, box: Array) -> Array:
    left, top, right, bottom = box
    return image[top:bottom, left:right]


def _areas(boxes: Array) -> Array:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)
