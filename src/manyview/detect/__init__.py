"""Detectors: learn what is normal, then score new samples."""

from manyview.detect.base import BaseDetector
from manyview.detect.default import Detector
from manyview.detect.explanation import Explanation

__all__ = ["BaseDetector", "Detector", "Explanation"]
