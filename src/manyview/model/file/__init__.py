"""The model file, and the files of results."""

from manyview.model.file.container import load, save

__all__ = ["load", "save"]
