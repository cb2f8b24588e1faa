"""The model file."""

from manyview.storage.model_file import load, save

__all__ = ["load", "save"]
