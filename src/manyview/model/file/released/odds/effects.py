"""What categories say about numbers, as a few more numbers."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array


@stored("detect.category-effects", categories="int[e]", means=["float[_]"], shares="float[e]")
class Effects:
    """Each effect is a number's mean, or that of its error given the other numbers, for each value of one category.

    Only pairs in which the category explains a clear share of the variance are kept. A value without rows gives NaN.
    """

    categories: Array
    means: list[Array]
    shares: Array

    def __call__(self, codes: Array) -> Array:
        found = [means[codes[:, category]] for category, means in zip(self.categories, self.means, strict=True)]
        return np.reshape(found, (len(found), len(codes))).T
