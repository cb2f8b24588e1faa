"""Delimited text, read a chunk at a time: by Arrow where a chunk is regular, and else cell by cell."""

import csv
import os
import re
from collections import deque
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from manyview.errors import InputError
from manyview.io.tables.cells import CellReader, Kind
from manyview.io.tables.fields import GAPS, SPACES, find_separator, separator_between, split_rows
from manyview.io.tables.footers import SUMMARY_WORDS
from manyview.io.tables.header import HEAD_ROWS
from manyview.io.tables.table import Batch, CellTable, GridTable
from manyview.io.tables.text_file import Chunk, TextFile
from manyview.options.tables import TableOptions

# Under this size, importing Arrow takes longer than reading cell by cell.
FAST_FROM_BYTES = 2**18
_HEAD_BYTES = 2**18
_FEWEST_HEAD_LINES = 12
_WORKERS = min(os.cpu_count() or 1, 4)
_SUMMARY_ROW = re.compile(rf'^[^\w\n]*({SUMMARY_WORDS}):?"?\s*[,;|\t]'.encode(), re.I | re.M)


def open_text(path: Path, options: TableOptions, names: Sequence[str] = ()) -> CellTable:
    """A first line that has just the expected `names` is the header, though they be numbers above a single row."""
    file = TextFile(path, options.encoding)
    head = _first_lines(file)
    unaided = options.sep is None and options.header is None and not options.transpose
    if unaided and (separator := separator_between(names, head.partition("\n")[0])):
        return TextTable(file, head, separator, replace(options, header=1))
    separator = find_separator(head, options.sep)
    if not options.transpose:
        return TextTable(file, head, separator, options)
    return GridTable(path, options, [row for chunk in file.chunks() for row in _split(chunk, separator, path)[0]])


def _first_lines(file: TextFile) -> str:
    head = ""
    for chunk in file.chunks(_HEAD_BYTES):
        if (head := head + chunk.text).count("\n") >= _FEWEST_HEAD_LINES:
            break
    lines = head.split("\n", HEAD_ROWS)[:HEAD_ROWS]
    start = "\n".join(lines)
    # A quoted field may run on past the last of these lines.
    return head if start.count('"') % 2 else start


def _split(chunk: Chunk, separator: str, path: Path) -> tuple[list[list[str]], list[int]]:
    try:
        return split_rows(chunk.text, separator, chunk.first_line, strict=True)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {error.args[0]}, has a quote that is not closed, text after one, or an overlong field."
        ) from None


class TextTable(CellTable):
    def __init__(self, file: TextFile, head: str, separator: str, options: TableOptions):
        super().__init__(file.path, options)
        self._file, self._separator = file, separator
        try:
            rows, lines = split_rows(head, separator, strict=False)
        except csv.Error as error:
            raise InputError(f"{self.path}, line {error.args[0]}, has a field that is too long.") from None
        if head.startswith("sep="):
            rows[0] = []
        self._first_line = lines[self._find_header(rows[:HEAD_ROWS], lines, options.header)]

    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        pending: deque[tuple[Chunk, Future[Batch | None] | None]] = deque()
        with ThreadPoolExecutor(_WORKERS) as pool:
            for chunk in self._chunks_of_data():
                large = len(chunk.data) >= FAST_FROM_BYTES
                pending.append((chunk, pool.submit(self._read_fast, chunk, numbers, texts) if large else None))
                while len(pending) > (0 if chunk.last else _WORKERS):
                    oldest, fast = pending.popleft()
                    yield (fast.result() if fast else None) or self._read_rows(
                        *_split(oldest, self._separator, self.path), numbers, texts, last=oldest.last
                    )

    def _chunks_of_data(self) -> Iterator[Chunk]:
        for chunk in self._file.chunks():
            if (above := self._first_line - chunk.first_line) > 0:
                chunk = Chunk(b"".join(chunk.data.split(b"\n", above)[above:]), self._first_line, chunk.last)
            yield chunk

    def _read_fast(self, chunk: Chunk, numbers: list[int], texts: list[int]) -> Batch | None:
        """Return None if the chunk has anything that needs a closer look."""
        # It takes a column of numbers to notice a row that is no data, such as the header again.
        parsed = numbers or [j for j, kind in enumerate(self.kinds) if kind == Kind.NUMBER and j not in texts][:1]
        if not parsed or set(parsed) & set(texts) or (chunk.last and _SUMMARY_ROW.search(chunk.data[-(2**14) :])):
            return None
        words = [j for j in texts if self.kinds[j] == Kind.WORD]
        batch = read_regular_text(chunk.data, self._separator, len(self.names), self.cell_reader, parsed, texts, words)
        if batch is None or (not np.isfinite(batch.numbers).all() and _has_infinity_or_empty_row(batch)):
            return None
        return Batch(batch.numbers[:, : len(numbers)], batch.texts)


def _has_infinity_or_empty_row(batch: Batch) -> bool:
    """A row with no number passes only if it has text in two columns, which a remark or an empty row has not."""
    texts = batch.texts[np.isnan(batch.numbers).all(axis=1)]
    return bool(np.isinf(batch.numbers).any() or ((texts != "").sum(axis=1) < 2).any())


def read_regular_text(
    data: bytes,
    separator: str,
    width: int,
    reader: CellReader,
    numbers: list[int],
    texts: list[int],
    words: Container[int] = (),
) -> Batch | None:
    """Parse rows of plain numbers and text. Returns None if any row is something else.

    The columns at `words` are likely to repeat, so each of their values becomes one string.
    """
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    from manyview.io.tables.arrow import batch_of

    if separator in (GAPS, reader.decimal) or not separator.isascii():
        return None
    if quoted := b'"' in data:
        # Arrow lets an unclosed quote swallow the last rows, and misses a quote after a space.
        if data.count(b'"') % 2 or f'{separator} "'.encode() in data or (separator == SPACES and b"  " in data):
            return None
    elif separator == SPACES:
        data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
    # The types are always given, since a guess from one chunk can misread it.
    types = {str(j): pa.float64() for j in numbers} | {str(j): pa.string() for j in texts}
    types |= {str(j): pa.dictionary(pa.int32(), pa.string()) for j in texts if j in words}
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(
                column_names=list(map(str, range(width))), use_threads=False, block_size=len(data) + 1
            ),
            arrow_csv.ParseOptions(delimiter=separator, quote_char=quoted and '"', newlines_in_values=quoted),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=reader.missing_words,
                decimal_point=reader.decimal or ".",
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    return batch_of(table.num_rows, columns[: len(numbers)], [columns[list(types).index(str(j))] for j in texts])
