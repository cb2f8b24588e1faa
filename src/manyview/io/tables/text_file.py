"""A text file in any encoding, as chunks of whole lines."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from manyview.errors import InputError
from manyview.io.encodings import encoding_of
from manyview.io.limits import Allowance

CHUNK_BYTES = 2**22
_LONGEST_LINE = 2**26
_MOST_LINES_IN_A_FIELD = 1000


@dataclass
class Chunk:
    """Whole lines in UTF-8, with line feeds between them. `last` says that the file ends with them."""

    data: bytes
    first_line: int
    last: bool

    @property
    def text(self) -> str:
        return self.data.decode()


class TextFile:
    """Text that is not Unicode is taken to be in `encoding`, or else in Windows-1252.

    The first chunk with a character outside ASCII decides, however late it comes.
    """

    def __init__(self, path: Path, encoding: str | None):
        self.path, self._given = path, encoding
        self._found: str | None = None
        try:
            "".encode(encoding or "ascii")
        except LookupError:
            raise InputError(f"`encoding` takes a name such as cp1250 or shift_jis, not {encoding!r}.") from None

    def chunks(self, size: int | None = None) -> Iterator[Chunk]:
        """Yield the file about `size` bytes at a time. A quoted field is not cut."""
        allowance, size = Allowance(self.path, streamed=True), size or CHUNK_BYTES
        with self._open() as file:
            data, line = _read(file, size).removeprefix(codecs.BOM_UTF8), 1
            if b"\0" in data[:4096]:
                raise UnicodeError
            while data:
                following = _read(file, size)
                if end := _end_of_records(data) if following else len(data):
                    allowance.claim(end)
                    lines = self._in_utf8(data[:end])
                    yield Chunk(lines, line, last=not following)
                    line += int(np.count_nonzero(np.frombuffer(lines, np.uint8) == ord("\n")))
                elif len(data) > _LONGEST_LINE:
                    raise InputError(f"{self.path} has a line of more than {_LONGEST_LINE:,} characters.")
                data = data[end:] + following

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line that is not blank, after its number."""
        for chunk in self.chunks():
            yield from (pair for pair in enumerate(chunk.text.split("\n"), chunk.first_line) if pair[1].strip())

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """Yield a stream of bytes in which line ends and quotes are those of ASCII."""
        file: Any
        try:
            with gzip.open(self.path) if self.path.suffix.lower() == ".gz" else self.path.open("rb") as file:
                start = file.peek(1024)
                marked = "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None
                wide = (self._given if b"\0" in start and (self._given or "").startswith("utf") else None) or marked
                yield codecs.EncodedFile(file, "utf-8", wide) if wide else file
        except UnicodeError:
            raise InputError(
                f"{self.path} is not text that is all in UTF-8, UTF-16 or {self._given or 'Windows-1252'}, "
                "nor another format that is read: save it as UTF-8, or name its `encoding`."
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{self.path} is cut short or damaged.") from None

    def _in_utf8(self, data: bytes) -> bytes:
        if not data.isascii():
            self._found = self._found or encoding_of(data, self._given)
            # Files that were joined end to end each bring a byte-order mark.
            data = data.decode(self._found).encode().replace(codecs.BOM_UTF8, b"")
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _read(file: Any, size: int) -> bytes:
    """Ending at a line's end spares copying a remainder."""
    return bytes(file.read(size) + file.readline(2**16))


def _end_of_records(data: bytes) -> int:
    """Return the position after the last line end that is outside quotes, or 0 if more must be read."""

    def line_start(before: int) -> int:
        feed = data.rfind(b"\n", 0, before)
        return max(feed, data.rfind(b"\r", feed + 1, max(before - 1, 0))) + 1

    end = last = line_start(len(data))
    quotes = data.count(b'"', 0, end) if b'"' in data else 0
    for _ in range(_MOST_LINES_IN_A_FIELD):
        if quotes % 2 == 0:
            return end
        end, later = line_start(end - 1), end
        quotes -= data.count(b'"', end, later)
    return last  # The odd quote is an inch mark or the like.
