"""Write results as they come, so that a reader sees each at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from manyview.core.files import atomic_output, check_suffix, keep_private
from manyview.errors import InputError
from manyview.io.results.kinds import OutputKind, column_names, header_names
from manyview.io.results.table_file import WriteRows, text_rows

LIVE_SUFFIXES = (".csv", ".jsonl")


@contextmanager
def live_writer(path: Path, kind: OutputKind, append: bool) -> Iterator[WriteRows]:
    """Give a function that adds batches of columns to a file.

    With `append`, a file of this kind goes on. Otherwise the first batch starts it anew.
    """
    check_suffix(path, *LIVE_SUFFIXES)
    file = _LiveFile(path, append and kind.describes(path))
    yield file
    file.start()


class _LiveFile:
    def __init__(self, path: Path, append: bool):
        self._path, self._is_started = path, False
        self._names = column_names(path) if append else []

    def start(self) -> None:
        if not self._is_started and self._names:
            keep_private(self._path)
            _drop_unfinished_line(self._path)
        elif not self._is_started:
            with atomic_output(self._path):
                pass
        self._is_started = True

    def __call__(self, columns: dict) -> None:
        self.start()
        texts: list[str] = []
        text_rows(texts.append, form := self._path.suffix.lower()[1:])(columns)
        # Opening the file for each batch lets it be rotated.
        with self._path.open("a", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if form == "csv" and file.tell():
                if self._names and self._names != header_names(texts[0]):
                    raise InputError(f"{self._path} has other columns than these results: give another name.")
                del texts[0]
            self._names = []
            file.write("".join(texts))


def _drop_unfinished_line(path: Path) -> None:
    """A run that was killed in mid-line had not saved its state, so the row comes again."""
    with path.open("r+b") as file:
        start = file.seek(max(path.stat().st_size - 2**20, 0))
        if not (ending := file.read()).endswith(b"\n"):
            file.truncate(start + ending.rfind(b"\n") + 1)
