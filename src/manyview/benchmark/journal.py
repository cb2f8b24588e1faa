"""The record of finished fits, from which an interrupted run resumes."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from manyview.errors import InputError

# How a fit ended: its status, error, seconds, versions and figures.
Outcome: TypeAlias = dict[str, Any]


class Journal:
    """Outcomes by fit, in a file that only grows, a JSON line at a time. Without a file they stay in memory."""

    def __init__(self, path: Path | None):
        self.path = path
        self.outcomes: dict[str, Outcome] = {}
        if path and path.exists():
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # a line that a kill cut short is done again
                    self.outcomes.update(json.loads(line))

    @classmethod
    def in_folder(cls, folder: Path) -> "Journal":
        """Open or begin a folder's journal. A folder in which a run would replace other files is refused."""
        if folder.exists() and not folder.is_dir():
            raise InputError(f"Cannot write to {folder}: the output of a benchmark is a folder.")
        path = folder / "journal.jsonl"
        outputs = ("results.*", "tables.*", "*.png")
        if not path.exists() and (taken := [file for pattern in outputs for file in folder.glob(pattern)]):
            raise InputError(f"{folder} holds {taken[0].name}, which is not from a benchmark: choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        path.touch()
        return cls(path)

    def add(self, outcomes: dict[str, Outcome]) -> None:
        self.outcomes.update(outcomes)
        if self.path:
            with self.path.open("a", encoding="utf-8") as file:
                # The newline comes first, to end a line that was cut short.
                file.write("\n" + json.dumps(outcomes))
                file.flush()
                os.fsync(file.fileno())
