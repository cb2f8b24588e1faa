"""Write a table of results, a batch of rows at a time, as CSV or Parquet."""

import glob
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import numpy as np

from manyview.core.files import atomic_output, check_suffix
from manyview.core.types import Array

WriteRows: TypeAlias = Callable[[dict[str, Array]], None]

# Where a spreadsheet would start a formula. In some locales it also splits cells at semicolons and tabs.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SUSPECT = re.compile(r"[\",;\t\r\n]|\0\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
TABLE_SUFFIXES = (".csv", ".parquet")
_ROWS_AT_ONCE = 20_000


class CsvRows:
    """Turns batches of columns into CSV text. Users' text never becomes a formula, unless `exact` keeps it as it is."""

    def __init__(self, write: Callable[[str], object], exact: bool = False):
        self.write = write
        self.exact = exact
        self.first: dict[str, np.dtype] = {}

    def __call__(self, columns: dict[str, Array]) -> None:
        if not self.first:
            self.first = {name: values.dtype for name, values in columns.items()}
            self.write(",".join(self._texts(list(columns))) + "\n")
        for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
            cells = [self._cells(columns[name][start : start + _ROWS_AT_ONCE]) for name in self.first]
            # One format for the whole row is twice as fast as the csv module.
            row = ",".join(pattern for pattern, _ in cells) + "\n"
            self.write("".join(map(row.__mod__, zip(*(values for _, values in cells), strict=True))))

    def _cells(self, values: Array) -> tuple[str, list]:
        if values.dtype.kind in "biu":
            return "%d", values.tolist()
        if values.dtype.kind == "f":
            pattern = "%r" if self.exact else "%.14g" if values.dtype == np.float64 else "%.8g"
            if not np.isnan(values).any():
                return pattern, values.tolist()
            return "%s", ["" if value != value else pattern % value for value in values.tolist()]
        if values.dtype.kind == "M":
            return "%s", np.where(np.isnat(values), "", values.astype(str)).tolist()
        return "%s", self._texts(["" if value is None else str(value) for value in values.tolist()])

    def _texts(self, texts: list[str]) -> list[str]:
        return list(map(self._text, texts)) if _SUSPECT.search("\0".join(["", *texts])) else texts

    def _text(self, text: str) -> str:
        if not self.exact and not _NUMBER.fullmatch(text):
            text = _FORMULA.sub(r"\1'", text)
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


@contextmanager
def table_writer(path: Path) -> Iterator[WriteRows]:
    """A function that takes batches of columns. The file appears, whole, when the block succeeds."""
    check_suffix(path, *TABLE_SUFFIXES)
    with atomic_output(path) as temporary:
        if path.suffix.lower() == ".csv":
            with _csv_file(temporary, exact=False) as rows:
                yield rows
            return
        # DuckDB writes Parquet in one statement, so the rows wait on disk.
        with TemporaryDirectory(prefix=".manyview-", dir=temporary.parent) as folder:
            with _csv_file(spool := Path(folder, "rows.csv"), exact=True) as rows:
                yield rows
            _to_parquet(spool, rows.first, temporary)


@contextmanager
def _csv_file(path: Path, exact: bool) -> Iterator[CsvRows]:
    # A file name that is not valid Unicode may be an id.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        yield CsvRows(file.write, exact)


def parquet_columns(path: Path) -> list[str]:
    """Returns a Parquet file's column names; none if it is damaged."""
    import duckdb

    with suppress(duckdb.Error), duckdb.connect() as connection:
        return connection.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False).columns
    return []


def _to_parquet(spool: Path, dtypes: dict[str, np.dtype], target: Path) -> None:
    import duckdb

    kinds = {"b": "BOOLEAN", "i": "BIGINT", "u": "UBIGINT", "f": "DOUBLE", "M": "TIMESTAMP"}
    # Flags are floats in a batch that has unscored rows.
    types = ["TINYINT" if name == "is_anomaly" else kinds.get(dtype.kind, "VARCHAR") for name, dtype in dtypes.items()]
    try:
        with duckdb.connect() as connection:
            table = connection.read_csv(
                glob.escape(str(spool)),
                header=True,
                sep=",",
                quotechar='"',
                escapechar='"',
                dtype=types,
                strict_mode=False,
                hive_partitioning=False,  # A folder called machine=all is no column.
            )
            table.write_parquet(str(target))
    except duckdb.IOException as error:
        raise OSError(str(error)) from error
