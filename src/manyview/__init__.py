"""Anomaly detection and metric learning for samples that are described by several views."""

from manyview.lazy import lazy_names

__version__ = "0.1.0"

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "errors": ["InputError"],
    "core.views": ["Views"],
    "detect": ["Detector", "Explanation", "Finding", "Check", "Evidence"],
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
    "extract.tables": ["read"],
    "io.arrays.native": ["write"],
    "io.dataset": ["Dataset"],
    "model.model": ["Model"],
    "model.fitting": ["fit"],
    "model.scanning": ["scan"],
    "model.updating": ["update"],
    "model.file": ["load", "save"],
}
__all__, __getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
