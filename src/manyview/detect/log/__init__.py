"""The detector for sensor logs."""

from manyview.detect.log.detector import LogDetector

__all__ = ["LogDetector"]
