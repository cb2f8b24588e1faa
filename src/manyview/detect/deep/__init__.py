"""The eleven multi-view deep one-class methods of Wang et al. (2021)."""

from manyview.errors import needs_extra

with needs_extra("deep", "DeepDetector"):
    from manyview.detect.deep.alignment import Alignment, CorrelationAlignment, DistanceAlignment, SimilarityAlignment
    from manyview.detect.deep.detector import DeepDetector, fit_many
    from manyview.detect.deep.fusion import Fusion, MaxFusion, NetworkFusion, SumFusion, TensorFusion
    from manyview.detect.deep.method import Method
    from manyview.detect.deep.per_view import Autoencoders, DeepSVDD
    from manyview.detect.deep.prediction import PlainPrediction, SplitPrediction, ViewPrediction
    from manyview.detect.deep.registry import METHODS

__all__ = [
    "METHODS",
    "Alignment",
    "Autoencoders",
    "CorrelationAlignment",
    "DeepDetector",
    "DeepSVDD",
    "DistanceAlignment",
    "Fusion",
    "MaxFusion",
    "Method",
    "NetworkFusion",
    "PlainPrediction",
    "SimilarityAlignment",
    "SplitPrediction",
    "SumFusion",
    "TensorFusion",
    "ViewPrediction",
    "fit_many",
]
