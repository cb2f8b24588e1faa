"""Add each row to a file exactly once, wherever a run is killed.

A batch's text is saved within the state before it is added to its file. The next run adds what the file lacks.
"""

import os
from pathlib import Path
from typing import Any

from manyview.core.types import Array
from manyview.io.results.table_file import WriteRows, text_rows


class HeldOutput:
    """Takes batches of columns, and holds them until `release`. `start` writes to the same file at once."""

    def __init__(self, path: Path, start: WriteRows):
        self._path, self._start = path, start
        self._texts: list[str] = []
        self._no_rows: dict[str, Array] = {}
        self._add = text_rows(self._texts.append, path.suffix.lower()[1:])

    def __call__(self, columns: dict[str, Array]) -> None:
        if not self._no_rows:
            self._no_rows = {name: values[:0] for name, values in columns.items()}
            # The header is not held, since only a new file needs one.
            self._add(self._no_rows)
            self._texts.clear()
        self._add(columns)

    def pending(self) -> dict[str, Any] | None:
        """Return the held `text` and the `position` in the file at which it belongs, for the state to keep."""
        if not self._texts:
            return None
        self._start(self._no_rows)  # Makes the file and its header, or checks those that are there.
        return {"position": self._path.stat().st_size, "text": "".join(self._texts)}

    def release(self) -> None:
        if self._texts:
            _append(self._path, _encoded("".join(self._texts)))
            self._texts.clear()


def complete(path: Path, pending: dict[str, Any] | None) -> None:
    """Add the rest of an earlier run's `pending` text, if the file ends within it. Nothing is ever removed."""
    if not pending or not path.exists() or path.stat().st_size < pending["position"]:
        return
    text = _encoded(pending["text"])
    with path.open("rb") as file:
        file.seek(pending["position"])
        written = file.read(len(text))
    if text.startswith(written):
        _append(path, text[len(written) :])


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        # The next state forgets this text, so it must be on the disk by then.
        os.fsync(file.fileno())


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
