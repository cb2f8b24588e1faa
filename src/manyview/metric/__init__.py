"""Metric learning and classification, for data with labels."""

from manyview.metric.base import MetricLearner
from manyview.metric.classifier import Classifier
from manyview.metric.dependence import hsic
from manyview.metric.fish import FishMML, KernelFishMML
from manyview.metric.geometric import EMGMML, GMML
from manyview.metric.margin import HMML, LMNN
from manyview.metric.pairwise import ITML, LDML
from manyview.metric.ridge import KernelRidgeMetric
from manyview.metric.search import FishMMLCV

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
