"""The record of finished fits, from which an interrupted run resumes."""

import hashlib
import inspect
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import joblib
import numpy as np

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


def describe(value: Any) -> str:
    """An unfitted estimator with all its settings, in words that are the same in every process.

    A class or function carries a digest of its source, so that editing one's own method voids its earlier results.
    """
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {describe(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(describe, value)) + "]"
    if isinstance(value, np.ndarray | np.random.RandomState | np.random.Generator):
        return f"{type(value).__name__}#{joblib.hash(value)[:8]}"
    if inspect.isclass(value) or inspect.isroutine(value):
        return value.__qualname__ + _source_digest(value)
    if hasattr(value, "get_params") or getattr(value, "__dict__", None) or hasattr(value, "fit"):
        settings = value.get_params(deep=False) if hasattr(value, "get_params") else vars(value)
        return f"{describe(type(value))}({', '.join(f'{k}={describe(v)}' for k, v in settings.items())})"
    return repr(value)


def _source_digest(code: Any) -> str:
    if (getattr(code, "__module__", None) or "").partition(".")[0] in ("manyview", "sklearn", "pyod", "builtins"):
        return ""
    try:
        return "#" + hashlib.sha256(inspect.getsource(code).encode()).hexdigest()[:8]
    except (OSError, TypeError):
        return ""
