"""The encoder for a column of photographs."""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.fields import Field
from manyview.core.progress import track
from manyview.core.records import Records
from manyview.core.stored import drop_caches, stored
from manyview.core.text import counted
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.extract.base import Encoder, Memory
from manyview.extract.files import Description, FileEncoder, attempt, folders_of, identity
from manyview.io.image_folders import IMAGE_SUFFIXES
from manyview.options.tables import TableOptions

_THUMBNAIL = "thumbnail"
_THUMBNAIL_SIDE = 240
_BATCH = 64
_DECODERS = 4
# How many photographs show their size and depth, and how many teach the descriptors' dictionaries.
_MEASURED, _FOR_DICTIONARIES = 24, 200


@stored(
    "photographs.encoder",
    backbone=[str],
    descriptors=bool,
    precision=str,
    bundle=bool,
    side=int,
    extractor_=object,
    widths_={str: int},
    folders_=[str],
)
class Photographs(FileEncoder):
    """Photographs, as a view per pretrained network or descriptor. A lone one is `VIEW`, and others `VIEW.NAME`.

    Args:
        columns: The name of the one column. A cell is a `Path`, a file's bytes, an array or a Pillow image.
        view: The name of the view, or the start of the views' names.
        backbone: The networks, named as for `Backbones`. The default is its own, if the `vision` extra is installed.
        descriptors: Use `Descriptors`, which need no network, in place of a backbone.
        precision: The networks' arithmetic, as for `Backbones`.
        bundle: Keep the networks' weights in the model, so that scoring needs no download.

    Attributes:
        extractor_: The fitted `Backbones` or `Descriptors`.
        widths_: The number of features in each of its views.
        folders_: The `folder_digest` of each folder that a training photograph lay in.
    """

    suffixes = tuple(IMAGE_SUFFIXES)
    signature = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|BM|II\*\0|MM\0\*|RIFF....WEBP|....ftypavi", re.S)
    noun = "photograph"
    # A photograph is shrunk to about this many pixels across as soon as it is decoded.
    side = 512

    def __init__(
        self,
        columns: Sequence[str],
        view: str,
        backbone: Sequence[str] = (),
        descriptors: bool = False,
        precision: str = "auto",
        bundle: bool = False,
    ):
        super().__init__(columns, view)
        self.backbone, self.descriptors, self.precision, self.bundle = list(backbone), descriptors, precision, bundle

    @classmethod
    def _holds(cls, cell: Any) -> bool:
        if isinstance(cell, np.ndarray):
            return cell.ndim == 3 or (cell.ndim == 2 and cell.dtype == np.uint8)
        return hasattr(cell, "getbands")

    @classmethod
    def for_columns(cls, columns: Sequence[str], view: str, options: TableOptions) -> list[Encoder]:
        chosen = options.backbone, options.descriptors, options.precision, options.bundle
        return [cls([column], column, *chosen) for column in columns]

    def fit(self, records: Records) -> Self:
        drop_caches(self)
        extractor, cells = self._new_extractor(), self.filled(records)
        learns = not hasattr(extractor, "precision")
        chosen = {identity(cell): cell for cell in cells[evenly_spaced(len(cells), _FOR_DICTIONARIES)]}
        images, faults = list[Array](), list[InputError]()
        for key, cell in chosen.items():
            result = self._decoded[key] = attempt(self._decode, cell)
            (faults if isinstance(result, InputError) else images).append(result)
            if len(images) == _MEASURED and not learns:
                break
        if not images:
            raise self._none_readable(faults)
        # A dictionary fits its own images too well, and the threshold would be too low. Mirror images are new to it.
        self.extractor_ = extractor.fit([image[:, ::-1] for image in images])
        self.folders_ = folders_of(cells)
        views = self.extractor_.transform(images[:1])
        self.widths_ = dict(zip(views.names, views.widths, strict=True))
        return self

    def encode(self, records: Records, memory: Memory) -> Views:
        described = self.described(records.columns[self.columns[0]])
        self._decoded.clear()
        blocks, fields = {}, {}
        for name, width in self.widths_.items():
            view = self.view if len(self.widths_) == 1 else f"{self.view}.{name}"
            missing = np.full((1, width), np.nan, np.float32)
            blocks[view] = ops.stack_rows([missing[:0], *(own[name] if own else missing for own in described)])
            fields[view] = [Field(self.columns[0], "image", 0, width)]
        return Views.trusted(blocks, {}, fields=fields)

    def thumbnail(self, cell: Any) -> Array | None:
        """Return a small copy of a photograph, as height x width x 3 bytes, or None if it cannot be read."""
        from manyview.io.image_pixels import rgb

        (description,) = self.described([cell])
        return rgb(description[_THUMBNAIL].tobytes()) if description else None

    def glance(self, records: Records) -> str:
        cells = self.filled(records)
        absent = sum(isinstance(cell, Path) and not os.path.isfile(cell) for cell in cells)  # noqa: PTH113
        missing = len(records) - len(cells) + absent
        return counted(len(cells) - absent, self.noun) + (f", and {missing:,} missing" if missing else "")

    def notes(self) -> list[str]:
        unchosen = not (self.descriptors or hasattr(self.extractor_, "precision"))
        advice = " A pretrained network does far better: install the `vision` extra." if unchosen else ""
        return [f"{self.columns[0]!r} is photographs, described by {', '.join(self.widths_)}.{advice}"]

    def _new_extractor(self) -> Any:
        from manyview.extract.images import Backbones, Descriptors

        if self.descriptors and self.backbone:
            raise InputError("Choose `descriptors` or `backbone`, not both.")
        if self.descriptors or not (self.backbone or find_spec("timm")):
            return Descriptors()
        return Backbones(self.backbone or "default", precision=self.precision, bundle=self.bundle)

    @cached_property
    def _decoded(self) -> dict[Hashable, Any]:
        """The photographs that the fit decoded, until they are described."""
        return {}

    def _describe(self, cells: Sequence[Any]) -> Iterator[Description | InputError]:
        def pixels_of(cell: Any) -> Any:
            known = self._decoded.pop(identity(cell), None) if self._decoded else None
            return attempt(self._decode, cell) if known is None else known

        starts = range(0, len(cells), _BATCH)
        with ThreadPoolExecutor(_DECODERS) as pool:
            for start in track(starts, "Describing photographs", len(starts)):
                results = list(pool.map(pixels_of, cells[start : start + _BATCH]))
                images = [result for result in results if not isinstance(result, InputError)]
                descriptions = self._descriptions(images)
                yield from (result if isinstance(result, InputError) else next(descriptions) for result in results)

    def _descriptions(self, images: list[Array]) -> Iterator[Description]:
        views = self.extractor_.transform(images)
        small = partial(_jpeg, levels=self.extractor_.levels_[""])
        for row, image in enumerate(images):
            yield {name: block[[row]] for name, block in views.blocks.items()} | {_THUMBNAIL: small(image)}

    def _decode(self, cell: Any) -> Array:
        from manyview.io.image_pixels import UnreadableImageError, decode, resized, rgb

        if isinstance(cell, Path) and not os.path.isfile(cell):  # noqa: PTH113 (never raises)
            raise UnreadableImageError(f"There is no file {cell}.")
        pixels = decode(cell, self.side // 2)
        shrink = np.sqrt(pixels.shape[0] * pixels.shape[1]) / self.side
        if shrink < 1.5:
            return pixels
        if pixels.dtype != np.uint8:
            return pixels[:: round(shrink), :: round(shrink)].copy()
        return resized(rgb(pixels), (max(1, round(pixels.shape[0] / shrink)), max(1, round(pixels.shape[1] / shrink))))


def _jpeg(pixels: Array, levels: Any) -> Array:
    """Return the bytes of a thumbnail's file, which take a twentieth of the memory that its pixels would."""
    from PIL import Image

    from manyview.io.image_pixels import rgb

    image = Image.fromarray(rgb(pixels, levels))
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    image.save(buffer := BytesIO(), "JPEG", quality=80)
    return np.frombuffer(buffer.getvalue(), np.uint8)
