"""Detectors: learn what is normal, then score new samples."""

from manyview.lazy import lazy_names

__all__, __getattr__ = lazy_names(
    __name__, {"base": ["BaseDetector"], "public": ["Detector"], "explanation": ["Explanation"]}
)
