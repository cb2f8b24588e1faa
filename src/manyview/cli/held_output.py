"""Add each row to a file exactly once, wherever a run is killed.

A batch's text is saved within the state before it is added to its file. The next run adds what the file lacks.
"""

from pathlib import Path
from typing import Any

from manyview.core.types import Array
from manyview.io.results.live_files import LiveFile, append, encoded


class HeldOutput:
    """Takes batches of columns for a file, and holds them until `release`."""

    def __init__(self, file: LiveFile):
        self._file, self._text = file, ""
        self._batches: list[dict[str, Array]] = []

    def __call__(self, columns: dict[str, Array]) -> None:
        self._batches.append(columns)

    def pending(self) -> dict[str, Any] | None:
        """Return the held `text` and the `position` in the file at which it belongs, for the state to keep."""
        self._text = self._file.prepare(self._batches) if self._batches else ""
        return {"position": self._file.path.stat().st_size, "text": self._text} if self._text else None

    def release(self) -> None:
        """Add the text that `pending` gave. The next state forgets it, so it must be on the disk by then."""
        if self._text:
            append(self._file.path, self._text, durably=True)
        self._text, self._batches = "", []


def complete(path: Path, pending: dict[str, Any] | None) -> None:
    """Add the rest of an earlier run's `pending` text, if the file ends within it. Nothing is ever removed."""
    if not pending or not path.exists() or path.stat().st_size < pending["position"]:
        return
    text = encoded(pending["text"])
    with path.open("rb") as file:
        file.seek(pending["position"])
        written = file.read(len(text))
    if text.startswith(written):
        append(path, text[len(written) :], durably=True)
