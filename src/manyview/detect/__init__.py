"""Detectors: learn what is normal, then score new samples."""

from manyview.lazy import lazy_names

# Raised whenever the default detector would score the same fit differently. Older files are then fitted again.
METHOD_VERSION = 1

__all__, __getattr__ = lazy_names(
    __name__,
    {
        "base": ["BaseDetector"],
        "public": ["Detector"],
        "explanation": ["Explanation", "Finding"],
        "check": ["Check", "Evidence"],
    },
)
