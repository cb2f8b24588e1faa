"""The two ways to describe an object. Each measures one frame's objects, and later turns measurements into views."""

from typing import Self

import cv2
import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.extract.video.boxes import crop

_PATCH = (32, 32)
_STILL = 0.5  # pixels a second


@stored("video.patches", looks_a_second=float)
class Patches:
    """Section 5.2.2 of Wang et al.: an object's pixels and its flow at 32 x 32, in every frame."""

    looks_a_second = np.inf
    most_training_objects = 20_000
    record = np.dtype([("rgb", np.uint8, (3, *_PATCH)), ("flow", np.float32, (2, *_PATCH))])

    def measure(self, pixels: Array, velocity: Array, boxes: Array, masks: list[Array]) -> Array:
        def patch(image: Array, box: Array) -> Array:
            return cv2.resize(crop(image, box), _PATCH).transpose(2, 0, 1)

        return np.array([(patch(pixels, box), patch(velocity, box)) for box in boxes], self.record)

    def fit(self, measured: Array) -> Self:
        return self

    def views(self, measured: Array) -> Views:
        return Views({name: np.ascontiguousarray(measured[name]) for name in ("rgb", "flow")})


@stored(
    "video.summaries", looks_a_second=float, centre="float[2]", usual_speed=float, slope="float[2]", limits="float[2]"
)
class Summaries:
    """Speed, velocity, size and colour in a few numbers, corrected for perspective.

    Far things look small and slow. A plane through the log speeds of normal objects gives the scale at each place
    in the picture, and speeds and sizes are divided by it.
    """

    looks_a_second = 10.0
    most_training_objects = 50_000
    record = np.dtype(
        [
            ("place", np.float32, 2),
            ("mean_speed", np.float32),
            ("speeds", np.float32, 3),
            ("velocity", np.float32, 2),
            ("size", np.float32, 3),
            ("colour", np.float32, 4),
        ]
    )

    def measure(self, pixels: Array, velocity: Array, boxes: Array, masks: list[Array]) -> Array:
        # Colours are relative to the whole frame's, which follow the daylight.
        light = np.array(cv2.mean(pixels)[:3], np.float32)
        rows = []
        for box, mask in zip(boxes, masks, strict=True):
            shifts, colours = crop(velocity, box)[mask], crop(pixels, box)[mask] - light
            speeds = np.sort(np.hypot(*shifts.T))
            red, green, blue = colours.mean(0)
            rows.append(
                (
                    (box[:2] + box[2:]) / 2 / pixels.shape[1::-1],
                    speeds.mean(),
                    speeds[[len(speeds) // 4, len(speeds) // 2, len(speeds) * 9 // 10]],
                    shifts.mean(0),
                    (*(box[2:] - box[:2]), np.sqrt(len(speeds))),
                    # Rounding keeps a grey camera's colour noise from passing for colour.
                    (green, colours[:, 1].std(), round((red - green) / 4) * 4, round((blue - green) / 4) * 4),
                )
            )
        return np.array(rows, self.record)

    def fit(self, measured: Array) -> Self:
        moving = measured[measured["mean_speed"] > _STILL]
        moving = moving if len(moving) else measured
        places, speeds = moving["place"].astype(float), np.log(moving["mean_speed"].astype(float) + _STILL)
        self.centre, self.usual_speed = places.mean(0), float(np.exp(speeds.mean()))
        places -= self.centre
        # The ridge and the limits keep the scale sane where no normal object has been.
        self.slope = np.linalg.solve(places.T @ places + 1e-3 * len(places) * np.eye(2), places.T @ speeds)
        self.limits = np.quantile(places @ self.slope, [0, 1])
        return self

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
                "colour": ["brightness", "contrast", "red", "blue"],
            },
        )


PRESETS: dict[str, type[Summaries | Patches]] = {"auto": Summaries, "paper": Patches}
