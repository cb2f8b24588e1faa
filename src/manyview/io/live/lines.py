"""Whole lines from input that is still being written."""

import re
import select
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manyview.errors import InputError

CHUNK_BYTES = 2**22
LONGEST_LINE = 2**26
_MOST_LINES_IN_A_FIELD = 20
_OPEN_FIELD = re.compile(rb'(?:^|[,;\t|]) *"(?:[^"]|"")*\Z')


@dataclass
class Lines:
    """Whole lines of one input, from the line numbered `first`."""

    name: str
    data: bytes
    first: int


def is_pipe(path: Path) -> bool:
    """Whether the path is a named pipe or a device, such as a serial port, which can be read only once."""
    return path.is_fifo() or path.is_char_device()


def has_more(pipe: Any) -> bool:
    """Whether reading would return at once, as far as the system tells."""
    try:
        return bool(select.select([pipe], [], [], 0)[0])
    except (OSError, ValueError):
        return False


def pipe_lines(pipe: Any, name: str, patience: float) -> Iterator[Lines | None]:
    """Yield whatever whole lines have come, without waiting for more, and None after `patience` seconds of quiet."""
    held, line = b"", 1
    while True:
        with suppress(OSError, ValueError):  # Windows cannot wait for a pipe.
            while not select.select([pipe], [], [], patience)[0]:
                yield None
        if not (data := pipe.read1(CHUNK_BYTES)):
            break
        held += with_line_feeds(data)
        if end := end_of_rows(held, name):
            yield Lines(name, held[:end], line)
            held, line = held[end:], line + held.count(b"\n", 0, end)
    if held:
        yield Lines(name, held, line)


def with_line_feeds(data: bytes) -> bytes:
    """Return as many bytes, with line feeds if the lines end in carriage returns alone."""
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def end_of_rows(data: bytes, name: str) -> int:
    """Return the position after the last line end that is not within a quoted field; 0 if more must be read."""
    end = data.rfind(b"\n") + 1
    if len(data) - end > LONGEST_LINE:
        raise InputError(f"{name} has a line of more than {LONGEST_LINE:,} characters.")
    if data.count(b'"', 0, end) % 2 == 0 or data.lstrip()[:1] in b"{[":
        return end
    start = end
    for _ in range(_MOST_LINES_IN_A_FIELD):
        start = data.rfind(b"\n", 0, max(start - 1, 0)) + 1
        if data.count(b'"', start, end) % 2:
            return start if _OPEN_FIELD.search(data[start:end]) else end
    return end
