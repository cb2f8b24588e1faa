"""Load a model, change it and save it, with one command at a time."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from manyview.cli.arguments import given, inputs, open_model
from manyview.core.files import hidden_beside, keep_as_private_as
from manyview.core.progress import log
from manyview.io.results.kinds import MODEL
from manyview.io.results.outputs import prepare_outputs
from manyview.model.file import save
from manyview.model.model import Model
from manyview.options.changes import options_from


def change_model(
    path: Path, output: Path, change: Callable[[Model], Model], data: list[Path], options: dict[str, Any], force: bool
) -> Model:
    """Save at `output` what `change` makes of the model at `path`. `options` are for reading `data` only."""
    with ExitStack() as stack:
        if path.is_file() and output.resolve() == path.resolve():
            prepare_outputs({MODEL: output}, [], force=True)
            _wait_for_turn(path, stack)
        model = open_model(path, {})
        saved, model.options = model.options, options_from(model.options, options)
        prepare_outputs({MODEL: output}, inputs(data, given(model.options)), force)
        keep_as_private_as([path])
        changed = change(model)
        changed.options = replace(changed.options, **{name: getattr(saved, name) for name in options})
        save(changed, output)
    log.info(f"Saved the model as {output}.")
    return changed


def _wait_for_turn(path: Path, stack: ExitStack) -> None:
    """Two commands that loaded the same model would each save it without the other's change."""
    lock = FileLock(hidden_beside(path, "lock"))
    try:
        stack.enter_context(lock.acquire(blocking=False))
    except Timeout:
        log.info(f"Waiting for another command that is changing {path}.")
        stack.enter_context(lock)
