"""Hand over each file that is put into a folder once, when it is completely written."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from manyview.errors import InputError
from manyview.io.digests import digest
from manyview.io.image_folders import Entry, is_image_file, list_entries, match_cameras
from manyview.io.live import growing_file
from manyview.io.live.bookmarks import signature

# A file that is cut short may still be on its way. After this long it is taken to be damaged.
PATIENCE_SECONDS = 60
MOST_REMOVED = 10_000


@dataclass
class Sample:
    """The files of one sample by camera, or under "" if there are no cameras. `problem` says why it is no sample."""

    id: str
    files: dict[str, Path] = field(default_factory=dict)
    problem: str = ""


class DropFolder:
    """Watches `roots` for the files that are `wanted`. A file is new if its name or its content is.

    With `cameras`, a part is handed over once all have sent its photograph, or `wait` seconds after the last came.
    `waiting` holds the files that the last look left for later, and `state` is JSON.
    """

    def __init__(self, roots: list[Path], wanted: Callable[[Path], bool], cameras: list[str], wait: float, state: str):
        self._roots, self._wanted, self._cameras, self._wait = roots, wanted, cameras, wait
        # Each file's digest and signature.
        self._done: dict[str, tuple[str, list[int]]] = json.loads(state)
        # Each new file's signature and the time at which it last changed.
        self._new: dict[Path, tuple[list[int], float]] = {}
        self.waiting: list[Path] = []

    @property
    def state(self) -> str:
        return json.dumps(self._done)

    def ready(self) -> list[Sample]:
        """Look at the folder, and return the new samples that are complete."""
        samples = self._samples(self._new_entries())
        ready = [sample for sample in samples if self._is_complete(sample)]
        taken = {file for sample in ready for file in sample.files.values()}
        self.waiting = [file for file in self._new if file not in taken]
        return ready

    def mark_done(self, samples: list[Sample]) -> None:
        for file in (file for sample in samples for file in sample.files.values()):
            self._done[str(file)] = digest(file)[:12].hex(), self._new[file][0]

    def _new_entries(self) -> list[Entry]:
        roots = [root for root in self._roots if root.exists()]
        try:
            entries = list_entries(roots, self._wanted) if roots else []
        except FileNotFoundError:  # A folder was removed in the meantime, so the next look must do.
            entries = []
        earlier, self._new = self._new, {}
        for file in (entry.source for entry in entries):
            with suppress(FileNotFoundError):
                if not self._is_done(file, now := signature(status := file.stat())):
                    # A file server's clock may be ahead of ours.
                    changed = min(max(status.st_mtime, status.st_ctime), time.time())
                    self._new[file] = earlier[file] if file in earlier and earlier[file][0] == now else (now, changed)
        if entries and len(self._done) > len(entries) + MOST_REMOVED:
            present = {str(entry.source) for entry in entries}
            for name in [name for name in self._done if name not in present][:-MOST_REMOVED]:
                del self._done[name]
        return [entry for entry in entries if entry.source in self._new]

    def _is_done(self, file: Path, now: list[int]) -> bool:
        if not (done := self._done.get(str(file))) or (done[1] != now and done[0] != digest(file)[:12].hex()):
            return False
        self._done[str(file)] = done[0], now
        return True

    def _samples(self, entries: list[Entry]) -> list[Sample]:
        if not self._cameras:
            return [Sample(entry.id, {"": entry.source}) for entry in entries]
        parts: dict[object, Sample] = {}
        for entry in entries:
            try:
                (part,) = match_cameras([entry], self._cameras)
            except InputError as error:
                parts[entry.source] = Sample(entry.id, {"": entry.source}, str(error))
            else:
                camera = next(camera for camera, file in part.source.items() if file)
                sample = parts.setdefault(PurePosixPath(part.id).with_suffix(""), Sample(part.id))
                sample.files.setdefault(camera, entry.source)
        return list(parts.values())

    def _is_complete(self, sample: Sample) -> bool:
        ages = {file: time.time() - self._new[file][1] for file in sample.files.values()}
        lacks_photographs = len(sample.files) < len(self._cameras) and not sample.problem
        if min(ages.values()) < max(growing_file.SETTLE_SECONDS, self._wait * lacks_photographs):
            return False
        return not any(age < PATIENCE_SECONDS and _is_cut_short(file) for file, age in ages.items())


def _is_cut_short(path: Path) -> bool:
    """Whether a picture fails to decode, or a WAV file's header gives another length than it has."""
    from PIL import Image

    try:
        if is_image_file(path):
            with Image.open(path) as image:
                image.load()
            return False
        with path.open("rb") as file:
            start = file.read(8)
        stated = int.from_bytes(start[4:], "little") + 8
        return len(start) < 8 or (start.startswith(b"RIFF") and abs(stated - path.stat().st_size) > 1)
    except Exception:  # Decoders raise all sorts of errors on bytes that end early.
        return True
