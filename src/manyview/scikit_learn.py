"""What makes an estimator one of scikit-learn's.

That library takes a second to import, which is most of a short command. So the default detectors do their work in
classes that do without it, and the commands use those.
"""

from typing import Any

from sklearn.base import BaseEstimator

from manyview.estimator import MultiViewEstimator


class ScikitEstimator(MultiViewEstimator, BaseEstimator):
    """Adds `get_params`, `set_params` and all else that `clone`, `Pipeline` and the searches need."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags
