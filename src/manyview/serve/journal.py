"""The requests since the state was last saved. With them, a service that was killed loses no answered row."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from manyview.core.files import keep_private

_WRITTEN = b"written "


class Journal:
    """One line per request: the model's identity, the number of rows before it, and its JSON body.

    Other lines give the number of the latest event that has reached the file of events.
    """

    def __init__(self, path: Path):
        self._file = path.open("a+b", buffering=0)
        keep_private(path)
        self._path = path
        self.size = path.stat().st_size

    @contextmanager
    def adding(self, identity: str, rows_before: int, body: bytes) -> Iterator[None]:
        """Store a request before the block scores it, and take it back if either fails."""
        size = self.size
        try:
            self._add(b"%s %d %s" % (identity.encode(), rows_before, body.replace(b"\n", b" ")))
            yield
        except BaseException:
            self._cut_to(size)
            raise

    def mark_written(self, number: int) -> None:
        self._add(b"%s%d" % (_WRITTEN, number))

    def entries(self, identity: str) -> Iterator[tuple[int, bytes]]:
        """Yield each whole entry's number of rows before it, and its body."""
        for line in self._lines(identity.encode() + b" "):
            rows_before, body = line.split(b" ", 1)
            yield int(rows_before), body

    def last_written(self) -> int:
        return max(map(int, self._lines(_WRITTEN)), default=0)

    def clear(self) -> None:
        self._cut_to(0)

    def close(self) -> None:
        self._file.close()
        if not self.size:
            self._path.unlink(missing_ok=True)

    def _add(self, line: bytes) -> None:
        # The line feed comes first, to end a line that a kill cut short.
        rest = b"\n%s;" % line
        while rest:  # A disk that fills up takes a part, and only the next write fails.
            count = self._file.write(rest)
            self.size, rest = self.size + count, rest[count:]

    def _lines(self, start: bytes) -> list[bytes]:
        lines = self._path.read_bytes().split(b"\n")
        return [line[len(start) : -1] for line in lines if line.startswith(start) and line.endswith(b";")]

    def _cut_to(self, size: int) -> None:
        self._file.truncate(size)
        self.size = size
