"""How far each file has been read. A file is known by its content, so it may be renamed, copied or gzipped."""

import hashlib
import json
import os
import zlib
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

MOST_BOOKMARKS = 10_000
_SAMPLED_BYTES = 2048
_CHUNK_BYTES = 2**22


@dataclass(eq=False)
class Bookmark:
    """The place after the first `end` bytes of a file.

    Attributes:
        start, sample, checksum: Hashes of the first of those bytes, of the first and the last, and of them all.
        line, rows: The number of the next line, and how many rows have been read.
        header: The line that named the columns.
        owner: The file's number among the owners of `SeenRows`.
        is_unfinished: The reading of those bytes was stopped after `rows`.
        is_log: The file was followed or seen to grow, so rows may come after these.
        ends_lines: Its writer was seen to end its last line, so a line with no end is half written.
        path, modified: Where the file is, while it is there, and when it last changed, in nanoseconds.
        signature: That of the file, once nothing in it is left to read.
    """

    end: int = 0
    start: str = ""
    sample: str = ""
    checksum: int | None = 0
    line: int = 1
    rows: int = 0
    header: str | None = None
    owner: int | None = None
    is_unfinished: bool = False
    is_log: bool = False
    ends_lines: bool = False
    path: str | None = None
    modified: int = 0
    signature: list[int] = field(default_factory=list)

    def is_in(self, file: IO[bytes]) -> bool:
        """Whether the file begins with the marked bytes, as far as their first and last show."""
        return not self.end or _sample(file, self.end) == self.sample

    def moved(self, file: IO[bytes], end: int, **facts: Any) -> "Bookmark":
        """Return a bookmark after the file's first `end` bytes, with these other facts changed."""
        done, checksum = (self.end, self.checksum or 0) if end >= self.end else (0, 0)
        start, sample = _digest(read_at(file, 0, min(end, _SAMPLED_BYTES))), _sample(file, end)
        return replace(
            self, end=end, start=start, sample=sample, checksum=_checksum(file, done, end, checksum), **facts
        )


class Bookmarks:
    """Keeps the bookmarks that were used last, and all that this run has used. `state` is their JSON."""

    def __init__(self, state: str = "[]"):
        self._all: dict[Bookmark, bool] = {}  # Whether this run has used it.
        self._by_path: dict[str, Bookmark] = {}
        self._by_start: dict[int, dict[str, list[Bookmark]]] = defaultdict(dict)
        for facts in json.loads(state):
            self._add(Bookmark(**facts), is_used=False)

    @property
    def state(self) -> str:
        unused = [mark for mark, is_used in self._all.items() if not (is_used and mark.path)]
        for mark in unused[: max(len(self._all) - MOST_BOOKMARKS, 0)]:
            self._remove(mark)
        return json.dumps(list(map(vars, self._all)))

    def at(self, path: Path) -> Bookmark | None:
        """Return the bookmark of the file that was last read under this name."""
        if mark := self._by_path.get(name_of(path)):
            del self._all[mark]
            self._all[mark] = True
        return mark

    def has_read(self, path: Path) -> bool:
        """Whether the file was read to its end under this name, and has not been touched since."""
        return bool((mark := self.at(path)) and mark.signature == signature(path.stat()))

    def within(self, file: IO[bytes]) -> list[Bookmark]:
        """Return the bookmarks whose bytes the file begins with, the furthest first."""
        start = read_at(file, 0, _SAMPLED_BYTES)
        sizes = [size for size in self._by_start if 0 < size <= len(start)]
        alike = (mark for size in sizes for mark in self._by_start[size].get(_digest(start[:size]), []))
        found = sorted((mark for mark in alike if mark.is_in(file)), key=lambda mark: mark.end)
        checksum, done, verified = 0, 0, []
        for mark in found:
            checksum, done = _checksum(file, done, mark.end, checksum), mark.end
            if mark.checksum in (None, checksum):
                mark.checksum = checksum
                verified.append(mark)
        return sorted(verified, key=lambda mark: (mark.end, mark.owner or 0), reverse=True)

    def put(self, mark: Bookmark, in_place_of: Bookmark | None) -> None:
        if in_place_of in self._all:
            self._remove(in_place_of)
        if displaced := self._by_path.get(mark.path or ""):
            displaced.path = None
        self._add(mark, is_used=True)

    def _add(self, mark: Bookmark, is_used: bool) -> None:
        self._all[mark] = is_used
        self._by_start[min(mark.end, _SAMPLED_BYTES)].setdefault(mark.start, []).append(mark)
        if mark.path:
            self._by_path[mark.path] = mark

    def _remove(self, mark: Bookmark) -> None:
        del self._all[mark]
        self._by_path.pop(mark.path or "", None)
        alike = self._by_start[size := min(mark.end, _SAMPLED_BYTES)]
        alike[mark.start].remove(mark)
        if not alike[mark.start]:
            del alike[mark.start]
        if not alike:
            del self._by_start[size]


def name_of(path: Path) -> str:
    return str(path.absolute())


def signature(status: os.stat_result) -> list[int]:
    """Return what changes whenever a file does."""
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def read_at(file: IO[bytes], start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def _checksum(file: IO[bytes], start: int, end: int, before: int) -> int:
    """Return the checksum of the file up to `end`, given that of the bytes before `start`."""
    for at in range(start, end, _CHUNK_BYTES):
        before = zlib.crc32(read_at(file, at, min(_CHUNK_BYTES, end - at)), before)
    return before


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def _sample(file: IO[bytes], end: int) -> str:
    size = min(end, _SAMPLED_BYTES)
    return _digest(read_at(file, 0, size) + read_at(file, end - size, size))
