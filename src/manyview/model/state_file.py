"""The file in which a stream's state waits for the next run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock, Timeout

from manyview.core.files import hidden_beside
from manyview.errors import InputError
from manyview.io.results.kinds import STATE
from manyview.model.file import load_state, save_state
from manyview.model.file.released import state1
from manyview.model.stream import OtherColumnsError, Stream

if TYPE_CHECKING:
    from manyview.model.model import Model

_VERSION = 2
# A run that has just been told to stop may need a moment to let go.
_LOCK_SECONDS = 2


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

    def resume(self, model: "Model", force: bool = False, **options: Any) -> tuple[Stream, dict[str, Any]]:
        """Return a stream that goes on where the saved one stopped, and the other parts that were saved.

        A state of a model with other columns is refused or, with `force`, dropped. `options` are the stream's.
        """
        if not self.path.exists() or not self.path.stat().st_size or (force and not STATE.describes(self.path)):
            return Stream(model, **options), {}
        saved: dict[str, Any] = load_state(self.path)
        if saved.get("version") not in (1, _VERSION):
            raise InputError(f"The state {self.path} is from a later manyview: upgrade it.")
        try:
            saved = state1.migrated(saved, model) if saved["version"] == 1 else saved
            return Stream(model, saved.pop("stream"), **options), saved
        except OtherColumnsError as error:
            if force:
                return Stream(model, **options), {}
            raise InputError(f"{error} Name another file than {self.path}, or start anew with `force`.") from None

    def save(self, stream: Stream, **parts: Any) -> None:
        save_state({"version": _VERSION, "stream": stream.state, **parts}, self.path)
