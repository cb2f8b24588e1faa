"""Write a table of results, a batch of rows at a time, as CSV, JSON Lines or Parquet."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from manyview.core.files import atomic_output, check_suffix
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.limits import refusing_damage
from manyview.io.results.json_rows import JsonRows

WriteRows: TypeAlias = Callable[[dict[str, Array]], None]

# Where a spreadsheet would start a formula. In some locales it also splits cells at semicolons and tabs.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SUSPECT = re.compile(r"[\",;\t\r\n]|\0\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
TABLE_SUFFIXES = (".csv", ".parquet", ".jsonl")
_ROWS_AT_ONCE = 20_000
_PARQUET_TYPES = {"b": "bool", "i": "int64", "u": "uint64", "f": "float64", "M": "timestamp[us]"}


class CsvRows:
    """Turns batches of columns into CSV text. Users' text never becomes a formula."""

    def __init__(self, write: Callable[[str], object]):
        self.write = write
        self.names: list[str] = []

    def __call__(self, columns: dict[str, Array]) -> None:
        if not self.names:
            self.names = list(columns)
            self.write(",".join(self._texts(list(columns))) + "\n")
        for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
            cells = [self._cells(columns[name][start : start + _ROWS_AT_ONCE]) for name in self.names]
            # One format for the whole row is twice as fast as the csv module.
            row = ",".join(pattern for pattern, _ in cells) + "\n"
            self.write("".join(map(row.__mod__, zip(*(values for _, values in cells), strict=True))))

    def _cells(self, values: Array) -> tuple[str, list]:
        if values.dtype.kind in "biu":
            return "%d", values.tolist()
        if values.dtype.kind == "f":
            pattern = "%.14g" if values.dtype == np.float64 else "%.8g"
            if not np.isnan(values).any():
                return pattern, values.tolist()
            return "%s", ["" if value != value else pattern % value for value in values.tolist()]
        if values.dtype.kind == "M":
            return "%s", np.where(np.isnat(values), "", values.astype(str)).tolist()
        return "%s", self._texts(["" if value is None else str(value) for value in values.tolist()])

    def _texts(self, texts: list[str]) -> list[str]:
        if not _SUSPECT.search("\0".join(["", *texts])):
            return texts
        return list(map({text: self._text(text) for text in set(texts)}.__getitem__, texts))

    def _text(self, text: str) -> str:
        if not _NUMBER.fullmatch(text):
            text = _FORMULA.sub(r"\1'", text)
        return quoted(text)


def quoted(text: str) -> str:
    """Return the text as one cell of CSV."""
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def text_rows(write: Callable[[str], object], form: str) -> WriteRows:
    """Return what turns batches of columns into "csv" or "jsonl" text."""
    return JsonRows(write) if form == "jsonl" else CsvRows(write)


@contextmanager
def table_writer(path: Path) -> Iterator[WriteRows]:
    """A function that takes batches of columns. The file appears, whole, when the block succeeds."""
    check_suffix(path, *TABLE_SUFFIXES)
    with atomic_output(path) as temporary:
        if path.suffix.lower() != ".parquet":
            # A file name that is not valid Unicode may be an id.
            with temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                yield text_rows(file.write, path.suffix.lower()[1:])
        else:
            with temporary.open("wb") as binary, closing(_ParquetRows(binary)) as rows:
                yield rows


def parquet_columns(path: Path) -> list[str]:
    """Returns a Parquet file's column names; none if it is damaged."""
    from pyarrow.parquet import read_schema

    with suppress(InputError), refusing_damage(path, "a Parquet file"):
        return list(read_schema(path).names)
    return []


class _ParquetRows:
    """Writes each batch as a row group, with the first batch's types. NaN and empty text become null."""

    def __init__(self, file: IO[bytes]):
        self._file = file
        self._writer: Any = None

    def __call__(self, columns: dict[str, Array]) -> None:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter

        if self._writer is None:
            # Flags are floats in a batch that has unscored rows.
            types = {name: _PARQUET_TYPES.get(values.dtype.kind, "string") for name, values in columns.items()}
            schema = pa.schema({name: "int8" if name == "is_anomaly" else dtype for name, dtype in types.items()})
            self._writer = ParquetWriter(self._file, schema)
        arrays = []
        for field in self._writer.schema:
            values: Any = columns[field.name]
            if field.type == pa.string():
                texts = ("" if value is None else str(value) for value in values.tolist())
                values = [text.encode(errors="backslashreplace") or None for text in texts]
            elif values.dtype.kind == "M":
                values = values.astype("datetime64[us]")
            arrays.append(pa.array(values, from_pandas=True).cast(field.type))
        self._writer.write_batch(pa.record_batch(arrays, schema=self._writer.schema))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
