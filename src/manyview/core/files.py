"""Check input paths, and write files so that a failure never costs the earlier version."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from manyview.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]


def as_paths(paths: Paths) -> list[Path]:
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    if absent := [path for path in given if not path.exists()]:
        raise InputError(f"There is no file or folder {absent[0]}.")
    return given


@contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """Give a temporary path with the same suffix, which replaces `path` only if the block succeeds."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"Cannot write to {path}: it is a folder.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write to {path}: its folder does not exist.")
    temporary = target.with_name(f".{target.stem[:100]}.{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
