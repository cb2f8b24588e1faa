"""The papers' experiments, for any data set and any estimator, on one machine or a Dask cluster."""

from manyview.benchmark.foreign import Concatenated
from manyview.benchmark.protocols import Classification, GivenSplit, Mismatch, OneVsRest, Protocol
from manyview.benchmark.published import catalogue
from manyview.benchmark.results import Results
from manyview.benchmark.runner import run
from manyview.benchmark.tabulation import tables

__all__ = [
    "Classification",
    "Concatenated",
    "GivenSplit",
    "Mismatch",
    "OneVsRest",
    "Protocol",
    "Results",
    "catalogue",
    "run",
    "tables",
]
