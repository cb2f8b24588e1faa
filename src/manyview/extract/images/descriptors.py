"""The six descriptors for small images."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from manyview.core.blocks import as_sparse
from manyview.core.seeds import generator
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.errors import InputError, unknown
from manyview.extract.images import local, texture
from manyview.extract.images.base import ImageTransformer, Roll, in_rows
from manyview.extract.images.coding import PYRAMID_CELLS, WORDS, Dictionary, learn_words

DESCRIPTORS = ("colour", "gist", "hog2x2", "hog3x3", "lbp", "sift")
SMALL_SIDE = 64
DICTIONARY_IMAGES = 400
_LEAST_SIDE, _MOST_SIDE = 24, 256
_UNCODED = {"gist": texture.gist, "lbp": texture.lbp}
_WIDTHS = {"gist": texture.GIST_WIDTH, "lbp": PYRAMID_CELLS * texture.LBP_BINS}
# Enough images to spread the cost of a NumPy call, and few enough to stay in the processor's cache.
_BATCH_PIXELS = 2**15
# Beyond this, threads mostly wait for the interpreter.
_MOST_THREADS = 4


@stored("images.descriptors", names_=[str], size_=int, dictionaries_={str: {str: (Dictionary, "float[_, 3]")}})
class Descriptors(ImageTransformer):
    """Colour, GIST, HOG2x2, HOG3x3, LBP and SIFT, a view each. The four that are coded on dictionaries are sparse.

    Images are stretched to squares of `size` pixels; by default their own size, kept between 24 and 64.
    """

    def __init__(self, names: Sequence[str] = DESCRIPTORS, *, size: int | None = None, random_state: Any = 0):
        self.names = names
        self.size = size
        self.random_state = random_state

    def _fit(self, rolls: list[Roll]) -> None:
        self.names_ = [self.names] if isinstance(self.names, str) else list(dict.fromkeys(self.names))
        for name in self.names_:
            if name not in DESCRIPTORS:
                raise unknown("descriptor", name, DESCRIPTORS)
        own_side = max(max(size) for size in self.sizes_.values())
        self.size_ = self.size or min(max(own_side, _LEAST_SIDE), SMALL_SIDE)
        rng = generator(self.random_state)
        self.dictionaries_ = {roll.camera: self._learn(roll, rng) for roll in rolls}

    def _learn(self, roll: Roll, rng: np.random.Generator) -> dict[str, Any]:
        rows = roll.spread(min(DICTIONARY_IMAGES, max(40, DICTIONARY_IMAGES * 32**2 // self.size_**2)))
        batches = [pixels for _, pixels in self._batches(roll, rows, quiet=True)]
        learned: dict[str, Any] = {}
        if "colour" in self.names_:
            learned["palette"] = learn_words(np.concatenate(batches).reshape(-1, 3), local.PALETTE_SIZE, rng)
        for name in self.names_:
            if name not in _UNCODED:
                values = np.concatenate([_patches(name, pixels, learned).values for pixels in batches])
                learned[name] = Dictionary(values, rng)
        return learned

    def _describe(self, roll: Roll) -> dict[str, Block]:
        def describe(rows: Array, pixels: Array) -> tuple[Array, dict[str, Block]]:
            return rows, {name: _view(name, pixels, self.dictionaries_[roll.camera]) for name in self.names_}

        # The products are too small for BLAS to share out, so its threads each take a batch.
        blas = _blas()
        threads = min([_MOST_THREADS, *(library["num_threads"] for library in blas.info())])
        with blas.limit(limits=1):
            done = Parallel(threads, backend="threading")(delayed(describe)(*batch) for batch in self._batches(roll))
        rows, blocks = [rows for rows, _ in done], {}
        for name in self.names_:
            shape = len(roll.sources), _WIDTHS.get(name, PYRAMID_CELLS * WORDS)
            blocks[name] = in_rows([views.pop(name) for _, views in done], rows, shape)
        return blocks

    def _batches(self, roll: Roll, rows: Array | None = None, *, quiet: bool = False) -> Iterator[tuple[Array, Array]]:
        if not _LEAST_SIDE <= self.size_ <= _MOST_SIDE:
            raise InputError(f"The descriptors take a size of {_LEAST_SIDE} to {_MOST_SIDE} pixels, not {self.size_}.")
        batches = roll.batches([(self.size_, "bicubic")], max(1, _BATCH_PIXELS // self.size_**2), rows, quiet=quiet)
        return ((batch, pixels) for batch, (pixels,) in batches)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _view(name: str, pixels: Array, learned: dict[str, Any]) -> Block:
    if name in _UNCODED:
        return _UNCODED[name](pixels)
    return as_sparse(learned[name].pooled(_patches(name, pixels, learned)))


def _patches(name: str, pixels: Array, learned: dict[str, Any]) -> local.Local:
    if name == "colour":
        return local.colour(pixels, learned["palette"])
    return local.sift(pixels) if name == "sift" else local.hog(pixels, {"hog2x2": 2, "hog3x3": 3}[name])
