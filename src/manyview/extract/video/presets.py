"""The ways to describe an object, by name."""

import cv2
import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.extract.video.boxes import crop
from manyview.extract.video.describer import COLOUR_NAMES, Describer, colour_of, light_of
from manyview.extract.video.traffic import Traffic

_PATCH = (32, 32)


@stored("video.patches")
class Patches(Describer):
    """Section 5.2.2 of Wang et al.: an object's pixels and its flow at 32 x 32, in every frame."""

    looks_per_second = np.inf
    most_training_objects = 20_000
    record = np.dtype([("rgb", np.uint8, (3, *_PATCH)), ("flow", np.float32, (2, *_PATCH))])

    def measure(self, pixels: Array, moving: Array, velocities: list[Array], boxes: Array, masks: list[Array]) -> Array:
        def patch(image: Array, box: Array) -> Array:
            return cv2.resize(crop(image, box), _PATCH).transpose(2, 0, 1)

        return np.array([(patch(pixels, box), patch(velocities[0], box)) for box in boxes], self.record)

    def views(self, measured: Array) -> Views:
        return Views({name: np.ascontiguousarray(measured[name]) for name in ("rgb", "flow")})


@stored("video.summaries", centre="float[2]", usual_speed=float, slope="float[2]", limits="float[2]")
class Summaries(Describer):
    """What `auto` measures in a model of format 1: speed, velocity, size and colour. It is never fitted anew."""

    centre: Array
    usual_speed: float
    slope: Array
    limits: Array
    record = np.dtype(
        [
            ("place", np.float32, 2),
            ("speeds", np.float32, 3),
            ("velocity", np.float32, 2),
            ("size", np.float32, 3),
            ("colour", np.float32, 4),
        ]
    )

    def measure(self, pixels: Array, moving: Array, velocities: list[Array], boxes: Array, masks: list[Array]) -> Array:
        light, rows = light_of(pixels), []
        for box, mask in zip(boxes, masks, strict=True):
            shifts = crop(velocities[0], box)[mask]
            speeds = np.sort(np.hypot(*shifts.T))
            rows.append(
                (
                    (box[:2] + box[2:]) / 2 / pixels.shape[1::-1],
                    speeds[[len(speeds) // 4, len(speeds) // 2, len(speeds) * 9 // 10]],
                    shifts.mean(0),
                    (*(box[2:] - box[:2]), np.sqrt(len(speeds))),
                    colour_of(crop(pixels, box)[mask] - light),
                )
            )
        return np.array(rows, self.record)

    def views(self, measured: Array) -> Views:
        scale = np.exp(np.clip((measured["place"] - self.centre) @ self.slope, *self.limits))[:, None]
        speeds, size = measured["speeds"] / (scale * self.usual_speed), measured["size"] / scale
        return Views(
            {
                "speed": np.column_stack([speeds, speeds[:, 1] * size[:, 2]]),
                "velocity": measured["velocity"] / (scale * self.usual_speed),
                "size": size,
                "colour": np.ascontiguousarray(measured["colour"]),
            },
            columns={
                "speed": ["low_speed", "median_speed", "high_speed", "momentum"],
                "velocity": ["rightward", "downward"],
                "size": ["width", "height", "bulk"],
                "colour": COLOUR_NAMES,
            },
        )


PRESETS: dict[str, type[Describer]] = {"auto": Traffic, "paper": Patches}
