"""A text file's encoding and separator, and its lines in chunks."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import StringIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from manyview.errors import InputError
from manyview.io.limits import Allowance
from manyview.io.tables.cells import CellReader, Kind
from manyview.io.tables.header import HEAD_ROWS, is_blank, usual_width
from manyview.options.tables import TableOptions

CHUNK_CHARACTERS = 2**22
_HEAD_BYTES = 2**20
_LONGEST_LINE = 2**26
_MOST_LINES_IN_A_FIELD = 1000
# Any run of spaces, and a run of two or more, as between aligned names of several words.
SPACES, GAPS = " ", "  "
_SEPARATORS = ("\t", ";", ",", "|", SPACES, GAPS)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "whitespace": SPACES}
_SPACED_FIELD = re.compile(r'"([^"]*)"|([\d./-]{8,10} \d\d?:\d\d\S*|\S+)')


@dataclass
class Chunk:
    text: str
    first_line: int
    last: bool


class TextFile:
    """A file's encoding and separator."""

    def __init__(self, path: Path, options: TableOptions):
        self.path = path
        with self._open_bytes() as file:
            head = file.read(_HEAD_BYTES)
            head += b"" if b"\0" in head else file.readline(_HEAD_BYTES)
        match = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
        if match is None or "\0" in str(match):
            raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252, nor another format that is read.")
        self.encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
        self.head = self._first_lines()
        self.separator = _SEPARATOR_NAMES.get(options.sep or "", options.sep) or self._find_separator()
        if options.sep and (len(self.separator) > 1 or self.separator in '"\r\n'):
            raise InputError(f"`sep` takes one character, tab or space, not {options.sep!r}.")

    @contextmanager
    def _open_bytes(self) -> Iterator[Any]:
        try:
            with gzip.open(self.path) if self.path.suffix.lower() == ".gz" else self.path.open("rb") as file:
                yield file
        except UnicodeError:
            raise InputError(f"{self.path} is not all in one encoding: save it as UTF-8.") from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{self.path} is cut short or damaged.") from None

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        with self._open_bytes() as file, TextIOWrapper(file, self.encoding) as text:
            yield text

    def _line(self, file: IO[str]) -> str:
        if len(line := file.readline(_LONGEST_LINE)) == _LONGEST_LINE:
            raise InputError(f"{self.path} has a line of more than {_LONGEST_LINE:,} characters.")
        return line

    def _read_lines(self, file: IO[str], text: str) -> str:
        """Extend the text to the end of a line that is outside quotes."""
        lines = [text, self._line(file)]
        quotes = sum(line.count('"') for line in lines if '"' in line)
        while quotes % 2 and lines[-1] and len(lines) < _MOST_LINES_IN_A_FIELD:
            lines.append(self._line(file))
            quotes += lines[-1].count('"')
        return "".join(lines)

    def _first_lines(self) -> str:
        lines: list[str] = []
        size = 0
        with self._open() as file:
            while len(lines) < HEAD_ROWS and (size < _HEAD_BYTES // 4 or len(lines) < 12):
                if not (line := self._read_lines(file, "")):
                    break
                lines.append(line)
                size += len(line)
        return "".join(lines)

    def _find_separator(self) -> str:
        """The one that gives the most lines one width, and the most fields that are numbers or times."""
        if declared := re.match(r"sep=(.)\n", self.head):
            return declared[1]
        reader = CellReader()

        def merit(separator: str) -> float:
            try:
                rows = [row for row in _split(self.head, separator, strict=False)[0] if not is_blank(row)]
            except csv.Error:
                return 0
            if not rows or (width := usual_width(rows)) == 1:
                return 0
            kinds = [reader.kind(cell) for row in rows[-20:] for cell in row[:50]]
            if separator in (SPACES, GAPS) and Kind.NUMBER not in kinds:
                return 0
            regular = sum(len(row) == width for row in rows) / len(rows)
            return regular + 1 - kinds.count(Kind.WORD) / len(kinds)

        present = [separator for separator in _SEPARATORS if separator in self.head]
        merits = {separator: merit(separator) for separator in present}
        if delimiters := [s for s in present if s.strip(" ") and merits[s] > 0.8 * max(merits.values())]:
            return max(delimiters, key=merits.__getitem__)
        return max(present, key=merits.__getitem__) if any(merits.values()) else ";"

    def chunks(self, first_line: int) -> Iterator[Chunk]:
        allowance = Allowance(self.path, streamed=True)
        with self._open() as file:
            for _ in islice(file, first_line - 1):
                pass
            text = self._read_lines(file, file.read(CHUNK_CHARACTERS))
            while text:
                allowance.claim(len(text))
                following = self._read_lines(file, file.read(CHUNK_CHARACTERS))
                yield Chunk(text, first_line, last=not following)
                text, first_line = following, first_line + text.count("\n")

    def split(self, chunk: Chunk, *, strict: bool = True) -> tuple[list[list[str]], list[int]]:
        """The rows, and the line on which each starts."""
        try:
            return _split(chunk.text, self.separator, chunk.first_line, strict=strict)
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {error.args[0]}, has a quote that is not closed, or text after one."
            ) from None


def _split(text: str, separator: str, first_line: int = 1, *, strict: bool) -> tuple[list[list[str]], list[int]]:
    if separator in (SPACES, GAPS):
        rows = [_split_spaced(line, separator) for line in text.split("\n")]
        return rows, list(range(first_line, first_line + len(rows)))
    reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    rows, lines = [], [first_line]
    try:
        for row in reader:
            rows.append(row)
            lines.append(first_line + reader.line_num)
    except csv.Error:
        raise csv.Error(lines[-1]) from None
    return rows, lines[:-1]


def _split_spaced(line: str, separator: str) -> list[str]:
    if separator == GAPS:
        return re.split(r"\s{2,}|\t", line.strip())
    if '"' in line or ":" in line:
        return [quoted or bare for quoted, bare in _SPACED_FIELD.findall(line)]
    return line.split()
