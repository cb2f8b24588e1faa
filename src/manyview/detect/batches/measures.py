"""Turn rows of any kind into one matrix of floats, which is all that the rest of this package looks at."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias
from zlib import crc32

import numpy as np

from manyview.core.fingerprints import mix, row_fingerprints
from manyview.core.records import Records
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.batches.directions import Directions

# A "key" should not repeat, and a "code" is any other column that is no feature. Of "other" columns, such as those of
# groups and of files, only the blanks are judged.
Kind: TypeAlias = Literal["number", "category", "date", "key", "code", "text", "other"]

# A cell is a number, a date's seconds or a text's hash; or else NaN if it is blank, or one of these.
UNREAD, ABSENT = np.inf, -np.inf
# The matrix ends with a hash of the whole row, the number of its file, and the view that a flagged row blames.
ROW_HASH, FILE, BLAMED = -3, -2, -1


@stored("batches.measures", kinds={str: str}, directions=[Directions], all_columns=[str])
@dataclass
class Measures:
    """The matrix has a column for each of `kinds`, and then some for each of the `directions`.

    `all_columns` names every column of the training table, judged or not.
    """

    kinds: dict[str, Kind]
    directions: list[Directions]
    all_columns: list[str]

    @cached_property
    def places(self) -> dict[str, int]:
        """Where each of the table's columns is in the matrix."""
        return {name: place for place, name in enumerate(self.kinds)}

    def of_kind(self, kind: Kind) -> list[str]:
        return [name for name, own in self.kinds.items() if own == kind]

    def view_places(self) -> dict[str, range]:
        """Return the columns of the matrix that describe each wide view, text, picture or sound."""
        ends = len(self.kinds) + np.cumsum([own.count for own in self.directions], dtype=int)
        return {own.name: range(end - own.count, end) for own, end in zip(self.directions, ends.tolist(), strict=True)}

    def matrix(self, records: Records, views: Views | None, blamed: Array | None, texts: dict[int, str]) -> Array:
        """Return the rows' matrix. `texts` gains each category and each of the `blamed` views, under its hash."""
        width = len(self.kinds)
        matrix = np.full((len(records), width + sum(own.count for own in self.directions) + 3), np.nan, order="F")
        for place, (name, kind) in enumerate(self.kinds.items()):
            matrix[:, place] = _cells(records, name, kind, texts)
        bits = (matrix[:, self._content] + 0.0).view(np.uint64)  # Adding zero turns -0.0 into 0.0.
        bits[np.isnan(matrix[:, self._content])] = 0x7FF8 << 48
        hashes = mix(bits + self._salts).sum(axis=1)
        for own in self.directions:
            assert views is not None
            features = own.features(views)
            matrix[:, width : width + own.count], width = own.project(features), width + own.count
            if own.kind != "text":  # A text has other features in training than later, and is hashed as a cell.
                hashes += row_fingerprints(Views.trusted({"": features}, {}))
        matrix[:, ROW_HASH] = as_float(hashes)
        matrix[:, FILE] = 0 if records.files is None else records.files
        if blamed is not None:
            matrix[:, BLAMED] = _hashes(blamed, texts)
        return matrix

    @cached_property
    def _content(self) -> Array:
        """Two rows that differ only in their keys are the same row."""
        return np.flatnonzero([kind != "key" for kind in self.kinds.values()])

    @cached_property
    def _salts(self) -> Array:
        return mix(np.arange(1, len(self._content) + 1, dtype=np.uint64))


def as_float(hashes: Array) -> Array:
    """Return 64-bit numbers as hashes that are spread evenly from 0 to 1."""
    return np.asarray((mix(hashes) >> np.uint64(11)) / 2.0**53)


def _cells(records: Records, name: str, kind: Kind, texts: dict[int, str]) -> Array | float:
    if kind == "category":
        return _hashes(records.columns[name], texts)
    if kind == "number":
        cells = records.columns[name]
    elif name not in (records.dates if records.written is None else records.written.schema.names):
        return ABSENT
    elif kind == "date":
        cells = records.dates[name][:, 0] if name in records.dates else np.full(len(records), ABSENT)
    else:
        return _hashes(records.texts(name), {})
    return np.where(records.unread[name], UNREAD, cells) if name in records.unread else cells


def _hashes(cells: Array, texts: dict[int, str]) -> Array:
    listed = cells.tolist()
    known = {text: crc32(text.encode(errors="replace")) for text in set(listed) if text}
    texts.update(zip(known.values(), known, strict=True))
    lookup: Mapping[str, float] = known | {"": np.nan}
    return np.fromiter(map(lookup.__getitem__, listed), float, len(listed))
