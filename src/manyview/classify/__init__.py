"""Metric learning and classification, for data with labels."""

from manyview.classify.base import MetricLearner
from manyview.classify.classifier import Classifier
from manyview.classify.dependence import hsic
from manyview.classify.fish import FishMML, KernelFishMML
from manyview.classify.geometric import EMGMML, GMML
from manyview.classify.margin import HMML, LMNN
from manyview.classify.pairwise import ITML, LDML
from manyview.classify.ridge import KernelRidgeMetric
from manyview.classify.search import FishMMLCV

# The learners by their names on the command line.
METRICS: dict[str, type[MetricLearner]] = {
    "kernel-ridge": KernelRidgeMetric,
    "fish": FishMML,
    "fish-cv": FishMMLCV,
    "kernel-fish": KernelFishMML,
    "itml": ITML,
    "lmnn": LMNN,
    "ldml": LDML,
    "gmml": GMML,
    "hmml": HMML,
    "emgmml": EMGMML,
}

__all__ = [
    "EMGMML",
    "GMML",
    "HMML",
    "ITML",
    "LDML",
    "LMNN",
    "METRICS",
    "Classifier",
    "FishMML",
    "FishMMLCV",
    "KernelFishMML",
    "KernelRidgeMetric",
    "MetricLearner",
    "hsic",
]
