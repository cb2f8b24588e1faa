"""A reviewer's marks, as a report saves them: which rows and events are harmless, and which are real faults.

The file holds none of the data. It names the scored input, and each row by a key that its id and its cells give.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self
from zlib import crc32

import numpy as np

from manyview.core import blocks as ops
from manyview.core.database_paths import DatabasePath
from manyview.core.files import PathLike
from manyview.core.progress import quietly
from manyview.core.records import Records, concatenate
from manyview.core.text import counted
from manyview.core.types import Array
from manyview.detect.faults.known import UNNAMED_FAULT
from manyview.errors import InputError, listing
from manyview.io.digests import digest
from manyview.io.sound import Segment
from manyview.model.model import Model

FORMAT_KEY, FORMAT = "manyview_marks", 1
HARMLESS, FAULT = "harmless", "fault"
# A log's fault is judged by the rows before it.
_CONTEXT_ROWS = 200


def row_keys(records: Records) -> list[str]:
    """Return 16 hex digits a row: half from its id, and half from its cells, whatever the model has learnt."""
    if records.written is not None:
        columns = [list(map(_bytes, records.texts(name))) for name in sorted(records.written.column_names)]
    else:
        columns = [_contents(records.columns[name]) for name in sorted(records.columns)]
    cells = (crc32(b"\0".join(row)) for row in zip(*columns, strict=True))
    return [f"{start}{end:08x}" for start, end in zip(_id_keys(records), cells, strict=True)]


def paths_from(model_path: Path, paths: Sequence[Path]) -> list[str]:
    """Return the inputs as a file of marks names them: from the model's folder, so that both may move together.

    A database's URL is not passed on.
    """
    if any(isinstance(path, DatabasePath) for path in paths):
        return []
    return [Path(os.path.relpath(path.absolute(), model_path.resolve().parent)).as_posix() for path in paths]


@dataclass
class Marks:
    """`data` is the scored input. `rows` maps a row's key to its mark.

    `runs` has the key of each marked event's last row, the event's length in rows, and its mark.
    `changes` has the columns and the mark of each of a batch's events. The whole batch is the column "".
    """

    data: Any
    rows: dict[str, str]
    runs: list[tuple[str, int, str]]
    changes: list[tuple[list[str], str]]

    @classmethod
    def read(cls, path: PathLike, model_folder: PathLike = ".", data: Any = None) -> Self:
        """Open a file that a report saved. `data` is the scored input, if it is not where it was."""
        if not Path(path).is_file():
            raise InputError(f"There is no file {path}.")
        try:
            saved = json.loads(Path(path).read_bytes())
            if saved[FORMAT_KEY] != FORMAT:
                raise InputError(f"{path} holds marks of a later release of manyview.")
            paths = [Path(model_folder, name) for name in saved["data"]]
            rows = {str(row["key"]): _mark(row) for row in saved["rows"]}
            runs = [(str(one["key"]), _length(one), _mark(one)) for one in saved["events"] if "key" in one]
            changes = [(list(map(str, one["columns"])), _mark(one)) for one in saved["events"] if "key" not in one]
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, RecursionError):
            raise InputError(f"{path} is not a file of marks, as a report's “Save marks” writes it.") from None
        if not (rows or runs or changes):
            raise InputError(f"Nothing is marked in {path}.")
        if data is None and not (paths and all(map(Path.exists, paths))):
            where = f" is not at {listing(map(str, paths), 3)}" if paths else " was in a database"
            raise InputError(f"The data that {path} is about{where}: name it with `data`.")
        return cls(paths if data is None else data, rows, runs, changes)

    @property
    def harmless_columns(self) -> set[str]:
        """The columns of a batch's harmless events, unless another of their events is a real fault."""
        of = {
            mark: {name for names, own in self.changes if own == mark for name in names} for mark in (HARMLESS, FAULT)
        }
        return of[HARMLESS] - of[FAULT]

    def found_in(self, model: Model) -> "Marked":
        """Read the data, and find the marked rows in it. A row's own mark comes before its event's."""
        with quietly():
            records = concatenate(list(model.read(self.data)))
        places = _places(records, {*self.rows, *(key for key, _, _ in self.runs)})
        marks, sequences = np.full(len(records), "", object), list(records.sequences().values())
        for key, length, mark in self.runs:
            own = next(rows for rows in sequences if places[key][0] in rows)
            marks[own[own <= places[key][0]][-length:]] = mark
        for key, mark in self.rows.items():
            marks[places[key]] = mark
        return Marked(replace(records, labels=None, split=None), marks, sequences if model.encoding.remembers else [])


