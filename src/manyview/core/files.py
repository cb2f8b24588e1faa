"""Check input paths, and write files so that a failure never costs the earlier version and privacy is kept."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from manyview.core.database_paths import as_path, is_server
from manyview.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]


def as_paths(paths: Paths) -> list[Path]:
    try:
        given = [as_path(paths)] if isinstance(paths, str | os.PathLike) else list(map(as_path, paths))
    except TypeError:
        raise InputError(f"The data must be a path or paths, a frame or dicts, not {type(paths).__name__}.") from None
    if absent := [path for path in given if not (is_server(path) or path.exists())]:
        raise InputError(f"There is no file or folder {absent[0]}.")
    return given


def hidden_beside(path: Path, ending: str) -> Path:
    """Return the path of a hidden file that belongs to this one, such as its lock."""
    target = path.resolve()
    return target.with_name(f".{target.name}.{ending}")


def check_suffix(output: Path | None, *suffixes: str) -> None:
    if output is not None and output.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {output} in that format: end its name with {' or '.join(suffixes)}.")


@dataclass(frozen=True)
class Privacy:
    """The permissions that outputs must not have, and the groups that own inputs which only they may read."""

    denied: int = 0
    groups: frozenset[int] = frozenset()

    def __or__(self, other: "Privacy") -> "Privacy":
        return Privacy(self.denied | other.denied, self.groups | other.groups)

    def denied_to(self, output: os.stat_result) -> int:
        return self.denied | (stat.S_IRWXG if self.groups - {output.st_gid} else 0)


PUBLIC = _privacy = Privacy()


def privacy_of(inputs: Any) -> Privacy:
    """Return that of the most private of these files, folders and their contents. Data in memory has none."""
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    found = PUBLIC
    for source in (as_path(one) for one in given if isinstance(one, str | os.PathLike)):
        for path in [source, *source.rglob("*")]:
            with suppress(OSError):
                found |= _privacy_of_file(path.stat())
    return found


def _privacy_of_file(status: os.stat_result) -> Privacy:
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        return PUBLIC
    denied = ~status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if not status.st_mode & stat.S_IRGRP:
        denied |= stat.S_IRWXG
    if status.st_mode & stat.S_IROTH:
        return Privacy(denied)
    return Privacy(denied | stat.S_IRWXO, frozenset([status.st_gid]))


def keep_as_private_as(inputs: Iterable[Path]) -> None:
    """From now on, the process's files are no more open than the most private of these files and their contents."""
    global _privacy
    _privacy |= privacy_of(list(inputs))
    os.umask(os.umask(0o077) | _privacy.denied)


@contextmanager
def privacy_scope() -> Iterator[None]:
    """Undo, at the block's end, what `keep_as_private_as` did within it."""
    global _privacy
    outer, umask = _privacy, os.umask(0o077)
    os.umask(umask)
    try:
        yield
    finally:
        _privacy = outer
        os.umask(umask)


@contextmanager
def atomic_output(path: PathLike, privacy: Privacy = PUBLIC) -> Iterator[Path]:
    """Give a temporary path with the same suffix, which replaces `path` only if the block succeeds."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"Cannot write to {path}: it is a folder.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write to {path}: its folder does not exist.")
    temporary = target.with_name(f".{target.stem[:100]}.{secrets.token_hex(4)}.partial{target.suffix}")
    try:
        mode = _create(temporary, target, privacy | _privacy)
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _create(temporary: Path, target: Path, privacy: Privacy) -> int:
    """Make the empty file, with the permissions that it may have, and return those."""
    earlier = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    most = (0o666 if earlier is None else earlier | stat.S_IRUSR | stat.S_IWUSR) & ~privacy.denied
    temporary.touch(most, exist_ok=False)
    keep_private(temporary, privacy)
    status = temporary.stat()
    return stat.S_IMODE(status.st_mode) if earlier is None else earlier & ~privacy.denied_to(status)


def keep_private(path: Path, privacy: Privacy = PUBLIC) -> None:
    """Take from an existing file the permissions that outputs must not have."""
    status = path.stat()
    if status.st_mode & (denied := (privacy | _privacy).denied_to(status)):
        path.chmod(stat.S_IMODE(status.st_mode) & ~denied)
