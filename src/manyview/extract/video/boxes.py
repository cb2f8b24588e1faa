"""Find a frame's objects, after Yu et al. (2020). A box is left, top, right and bottom, in pixels."""

from collections.abc import Sequence

import cv2
import numpy as np

from manyview.core.types import Array

_LEAST_CHANGE = 18
_LEAST_AREA = 100
_LONGEST_ASPECT = 10
_MOST_COVERED = 0.6


def blur(pixels: Array) -> Array:
    return cv2.GaussianBlur(pixels, (5, 5), 0)


def moving_pixels(blurred: Array, neighbours: Sequence[Array]) -> Array:
    """Where a frame differs from the frames before and after it. A lone neighbour counts twice."""
    changes = [np.maximum.reduce(cv2.split(cv2.absdiff(blurred, other))) for other in neighbours]
    return cv2.add(changes[0], changes[-1]) > _LEAST_CHANGE


def find_objects(moving: Array, detected: Array) -> tuple[Array, list[Array]]:
    """The `detected` boxes, then those of the other moving regions, each with a mask of its own pixels."""
    boxes = _without_covered(detected[_large_enough(detected)])
    masks = [part if (part := crop(moving, box)).any() else ~part for box in boxes]
    rest = moving.astype(np.uint8)
    for box in boxes:
        crop(rest, box)[:] = 0
    _, regions, stats, _ = cv2.connectedComponentsWithStats(rest)
    found = np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]])
    sides = np.sort(stats[1:, 2:4], axis=1)
    for i in np.flatnonzero(_large_enough(found) & (sides[:, 1] < _LONGEST_ASPECT * sides[:, 0])):
        boxes.append(found[i])
        masks.append(crop(regions, found[i]) == i + 1)
    return np.array(boxes, int).reshape(-1, 4), masks


def crop(image: Array, box: Array) -> Array:
    left, top, right, bottom = box
    return image[top:bottom, left:right]


def _areas(boxes: Array) -> Array:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)


def _large_enough(boxes: Array) -> Array:
    return _areas(boxes) >= _LEAST_AREA


def _without_covered(boxes: Array) -> list[Array]:
    """Drop each box that a larger one mostly covers."""
    boxes = boxes[np.argsort(-_areas(boxes), kind="stable")]
    corners = np.maximum(boxes[:, None, :2], boxes[:, :2]), np.minimum(boxes[:, None, 2:], boxes[:, 2:])
    covered = np.tril(_areas(np.concatenate(corners, axis=2)), -1) > _MOST_COVERED * _areas(boxes)[:, None]
    return list(boxes[~covered.any(1)])
