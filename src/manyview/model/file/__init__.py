"""The model file, and files of a stream's state in the same container."""

from manyview.model.file.container import load, load_state, save, save_state

__all__ = ["load", "load_state", "save", "save_state"]
