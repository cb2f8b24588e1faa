"""Anomaly detection and metric learning for samples that are described by several views."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "errors": ["InputError"],
    "core.views": ["Views"],
    "detect": ["Detector", "Explanation"],
    "detect.deep": ["DeepDetector"],
    "classify": [
        "Classifier",
        "FishMML",
        "FishMMLCV",
        "KernelFishMML",
        "KernelRidgeMetric",
        "hsic",
        "ITML",
        "LMNN",
        "LDML",
        "GMML",
        "HMML",
        "EMGMML",
    ],
    "io": ["read", "write"],
    "io.dataset": ["Dataset"],
    "model.base": ["Model"],
    "model.file": ["load", "save"],
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'manyview' has no attribute {name!r}")
    return getattr(import_module(f"manyview.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
