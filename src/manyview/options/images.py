"""How images are read and turned into views."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(kw_only=True)
class NetworkOptions:
    """What describes images, be they in folders or named in a table."""

    backbone: list[str] = field(default_factory=list)
    """A pretrained network, a view each: a timm name, NAME@PIXELS, NAME=WEIGHTS_FILE, 'default' or 'paper'."""
    descriptors: bool = False
    """Use the six descriptors (colour, GIST, HOG2x2, HOG3x3, LBP, SIFT), which need no download."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The backbones' arithmetic; auto is bfloat16 where the processor has it."""
    bundle: bool = False
    """Keep the pretrained networks' weights in the model, so that scoring needs no download."""


@dataclass(kw_only=True)
class ImageOptions(NetworkOptions):
    """With neither `backbone` nor `descriptors`, images of up to 64 pixels get descriptors and others backbones."""

    cameras: bool = False
    """There is a folder per camera, and files of one name show one object."""
    keep_images: bool = False
    """Keep small copies of training images and their names in the model, for the report's nearest normal image."""
