"""Read a file from its bookmark, while it may grow or be rotated."""

import gzip
import io
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, cast

from manyview.core.progress import log
from manyview.io.limits import Allowance, refusing_damage
from manyview.io.live.bookmarks import Bookmark, Bookmarks, name_of, read_at, signature
from manyview.io.live.lines import CHUNK_BYTES, LONGEST_LINE, Lines, end_of_rows, with_line_feeds

POLL_SECONDS = 0.1
# A file that has not changed for this long is taken to be finished. A log's writer may pause in mid-line for longer.
SETTLE_SECONDS = 1.0
_LOG_SETTLE_SECONDS = 3600
_GLANCE_BYTES = 2**16
_HOLE = bytes(8)
_WHOLE_SUFFIXES = (".parquet", ".arff", ".lvm")
# A list of objects, or an object that goes on after its first line.
_JSON_DOCUMENT = re.compile(rb"(\xef\xbb\xbf)?\s*(\[\s*\{|(?=\{)[^\n]*[\[{,]\s*\n)")


@contextmanager
def content_of(path: Path) -> Iterator[IO[bytes]]:
    """Open a file's bytes for reading at any place. A gzipped file is unpacked first."""
    if path.suffix.lower() != ".gz":
        with path.open("rb", buffering=0) as file:
            yield _after_hole(file)
        return
    with TemporaryFile() as unpacked, gzip.open(path) as packed:
        allowance = Allowance(path, streamed=True)
        while True:
            with refusing_damage(path, "a gzipped file"):
                data = packed.read(CHUNK_BYTES)
            if not data:
                break
            allowance.claim(len(data))
            unpacked.write(data)
        yield _after_hole(unpacked)


def _after_hole(file: IO[bytes]) -> IO[bytes]:
    """A writer that did not open its log for appending goes on at its old place after truncation, behind zeros."""
    if read_at(file, 0, len(_HOLE)) != _HOLE:
        return file
    hole = 0
    while (data := read_at(file, hole, CHUNK_BYTES)).startswith(b"\0"):
        hole += len(data) - len(data.lstrip(b"\0"))
    return cast(IO[bytes], _Shifted(file, hole))


class _Shifted(io.RawIOBase):
    """A file without its first `offset` bytes."""

    def __init__(self, file: IO[bytes], offset: int):
        self._file, self._offset = file, offset

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(position + self._offset * (whence == os.SEEK_SET), whence) - self._offset

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size)

    def fileno(self) -> int:
        return self._file.fileno()