@dataclass
class Marked:
    """All the `records` of the data, with each one's mark or "". Only a log has `sequences`."""

    records: Records
    marks: Array
    sequences: list[Array]

    def harmless(self) -> Records | None:
        """Return the rows to accept."""
        return self._taken(self.marks == HARMLESS, self.records)

    def faults(self) -> Records | None:
        """Return the faulty rows with a label, and in a log the rows before them without one."""
        is_fault = self.marks == FAULT
        wanted = is_fault.copy()
        for rows in self.sequences:
            ahead = np.cumsum(np.r_[0, is_fault[rows]])
            wanted[rows] = ahead[np.minimum(np.arange(len(rows)) + _CONTEXT_ROWS + 1, len(rows))] > ahead[:-1]
        labels = np.where(is_fault, UNNAMED_FAULT, "").astype(object)
        return self._taken(wanted, replace(self.records, labels=labels))

    def _taken(self, wanted: Array, records: Records) -> Records | None:
        """Each unbroken stretch of a log becomes a file of its own, so that no leap is seen between two."""
        files, count = np.zeros(len(records), int), 0
        for rows in self.sequences:
            starts = np.cumsum(np.diff(wanted[rows].astype(int), prepend=0) == 1)
            files[rows], count = count + starts - 1, count + int(starts[-1])
        wanted = wanted if records.active is None else wanted & records.active
        order = np.flatnonzero(wanted)[np.argsort(files[wanted], kind="stable")]
        return replace(records, files=files, active=None)[order] if len(order) else None


def _mark(entry: dict[str, Any]) -> str:
    if entry["mark"] not in (HARMLESS, FAULT):
        raise ValueError
    return str(entry["mark"])


def _length(event: dict[str, Any]) -> int:
    if not isinstance(event["rows"], int) or event["rows"] < 1:
        raise ValueError
    return event["rows"]


def _places(records: Records, keys: set[str]) -> dict[str, list[int]]:
    """Only rows with one of the right ids have their cells hashed."""
    starts = {key[:8] for key in keys}
    rows = [row for row, start in enumerate(_id_keys(records)) if start in starts]
    places: dict[str, list[int]] = {}
    for row, key in zip(rows, row_keys(records[np.array(rows)]) if rows else [], strict=True):
        places.setdefault(key, []).append(row)
    if lost := keys - places.keys():
        raise InputError(
            f"The data lacks {counted(len(lost), 'marked row')}, so it has changed since the report was made: "
            "name the data as it was then with `data`."
        )
    return places


def _id_keys(records: Records) -> list[str]:
    return [f"{crc32(_bytes(own)):08x}" for own in records.ids.tolist()]


def _bytes(cell: object) -> bytes:
    return str(cell).encode(errors="surrogatepass")


def _contents(column: Any) -> list[bytes]:
    """Pictures count by the column of their digests, and a sound by its file's."""
    if column.dtype != object:
        return [ops.dense(column[row : row + 1]).tobytes() for row in range(column.shape[0])]
    of_file = cache(digest)
    files = (cell.source if isinstance(cell, Segment) else None for cell in column)
    return [_bytes(of_file(file)) if isinstance(file, Path) else b"" for file in files]
