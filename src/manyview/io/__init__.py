"""Readers and writers of files."""

from manyview.io.arrays.native import write
from manyview.io.reading import read

__all__ = ["read", "write"]
