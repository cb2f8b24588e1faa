"""The preset `auto`: an object's motion, looks and position, set against the usual traffic at its place."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Self

import cv2
import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.extract.video.boxes import ObjectFinder, crop
from manyview.extract.video.describer import COLOUR_NAMES, Describer, colour_of, light_of
from manyview.io.video_frames import Frame

_CELLS = 32
_PARTS_PER_SIDE = 3
_OBJECTS_FOR_PATHS = 3000
_BROADEST_PATH = 4  # cells
_STILL = 1.5  # pixels per second
_CLOCK_SLACK = 0.003  # Containers round their times to the millisecond.
_COLUMNS = {
    "speed": ["pace", "median_speed"],
    "velocity": ["rightward", "downward"],
    "size": ["width", "height", "bulk"],
    "colour": COLOUR_NAMES,
    "shape": ["upright_edges", "rising_edges", "level_edges", "falling_edges", "fill"],
    "position": ["off_the_path", "against_the_traffic"],
}


@stored(
    "video.traffic",
    blur=float,
    usual_rarity=float,
    usual_opposition=float,
    centre="float[2]",
    usual_speed=float,
    slope="float[2]",
    limits="float[2]",
    inverse_spread="float[c, c, 2, 2]",
    heading="float[c, c, 2]",
    rarity="float[c, c]",
)
class Traffic(Describer):
    """Learns how things move at each place in the picture, and describes an object by how it compares.

    It looks every 0.2 seconds, which is a whole number of frames at 5, 10, 15, 20, 25, 30, 50 and 60 per second. So
    what it measures does not depend on the frame rate.

    Attributes:
        blur: The radius, in pixels, over which motion is averaged, so that a body counts and a swinging limb does not.
        centre, usual_speed, slope, limits: The perspective, a plane through the log speeds of normal objects.
        inverse_spread: For each cell of a grid, the inverse second moment of the velocities there.
        heading: Each cell's mean direction of travel, which is near zero where traffic goes both ways.
        rarity: Minus the log of each cell's traffic, over the mean cell's.
        usual_rarity, usual_opposition: The rarity of a place, and opposition to its heading, that still count as usual.
    """

    looks_per_second = 5.0
    finder = ObjectFinder(least_area=50)  # `outline` has worn a distant figure down.
    flows = 2
    long_steps = True
    blur = 3.0
    usual_rarity = 2.0
    usual_opposition = 0.4
    record = np.dtype(
        [
            ("place", np.float32, 2),
            # A region may be a whole group of people, so the fastest spot of each of its parts is kept.
            ("part_places", np.float32, (_PARTS_PER_SIDE**2, 2)),
            ("part_velocities", np.float32, (_PARTS_PER_SIDE**2, 2)),
            ("median_speed", np.float32),
            ("velocity", np.float32, 2),
            ("size", np.float32, 3),
            ("colour", np.float32, 4),
            ("shape", np.float32, 5),
        ]
    )

    def looks_at(self, rate: float) -> float:
        return min(rate, self._ticks_per_second(rate))

    def group(self, frames: Iterable[Frame], rate: float) -> Iterator[list[Frame]]:
        ticks = self._ticks_per_second(rate)
        runs = groupby(frames, lambda frame: int((frame.time + _CLOCK_SLACK) * ticks))
        return (list(run) for _, run in runs)

    def outline(self, moving: Array) -> Array:
        return self._blurred(moving.astype(np.float32)) > 0.5

    def measure(self, pixels: Array, moving: Array, velocities: list[Array], boxes: Array, masks: list[Array]) -> Array:
        forward, backward = velocities[0], velocities[-1]
        mean, doubt = (forward + backward) / 2, _length(forward - backward) / 2
        sums = self._blurred(np.dstack([mean, doubt, np.ones_like(doubt)]) * moving[..., None])
        light, sides = light_of(pixels), np.array(pixels.shape[1::-1])
        rows = []
        for box, mask in zip(boxes, masks, strict=True):
            down, across = np.nonzero(mask)
            places = (np.column_stack([across, down]) + box[:2]) / sides
            steady = _steady_velocity(crop(sums, box)[mask])
            peaks = _peaks(_length(steady), down / mask.shape[0], across / mask.shape[1])
            speeds = (_length(crop(forward, box)[mask]) + _length(crop(backward, box)[mask])) / 2
            size = (*mask.shape[::-1], np.sqrt(len(places)))
            looks = colour_of(crop(pixels, box)[mask] - light), (*_edges(crop(pixels, box), mask), mask.mean())
            rows.append((places.mean(0), places[peaks], steady[peaks], np.median(speeds), steady.mean(0), size, *looks))
        return np.array(rows, self.record)

    def fit(self, measured: Array) -> Self:
        places = measured["part_places"].reshape(-1, 2).astype(float)
        velocities = measured["part_velocities"].reshape(-1, 2).astype(float)
        # A short recording shows only some of the paths that people take, so they are drawn more broadly.
        radius = min(1 + _OBJECTS_FOR_PATHS / len(measured), _BROADEST_PATH)
        traffic = _around_cells(places, np.ones(len(places)), radius)
        self.rarity = -np.log(traffic / traffic.mean() + 1e-3)
        if (moves := _length(velocities) > _STILL).any():
            places, velocities = places[moves], velocities[moves]
        self._fit_perspective(places, np.log(np.maximum(_length(velocities), _STILL)))
        relative = velocities / (self._scale(places) * self.usual_speed)
        spread = _local_mean(places, relative[:, :, None] * relative[:, None, :], radius=2)
        # Half the variance in all directions is added to each, or a step across the path would count as a sprint.
        spread += (np.trace(spread, axis1=2, axis2=3)[..., None, None] / 2 + 1e-2) * np.eye(2)
        self.inverse_spread = np.linalg.inv(spread)
        self.heading = _local_mean(places, relative / (_length(relative)[:, None] + 1e-6), 2 * radius)
        return self

    def views(self, measured: Array) -> Views:
        parts = measured["part_velocities"] / (self._scale(measured["part_places"]) * self.usual_speed)
        inverse = self.inverse_spread[_cells(measured["part_places"])]
        pace = np.sqrt(np.einsum("opi,opij,opj->op", parts, inverse, parts).max(1))
        scale, cells = self._scale(measured["place"]), _cells(measured["place"])
        velocity = measured["velocity"] / (scale * self.usual_speed)
        # Both are zero until beyond doubt, since a detector takes a small step out of a range as gross.
        off_the_path = self.rarity[cells] - self.usual_rarity
        against = -(velocity * self.heading[cells]).sum(1) / np.maximum(_length(velocity), 1) - self.usual_opposition
        blocks = {
            "speed": np.column_stack([pace, measured["median_speed"][:, None] / (scale * self.usual_speed)]),
            "velocity": velocity,
            "size": measured["size"] / scale,
            "colour": np.ascontiguousarray(measured["colour"]),
            "shape": np.ascontiguousarray(measured["shape"]),
            "position": np.maximum(np.column_stack([off_the_path, against]), 0),
        }
        return Views(blocks, columns=_COLUMNS)

    def signs(self, views: Views) -> dict[str, Array]:
        """Going straight against one-way traffic counts about as much as being far off every path."""
        return {"speed": views["speed"][:, 0], "position": (views["position"] * (1, 3)).max(1)}

    def _ticks_per_second(self, rate: float) -> float:
        """A look's frames are all in memory, so a high-speed camera is looked at more often."""
        return max(self.looks_per_second, rate / self.most_frames_per_look)

    def _blurred(self, image: Array) -> Array:
        return cv2.GaussianBlur(image, (0, 0), self.blur)

    def _fit_perspective(self, places: Array, log_speeds: Array) -> None:
        self.centre, self.usual_speed = places.mean(0), float(np.exp(log_speeds.mean()))
        offsets = places - self.centre
        # The ridge and the limits keep the scale sane where no normal object has been.
        self.slope = np.linalg.solve(offsets.T @ offsets + 1e-3 * len(offsets) * np.eye(2), offsets.T @ log_speeds)
        self.limits = np.quantile(offsets @ self.slope, [0, 1])

    def _scale(self, places: Array) -> Array:
        """How large things look at these places, where 1 is as at the middle of the traffic."""
        return np.exp(np.clip((places - self.centre) @ self.slope, *self.limits))[..., None]


