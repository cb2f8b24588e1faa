"""Check where results will go, before any work is done."""

import os
from collections.abc import Iterable
from pathlib import Path

from manyview.errors import InputError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    sources = [path for path in inputs if path.exists()]
    taken = set()
    for output in filter(None, outputs):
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


def check_suffix(output: Path | None, *suffixes: str) -> None:
    if output is not None and output.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {output} in that format: end its name with {' or '.join(suffixes)}.")


def _check_apart(output: Path, target: Path, source: Path) -> None:
    if source.is_dir() and any(source.samefile(folder) for folder in target.parents):
        raise InputError(f"The output {output} is inside the input folder {source}: write it somewhere else.")
    # A folder may reach the output through a link.
    if target.exists() and any(_same(target, path) for path in [source, *source.rglob("*")]):
        raise InputError(f"The output {output} is also an input: give it another name.")


def _same(target: Path, path: Path) -> bool:
    return path.exists() and (path.samefile(target) or (path.is_symlink() and path.resolve() in target.parents))
