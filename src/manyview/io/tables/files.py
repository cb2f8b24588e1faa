"""Open table files, and decide whether several are more rows or more views."""

from collections.abc import Callable, Sequence
from pathlib import Path

from manyview.core.database_paths import engine_of
from manyview.errors import InputError
from manyview.io.arrays.reader import holds_arrays
from manyview.io.selection import name_key, same_shape_error
from manyview.io.tables.listed import read_arff, read_json, read_labview
from manyview.io.tables.table import Table
from manyview.io.tables.text import read_text
from manyview.options.tables import TableOptions

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_LISTED: dict[str, Callable[[Path, TableOptions], Table]] = {
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".arff": read_arff,
    ".lvm": read_labview,
}
# Those that are looked for in a folder. A `.json` or `.txt` file there is more often a description.
TEXT_SUFFIXES = (".csv", ".tsv", ".dat", ".data", ".gz", ".jsonl", ".ndjson", ".arff", ".lvm")
_NOT_READ = (".xlsb", ".xml", ".zip", ".feather", ".arrow", ".pkl", ".pickle", ".pt")


def open_table(path: Path, options: TableOptions, names: Sequence[str] = ()) -> Table:
    """`names` are the columns that it is likely to have."""
    suffix = path.suffix.lower()
    if options.decimal not in (None, ".", ",") or options.combine not in (None, "rows", "views"):
        raise InputError("`decimal` takes '.' or ',', and `combine` takes rows or views.")
    if options.header is not None and options.header < 0:
        raise InputError("`header` takes the number of a line, or 0 if there is no header.")
    if engine_of(path):
        from manyview.io.databases.reading import read_database

        return read_database(path, options)
    if options.table or options.query:
        raise InputError(f"`table` and `query` are for a database, and {path} is none.")
    if holds_arrays(path):
        raise InputError(f"{path} holds arrays where a table is needed: give tables alone, or files of arrays alone.")
    if suffix in _NOT_READ:
        raise InputError(f"{path} is in a format that is not read: save it as CSV, xlsx, Parquet, MAT or npz.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    if suffix in PARQUET_SUFFIXES:
        from manyview.io.tables.parquet import read_parquet

        return read_parquet(path, options)
    if suffix in WORKBOOK_SUFFIXES:
        from manyview.io.tables.workbook import read_workbook

        return read_workbook(path, options)
    listed = _LISTED.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    return listed(path, options) if listed else read_text(path, options, names)


def are_more_rows(tables: Sequence[Table], options: TableOptions) -> bool:
    """Files are more rows if one's columns are in all the others, which may add some, such as labels."""
    if len(tables) == 1 or options.combine:
        return len(tables) == 1 or options.combine == "rows"
    if all(table.has_header for table in tables):
        keys = sorted(({name_key(name) for name in table.names} for table in tables), key=len)
        return all(keys[0] <= others for others in keys)
    if len({len(table.names) for table in tables}) > 1:
        return False
    if len({len(table.load()) for table in tables}) == 1:
        raise same_shape_error()
    return True
