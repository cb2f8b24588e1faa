"""Metric learning and classification, for data with labels."""

from manyview.metric.base import MetricLearner
from manyview.metric.classifier import Classifier
from manyview.metric.fish import FishMML, KernelFishMML
from manyview.metric.search import FishMMLCV

# The learners by their names on the command line.
METRICS: dict[str, type[MetricLearner]] = {"fish": FishMML, "fish-cv": FishMMLCV, "kernel-fish": KernelFishMML}

__all__ = ["METRICS", "Classifier", "FishMML", "FishMMLCV", "KernelFishMML", "MetricLearner"]
