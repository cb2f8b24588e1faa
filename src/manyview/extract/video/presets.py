"""The ways to describe an object, by name."""

import cv2
import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.extract.video.boxes import crop
from manyview.extract.video.describer import Describer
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


PRESETS: dict[str, type[Describer]] = {"auto": Traffic, "paper": Patches}
