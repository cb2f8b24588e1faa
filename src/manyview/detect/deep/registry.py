"""The methods by their names in the paper."""

from typing import Any

from sklearn.base import clone

from manyview.detect.deep import alignment, fusion, per_view, prediction
from manyview.detect.deep.method import Method
from manyview.errors import unknown

METHODS: dict[str, type[Method]] = {
    **fusion.FUSIONS,
    "dis": alignment.DistanceAlignment,
    "sim": alignment.SimilarityAlignment,
    "dcca": alignment.CorrelationAlignment,
    "dae": per_view.Autoencoders,
    "dsv": per_view.DeepSVDD,
    "pprd": prediction.PlainPrediction,
    "sprd": prediction.SplitPrediction,
}


def new_method(method: Any) -> Method:
    """A method of one's own, from a name or a method object."""
    if isinstance(method, Method):
        return clone(method)
    if not isinstance(method, str) or method not in METHODS:
        raise unknown("method", method, METHODS)
    return METHODS[method]()
