"""Free text to views: hashed n-grams, or a pretrained sentence encoder."""

from manyview.extract.text.encoder import Text

__all__ = ["Text"]
