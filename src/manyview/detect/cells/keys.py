"""Keys: columns in which no value should come twice."""

from hashlib import blake2b
from itertools import zip_longest

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.types import Array
from manyview.detect.cells.column import Column, Faults
from manyview.detect.cells.rarity import chance_wrong, share_of
from manyview.detect.check import NEW_SCHEME
from manyview.extract.base import Memory

# About this share of a key's cells may repeat by error.
_REPEATS = 0.03
_FEWEST_CELLS = 20
_SAMPLE_VALUES = 500
# How many rows back a repeat is noticed when scoring, so that memory stays bounded.
REMEMBERED = 2**15
# So many ids in a row that are all out of form are no slips.
_IDS_OF_A_SCHEME = 30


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


def repeated_lately(column: Column, memory: Memory) -> Array:
    """As `repeated`, within a sequence's last `REMEMBERED` rows. `memory` keeps hashes of their keys."""
    digests = b"".join(blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in column.values)
    hashes, again = np.frombuffer(digests, "<i8")[column.codes], np.zeros(len(column), bool)
    for sequence, rows in column.records.sequences().items():
        kept = memory.setdefault(sequence, {})
        earlier = kept.get(column.name, hashes[:0])
        both = np.concatenate([earlier, hashes[rows]])
        places = np.flatnonzero(np.isin(both, hashes[rows]))
        places = places[np.argsort(both[places], kind="stable")]
        repeats = places[1:][(np.diff(both[places]) == 0) & (np.diff(places) <= REMEMBERED)] - len(earlier)
        again[rows[repeats[repeats >= 0]]], kept[column.name] = True, both[-REMEMBERED:]
    return np.asarray(again & (column.codes > 0))


def outside_new_scheme(column: Column, faults: Faults, before: int, begins: Array, memory: Memory) -> Faults:
    """Return a column's faults less those in long runs of ids of another form, but for each run's first.

    That row is marked in `begins`. `before` is the length of the run that ended the earlier rows, and `memory`
    gets that of the run that ends these.
    """
    rows = np.array(sorted(row for row, one in faults.items() if one.kind in ("shape", "length", "pace")), int)
    excused: set[int] = set()
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else ():
        earlier = 0 if run[0] else before
        if (count := earlier + len(set(column.codes[run].tolist()))) >= _IDS_OF_A_SCHEME:
            is_new = earlier < _IDS_OF_A_SCHEME
            excused.update(run[int(is_new) :].tolist())
            if is_new:
                begins[run[0]] = column.name
        if run[-1] == len(column) - 1:
            kept = memory.setdefault(next(iter(column.records[-1:].sequences())), {})
            kept.setdefault(NEW_SCHEME, {})[column.name] = min(count, _IDS_OF_A_SCHEME)
    return {row: one for row, one in faults.items() if row not in excused}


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
