"""What the image transformers share: their input, its cameras, and batches that skip what cannot be read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from manyview.core.calibration import evenly_spaced
from manyview.core.progress import log, track
from manyview.core.stored import drop_caches, shared_state
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.errors import InputError, listing
from manyview.io.image_pixels import Levels, Shape, UnreadableImageError, measure, squares
from manyview.io.images import ImageSet, object_array, read_images

MOST_SIDE = 1024
_MEASURED = 24
_DECODERS = 8


@dataclass
class Roll:
    """One camera's images, with None where it has none. The only camera's name is empty."""

    camera: str
    sources: Array
    levels: Levels = None

    def spread(self, most: int) -> Array:
        """Up to `most` rows that have an image, from all over the roll."""
        rows = np.flatnonzero([source is not None for source in self.sources])
        return rows[evenly_spaced(len(rows), most)]

    def batches(
        self, shapes: Sequence[Shape], size: int, rows: Array | None = None, *, quiet: bool = False
    ) -> Iterator[tuple[Array, list[Array]]]:
        """The rows that could be read, and their N x side x side x 3 bytes in each shape."""
        check_sides(shapes)
        for kept, loaded in self.loaded(lambda source: squares(source, shapes, self.levels), size, rows, quiet=quiet):
            yield kept, [np.stack(images) for images in zip(*loaded, strict=True)]

    def loaded(
        self, read: Callable[[Any], Any], size: int, rows: Array | None = None, *, quiet: bool = False
    ) -> Iterator[tuple[Array, list[Any]]]:
        """Yield, in batches, the rows that could be read and what `read` made of their sources."""

        def load(source: Any) -> Any:
            try:
                return None if source is None else read(source)
            except UnreadableImageError as error:
                if not quiet:
                    log.warning(str(error))
                return None

        rows = np.arange(len(self.sources)) if rows is None else rows
        starts = range(0, len(rows), size)
        with ThreadPoolExecutor(_DECODERS) as pool:
            for start in track(starts, f"Describing images {self.camera}", len(starts)):
                batch = rows[start : start + size]
                # Threads pay only where there are files to decode.
                each: Any = map if isinstance(self.sources[batch[0]], np.ndarray) else pool.map
                loaded = list(each(load, self.sources[batch]))
                if readable := [images for images in loaded if images is not None]:
                    yield batch[[images is not None for images in loaded]], readable

    def view_name(self, view: str) -> str:
        return f"{self.camera}.{view}" if self.camera else view


@shared_state(sizes_={str: [int]}, levels_={str: ([float], None)})
class ImageTransformer(TransformerMixin, BaseEstimator, ABC):
    """X is a folder, or a sequence of paths, arrays or Pillow images, or a dict of camera to such a sequence.

    Each camera is learned apart. An image that cannot be read is named in the log, and its views are NaN.
    """

    @abstractmethod
    def _fit(self, rolls: list[Roll]) -> None: ...

    @abstractmethod
    def _describe(self, roll: Roll) -> dict[str, Block]: ...

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from training images; `y` is ignored."""
        self._fit(self._training_rolls(X))
        return self

    def transform(self, X: Any) -> Views:
        """Return one view per descriptor or network, for each camera."""
        return self._joined((roll, self._describe(roll)) for roll in self.rolls(X))

    def rolls(self, X: Any) -> list[Roll]:
        """X by camera, to be read as the training images were."""
        check_is_fitted(self)
        given = by_camera(X)
        if given.keys() != self.levels_.keys():
            found, fitted = (listing(filter(None, cameras)) or "none" for cameras in (given, self.levels_))
            raise InputError(f"The images' cameras are {found}, but in the fit they were {fitted}.")
        return [Roll(camera, given[camera], levels) for camera, levels in self.levels_.items()]

    def _training_rolls(self, X: Any) -> list[Roll]:
        drop_caches(self)
        measures = measure_cameras(X)
        self.sizes_ = {camera: size for camera, (size, _) in measures.items()}
        self.levels_ = {camera: levels for camera, (_, levels) in measures.items()}
        return self.rolls(X)

    def _joined(self, parts: Iterable[tuple[Roll, dict[str, Block]]]) -> Views:
        return Views({roll.view_name(name): block for roll, blocks in parts for name, block in blocks.items()})


def check_sides(shapes: Sequence[Shape]) -> None:
    if not all(1 <= side <= MOST_SIDE for side, _ in shapes):
        raise InputError(f"Images can be resized to at most {MOST_SIDE} pixels.")


def by_camera(X: Any) -> dict[str, Array]:
    if isinstance(X, str | PathLike):
        X = read_images(X)
    if isinstance(X, ImageSet):
        X = X.images
    if not isinstance(X, Mapping):
        images = object_array(X)
        has_cameras = len(images) and isinstance(images[0], Mapping)
        X = {camera: [sample.get(camera) for sample in images] for camera in images[0]} if has_cameras else {"": images}
    cameras = {str(camera): object_array(images) for camera, images in X.items()}
    if not cameras or not all(map(len, cameras.values())):
        raise InputError("There are no images.")
    return cameras


def measure_cameras(X: Any) -> dict[str, tuple[tuple[int, int], Levels]]:
    """Each camera's usual size and its levels, from a few of its images."""
    rolls = (Roll(camera, sources) for camera, sources in by_camera(X).items())
    return {roll.camera: measure(roll.sources[roll.spread(_MEASURED)]) for roll in rolls}


def in_rows(parts: Sequence[Block], rows: Sequence[Array], shape: tuple[int, int]) -> Block:
    """Put each batch's features in its rows, and NaN in the others."""
    if not parts or not sparse.issparse(parts[0]):
        block = np.full(shape, np.nan, np.float32)
        for part, its_rows in zip(parts, rows, strict=True):
            block[its_rows] = part
        return block
    filled = np.concatenate(rows)
    if np.array_equal(filled, np.arange(shape[0])):
        return sparse.vstack(parts, "csr")
    places = np.full(shape[0], len(filled))
    places[filled] = np.arange(len(filled))
    return sparse.vstack([*parts, sparse.csr_array(np.full((1, shape[1]), np.nan, np.float32))], "csr")[places]
