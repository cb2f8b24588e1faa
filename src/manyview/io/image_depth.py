"""Decode images of more than 8 bits per channel, which Pillow would cut to 8 bits, misread or refuse."""

from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags

from manyview.core.types import Array

MOST_PIXELS = 80_000_000
# By EXIF orientation: whether to mirror, and then how many quarter turns anticlockwise set the image upright.
_TURNS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise ValueError(f"it has over {MOST_PIXELS:,} pixels")


def deep_values(image: Any, file: BinaryIO) -> Array | None:
    """Return the upright pixels of an image that Pillow opened from `file`, or None where Pillow loses nothing."""
    if image.format == "TIFF":
        bits, kinds = (image.tag_v2.get(tag, [1]) for tag in (ExifTags.Base.BitsPerSample, ExifTags.Base.SampleFormat))
        return tiff_values(file) if max(bits) > 8 or max(kinds) > 1 else None
    if not _may_be_deep_colour(image):
        return None
    import cv2

    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype == np.uint8:
        return None
    if pixels.ndim == 3:
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    return _upright(pixels, image.getexif().get(ExifTags.Base.Orientation))


def tiff_values(file: BinaryIO) -> Array:
    """Return the first page of a TIFF file, upright, as H x W x channels: grey or RGB, and then any opacity."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        page = tiff.pages.first
        check_size(page.imagewidth, page.imagelength * page.imagedepth)
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        if kind not in ("MINISBLACK", "MINISWHITE", "RGB", "SEPARATED") or page.samplesperpixel > 4:
            raise ValueError(f"its {page.samplesperpixel} channels ({kind}) are not grey, RGB or CMYK")
        if page.dtype is None or page.dtype.kind not in "uif":
            raise ValueError("its pixels are not real numbers")
        # The axes are planes, depth, height, width and interleaved channels.
        pixels = np.concatenate(page.asarray(squeeze=False)[:, 0], axis=2)
        white = 2**page.bitspersample - 1 if pixels.dtype.kind == "u" else 1
        if kind == "MINISWHITE" and pixels.dtype.kind == "u":
            pixels = white - pixels
        elif kind == "SEPARATED":
            pixels = ((white - pixels[..., :3]) * (1 - pixels[..., 3:] / white)).astype(pixels.dtype)
        if pixels.shape[2] in (2, 4) and not any(page.extrasamples):
            pixels = pixels[..., :-1]  # A last channel that is not declared as opacity is some other measurement.
        return _upright(pixels, page.tags.valueof("Orientation"))


def _may_be_deep_colour(image: Any) -> bool:
    if image.mode not in ("RGB", "RGBA", "LA"):
        return False
    if image.format == "PNG":
        return ";16" in image.tile[0].args
    if image.format == "PPM":
        return image.tile[0].codec_name != "raw" and image.tile[0].args[-1] > 255
    return bool(image.format == "JPEG2000")  # Pillow does not tell its depth.


def _upright(pixels: Array, orientation: Any) -> Array:
    mirrored, turns = _TURNS.get(orientation, (False, 0))
    return np.ascontiguousarray(np.rot90(pixels[:, ::-1] if mirrored else pixels, turns))
