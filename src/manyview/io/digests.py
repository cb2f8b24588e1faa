"""Know an image or a video again by its bytes."""

from collections.abc import Hashable, Sequence
from hashlib import file_digest, sha256
from typing import Any

import numpy as np

from manyview.core.progress import log
from manyview.core.types import Array
from manyview.errors import listing
from manyview.io.image_folders import walk


def digest(source: Any) -> bytes:
    """Of an array, a file, a folder of frames, or a dict of camera to photograph or None."""
    if isinstance(source, dict):
        return sha256(b"".join(map(digest, source.values()))).digest()
    if source is None or isinstance(source, np.ndarray):
        return sha256(b"" if source is None else source.tobytes()).digest()
    if source.is_dir():
        return digest(dict(enumerate(walk(source))))
    try:
        with source.open("rb") as file:
            return file_digest(file, sha256).digest()
    except OSError:
        return bytes(8)


def later_copies(keys: Sequence[Hashable], names: Array) -> Array:
    """A mask of the keys that came before, which are to be left out of a fit.

    A held-out sample whose copy was trained on scores far too low, and so would the threshold be.
    """
    first: dict[Hashable, int] = {}
    copies = np.array([first.setdefault(key, i) != i for i, key in enumerate(keys)], bool)
    if copies.any():
        log.warning(f"Copies of other training files are left out: {listing(names[copies], 5)}.")
    return copies
