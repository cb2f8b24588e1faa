"""Recognise training rows by their hashes, without keeping them."""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array

MOST_KEPT = 8192


@stored("model.training-rows", count=int, kept="int[_]", share_kept=float)
class TrainingRows:
    """The smallest fingerprints of the training rows: all of them for small data, and a fair sample for large."""

    def __init__(self, fingerprints: Array):
        distinct = np.unique(fingerprints)
        self.count = len(fingerprints)
        self.kept = distinct[:MOST_KEPT].copy()
        self.share_kept = len(self.kept) / len(distinct)

    def count_among(self, fingerprints: Array) -> float:
        """How many of these rows were trained on: exact if `share_kept` is 1, else an unbiased estimate."""
        return float(np.isin(fingerprints, self.kept).sum() / self.share_kept)
