"""Find the files that a log was rotated into."""

import re
from contextlib import suppress
from pathlib import Path

from manyview.errors import InputError
from manyview.io.live.bookmarks import Bookmark
from manyview.io.live.growing_file import content_of
from manyview.io.selection import naturally_sorted


def rotated_copies(path: Path, mark: Bookmark) -> list[Path]:
    """Return the log's rotated files that have changed since it was read up to `mark`, the oldest first.

    They lie beside it, and are named as `log.csv.1` or `log.csv-20310301.gz` are. If the marked rows have gone to
    another name, such as `log.1.csv`, files that are numbered in that way count too.
    """
    changed = {}
    for file in path.parent.iterdir():
        with suppress(FileNotFoundError):
            if file.name.startswith(path.stem) and file != path and file.is_file():
                changed[file] = file.stat().st_mtime_ns
    recent = [file for file in naturally_sorted(changed)[::-1] if changed[file] >= mark.modified]
    numbered = re.compile(re.escape(path.name) + r"[._-]\d[\d._T-]*(\.gz)?")
    found = [file for file in recent if numbered.fullmatch(file.name)]
    if recent and not found and mark.rows and not _holds(path, mark):
        patterns = {_pattern(file) for file in recent if _holds(file, mark)}
        found = [file for file in recent if _pattern(file) in patterns]
    return sorted(found, key=changed.__getitem__)


def _pattern(file: Path) -> str:
    return re.sub(r"\d+", "0", file.name.removesuffix(".gz"))


def _holds(path: Path, mark: Bookmark) -> bool:
    with suppress(OSError, InputError), content_of(path) as file:
        return mark.is_in(file)
    return False
