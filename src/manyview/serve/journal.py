"""The requests since the state was last saved. With them, a service that was killed loses no answered row."""

from collections.abc import Iterator
from pathlib import Path

from manyview.core.files import keep_private


class Journal:
    """One line per request: the model's identity, the number of rows before it, and its JSON body."""

    def __init__(self, path: Path):
        self._file = path.open("a+b", buffering=0)
        keep_private(path)
        self._path = path
        self.size = path.stat().st_size

    def add(self, identity: str, rows_before: int, body: bytes) -> None:
        # The line feed comes first, to end a line that a kill cut short.
        self.size += self._file.write(b"\n%s %d %s;" % (identity.encode(), rows_before, body.replace(b"\n", b" ")))

    def entries(self, identity: str) -> Iterator[tuple[int, bytes]]:
        """Yield each whole entry's number of rows before it, and its body."""
        for line in self._path.read_bytes().split(b"\n"):
            if line.startswith(identity.encode()) and line.endswith(b";"):
                _, rows_before, body = line[:-1].split(b" ", 2)
                yield int(rows_before), body

    def clear(self) -> None:
        self._file.truncate(0)
        self.size = 0

    def close(self) -> None:
        self._file.close()
        if not self.size:
            self._path.unlink(missing_ok=True)