def _length(vectors: Array) -> Array:
    return np.hypot(vectors[..., 0], vectors[..., 1])


def _steady_velocity(sums: Array) -> Array:
    """Return the mean velocity, shortened by how far the flows before and after disagree, as they do when one slips."""
    means = sums[:, :3] / (sums[:, 3:] + 1e-4)
    speeds = _length(means)
    return means[:, :2] * (np.maximum(speeds - means[:, 2], 0) / (speeds + 1e-6))[:, None]


def _peaks(speeds: Array, down: Array, across: Array) -> list[int]:
    """Return the fastest pixel of each part of a box, given the pixels' places as shares of its sides."""
    parts = (down * _PARTS_PER_SIDE).astype(int) * _PARTS_PER_SIDE + (across * _PARTS_PER_SIDE).astype(int)
    fastest = speeds.argmax()
    within = (np.flatnonzero(parts == part) for part in range(_PARTS_PER_SIDE**2))
    return [int(own[speeds[own].argmax()] if len(own) else fastest) for own in within]


def _edges(pixels: Array, mask: Array) -> Array:
    """Return the shares of an object's edges that run in each of four directions."""
    grey = cv2.GaussianBlur(pixels[..., 1].astype(np.float32), (5, 5), 0)
    across, down = (cv2.Sobel(grey, -1, *order)[mask] for order in ((1, 0), (0, 1)))
    directions = np.round(np.arctan2(down, across) / np.pi * 4).astype(int) % 4
    sums = np.bincount(directions, np.hypot(across, down), 4) + 1
    return sums / sums.sum()


def _cells(places: Array) -> tuple[Array, Array]:
    cells = np.clip((places * _CELLS).astype(int), 0, _CELLS - 1)
    return cells[..., 1], cells[..., 0]


def _around_cells(places: Array, values: Array, radius: float) -> Array:
    """Return, for each cell of the grid, the sum of the values near it."""
    sums = np.zeros((_CELLS, _CELLS, *values.shape[1:]))
    np.add.at(sums, _cells(places), values)
    return cv2.GaussianBlur(sums.reshape(_CELLS, _CELLS, -1), (0, 0), radius).reshape(sums.shape)


def _local_mean(places: Array, values: Array, radius: float) -> Array:
    """Return the mean of the values near each cell. Where there is little traffic, it tends to the overall mean."""
    counts = _around_cells(places, np.ones_like(values), radius)
    prior = 0.1 * counts.mean()
    return (_around_cells(places, values, radius) + prior * values.mean(0)) / (counts + prior)
