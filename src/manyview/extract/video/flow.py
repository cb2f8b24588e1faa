"""Optical flow: H x W x 2 shifts, in pixels, from one RGB frame to another."""

from collections.abc import Callable

import cv2

from manyview.core.types import Array
from manyview.errors import unknown

FLOWS = ("dis", "raft")


def flow_method(name: str) -> Callable[[Array, Array], Array]:
    if name not in FLOWS:
        raise unknown("flow", name, FLOWS)
    if name == "dis":
        return DenseInverseSearch()
    from manyview.extract.video.pretrained import Raft

    return Raft()


class DenseInverseSearch:
    """OpenCV's DIS at full resolution and unsmoothed, so that a distant figure keeps a speed of its own."""

    def __init__(self) -> None:
        self.search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self.search.setFinestScale(0)
        self.search.setVariationalRefinementIterations(0)

    def __call__(self, first: Array, second: Array) -> Array:
        before, after = (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (first, second))
        return self.search.calc(before, after, None)  # type: ignore[call-overload]