class GrowingFile:
    """The content of `path`, and the `mark` from which it is still to be read.

    `displaced` is the bookmark of another file that had this name before.
    """

    def __init__(self, path: Path, file: IO[bytes], bookmarks: Bookmarks):
        self.path, self._file, self._bookmarks = path, file, bookmarks
        self._is_packed = path.suffix.lower() == ".gz"
        self._opened_as, self.size = self._status(), file.seek(0, os.SEEK_END)
        found, earlier = bookmarks.within(file), bookmarks.at(path)
        self._kept = earlier if earlier and (earlier in found or not earlier.end) else None
        self.displaced = None if self._kept else earlier
        own = self._kept or Bookmark()
        facts: dict[str, Any] = {"is_log": own.is_log or 0 < own.end < self.size, "ends_lines": own.ends_lines}
        facts |= {"path": name_of(path), "modified": self._opened_as.st_mtime_ns, "signature": []}
        # The bookmark after the lines that were last handed out is made at once, since the file may be truncated.
        self.mark = self._next = replace(found[0] if found else own, **facts)
        for mark in found:  # This file goes on from them, so they are at an end.
            mark.owner, mark.is_log = None, False
        self.move(self.mark)

    @property
    def is_text(self) -> bool:
        """Whether the file can be read line by line from any line."""
        start = read_at(self._file, 0, 4096)
        suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix
        return suffix not in _WHOLE_SUFFIXES and b"\0" not in start and not _JSON_DOCUMENT.match(start)

    def first_lines(self) -> Lines:
        data = with_line_feeds(read_at(self._file, 0, _GLANCE_BYTES))
        if data.count(b"\n") < 2:  # A wide table.
            data = with_line_feeds(read_at(self._file, 0, CHUNK_BYTES))
        return Lines(str(self.path), data[: end_of_rows(data, str(self.path))], 1)

    def unended_line(self, end: int | None = None) -> bytes:
        """Return what follows the last line end, in the file as it was opened or else before `end`."""
        end = self.size if end is None else end
        data = read_at(self._file, max(end - _GLANCE_BYTES, 0), min(end, _GLANCE_BYTES))
        return data[max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 :]

    def settles(self) -> bool:
        """Whether the writer seems to have finished. A file that has only just changed is watched for a moment."""
        age = abs(time.time() - self._opened_as.st_mtime)
        if self.mark.ends_lines and age < _LOG_SETTLE_SECONDS:
            return False
        time.sleep(max(SETTLE_SECONDS - age, 0))
        return not self.has_changed()

    def has_changed(self) -> bool:
        return signature(self._status()) != signature(self._opened_as)

    def rewind(self) -> None:
        """Read from the start again. The kept bookmark stays until the next move."""
        self.mark = self.mark.moved(self._file, 0, line=1, rows=0, header=None, is_unfinished=False)

    def move(self, mark: Bookmark, *, keep: bool = True, **facts: Any) -> None:
        """Go on from this bookmark, with these facts changed, and `keep` it for the next run."""
        self.mark = replace(mark, **facts)
        if keep:
            self._bookmarks.put(self.mark, in_place_of=self._kept)
            self._kept = self.mark

    def mark_at_end(self) -> Bookmark:
        """Return a bookmark at the end of the file as it was opened."""
        starts = range(0, self.size, CHUNK_BYTES)
        chunks = (read_at(self._file, start, min(CHUNK_BYTES, self.size - start)) for start in starts)
        return self.mark.moved(self._file, self.size, line=1 + sum(with_line_feeds(c).count(b"\n") for c in chunks))

    def pass_lines(self, *, keep: bool, **facts: Any) -> None:
        """Move past the lines that were last handed out."""
        self.move(self._next, keep=keep, **facts)

    def note_if_read(self) -> None:
        """Spare the next run from opening the file, if nothing in it is left to read."""
        if self.mark.end == self.size and not self.mark.is_unfinished and not self.has_changed():
            self.mark.signature = signature(self._opened_as)
            self.mark.ends_lines |= self.size > 0 and not self.unended_line()

    def whole_lines(self) -> Iterator[Lines]:
        """Yield the lines that have ended. `pass_lines` must be called before the next are asked for."""
        size = CHUNK_BYTES
        while not self._is_truncated() and (data := read_at(self._file, self.mark.end, size)):
            if not data.startswith((b"\n", b"\r")) and (taken := self.unended_line(self.mark.end)):
                self._take_back(taken)
            elif end := end_of_rows(with_line_feeds(data), str(self.path)):
                yield from self._lines(data[:end])
            elif len(data) < size:
                return
            else:
                size *= 2

    def last_line(self) -> Iterator[Lines]:
        """Like `whole_lines`, for what is left after those."""
        if (data := read_at(self._file, self.mark.end, LONGEST_LINE)).strip():
            yield from self._lines(data)

    def followed(self) -> Iterator[Lines | None]:
        """Yield lines until the file may have been rotated, and None whenever there is nothing new."""
        self.mark.is_log = self.mark.ends_lines = True
        while True:
            is_replaced = self._is_replaced()
            yield from self.whole_lines()
            if self._is_truncated():
                return
            if is_replaced:
                yield from self.last_line()
                self.mark.is_log = False
                return
            yield None
            time.sleep(POLL_SECONDS)
            # No row shows whether it has been filled and truncated meanwhile, so its copies must be looked for.
            if not self.mark.rows and self.has_changed() and not self._is_replaced():
                return

    def _lines(self, data: bytes) -> Iterator[Lines]:
        """Yield these bytes, which follow the bookmark, unless the file has been truncated since they were read."""
        lines, mark = Lines(str(self.path), with_line_feeds(data), self.mark.line), self.mark
        line, modified = mark.line + lines.data.count(b"\n"), self._status().st_mtime_ns
        self._next = mark.moved(self._file, mark.end + len(data), line=line, modified=modified)
        if read_at(self._file, mark.end, len(data)) == data and not self._is_truncated():
            yield lines

    def _take_back(self, line: bytes) -> None:
        if not self._is_truncated():
            log.warning(f"{self.path}, line {self.mark.line}, was scored while half written, and is now scored whole.")
            self.move(self.mark.moved(self._file, self.mark.end - len(line), ends_lines=True))

    def _status(self) -> os.stat_result:
        return self.path.stat() if self._is_packed else os.fstat(self._file.fileno())

    def _is_truncated(self) -> bool:
        return not self.mark.is_in(self._file) or read_at(self._file, 0, len(_HOLE)) == _HOLE

    def _is_replaced(self) -> bool:
        """A logger writes on to the old file until it starts on the new one."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return False
        return status.st_size > 0 and not os.path.samestat(status, self._status())
