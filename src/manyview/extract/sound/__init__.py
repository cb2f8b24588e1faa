"""Sound and vibration to views: a spectrum, an envelope spectrum and level statistics."""

from manyview.extract.sound.encoder import Sound

__all__ = ["Sound"]
