"""manyview score on a pipe, on a growing file or folder, or with a state."""

from contextlib import ExitStack
from pathlib import Path

from manyview.cli.arguments import STANDARD_STREAM
from manyview.cli.live_folder import score_dropped_files
from manyview.cli.live_run import LiveOutputs, LiveRun
from manyview.cli.live_tables import LiveTables
from manyview.errors import InputError
from manyview.model.live_input import ImageRows, SoundRows
from manyview.model.model import Model


def score_live(model: Model, paths: list[Path], follow: bool, wait: float, outputs: LiveOutputs) -> LiveRun:
    """Score until the input ends or the run is stopped, and return the run with its counts."""
    if [outputs.scores, outputs.events, outputs.findings].count(STANDARD_STREAM) > 1:
        raise InputError("Only one of scores, events and findings can go to standard output: name a file with -o.")
    with ExitStack() as stack:
        run = LiveRun(model, outputs, stack)
        try:
            if isinstance(run.stream.reader, ImageRows | SoundRows):
                score_dropped_files(run, paths, follow, wait)
            else:
                LiveTables(run, may_overlap=follow or bool(outputs.state)).read(paths, follow)
        except (KeyboardInterrupt, SystemExit):
            run.finish()
            run.check_complete()
            raise
        run.finish()
    return run
