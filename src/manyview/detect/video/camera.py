"""Flag the frames of a camera that has failed."""

from collections.abc import Mapping

import numpy as np

from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.detect.check import Check, Evidence
from manyview.detect.explanation import Finding
from manyview.detect.video.footage import Footage
from manyview.extract.base import Memory
from manyview.extract.video.encoder import CAMERA

_WORDS = {
    "black": "the picture is black",
    "covered": "the camera is covered or out of focus",
    "moved": "the camera has moved, or its view is blocked",
    "frozen": "the picture is frozen",
}
# The limits of a working camera lie far beyond anything in training, so a fault outranks every object.
_STRENGTH = 1e4


@stored("video.camera-faults")
class CameraFaults(Check):
    """Judges the picture as a whole. Of a working camera it has no opinion."""

    @property
    def shares(self) -> Mapping[str, float]:
        return {CAMERA: 0.01}

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        faults = Footage.of(rows.views).faults()
        strengths = {CAMERA: np.where(faults != "", _STRENGTH, np.nan)}
        return Evidence(strengths, by_view=strengths, details={"fault": faults})

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        return [[fault_finding(fault)] if fault else [] for fault in evidence.details["fault"]]


def fault_finding(fault: str) -> Finding:
    return Finding(CAMERA, kind=fault, words=_WORDS[fault])
