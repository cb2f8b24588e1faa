"""Pretrained networks as views."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from manyview.core.fields import Field
from manyview.core.heat import HeatMap
from manyview.core.splitter import stretches
from manyview.core.stored import Added, stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.errors import InputError, needs_extra, unknown
from manyview.extract.images.base import ImageTransformer, Roll, check_sides
from manyview.extract.images.local import unit_length
from manyview.extract.images.tiling import MOST_TILES, Tiles, layout, tiles_across, wants_finer_tiles
from manyview.io.image_pixels import own_size, resized, rgb

if TYPE_CHECKING:
    from manyview.extract.images.patches import PatchLibrary

BACKBONE_PRESETS = {
    "default": ["vit_small_patch14_dinov2.lvd142m@224"],
    "paper": ["resnet34.tv_in1k", "densenet121.tv_in1k", "inception_v3.tv_in1k", "vgg16.tv_in1k"],
}
PATCH_VIEW = "patches"
# The usual cosine to the nearest other image is about 0.9 or more for parts and surfaces, and 0.4 to 0.7 for pets.
_ALIKE = 0.75
_FINE_MARK_LENGTH = 4
_PRECISIONS = ("auto", "float32", "bfloat16")


@dataclass
class _Scale:
    """How images are cut into tiles, and at which depths their patches are described. A library has the same fields."""

    across: int = 0
    most_per_image: int = 1
    depths: Sequence[float] | None = None


@dataclass
class _Described:
    """One image: its size, each network's features, its tiles' places and pixels, and per depth their patches."""

    row: int
    size: tuple[int, int]
    features: list[Array]
    tiles: Tiles
    pixels: Array
    patches: list[Any]


@stored(
    "images.backbones",
    networks_=[object],
    view_names_=[str],
    banks_={str: object},
    finer_banks_=Added({str: object}, {}),
)
class Backbones(ImageTransformer):
    """Pretrained networks as views: the penultimate layer of each, for the whole image.

    Args:
        names: A preset's name or timm's, with `@PIXELS` for another input size and `=FILE` for local weights; a
            folder that timm saved; or a list of these.
        patches: For detection, add a view that says how far an image's strangest patches are from those of training
            images. `heat_maps` then says where they are. Large and long photographs are cut into tiles for it.
            `fit_transform` compares each training image with the others only, as a new image would be.
        precision: "float32", "bfloat16", or "auto" for bfloat16 where the processor has it.
        device: "cpu", "cuda", or "auto" for a GPU if there is one.
        bundle: Keep the weights of timm's catalogue in a saved model too, so that it needs no download.

    Attributes:
        view_names_: The name of each network's view.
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

    def transform(self, X: Any) -> Views:
        """Return one view per network, for each camera. With `patches`, `details` has each camera's `HeatMap`s."""
        rolls = self.rolls(X)
        if not self.banks_:
            return super().transform(X)
        blocks, heat = zip(*map(self._judge, rolls), strict=True)
        return self._joined(zip(rolls, blocks, strict=True)).with_details(dict(zip(self.levels_, heat, strict=True)))

    def heat_maps(self, X: Any, size: tuple[int, int] | None = None) -> dict[str, Array]:
        """By camera, or under "" without cameras: images x height x width, high where no normal patch is alike.

        The maps cover the whole image, at `size` or else at the network's input size. On a normal image,
        the hottest place is usually about 1.
        """
        check_is_fitted(self)
        if not self.banks_:
            raise InputError("Heat maps need Backbones(patches=True).")
        size = size or (self.networks_[0].size,) * 2
        unreadable = np.full(size, np.nan, np.float32)
        return {
            camera: np.stack([unreadable if heat is None else heat.at(size) for heat in maps])
            for camera, maps in self.transform(X).details.items()
        }

    def accepting(self, X: Any, digests: Array) -> Self:
        """Return a copy whose patch view forgives what is odd about these images. A digest per image names it."""
        rolls = {roll.camera: roll for roll in self.rolls(X)}

        def taught(camera: str, bank: "PatchLibrary") -> "PatchLibrary":
            images = self._run(rolls[camera], bank, whole=False)
            return bank.accepting((digests[image.row], image.patches) for image in images)

        return self._with_banks(taught)

    def forgetting(self, digests: Array) -> Self:
        """Return a copy that has not accepted the images of these digests; or itself, if it had accepted none."""
        return self._with_banks(lambda _, bank: bank.forgetting(digests))

    def _with_banks(self, change: Callable[[str, "PatchLibrary"], "PatchLibrary"]) -> Self:
        changed, old = copy(self), [self.banks_, self.finer_banks_]
        new = [{camera: change(camera, bank) for camera, bank in banks.items()} for banks in old]
        changed.banks_, changed.finer_banks_ = new
        return self if new == old else changed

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
        self.finer_banks_: dict[str, Any] = {}

    def _learn_patches(self, roll: Roll) -> dict[str, Block]:
        side, size = self.networks_[0].size, self.sizes_[roll.camera]
        bank, blocks, scores = self._learn_scale(roll, tiles_across(size, side))
        self.banks_[roll.camera] = bank
        if wants_finer_tiles(size, side) and not bank.varied:
            self.finer_banks_[roll.camera], _, finer = self._learn_scale(roll, 2, is_finer=True)
            scores = _of_both_scales(scores, finer)
        return blocks | {PATCH_VIEW: scores.astype(np.float32)}

    def _learn_scale(
        self, roll: Roll, across: int, is_finer: bool = False
    ) -> tuple["PatchLibrary", dict[str, Block], Array]:
        """Return a library, the networks' views unless it `is_finer` than another, and the held-out patch scores."""
        from manyview.extract.images.patches import PatchLibrary, most_tiles

        whole, most = not is_finer, 2 * MOST_TILES if is_finer else MOST_TILES
        network, scale = self.networks_[0], _Scale(across, most, PatchLibrary.depths)
        tile_count = len(layout(self.sizes_[roll.camera], network.size, across, most)[0])
        lenders = roll.spread(most_tiles(network.patch_count) // tile_count)
        run = partial(self._run, roll, scale, whole=whole)
        # Half precision, since these wait in memory for the library.
        first = [replace(image, patches=[own.half().cpu() for own in image.patches]) for image in run(lenders)]
        if not first:
            raise InputError("None of the images tried can be read.")
        # Images that were taken one after another may be near copies, so they are left out together.
        stretch = stretches(len(roll.sources))
        own, patches = stretch[[image.row for image in first]], [image.patches for image in first]
        bank = PatchLibrary(patches, own, across, most)
        bank.mark_length = _FINE_MARK_LENGTH if is_finer else 0
        bank.varied = whole and _are_varied(np.array([image.features[0] for image in first]), own)
        if not bank.varied:
            tiles = [image.pixels for image in first]
            bank.learn_marks(tiles, patches, own, lambda pixels: network.run(pixels, bank.depths, whole=False)[1])
        others = run(np.setdiff1d(np.arange(len(roll.sources)), lenders))
        blocks, peaks, _ = self._collect(roll, chain(first, others), bank, stretch)
        bank.learn_scale(peaks)
        return bank, blocks, bank.strangeness(peaks)

    def _judge(self, roll: Roll) -> tuple[dict[str, Block], Array]:
        """Return one camera's views with that of the patches, and its heat maps."""
        bank = self.banks_[roll.camera]
        blocks, peaks, heat = self._collect(roll, self._run(roll, bank), bank)
        scores = bank.strangeness(peaks)
        if finer := self.finer_banks_.get(roll.camera):
            _, peaks, fine_heat = self._collect(roll, self._run(roll, finer, whole=False), finer)
            scores = _of_both_scales(scores, finer.strangeness(peaks))
            for row, (coarse, fine) in enumerate(zip(heat, fine_heat, strict=True)):
                if coarse and fine:
                    heat[row] = HeatMap((fine.values + coarse.at(fine.values.shape)) / 2, fine.size)
        return blocks | {PATCH_VIEW: scores.astype(np.float32)}, heat

    def _describe(self, roll: Roll) -> dict[str, Block]:
        return self._collect(roll, self._run(roll, _Scale()))[0]

    def _joined(self, parts: Iterable[tuple[Roll, dict[str, Block]]]) -> Views:
        views = super()._joined(parts)
        for name, width in zip(views.names, views.widths, strict=True):
            camera, _, view = name.rpartition(".")
            is_score = view == PATCH_VIEW
            varied = is_score and self.banks_[camera].varied
            views.fields[name] = [Field(name, "score" if is_score else "image", 0, width, open_ended=varied)]
        return views

    def _run(
        self, roll: Roll, scale: "_Scale | PatchLibrary", rows: Array | None = None, whole: bool = True
    ) -> Iterator[_Described]:
        """Pass the readable images through the networks. The first describes patches too, at this `scale`.

        Images that are cut into tiles get no features of their own unless the `whole` is wanted.
        """
        across, most, depths = scale.across, scale.most_per_image, scale.depths
        first, shapes = self.networks_[0], [(network.size, network.interpolation) for network in self.networks_]
        check_sides(shapes)
        if across not in (0, 1, 2) or not 0 < most <= 2 * MOST_TILES:
            raise InputError("The model's tiles are damaged: fit it again.")

        def read(source: Any) -> tuple[list[Array], Array, Tiles, tuple[int, int]]:
            image = rgb(source, roll.levels, max(side for side, _ in shapes) * (2 if across else 1))
            squares = [resized(image, (side, side), resampling) for side, resampling in shapes]
            pieces, tiles = Tiles.cut(image if across else squares[0], first.size, across, most, first.interpolation)
            return squares, pieces, tiles, own_size(source, image)

        for batch, loaded in roll.loaded(read, min(network.batch_size for network in self.networks_), rows):
            pixels = [np.stack(own) for own in zip(*(squares for squares, *_ in loaded), strict=True)]
            features, patches = list[Array](), list[Any]()
            if whole or not across:
                of_first, patches = first.run(pixels[0], None if across else depths)
                others = zip(self.networks_[1:], pixels[1:], strict=True)
                features = [of_first, *(network.run(own)[0] for network, own in others)]
            for i, (row, (_, pieces, tiles, size)) in enumerate(zip(batch, loaded, strict=True)):
                own = first.run(pieces, depths, whole=False)[1] if across else [each[i : i + 1] for each in patches]
                yield _Described(row, size, [each[i] for each in features], tiles, pieces, own)

    def _collect(
        self, roll: Roll, images: Iterable[_Described], bank: "PatchLibrary | None" = None, stretch: Array | None = None
    ) -> tuple[dict[str, Block], Array, Array]:
        """Return each network's view, and each image's patch peaks and heat map. Unreadable images get NaN and None.

        Training images come with the `stretch` that each is held out with, and get no heat map.
        """
        count = len(roll.sources)
        blocks = [np.full((count, network.width), np.nan, np.float32) for network in self.networks_]
        peaks = np.full((count, bank.peak_count if bank else 0), np.nan, np.float32)
        heat = np.full(count, None)
        for image in images:
            for block, features in zip(blocks, image.features, strict=False):
                block[image.row] = features
            if bank:
                sizes = bank.sizes(image.patches, None if stretch is None else stretch[image.row])
                if bank.accepted and bank.forgive(image.patches, sizes):
                    # A mark cannot be taken out of the whole image's features, so the patches alone judge this one.
                    for block in blocks:
                        block[image.row] = np.nan
                peaks[image.row] = bank.peaks(sizes)
                if stretch is None:
                    heat[image.row] = HeatMap(image.tiles.joined(bank.heat(sizes)), image.size)
        return dict(zip(self.view_names_, blocks, strict=True)), peaks, heat


def _of_both_scales(coarse: Array, fine: Array) -> Array:
    """A crack shows at both scales, where a speck or the grain shows at one. The unit stays about one deviation."""
    return (coarse + fine) / np.sqrt(2)


def _are_varied(features: Array, stretch: Array) -> bool:
    """Return whether most images are unlike all those of other stretches."""
    unit = unit_length(features)
    cosines = np.where(stretch[:, None] == stretch, -1, unit @ unit.T)
    return bool(np.median(cosines.max(1)) < _ALIKE)
