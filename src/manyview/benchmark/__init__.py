"""The papers' experiments, for any data set and any estimator, on one machine or a Dask cluster."""

from manyview.benchmark.baselines import CrossViewNeighbours
from manyview.benchmark.foreign import Concatenated
from manyview.benchmark.outliers import Outliers
from manyview.benchmark.protocols import Classification, GivenSplit, Mismatch, OneVsRest, Protocol
from manyview.benchmark.published import catalogue
from manyview.benchmark.results import Results
from manyview.benchmark.runner import run
from manyview.benchmark.tabulation import tables

__all__ = [
    "Classification",
    "Concatenated",
    "CrossViewNeighbours",
    "GivenSplit",
    "Mismatch",
    "OneVsRest",
    "Outliers",
    "Protocol",
    "Results",
    "catalogue",
    "run",
    "tables",
]
