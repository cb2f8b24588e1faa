"""The file in which a stream's state waits for the next run."""

from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from manyview.core.files import hidden_beside
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.results.kinds import STATE
from manyview.model.file import load_state, save_state
from manyview.model.file.codec import encode
from manyview.model.file.container import checksum

_VERSION = 1
# A run that has just been told to stop may need a moment to let go.
_LOCK_SECONDS = 2


def identity_of(model: Any) -> str:
    """Return a checksum of the model's training rows, columns and encoders. A new threshold does not change it."""
    arrays: dict[str, Array] = {}
    parts = [model.trained_on, getattr(model.source, "layout_", None), model.encoding]
    return checksum(encode(parts, arrays), arrays)


class StateFile:
    """As a context manager, it keeps other runs from using the same file."""

    def __init__(self, path: Path):
        self.path = path
        self._lock = FileLock(self.beside("lock"), thread_local=False)

    def __enter__(self) -> Self:
        try:
            self._lock.acquire(timeout=_LOCK_SECONDS)
        except Timeout:
            raise InputError(f"Another run is using the state {self.path}.") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def beside(self, ending: str) -> Path:
        """Return the path of a hidden file that belongs to this one."""
        return hidden_beside(self.path, ending)

    def load(self, identity: str, force: bool = False) -> dict[str, Any]:
        """Return the parts that were saved, if any. Another model's are refused, or with `force` dropped."""
        if not self.path.exists() or not self.path.stat().st_size or (force and not STATE.describes(self.path)):
            return {}
        saved: dict[str, Any] = load_state(self.path)
        if saved.get("model") == identity and saved.get("version") == _VERSION:
            return saved
        if force:
            return {}
        raise InputError(f"The state {self.path} is another model's: name a new file, or start anew with `force`.")

    def save(self, identity: str, **parts: Any) -> None:
        save_state({"version": _VERSION, "model": identity, **parts}, self.path)
