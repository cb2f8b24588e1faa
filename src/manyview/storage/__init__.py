"""The model file, and the files of results."""

from manyview.storage.model_file import load, save

__all__ = ["load", "save"]
