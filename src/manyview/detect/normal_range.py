"""The range of each feature among normal samples, shown beside an anomaly's value."""

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.stored import stored
from manyview.core.types import Block

_SAMPLE_ROWS = 2000


@stored("detect")
class NormalRange:
    """The 1st and 99th percentiles of each column, from a sample of the rows."""

    def __init__(self, block: Block):
        sample = ops.flat(block[evenly_spaced(block.shape[0], _SAMPLE_ROWS)])
        sample = sample.tocsc() if sparse.issparse(sample) else sample
        self.low, self.high = np.empty((2, sample.shape[1]))
        for columns in ops.row_chunks(sample.shape[1], sample.shape[0]):
            values = np.sort(np.ascontiguousarray(ops.dense(sample[:, columns]).T), axis=1)  # NaN sorts last
            last = np.maximum(np.count_nonzero(values == values, axis=1) - 1, 0)
            each = np.arange(len(values))
            self.low[columns], self.high[columns] = values[each, last // 100], values[each, last - last // 100]
