"""Optical flow: H x W x 2 shifts, in pixels, from one RGB frame to another."""

from collections.abc import Callable

import cv2
import numpy as np

from manyview.core.types import Array
from manyview.errors import unknown

FLOWS = ("dis", "dis-smooth", "raft")


def flow_method(name: str) -> Callable[[Array, Array], Array]:
    if name not in FLOWS:
        raise unknown("flow", name, FLOWS)
    if name == "dis":
        return DenseInverseSearch()
    if name == "dis-smooth":
        return SmoothSearch()
    from manyview.extract.video.pretrained import Raft

    return Raft()


class DenseInverseSearch:
    """OpenCV's DIS, unsmoothed, so that a distant figure keeps a speed of its own.

    Args:
        halvings: How many times the frames' sides are halved, for a rough flow at a fraction of the cost.
    """

    def __init__(self, halvings: int = 0) -> None:
        self.search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self.search.setFinestScale(halvings)
        self.search.setVariationalRefinementIterations(0)

    def __call__(self, first: Array, second: Array, guess: Array | None = None) -> Array:
        """Return the flow. OpenCV keeps a `guess` for later calls, so give one in every call or in none."""
        before, after = (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (first, second))
        return self.search.calc(before, after, guess)  # type: ignore[arg-type]


class SmoothSearch(DenseInverseSearch):
    """DIS with its variational refinement, which is nearer to a network's smooth fields."""

    def __init__(self) -> None:
        self.search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self.search.setFinestScale(0)


class GuidedSearch:
    """DIS over a long step. It would lose a small, fast object, so it starts from the rough flow over a short step."""

    def __init__(self) -> None:
        self.rough, self.fine = DenseInverseSearch(halvings=1), DenseInverseSearch()

    def __call__(self, pixels: Array, close: tuple[Array, float], others: list[tuple[Array, float]]) -> list[Array]:
        """Return the flow to each of the `others`. They and the `close` frame come with their seconds from this one."""
        velocity = self.rough(pixels, close[0]) / np.float32(close[1])
        return [self.fine(pixels, other, velocity * np.float32(seconds)) for other, seconds in others]
