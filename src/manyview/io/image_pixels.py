"""Decode an image of any common kind into squares of RGB bytes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError, needs_extra

with needs_extra("vision", "Reading images"):
    from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

    from manyview.io.image_depth import check_size, deep_values, tiff_values

# Pillow's other formats include some that it hands to outside programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")
_DEEP_MODES = ("I", "F")
_FULL_SCALES = (1, 255, 65535)

# The values that become black and white in an image of more than 8 bits.
Levels: TypeAlias = tuple[float, float] | None
# A square's side, and the name of Pillow's filter that resizes to it.
Shape: TypeAlias = tuple[int, str]


class UnreadableImageError(InputError):
    """One image cannot be decoded."""


def squares(source: Any, shapes: Sequence[Shape], levels: Levels = None) -> list[Array]:
    """Return the whole image, upright, stretched to each shape.

    `source` is a path, a file's bytes, an array or a Pillow image.
    """
    pixels = rgb(source, levels, max(side for side, _ in shapes))
    return [resized(pixels, (side, side), resampling) for side, resampling in shapes]


def rgb(source: Any, levels: Levels = None, side: int | None = None) -> Array:
    """H x W x 3 bytes, upright. If they are only wanted at `side` pixels, they may be smaller than the image."""
    # Without levels the training images had 8 bits, and deeper colour is cut to match them.
    pixels = decode(source, side, deep_colour=levels is not None)
    if pixels.dtype != np.uint8:
        colour, alpha = _without_opacity(pixels)
        pixels = np.dstack([_to_bytes(colour, levels), _to_bytes(alpha, None)])
    if pixels.shape[2] in (2, 4):
        opacity = pixels[..., -1:] / np.float32(255)
        pixels = (pixels[..., :-1] * opacity + 255 * (1 - opacity)).round().astype(np.uint8)
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels


def own_size(source: Any, decoded: Array) -> tuple[int, int]:
    """Return the upright height and width of an image. Only a JPEG may have been `decoded` at less than that."""
    if isinstance(source, str | PathLike | bytes):
        file = BytesIO(source) if isinstance(source, bytes) else source
        with suppress(OSError), Image.open(file, formats=["JPEG"]) as image:
            is_sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return image.size if is_sideways else (image.height, image.width)
    return decoded.shape[0], decoded.shape[1]


def resized(pixels: Array, size: tuple[int, int], resampling: str = "bicubic") -> Array:
    """`size` is the height and the width."""
    if pixels.shape[:2] == size:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling[resampling.upper()]))


def measure(sources: Iterable[Any]) -> tuple[tuple[int, int], Levels]:
    """Return the usual height and width, up to a scale beyond 1,536 pixels, and the levels for deep images."""
    sizes, extremes = [], []
    for source in sources:
        try:
            pixels = decode(source, 768)
        except UnreadableImageError:
            continue
        sizes.append(pixels.shape[:2])
        colour = _without_opacity(pixels)[0]
        if colour.dtype != np.uint8 and (finite := colour[np.isfinite(colour)]).size:
            extremes += [float(finite.min()), float(finite.max())]
    if not sizes:
        raise InputError("None of the images tried can be read: they are damaged, or in a format such as HEIC.")
    # Upright and sideways photographs together must not pass for squares.
    short, long = np.median(np.sort(sizes), axis=0).astype(int).tolist()
    height, width = (long, short) if np.median(np.diff(sizes)) < 0 else (short, long)
    return (height, width), _levels_for(min(extremes), max(extremes)) if extremes else None


def _levels_for(low: float, high: float) -> tuple[float, float]:
    """The full scale if the values use it; else, as for 12-bit and thermal cameras, their range with room to spare."""
    for white in _FULL_SCALES:
        if low >= 0 and high <= white and high - low >= white / 4:
            return 0, white
    margin = (high - low) / 4 or 1
    return low - margin, high + margin


def _without_opacity(pixels: Array) -> tuple[Array, Array]:
    """Return the channels of grey or colour, and that of opacity, which is empty if there is none."""
    count = 1 if pixels.shape[2] < 3 else 3
    return pixels[..., :count], pixels[..., count:]


def _to_bytes(pixels: Array, levels: Levels) -> Array:
    values = np.nan_to_num(pixels.astype(np.result_type(pixels.dtype, np.float32)))
    if levels is None:
        sixteen_bits = pixels.dtype.kind == "u" and pixels.itemsize == 2
        highest = values.max(initial=0)
        levels = 0, next((white for white in _FULL_SCALES if highest <= white and not sixteen_bits), 65535)
    black, white = levels
    return ((values.clip(black, white) - black) * (255 / (white - black))).round().astype(np.uint8)


def decode(source: Any, side: int | None = None, *, deep_colour: bool = True) -> Array:
    """Return H x W x channels, as deep as the source is. Without `deep_colour`, 16-bit colour files give 8 bits."""
    if not isinstance(source, np.ndarray) and isinstance(source, str | PathLike | bytes):
        source = _read_file(source, side, deep_colour)
    pixels = _values(source) if isinstance(source, Image.Image) else np.asarray(source)
    if pixels.ndim == 3 and pixels.shape[2] > 4 and pixels.shape[0] in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(f"An image is a path, or H x W or H x W x C numbers, not an array of shape {pixels.shape}.")
    return pixels


def _read_file(source: str | PathLike[str] | bytes, side: int | None, deep_colour: bool) -> Array:
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is stored on its side.
        with BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            return _read_open_file(file, side, deep_colour)
    except Exception as error:  # The decoders raise many kinds.
        name = f"an image of {len(source):,} bytes" if isinstance(source, bytes) else source
        raise UnreadableImageError(f"Cannot read {name}: {error}.") from error


def _read_open_file(file: BinaryIO, side: int | None, deep_colour: bool) -> Array:
    Image.init()
    try:
        image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except Image.UnidentifiedImageError as error:
        file.seek(0)
        if file.read(4) in TiffImagePlugin.PREFIXES:
            return tiff_values(file)
        raise ValueError("it is not an image in a known format") from error
    # A JPEG can be decoded at a half, a quarter or an eighth of its size, in a fraction of the time.
    image.draft(None, (2 * side, 2 * side) if side else None)
    check_size(*image.size)
    deep = deep_values(image, file) if deep_colour or image.mode not in ("RGB", "RGBA", "CMYK") else None
    return _values(image) if deep is None else deep


def _values(image: Image.Image) -> Array:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(_DEEP_MODES):
        return np.asarray(image)
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
