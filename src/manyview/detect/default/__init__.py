"""The default detector."""

from manyview.detect.default.detector import Detector

__all__ = ["Detector"]
