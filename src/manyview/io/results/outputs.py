"""Check where results will go, before any work is done."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from manyview.core.database_paths import engine_of
from manyview.core.files import keep_as_private_as
from manyview.errors import InputError
from manyview.io.databases.writing import check_tables
from manyview.io.results.kinds import EVENTS, FINDINGS, SCORES, OutputKind


def prepare_outputs(
    outputs: Mapping[OutputKind, Path | None], inputs: Iterable[Path], force: bool = False, read: str | None = None
) -> None:
    """Refuse an output that cannot be written, or that would replace an input, another output or another kind of file.

    `force` allows only the last. What the command writes from now on is no more open than its inputs.
    `read` is the table or query that is read from a database among the inputs.
    """
    given = list(inputs)
    sources = [path for path in given if path.exists()]
    tables = {"results": outputs.get(SCORES), "findings": outputs.get(FINDINGS), "events": outputs.get(EVENTS)}
    check_tables(tables, given, read, force)
    taken = set()
    for kind, output in outputs.items():
        if output is None or (kind in (SCORES, FINDINGS, EVENTS) and engine_of(output)):
            continue
        target = output.resolve()
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write to {output}: it is {'a folder' if target.is_dir() else 'not a file'}.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write to {output}: its folder does not exist.")
        if not all(os.access(path, os.W_OK) for path in (target.parent, target) if path.exists()):
            raise InputError(f"Cannot write to {output}: it or its folder is read-only.")
        if target in taken:
            raise InputError(f"Two outputs would be written to {output}: give them different names.")
        taken.add(target)
        for source in sources:
            _check_apart(output, target, source)
        if not force and target.exists() and target.stat().st_size and not kind.describes(target):
            raise InputError(
                f"{output} exists and is not {kind.name}: choose another name, or replace it with `force`."
            )
    keep_as_private_as(sources)


def check_output_folder(folder: Path, inputs: Iterable[Path]) -> None:
    """Refuse a folder for outputs that is an input folder or lies in one, where its files would be read next time."""
    for source in inputs:
        if source.is_dir() and folder.resolve().is_relative_to(source.resolve()):
            raise InputError(f"The output {folder} is inside the input folder {source}: write it somewhere else.")


def _check_apart(output: Path, target: Path, source: Path) -> None:
    if source.is_dir() and any(source.samefile(folder) for folder in target.parents):
        raise InputError(f"The output {output} is inside the input folder {source}: write it somewhere else.")
    # A folder may reach the output through a link.
    if target.exists() and any(_same(target, path) for path in [source, *source.rglob("*")]):
        raise InputError(f"The output {output} is also an input: give it another name.")


def _same(target: Path, path: Path) -> bool:
    return path.exists() and (path.samefile(target) or (path.is_symlink() and path.resolve() in target.parents))
