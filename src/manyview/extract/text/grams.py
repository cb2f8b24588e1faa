"""Count the words and character n-grams of many texts at once, in any script.

A text's terms are its words and the 4-grams within them, with the space on either side. Where one character says as
much as a syllable or a word does (Chinese, Japanese, Korean, emoji), they are single characters and pairs.
Saved models depend on every constant here.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from scipy import sparse

from manyview.core.types import Array, Block

_GAP, _LETTER, _DENSE = 0, 1, 2
_MULTIPLIER, _SCRAMBLER = np.uint32(0x01000193), np.uint32(0x9E3779B1)
# Few enough characters to stay in the processor's cache, and few enough rows to share 32 bits with a term's column.
_CHUNK_CHARACTERS, _CHUNK_ROWS = 2**16, 2**12


def term_counts(texts: Sequence[str] | Array, bits: int) -> Block:
    """Return how often each text has each term: a sparse matrix of texts x 2**bits, by hash. `bits` is 20 at most."""
    counts, columns, sizes = [np.empty(0, np.float32)], [np.empty(0, np.int32)], [np.zeros(1, np.int64)]
    for chunk in _chunks(texts):
        rows, hashes = _terms(chunk)
        cells, times = np.unique(rows << bits | hashes >> (32 - bits), return_counts=True)
        counts.append(times.astype(np.float32))
        columns.append((cells & (2**bits - 1)).astype(np.int32))
        sizes.append(np.bincount(cells >> bits, minlength=len(chunk)))
    starts = np.concatenate(sizes).cumsum()
    starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
    return sparse.csr_array((np.concatenate(counts), np.concatenate(columns), starts), shape=(len(texts), 2**bits))


def _chunks(texts: Sequence[str] | Array) -> Iterator[list[str]]:
    """Yield a few texts at a time, without differences of case or of Unicode form."""
    chunk, size = list[str](), 0
    for text in texts:
        chunk.append(unicodedata.normalize("NFKC", text).casefold())
        size += len(text)
        if size >= _CHUNK_CHARACTERS or len(chunk) == _CHUNK_ROWS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _terms(texts: list[str]) -> tuple[Array, Array]:
    """Return the row and the 32-bit hash of every occurrence of a term."""
    codes = np.frombuffer(f" {' '.join(texts)}   ".encode("utf-32-le", "surrogatepass"), "<u4")
    rows = np.repeat(np.arange(len(texts), dtype=np.uint32), [len(text) + 1 for text in texts])
    classes = _classes(codes)
    # Index i is the i-th character after the first space, and each n-gram starts one character before it.
    letter, dense = classes[1:] == _LETTER, classes[1:] == _DENSE
    letters = codes * (classes == _LETTER)
    triples = (letters[:-3] * _MULTIPLIER + letters[1:-2]) * _MULTIPLIER + letters[2:-1]

    inside = np.flatnonzero(letter[:-2] & letter[1:-1])
    grams = _scrambled(triples[inside]) + letters[inside + 3]

    starts = np.flatnonzero(letter & (classes[:-1] != _LETTER))
    words = np.add.reduceat(_scrambled(triples) * letter[:-2], starts, dtype=np.uint32)

    singles = np.flatnonzero(dense)
    doubles = singles[dense[singles + 1]]
    pairs = _scrambled(codes[doubles + 1]) + codes[doubles + 2]

    places = np.concatenate([inside, starts, singles, doubles])
    return rows[places], _scrambled(np.concatenate([grams, words, codes[singles + 1], pairs]))


def _scrambled(values: Array) -> Array:
    mixed = values * _SCRAMBLER
    return (mixed ^ mixed >> 15) * _SCRAMBLER


def _classes(codes: Array) -> Array:
    table = np.zeros(int(codes.max()) + 1, np.uint8)
    table[codes] = 1
    occurring = np.flatnonzero(table)
    table[occurring] = [_class_of(chr(code)) for code in occurring.tolist()]
    return table[codes]


@cache
def _class_of(character: str) -> int:
    category = unicodedata.category(character)
    if category == "So" or (category[0] == "L" and unicodedata.east_asian_width(character) == "W"):
        return _DENSE
    # Marks are the vowels of Indian scripts and of Thai.
    return _LETTER if category[0] in "LMN" else _GAP
