"""Score the pictures or sounds that are put into a folder."""

import time
from pathlib import Path

from manyview.cli.arguments import STANDARD_STREAM
from manyview.cli.live_run import LiveRun
from manyview.cli.terminal import uninterrupted
from manyview.core.files import keep_as_private_as
from manyview.core.progress import log
from manyview.core.text import counted
from manyview.errors import InputError, listing
from manyview.io.image_folders import is_image_file
from manyview.io.live import growing_file
from manyview.io.live.drop_folder import DropFolder, Sample
from manyview.io.sound import is_sound_file
from manyview.model.live_input import IMAGE, SOUND, ImageRows

_BATCH = 64
# Looking at a folder in which nothing is new takes at most this share of the time.
_LOOKING_SHARE = 0.2


def score_dropped_files(run: LiveRun, paths: list[Path], follow: bool, wait: float) -> None:
    """Score the files that are new and complete; with `follow`, until the run is stopped."""
    reader = run.stream.reader
    column, wanted = (IMAGE, is_image_file) if isinstance(reader, ImageRows) else (SOUND, is_sound_file)
    for path in paths:
        if path == STANDARD_STREAM or (path.exists() and not path.is_dir() and not wanted(path)):
            raise InputError(f"In a live run this model takes {column} files or folders of them, not {path}.")
    cameras = [name for name in reader.columns if name not in (column, "id")]
    folder = DropFolder(paths, wanted, cameras, wait, run.saved.get("dropped_files", "{}"))
    run.position = lambda: {"dropped_files": folder.state}

    def look() -> float:
        """Score what is ready, and return the seconds that it took to find."""
        start, samples = time.monotonic(), folder.ready()
        seconds = time.monotonic() - start
        for first in range(0, len(samples), _BATCH):
            with uninterrupted():
                batch = samples[first : first + _BATCH]
                keep_as_private_as(file for sample in batch for file in sample.files.values())
                _score(run, batch, column)
                folder.mark_done(batch)
                run.checkpoint(now=first + _BATCH >= len(samples))
        return seconds

    while follow:
        time.sleep(max(growing_file.POLL_SECONDS, look() / _LOOKING_SHARE))
    look()
    if folder.waiting:
        time.sleep(growing_file.SETTLE_SECONDS)
        look()
    if names := [file.name for file in folder.waiting]:
        log.info(f"Left for the next run, as not yet complete: {counted(len(names), 'file')}, {listing(names, 3)}.")


def _score(run: LiveRun, samples: list[Sample], column: str) -> None:
    rows = [
        {"id": sample.id} | {camera or column: file for camera, file in sample.files.items()}
        for sample in samples
        if not sample.problem
    ]
    for sample in samples:
        if sample.problem:
            run.note_problem(sample.problem)
    if rows:
        run.score(run.stream.reader.read(rows))
