"""Write results as they come, so that a reader sees each at once."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from manyview.core.files import atomic_output, check_suffix, keep_private
from manyview.core.progress import log
from manyview.core.types import Array
from manyview.errors import listing
from manyview.io.results.kinds import OutputKind, header_names
from manyview.io.results.table_file import quoted, text_rows

LIVE_SUFFIXES = (".csv", ".jsonl")


@contextmanager
def live_writer(path: Path, kind: OutputKind, append: bool) -> Iterator["LiveFile"]:
    """Give a function that adds batches of columns to a file.

    With `append`, a file of this kind goes on. Otherwise the first batch starts it anew.
    """
    check_suffix(path, *LIVE_SUFFIXES)
    file = LiveFile(path, append and kind.describes(path))
    yield file
    file.start()


class LiveFile:
    """It is opened for each batch, so that it may be rotated. A CSV file gains any column that a batch brings."""

    def __init__(self, path: Path, goes_on: bool):
        self.path, self._goes_on, self._is_started = path, goes_on, False

    def __call__(self, columns: dict[str, Array]) -> None:
        append(self.path, self.prepare([columns]))

    def start(self) -> None:
        if not self._is_started and self._goes_on:
            keep_private(self.path)
            _drop_unfinished_line(self.path)
        elif not self._is_started or not self.path.exists():
            with atomic_output(self.path):
                pass
        self._is_started = True

    def prepare(self, batches: Sequence[dict[str, Array]]) -> str:
        """Give the file a header that suits these batches, and return the text that is to be added for them."""
        self.start()
        form, tables = self.path.suffix.lower()[1:], [list[str]() for _ in batches]
        for texts, columns in zip(tables, batches, strict=True):
            text_rows(texts.append, form)(columns)
        if form != "csv":
            return "".join(text for texts in tables for text in texts)
        if not self.path.stat().st_size:
            append(self.path, tables[0][0])
        names = self._widened([header_names(texts[0]) for texts in tables])
        rows = io.StringIO(newline="")
        for header, *texts in tables:
            if header_names(header) == names:
                rows.writelines(texts)
            else:
                _copy_rows(io.StringIO("".join([header, *texts]), newline=""), rows, names)
        return rows.getvalue()

    def _widened(self, headers: list[list[str]]) -> list[str]:
        """Return the file's columns, after adding those that it lacks, as when an update brings `resembles`."""
        with _open_text(self.path, "r") as file:
            present = next(csv.reader(file))
        names = list(present)
        for header in headers:
            for before, name in zip([None, *header], header, strict=False):
                if name not in names:
                    names.insert(0 if before is None else names.index(before) + 1, name)
        if names != present:
            with atomic_output(self.path) as wider, _open_text(wider, "w") as new, _open_text(self.path, "r") as old:
                new.write(_line(names))
                _copy_rows(old, new, names)
            log.info(f"{self.path} gains the column {listing(name for name in names if name not in present)}.")
        return names


def append(path: Path, text: str | bytes, *, durably: bool = False) -> None:
    """Add all of the text to the file or, as on a full disk, none of it."""
    rest = encoded(text) if isinstance(text, str) else text
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            file.truncate(size)
            raise
        if durably:
            os.fsync(file.fileno())


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _open_text(path: Path, mode: str) -> IO[str]:
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")


def _copy_rows(table: IO[str], target: IO[str], names: list[str]) -> None:
    target.writelines(_line([row.get(name) or "" for name in names]) for row in csv.DictReader(table))


def _line(cells: list[str]) -> str:
    return ",".join(map(quoted, cells)) + "\n"


def _drop_unfinished_line(path: Path) -> None:
    """A run that was killed in mid-line had not saved its state, so the row comes again."""
    with path.open("r+b") as file:
        start = file.seek(max(path.stat().st_size - 2**20, 0))
        if not (ending := file.read()).endswith(b"\n"):
            file.truncate(start + ending.rfind(b"\n") + 1)
