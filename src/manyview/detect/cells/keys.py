"""Keys: columns in which no value should come twice."""

from hashlib import blake2b
from itertools import zip_longest

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.types import Array
from manyview.detect.cells.column import Column, Faults
from manyview.detect.cells.rarity import chance_wrong, share_of

# About this share of a key's cells may repeat by error.
_REPEATS = 0.03
_FEWEST_CELLS = 20
_SAMPLE_VALUES = 500
# How many rows back a repeat is noticed when scoring, so that memory stays bounded.
REMEMBERED = 2**16


def is_key(column: Column) -> bool:
    """Return whether a column's values hardly ever repeat, and would not by chance either, as names and phones do."""
    if column.kind not in ("id", "code", "moving"):
        return False
    cells, distinct = int(column.counts.sum()), len(column.values) - 1
    if cells < _FEWEST_CELLS or chance_wrong(1 - distinct / cells, _REPEATS) <= 0.5:
        return False
    sample = column.values[1:][evenly_spaced(distinct, _SAMPLE_VALUES)].tolist()
    if column.kind != "code":
        return column.kind == "id" or not any("." in text for text in sample)  # A clock may have ties.
    lengths = np.array([len(text) for text in sample])
    sample = [text for text, length in zip(sample, lengths, strict=True) if length == np.median(lengths)]
    possible = np.sum([np.log(len(set(place))) for place in zip_longest(*sample)])
    return len(sample) > 0.9 * len(lengths) and bool(possible > np.log(5.0 * cells**2))


def repeated(column: Column) -> Array:
    """Return a mask of the cells whose value an earlier row has."""
    first = np.zeros(len(column), bool)
    first[np.unique(column.codes, return_index=True)[1]] = True
    return np.asarray(~first & (column.codes > 0))


def repeated_lately(column: Column, earlier: Array) -> tuple[Array, Array]:
    """As `repeated`, within `REMEMBERED` rows. It takes the hashes of earlier rows' keys, and returns the latest too."""
    digests = b"".join(blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in column.values)
    hashes = np.frombuffer(digests, "<i8")[column.codes]
    both = np.r_[earlier, hashes]
    places = np.r_[np.flatnonzero(np.isin(earlier, hashes)), np.arange(len(earlier), len(both))]
    places = places[np.argsort(both[places], kind="stable")]
    again = np.zeros(len(both), bool)
    again[places[1:]] = (np.diff(both[places]) == 0) & (np.diff(places) <= REMEMBERED)
    return again[len(earlier) :] & (column.codes > 0), both[-REMEMBERED:]


def repeats(column: Column, again: Array, p_value: float = float("nan")) -> Faults:
    """Return the faults of the cells that come `again`."""
    why = ", which an earlier row has too"
    return {
        row: column.finding("key", column.values[column.codes[row]], why, p_value)
        for row in np.flatnonzero(again).tolist()
    }


def repeats_within(column: Column) -> Faults:
    """Return the repeats of a whole column, if it is a key."""
    if not is_key(column):
        return {}
    again = repeated(column)
    return repeats(column, again, share_of(again.sum(), len(column)))
