"""The fast readers, on DuckDB. Types and dialect are always given, since its own guesses can misread a file."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from manyview.core.blocks import row_chunks
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.limits import Allowance, refusing_damage
from manyview.io.tables.cells import CellReader, Kind
from manyview.io.tables.header import HEAD_ROWS, unique_names
from manyview.io.tables.table import Batch, Table
from manyview.options.tables import TableOptions

BATCH_CELLS = 2**22
_LONGEST_TEXT = 1000
_NUMBER_TYPES = {"float", "double", "decimal"} | {
    sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")
}
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "enable_external_file_cache": False,
    "memory_limit": "4GB",
    "temp_directory": "",
}


@cache
def _database() -> Any:
    import duckdb

    database = duckdb.connect(config=_SETTINGS)
    # Prefetching would hold a whole row group, which may be the whole file.
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL disable_parquet_prefetching = true")
    return database


def _cursor() -> Any:
    return _database().cursor().execute("SET enable_progress_bar = false")


def _literal(text: str) -> str:
    # Bound parameters would make DuckDB import pandas, where it is installed.
    return "'" + text.replace("'", "''") + "'"


def _file(path: Path) -> str:
    return _literal(glob.escape(str(path.resolve())))


def _fetch(source: str, numbers: list[str], texts: list[str]) -> Batch:
    """Evaluate SQL expressions over a source."""
    expressions = [f"{e}::DOUBLE" for e in numbers] + [f"coalesce({e}::VARCHAR, '')" for e in texts]
    selection = ", ".join(f"{expression} AS r{k}" for k, expression in enumerate(expressions))
    with _cursor() as cursor:
        columns = list(cursor.execute(f"SELECT {selection} FROM {source}").fetchnumpy().values())
    batch = Batch.empty(len(columns[0]), len(numbers), len(texts))
    for k, column in enumerate(columns[: len(numbers)]):
        batch.numbers[:, k] = np.ma.filled(column, np.nan)
    for k, column in enumerate(columns[len(numbers) :]):
        batch.texts[:, k] = list(map(str.strip, column.tolist()))
    return batch


def read_regular_text(
    text: str, separator: str, width: int, reader: CellReader, numbers: list[int], texts: list[int]
) -> Batch | None:
    """Parse rows of plain numbers and text; None if any row is something else."""
    import duckdb

    if reader.decimal == separator:
        return None
    dialect = (
        f"delim = {_literal(separator)}, decimal_separator = '{reader.decimal or '.'}', quote = '\"', escape = '\"', "
        "new_line = '\\n', header = false, auto_detect = false, strict_mode = true, hive_partitioning = false, "
        "parallel = false"
    )
    words = ", ".join(map(_literal, reader.missing_words))
    written = "translate(c{}, '.,', '!.')" if reader.decimal == "," else "c{}"
    # Looking for the words that stand for an empty cell is slower, so it is the second try.
    tries = (
        (set(numbers), [f"c{j}" for j in numbers]),
        (set[int](), [f"(CASE WHEN trim(c{j}) IN ({words}) THEN NULL ELSE {written.format(j)} END)" for j in numbers]),
    )
    with TemporaryDirectory(prefix="manyview-") as folder:
        (path := Path(folder) / "chunk.csv").write_bytes(text.encode())
        for typed, expressions in tries:
            columns = {f"c{j}": "DOUBLE" if j in typed else "VARCHAR" for j in range(width)}
            with suppress(duckdb.Error):
                source = f"read_csv({_file(path)}, columns = {columns}, {dialect})"
                return _fetch(source, expressions, [f"c{j}" for j in texts])
    return None


class ParquetTable(Table):
    """A column of lists, such as an embedding, is as many columns as its lists have items."""

    def __init__(self, path: Path, options: TableOptions):
        super().__init__(path, options)
        self._source = f"read_parquet({_file(path)}, hive_partitioning = false, file_row_number = true)"
        self._expressions: list[str] = []
        self._typed: list[bool] = []
        with refusing_damage(path, "a Parquet file"), _cursor() as cursor:
            groups = f"SELECT DISTINCT row_group_id, row_group_num_rows FROM parquet_metadata({_file(path)})"
            self._length = sum(rows for _, rows in cursor.execute(groups).fetchall())
            if not self._length:
                raise InputError(f"{path} has no rows of data.")
            self._allowance = Allowance(path, streamed=True)
            relation = cursor.sql(f"SELECT * EXCLUDE (file_row_number) FROM {self._source}")
            columns = zip(relation.columns, relation.types, strict=True)
            self.names = unique_names([name for column in columns for name in self._add_column(*column, cursor)])
            untyped = [j for j, typed in enumerate(self._typed) if not typed]
            head: Iterator[Array] = iter(self._rows(slice(0, HEAD_ROWS), [], untyped).texts.T if untyped else [])
        self.kinds = [Kind.NUMBER if typed else self.cell_reader.column_kind(next(head)) for typed in self._typed]

    def _add_column(self, name: str, dtype: Any, cursor: Any) -> list[str]:
        quoted = '"' + name.replace('"', '""') + '"'
        items = {name.strip(): quoted}
        self._allowance.claim(8 * self._length)
        if dtype.id in ("list", "array") and dtype.children[0][1].id in _NUMBER_TYPES:
            sizes = f"SELECT min(len({quoted})), max(len({quoted})) FROM {self._source}"
            shortest, longest = cursor.execute(sizes).fetchone()
            if longest and shortest == longest:
                self._allowance.claim(longest * (8 * self._length + 2**14))
                items, dtype = {f"{name}_{i}": f"{quoted}[{i}]" for i in range(1, longest + 1)}, dtype.children[0][1]
        self._expressions += items.values()
        self._typed += [dtype.id in _NUMBER_TYPES] * len(items)
        return list(items)

    def _rows(self, rows: slice, numbers: list[int], texts: list[int]) -> Batch:
        source = f"{self._source} WHERE file_row_number >= {rows.start} AND file_row_number < {rows.stop}"
        shortened = [f"left({self._expressions[j]}::VARCHAR, {_LONGEST_TEXT})" for j in texts]
        with refusing_damage(self.path, "a Parquet file"):
            return _fetch(source, [self._expressions[j] for j in numbers], shortened)

    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        typed = [j for j in numbers if self._typed[j]]
        written = [j for j in numbers if not self._typed[j]]
        for rows in row_chunks(self._length, len(numbers) + 8 * len(texts + written), BATCH_CELLS):
            batch = self._rows(rows, typed, texts + written)
            values: Array = batch.numbers
            if written or np.isinf(values).any():
                cells = dict(zip(typed + written, [*values.T, *batch.texts.T[len(texts) :]], strict=True))
                values = np.column_stack([self._checked(cells[j], j, rows.start) for j in numbers])
            yield Batch(values, batch.texts[:, : len(texts)])

    def _checked(self, cells: Array, column: int, first_row: int) -> Array:
        if cells.dtype != object and not np.isinf(cells).any():
            return cells
        return self.cell_reader.numbers(list(map(str, cells)), partial(self._place, column, first_row))

    def _place(self, column: int, first_row: int, row: int) -> str:
        return f"{self.path}, row {first_row + row + 1}: the column {self.names[column]!r}"
