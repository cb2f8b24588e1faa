"""The range of each feature among normal samples, shown beside an anomaly's value."""

from manyview.core.columns import quantiles
from manyview.core.stored import stored
from manyview.core.types import Block


@stored("detect.normal-range", low="float[d]", high="float[d]")
class NormalRange:
    """The 1st and 99th percentiles of each column."""

    def __init__(self, block: Block):
        self.low, self.high = quantiles(block, [0.01, 0.99], most_rows=2000)
