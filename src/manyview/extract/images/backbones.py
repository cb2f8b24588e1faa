"""Pretrained networks as views."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from manyview.core.splitter import stretches
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.errors import InputError, needs_extra, unknown
from manyview.extract.images.base import ImageTransformer, Roll, in_rows

BACKBONE_PRESETS = {
    "default": ["vit_small_patch14_dinov2.lvd142m@224"],
    "paper": ["resnet34.tv_in1k", "densenet121.tv_in1k", "inception_v3.tv_in1k", "vgg16.tv_in1k"],
}
PATCH_VIEW = "patches"
_PRECISIONS = ("auto", "float32", "bfloat16")

# Rows, each network's features for them, and the first network's patch features.
_Batch = tuple[Array, list[Array], Any]


@stored("images.backbones", networks_=[object], view_names_=[str], banks_={str: object})
class Backbones(ImageTransformer):
    """The penultimate layer of each network, a view each.

    A name is a preset's or timm's, with `@PIXELS` for another input size and `=FILE` for local weights; or it is
    a folder that timm saved. With `patches`, for detection, one more view says how far an image's strangest patches
    are from those of training images, and `heat_maps` says where they are. `fit_transform` then compares each
    training image with the others only, so that it is described as a new image would be.
    """

    def __init__(
        self,
        names: str | Sequence[str] = "default",
        *,
        patches: bool = False,
        precision: str = "auto",
        device: str = "auto",
        bundle: bool = False,
    ):
        self.names = names
        self.patches = patches
        self.precision = precision
        self.device = device
        self.bundle = bundle

    def fit_transform(self, X: Any, y: Any = None) -> Views:
        """Fit, and describe the training images, with one pass of each through the networks."""
        rolls = self._training_rolls(X)
        self._load_networks()
        return self._joined((roll, (self._learn_patches if self.patches else self._describe)(roll)) for roll in rolls)

    def heat_maps(self, X: Any, size: tuple[int, int] | None = None) -> dict[str, Array]:
        """By camera, or under "" without cameras: images x height x width, high where no normal patch is alike.

        The maps cover the whole image, at `size` or else at the network's input size. On a normal image,
        the hottest place is usually about 1.
        """
        rolls = self.rolls(X)
        if not self.banks_:
            raise InputError("Heat maps need Backbones(patches=True).")
        size = size or (self.networks_[0].size,) * 2
        maps = {roll.camera: np.full((len(roll.sources), *size), np.nan, np.float32) for roll in rolls}
        for roll in rolls:
            for rows, _, patches in self._run(roll):
                maps[roll.camera][rows] = self.banks_[roll.camera].heat_maps(patches, size)
        return maps

    def _fit(self, rolls: list[Roll]) -> None:
        self._load_networks()
        for roll in rolls if self.patches else []:
            self._learn_patches(roll)

    def _load_networks(self) -> None:
        if self.precision not in _PRECISIONS:
            raise unknown("precision", self.precision, _PRECISIONS)
        with needs_extra("vision", "A backbone"):
            from manyview.extract.images.network import Network

        given = [self.names] if isinstance(self.names, str) else self.names
        names = dict.fromkeys(chain.from_iterable(BACKBONE_PRESETS.get(name, [str(name)]) for name in given))
        if not names:
            raise InputError("Name at least one backbone.")
        self.networks_ = [Network(name, self.precision, self.device, self.bundle) for name in names]
        short = [network.architecture.partition(".")[0] for network in self.networks_]
        self.view_names_ = [name if short.count(name) == 1 else f"{name}_{i}" for i, name in enumerate(short, 1)]
        self.banks_: dict[str, Any] = {}

    def _learn_patches(self, roll: Roll) -> dict[str, Block]:
        from manyview.extract.images.patches import PatchBank, reference_count

        # Images that were taken one after another may be near copies, so they are left out together.
        stretch = stretches(len(roll.sources))
        references = roll.spread(reference_count(self.networks_[0].patch_count))
        first = list(self._run(roll, references))
        bank = self.banks_[roll.camera] = PatchBank([(stretch[rows], patches) for rows, _, patches in first])
        others = self._run(roll, np.setdiff1d(np.arange(len(roll.sources)), references))
        blocks = self._collect(roll, chain(first, others), stretch)
        bank.learn_scale(blocks[PATCH_VIEW])
        return blocks | {PATCH_VIEW: bank.floored(blocks[PATCH_VIEW])}

    def _describe(self, roll: Roll) -> dict[str, Block]:
        blocks = self._collect(roll, self._run(roll))
        if bank := self.banks_.get(roll.camera):
            blocks[PATCH_VIEW] = bank.floored(blocks[PATCH_VIEW])
        return blocks

    def _run(self, roll: Roll, rows: Array | None = None) -> Iterator[_Batch]:
        shapes = [(network.size, network.interpolation) for network in self.networks_]
        for batch, pixels in roll.batches(shapes, min(network.batch_size for network in self.networks_), rows):
            features, patches = self.networks_[0].run(pixels[0], patches=self.patches)
            others = [network.run(own)[0] for network, own in zip(self.networks_[1:], pixels[1:], strict=True)]
            yield batch, [features, *others], patches

    def _collect(self, roll: Roll, batches: Iterable[_Batch], stretch: Array | None = None) -> dict[str, Block]:
        widths = {name: network.width for name, network in zip(self.view_names_, self.networks_, strict=True)}
        if bank := self.banks_.get(roll.camera):
            widths[PATCH_VIEW] = 1
        rows, parts = [], []
        for batch, features, patches in batches:
            rows.append(batch)
            left_out = None if stretch is None else stretch[batch]
            parts.append([*features, bank.strangeness(patches, left_out)] if bank else features)
        return {
            name: in_rows([part[v] for part in parts], rows, (len(roll.sources), width))
            for v, (name, width) in enumerate(widths.items())
        }
