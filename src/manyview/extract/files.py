"""What the encoders of photographs and sounds share: cells that name or hold files, each decoded once."""

import os
import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar

import numpy as np
from cachetools import LRUCache

from manyview.core.calibration import evenly_spaced
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.stored import state_of
from manyview.core.text import counted, shortened
from manyview.core.types import Array, Block
from manyview.errors import InputError
from manyview.extract.base import Encoder
from manyview.io.sound import Segment
from manyview.io.tables.attachments import is_url

_REMEMBERED_BYTES = 2**27
_MOST_WARNINGS = 3

# What is known of one cell, by name: a row of features per view, and whatever else the report needs.
Description = dict[str, Block]


class FileEncoder(Encoder):
    """An encoder of one column whose cells are a `Path`, a file's bytes, an array, or None. Text is never opened.

    It remembers its latest descriptions. So a file is not decoded again when two rows name it, when the training
    rows are scored, or when a report shows it.
    """

    repeatable = takes_media = True
    suffixes: ClassVar[tuple[str, ...]]
    # A pattern for the first bytes of such a file.
    signature: ClassVar[re.Pattern[bytes]]
    noun: ClassVar[str]

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self)

    @classmethod
    def recognises(cls, cells: Array) -> bool:
        def is_own(cell: Any) -> bool:
            if isinstance(cell, str):
                return cell.lower().endswith(cls.suffixes) and not is_url(cell)
            return bool(cls.signature.match(cell)) if isinstance(cell, bytes) else cls._holds(cell)

        cells = cells[evenly_spaced(len(cells), 100)]
        return 2 * sum(map(is_own, cells)) > len(cells)

    @classmethod
    @abstractmethod
    def _holds(cls, cell: Any) -> bool:
        """Return whether a cell that is neither text nor bytes is of this encoder's kind."""

    @abstractmethod
    def _describe(self, cells: Sequence[Any]) -> Iterator[Description | InputError]:
        """Yield each cell's description, or the reason why it has none."""

    def filled(self, records: Records) -> Array:
        """Return the column's cells that may hold something to decode."""
        cells: Array = records.columns[self.columns[0]]
        return cells[np.array([cell is not None and not isinstance(cell, str) for cell in cells], bool)]

    def described(self, cells: Sequence[Any] | Array) -> list[Description | None]:
        """Return each cell's description. One that is empty or cannot be read has None, the latter with a warning."""
        (remembered, lock), keys = self._remembered, list(map(identity, cells))
        with lock:
            found = {key: remembered[key] for key in keys if key in remembered}
        new = {key: cell for key, cell in zip(keys, cells, strict=True) if key not in found and cell is not None}
        faults = [_refusal(cell) for cell in new.values() if isinstance(cell, str)]
        new = {key: cell for key, cell in new.items() if not isinstance(cell, str)}
        for key, result in zip(new, self._describe(list(new.values())), strict=True):
            if isinstance(result, InputError):
                faults.append(str(result))
            found[key] = None if isinstance(result, InputError) else result
            if not isinstance(key, int):
                with lock:
                    remembered[key] = found[key]
        if faults:
            more = " …" if len(faults) > _MOST_WARNINGS else ""
            log.warning(
                f"{counted(len(faults), self.noun)} in {self.columns[0]!r} cannot be used, and so will be missing. "
                f"{' '.join(shortened(fault, 240) for fault in faults[:_MOST_WARNINGS])}{more}"
            )
        return [found.get(key) for key in keys]

    @cached_property
    def _remembered(self) -> tuple[Any, Any]:
        return LRUCache(_REMEMBERED_BYTES, _size), Lock()

    def _none_readable(self, faults: Sequence[InputError]) -> InputError:
        cause = f" {faults[0]}" if faults else ""
        return InputError(f"No {self.noun} in {self.columns[0]!r} can be read.{cause}")


def identity(cell: Any) -> Hashable:
    """Return a key that equal cells share. It is an int where it holds only as long as the cell is in memory."""
    if isinstance(cell, Path):
        try:
            status = cell.stat()
        except (OSError, ValueError):
            return (cell,)
        return cell.absolute(), status.st_size, status.st_mtime_ns
    if isinstance(cell, Segment) and isinstance(cell.source, Path):
        return identity(cell.source), cell.start, cell.stop
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        return cell.shape, cell.dtype.str, sha256(cell.tobytes()).digest()
    return sha256(cell).digest() if isinstance(cell, bytes) else cell if isinstance(cell, str) else id(cell)


def folder_digest(folder: Path) -> str:
    """Return a key that recognises a folder, so that a model file need not hold its path."""
    return sha256(os.fsencode(folder.resolve())).hexdigest()[:16]


def folders_of(cells: Array) -> list[str]:
    """Return the `folder_digest` of each folder that holds a file among the cells."""
    folders = {cell.parent for cell in cells if isinstance(cell, Path) and os.path.isfile(cell)}  # noqa: PTH113
    return sorted(set(map(folder_digest, folders)))


def attempt(read: Callable[[Any], Any], cell: Any) -> Any:
    """Return what `read` makes of the cell, or the `InputError` that it raises."""
    try:
        return read(cell)
    except InputError as error:
        return error


def _refusal(text: str) -> str:
    why = "an address, which is never fetched" if is_url(text) else "text, not a file"
    return f"{shortened(text, 80)} is {why}."


def _size(description: Description | None) -> int:
    parts = (description or {}).values()
    return 1000 + sum(part.nbytes if isinstance(part, np.ndarray) else 2 * part.data.nbytes for part in parts)
