"""Delimited text, read a chunk at a time: by DuckDB or NumPy where a chunk is regular, and else cell by cell."""

import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core.blocks import has_nan
from manyview.core.types import Array
from manyview.io.tables.duck import read_regular_text
from manyview.io.tables.table import SUMMARY_WORDS, Batch, CellTable, GridTable
from manyview.io.tables.text_file import GAPS, SPACES, Chunk, TextFile
from manyview.options.tables import TableOptions

# Under this size, starting DuckDB takes longer than reading cell by cell.
FAST_FROM_CHARACTERS = 2**19
_MANY_COLUMNS = 400
_WORKERS = min(os.cpu_count() or 1, 4)
_SUMMARY_ROW = re.compile(rf'^[^\w\n]*({SUMMARY_WORDS}):?"?\s*[,;|\t]', re.I | re.M)


def open_text(path: Path, options: TableOptions) -> CellTable:
    text = TextFile(path, options)
    if not options.transpose:
        return TextTable(text, options)
    return GridTable(path, options, [row for chunk in text.chunks(1) for row in text.split(chunk)[0]])


class TextTable(CellTable):
    def __init__(self, file: TextFile, options: TableOptions):
        super().__init__(file.path, options)
        self._file = file
        rows, lines = file.split(Chunk(file.head, 1, last=False), strict=False)
        if file.head.startswith("sep="):
            rows[0] = []
        self._first_line = lines[self._find_header(rows, lines, options.header)]

    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        pending: deque[tuple[Chunk, Future[Batch | None]]] = deque()
        with ThreadPoolExecutor(_WORKERS) as pool:
            for chunk in self._file.chunks(self._first_line):
                pending.append((chunk, pool.submit(self._read_fast, chunk, numbers, texts)))
                while len(pending) > (0 if chunk.last else _WORKERS):
                    oldest, fast = pending.popleft()
                    yield fast.result() or self._read_rows(*self._file.split(oldest), numbers, texts, last=oldest.last)

    def _read_fast(self, chunk: Chunk, numbers: list[int], texts: list[int]) -> Batch | None:
        """None if the chunk has anything that needs a closer look."""
        text, separator = chunk.text, self._file.separator
        if len(text) < FAST_FROM_CHARACTERS or not numbers or separator == GAPS:
            return None
        if chunk.last and _SUMMARY_ROW.search(text[-(2**16) :]):
            return None
        # The fast parsers let an unclosed quote swallow the last rows, and may miss a quote after a space.
        if set(numbers) & set(texts) or ('"' in text and (text.count('"') % 2 or f'{separator} "' in text)):
            return None
        width, batch = len(self.names), None
        if self.cell_reader.decimal != "," and (separator == SPACES or width > _MANY_COLUMNS):
            batch = _read_with_numpy(text, separator, width, numbers, texts)
        if batch is None and separator != SPACES:
            batch = read_regular_text(text, separator, width, self.cell_reader, numbers, texts)
        return None if batch is None or _has_infinity_or_empty_row(batch.numbers) else batch


def _read_with_numpy(text: str, separator: str, width: int, numbers: list[int], texts: list[int]) -> Batch | None:
    """For what DuckDB cannot split, or is slow to set up for. NumPy takes no empty cells."""
    cells: dict[int, list[str]] = {j: [] for j in set(range(width)) - set(numbers)}
    converters: dict[int | str, Any] = {j: partial(_keep, column) for j, column in cells.items()}
    delimiter = None if separator == SPACES else separator
    try:
        values = np.loadtxt(
            StringIO(text), delimiter=delimiter, converters=converters, comments=None, quotechar='"', ndmin=2
        )
    except ValueError:
        return None
    if values.shape[1] != width:
        return None
    return Batch(values[:, numbers], np.array([cells[j] for j in texts], object).reshape(len(texts), len(values)).T)


def _keep(column: list[str], cell: str) -> float:
    column.append(cell.strip())
    return 0.0


def _has_infinity_or_empty_row(values: Array) -> bool:
    return has_nan(values) and bool(np.isinf(values).any() or np.isnan(values).all(axis=1).any())
