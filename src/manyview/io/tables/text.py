"""Delimited text, read a chunk at a time: by Arrow where a chunk is regular, and else line by line."""

import csv
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pyarrow import csv as arrow_csv

from manyview.errors import InputError
from manyview.io.tables.fields import GAPS, SPACES, find_separator, header_in, split_rows
from manyview.io.tables.grid import Grid, read_grid
from manyview.io.tables.header import HEAD_ROWS, is_blank
from manyview.io.tables.table import Table
from manyview.io.tables.text_file import Chunk, TextFile
from manyview.options.tables import TableOptions

# Under this size, handing a chunk to Arrow's threads takes longer than splitting it here.
ARROW_FROM_BYTES = 2**15
_HEAD_BYTES = 2**18
_FEWEST_HEAD_LINES = 12
_ROWS_UNDER_KNOWN_HEADER = 10
_WORKERS = min(os.cpu_count() or 1, 4)


def read_text(path: Path, options: TableOptions, names: Sequence[str] = ()) -> Table:
    """A first line that has just the expected `names` is the header, though they be numbers above a single row."""
    file = TextFile(path, options.encoding)
    head = _first_lines(file)
    unaided = options.sep is None and options.header is None and not options.transpose
    separator, first = header_in(head.partition("\n")[0], names) if unaided and len(names) > 1 else ("", [])
    if is_expected := bool(first) and first == names and not separator.startswith(SPACES):
        options = replace(options, header=1)
    else:
        separator = find_separator(head, options.sep)
    if options.transpose:
        return read_grid(path, options, [row for chunk in file.chunks() for row in _split(chunk, separator, path)[0]])
    # Under a known header, a few rows will do if they show the decimal mark. That counts with many small files.
    short = head.split("\n", _ROWS_UNDER_KNOWN_HEADER)[:-1] if is_expected and '"' not in head else []
    is_enough = sum(bool(line.strip(f"{separator} ")) for line in short) == _ROWS_UNDER_KNOWN_HEADER
    grid, first_line = _grid(path, options, "\n".join(short), separator) if is_enough else (None, 0)
    if not (grid and grid.reader.decimal):
        grid, first_line = _grid(path, options, head, separator)
    return grid.table(_batches(_chunks_from(file, first_line), separator, grid))


def _grid(path: Path, options: TableOptions, head: str, separator: str) -> tuple[Grid, int]:
    """Return the layout that the first lines show, and the line on which the data starts."""
    try:
        rows, lines = split_rows(head, separator, strict=False)
    except csv.Error as error:
        raise InputError(f"{path}, line {error.args[0]}, has a field that is too long.") from None
    if head.startswith("sep="):
        rows[0] = []
    grid = Grid(path, options, rows[:HEAD_ROWS], lines, "line")
    return grid, lines[grid.first_row]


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


def _chunks_from(file: TextFile, first_line: int) -> Iterator[Chunk]:
    for chunk in file.chunks():
        if (above := first_line - chunk.first_line) > 0:
            chunk = Chunk(b"".join(chunk.data.split(b"\n", above)[above:]), first_line, chunk.last)
        yield chunk


def _batches(chunks: Iterator[Chunk], separator: str, grid: Grid) -> Iterator[pa.Table]:
    def regular(chunk: Chunk) -> pa.Table | None:
        cells = _parse_regular(chunk.data, separator, grid.names) if len(chunk.data) >= ARROW_FROM_BYTES else None
        return cells if cells and _is_all_data(cells, chunk, grid) else None

    def batch(chunk: Chunk, cells: pa.Table | None) -> pa.Table:
        if cells is None:
            return grid.read(*_split(chunk, separator, grid.path), last=chunk.last)
        grid.rows_read += len(cells)
        return cells

    # The first chunk is often all that is wanted, or all that there is.
    if first := next(chunks, None):
        yield batch(first, regular(first))
    if not first or first.last:
        return
    pending: deque[tuple[Chunk, Future[pa.Table | None]]] = deque()
    with ThreadPoolExecutor(_WORKERS) as pool:
        for chunk in chunks:
            pending.append((chunk, pool.submit(regular, chunk)))
            while len(pending) > (0 if chunk.last else _WORKERS):
                oldest, parsed = pending.popleft()
                yield batch(oldest, parsed.result())


def _parse_regular(data: bytes, separator: str, names: list[str]) -> pa.Table | None:
    """Return the rows as text, or None unless each has a field per name."""
    if separator == GAPS or not separator.isascii():
        return None
    if quoted := b'"' in data:
        # Arrow lets an unclosed quote swallow the last rows, and misses a quote after a space.
        if data.count(b'"') % 2 or f'{separator} "'.encode() in data or (separator == SPACES and b"  " in data):
            return None
    elif separator == SPACES:
        data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
    try:
        return arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=separator, quote_char=quoted and '"', newlines_in_values=quoted),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None


def _is_all_data(cells: pa.Table, chunk: Chunk, grid: Grid) -> bool:
    """Return whether no row is blank, a comment, the header again or a footer."""
    import pyarrow.compute as pc

    def rows(table: pa.Table) -> Iterator[tuple[str, ...]]:
        return zip(*([cell or "" for cell in column.to_pylist()] for column in table.columns), strict=True)

    # The first cell rules out nearly every row, and the others are then asked about the rows that are left.
    starts = "|".join(["```.*", "# .*", *(re.escape(str(row[0]).strip()) for row in grid.heading)])
    suspects = cells
    for j in range(cells.num_columns):
        own = "|".join(re.escape(str(row[j]).strip()) for row in grid.heading if j < len(row)) if j else starts
        column = suspects.column(j)
        found = pc.or_kleene(column.is_null(), pc.match_substring_regex(column, rf"^\s*(|{own})\s*$"))
        if not pc.any(found).as_py():
            break
        suspects = suspects.filter(found)
    else:
        return False
    return not (chunk.last and any(is_blank(row) or grid.footer_word(row) for row in rows(cells[-1:])))
