"""Whole lines from a pipe or a file that is still being written, and bookmarks by which a later run goes on."""

import hashlib
import os
import re
import select
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from manyview.core.progress import log
from manyview.errors import InputError

POLL_SECONDS = 0.1
_CHUNK_BYTES = 2**22
_LONGEST_LINE = 2**26
_MOST_LINES_IN_A_FIELD = 20
_SAMPLED_BYTES = 2048
_MOST_BOOKMARKS = 10_000
_WHOLE_SUFFIXES = (".gz", ".parquet", ".arff", ".lvm")
_JSON_DOCUMENT = re.compile(rb"\s*(\[\s*\{|\{\s*\n)")
_OPEN_FIELD = re.compile(rb'(?:^|[,;\t|]) *"(?:[^"]|"")*\Z')


@dataclass
class Lines:
    """Whole lines of one input, from the line numbered `first`."""

    name: str
    data: bytes
    first: int


class Bookmarks:
    """How far each file has been read. A file is known by its content, so it may be renamed, as rotation does.

    `state` holds only numbers and text. Each bookmark also keeps the `header` that its lines were read with.
    """

    def __init__(self, state: dict[str, dict[str, Any]] | None = None):
        self.state = state or {}

    def find(self, file: BinaryIO) -> str | None:
        """Return the key of the furthest bookmark that was made in a file which began as this one does."""
        start = _read_at(file, 0, _SAMPLED_BYTES)
        starts = {size: _digest(start[:size]) for size in {min(m["end"], _SAMPLED_BYTES) for m in self.state.values()}}
        alike = [key for key, mark in self.state.items() if mark["start"] == starts[min(mark["end"], _SAMPLED_BYTES)]]
        found = [key for key in alike if _key(file, self.state[key]["end"]) == key]
        return max(found, key=lambda key: self.state[key]["end"], default=None)

    def move(self, earlier: str | None, file: BinaryIO, end: int, **facts: Any) -> str:
        """Replace a bookmark with one after `end` bytes, and return its key."""
        self.state.pop(earlier or "", None)
        start = _digest(_read_at(file, 0, min(end, _SAMPLED_BYTES)))
        self.state[key := _key(file, end)] = {"start": start, "end": end, **facts}
        if len(self.state) > _MOST_BOOKMARKS:
            del self.state[next(iter(self.state))]
        return key


def _read_at(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def _key(file: BinaryIO, end: int) -> str:
    size = min(end, _SAMPLED_BYTES)
    return f"{end}:{_digest(_read_at(file, 0, size) + _read_at(file, end - size, size))}"


def is_pipe(path: Path) -> bool:
    """Whether the path is a named pipe or a device, such as a serial port, which can be read only once."""
    return path.is_fifo() or path.is_char_device()


def is_plain_text(path: Path) -> bool:
    """Whether a file can be read line by line from any line."""
    with path.open("rb") as file:
        start = file.read(4096)
    return path.suffix.lower() not in _WHOLE_SUFFIXES and b"\0" not in start and not _JSON_DOCUMENT.match(start)


def has_more(pipe: Any) -> bool:
    """Whether reading would return at once, as far as the system tells."""
    try:
        return bool(select.select([pipe], [], [], 0)[0])
    except (OSError, ValueError):
        return False


def pipe_lines(pipe: Any, name: str) -> Iterator[Lines]:
    """Yield whatever whole lines have come, without waiting for more."""
    held, line = b"", 1
    while data := pipe.read1(_CHUNK_BYTES):
        held += data
        if end := _end_of_rows(held, name):
            yield Lines(name, held[:end], line)
            held, line = held[end:], line + held.count(b"\n", 0, end)
    if held:
        yield Lines(name, held, line)


class GrowingFile:
    """Reads a file from its bookmark. A last line with no line end may be half written, so it waits.

    `resumed` says that rows were skipped by the bookmark, and `header` is the one that they were read with.
    """

    def __init__(self, path: Path, bookmarks: Bookmarks):
        self.path, self._bookmarks = path, bookmarks
        self._open()

    def _open(self) -> None:
        self._file = self.path.open("rb", buffering=0)
        self._key = self._bookmarks.find(self._file)
        mark = self._bookmarks.state.get(self._key or "", {"end": 0, "line": 1, "header": None})
        self._end, self._line, self.header = mark["end"], mark["line"], mark["header"]
        self.resumed = self._line > 2

    def __enter__(self) -> "GrowingFile":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def mark(self, lines: Lines, header: str | None) -> None:
        """Record that these lines, the last that were yielded, have been dealt with."""
        self._end, self._line = self._end + len(lines.data), self._line + lines.data.count(b"\n")
        self._key = self._bookmarks.move(self._key, self._file, self._end, line=self._line, header=header)

    def present(self) -> Iterator[Lines]:
        """Yield the whole lines that are there now. Each must be passed to `mark` before the next is asked for."""
        yield from self._whole_lines()
        if _read_at(self._file, self._end, _SAMPLED_BYTES).strip():
            log.warning(f"{self.path}, line {self._line}, has no line end yet, so it is left for the next run.")

    def followed(self) -> Iterator[Lines | None]:
        """Like `present`, but for ever, through rotation and truncation. Yields None when there is nothing new."""
        while True:
            replaced = self._is_replaced()
            yield from self._whole_lines()
            if replaced and (rest := _read_at(self._file, self._end, _LONGEST_LINE)):
                yield Lines(str(self.path), rest, self._line)
            if replaced or self._is_truncated():
                with self._file:
                    self._open()
                log.info(f"{self.path} was replaced, and is read anew.")
            else:
                yield None
                time.sleep(POLL_SECONDS)

    def _whole_lines(self) -> Iterator[Lines]:
        size = _CHUNK_BYTES
        while not self._is_truncated() and (data := _read_at(self._file, self._end, size)):
            if end := _end_of_rows(data, str(self.path)):
                yield Lines(str(self.path), data[:end], self._line)
            elif len(data) < size:
                return
            else:
                size *= 2

    def _is_truncated(self) -> bool:
        return self._key is not None and _key(self._file, self._end) != self._key

    def _is_replaced(self) -> bool:
        """A logger writes on to the old file until it starts on the new one."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return False
        return status.st_size > 0 and not os.path.samestat(status, os.fstat(self._file.fileno()))


def _end_of_rows(data: bytes, name: str) -> int:
    """Return the position after the last line end that is not within a quoted field; 0 if more must be read."""
    end = data.rfind(b"\n") + 1
    if len(data) - end > _LONGEST_LINE:
        raise InputError(f"{name} has a line of more than {_LONGEST_LINE:,} characters.")
    if data.count(b'"', 0, end) % 2 == 0 or data.lstrip()[:1] in b"{[":
        return end
    start = end
    for _ in range(_MOST_LINES_IN_A_FIELD):
        start = data.rfind(b"\n", 0, max(start - 1, 0)) + 1
        if data.count(b'"', start, end) % 2:
            return start if _OPEN_FIELD.search(data[start:end]) else end
    return end
