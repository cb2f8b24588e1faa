"""What a preset supplies: when to look at a video, and how to describe the objects that are found."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar, Self

import cv2
import numpy as np

from manyview.core.stored import Added, shared_state
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.extract.video.boxes import ObjectFinder
from manyview.extract.video.streams import batches
from manyview.io.video_frames import Frame


@shared_state(
    attributes={"looks_a_second": "looks_per_second"}, looks_a_second=float, most_frames_per_look=Added(int, 24)
)
class Describer(ABC):
    """Measures one frame's objects, and later turns the measurements into views.

    Attributes:
        looks_per_second: How often a frame is looked at.
        record: The type of one object's measurements.
        finder: What counts as an object.
        flows: How many of a frame's neighbours, the next and then the last, `measure` needs the flow to.
        long_steps: Whether looks are so far apart that the flow between them needs a guide.
        most_training_objects: A longer training video is sampled.
    """

    looks_per_second: float
    most_frames_per_look = 24
    record: ClassVar[np.dtype]
    finder: ClassVar[ObjectFinder] = ObjectFinder()
    flows: ClassVar[int] = 1
    long_steps: ClassVar[bool] = False
    most_training_objects: ClassVar[int] = 50_000

    def adapt(self, rate: float) -> None:
        """Settle how often to look, given the frames per second of the training video."""
        self.looks_per_second = self.looks_at(rate)

    def looks_at(self, rate: float) -> float:
        """Return the looks per second that a video with this frame rate gets."""
        return rate / min(max(1, round(rate / self.looks_per_second)), self.most_frames_per_look)

    def group(self, frames: Iterable[Frame], rate: float) -> Iterator[list[Frame]]:
        """Yield the frames in runs that share one look."""
        return batches(frames, round(rate / self.looks_at(rate)))

    def outline(self, moving: Array) -> Array:
        """Return the mask whose regions are objects, given the mask of moving pixels."""
        return moving

    @abstractmethod
    def measure(self, pixels: Array, moving: Array, velocities: list[Array], boxes: Array, masks: list[Array]) -> Array:
        """Return a `record` per box. `velocities` are H x W x 2, in pixels per second, one per flow."""

    def fit(self, measured: Array) -> Self:
        """Learn from the measurements of normal objects."""
        return self

    @abstractmethod
    def views(self, measured: Array) -> Views:
        """Return a row per object."""

    def signs(self, views: Views) -> dict[str, Array]:
        """Return, by view, a number per object that rises with how unusual it is and needs no detector."""
        return {}


COLOUR_NAMES = ["brightness", "contrast", "red", "blue"]


def light_of(pixels: Array) -> Array:
    """Return a frame's mean colour. An object's colours are taken relative to it, since both follow the daylight."""
    return np.array(cv2.mean(pixels)[:3], np.float32)


def colour_of(colours: Array) -> tuple[float, ...]:
    """Return the `COLOUR_NAMES` of N x 3 pixels. Rounding keeps a grey camera's noise from passing for colour."""
    red, green, blue = colours.mean(0)
    return green, colours[:, 1].std(), round((red - green) / 4) * 4, round((blue - green) / 4) * 4
