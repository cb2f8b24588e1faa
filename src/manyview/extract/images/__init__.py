"""Images to views, by descriptors or by pretrained networks."""

from manyview.extract.images.backbones import BACKBONE_PRESETS, Backbones
from manyview.extract.images.descriptors import DESCRIPTORS, Descriptors
from manyview.io.images import ImageSet, read_images

__all__ = ["BACKBONE_PRESETS", "DESCRIPTORS", "Backbones", "Descriptors", "ImageSet", "read_images"]
