"""Write results to tables of one database, all of them or none."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from manyview.core.database_paths import engine_of, is_server
from manyview.errors import InputError

# PostgreSQL silently cuts a longer name short.
_LONGEST_NAME = 63


def database_tables(outputs: Mapping[str, Path | None]) -> dict[str, str]:
    """Return the table of each output that is a database. The keys are "results", "findings" and "events"."""
    own = {what: path for what, path in outputs.items() if path and engine_of(path)}
    tables = {what: getattr(path, "table", None) or f"manyview_{what}" for what, path in own.items()}
    if len(set(map(_place, own.values()))) > 1:
        raise InputError("Tables are written in one transaction, so they must all be in one database.")
    if len({name.lower() for name in tables.values()}) < len(tables):
        raise InputError("Two outputs would be written to one table: give them different names.")
    if long := [name for name in tables.values() if len(name.split(".", 1)[-1].encode()) > _LONGEST_NAME]:
        raise InputError(f"The table's name {long[0]!r} is longer than {_LONGEST_NAME} bytes.")
    return tables


def check_tables(outputs: Mapping[str, Path | None], sources: Iterable[Path], read: str | None, force: bool) -> None:
    """Refuse, before any work, to replace a table without `force`, or one that the table or query `read` names."""
    if not (tables := database_tables(outputs)):
        return
    from manyview.io.databases.connection import connected

    path = outputs[next(iter(tables))]
    assert path
    if not (is_server(path) or path.parent.is_dir()):
        raise InputError(f"Cannot write to {path}: its folder does not exist.")
    if not (is_server(path) or (path.exists() and path.stat().st_size)):
        return
    with connected(path) as connection:
        existing = {name.lower() for name in connection.tables()}
    named = [getattr(one, "table", None) or read or " ".join(existing) for one in sources if _may_be_same(one, path)]
    for table in tables.values():
        own = table.lower().rpartition(".")[2]
        is_there = not existing.isdisjoint([table.lower(), table.lower().removeprefix("public.").removeprefix("main.")])
        if is_there and re.search(rf"(?<!\w){re.escape(own)}(?!\w)", " ".join(named).lower()):
            raise InputError(f"The table {table!r} is also an input: write to another.")
        if is_there and not force:
            raise InputError(f"{path} has a table {table!r} already: choose another name, or replace it with `force`.")


@contextmanager
def staged(outputs: Mapping[str, Path | None], force: bool = False) -> Iterator[dict[str, Path | None]]:
    """Give the outputs with a Parquet file in place of each database, and load those when the block succeeds.

    So the transaction is short, and the rows may come from the very database that they go to.
    """
    if not (tables := database_tables(outputs)):
        yield dict(outputs)
        return
    with TemporaryDirectory(prefix="manyview-") as folder:
        files = {what: Path(folder, f"{what}.parquet") for what in tables}
        yield {**outputs, **files}
        path = outputs[next(iter(tables))]
        assert path
        is_new = not (is_server(path) or path.exists())
        try:
            _load(path, {tables[what]: file for what, file in files.items()}, force)
        except BaseException:
            if is_new:
                path.unlink(missing_ok=True)
            raise


def _load(path: Path, files: Mapping[str, Path], force: bool) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    from manyview.io.databases.connection import connected

    with connected(path, writes=True) as connection:
        for table, file in files.items():
            if force:
                connection.execute(f"DROP TABLE IF EXISTS {connection.quoted(table)}")
            *schema, name = connection.parts(table)
            with ParquetFile(file) as parquet, connection.adbc.cursor() as cursor:
                rows = pa.RecordBatchReader.from_batches(parquet.schema_arrow, parquet.iter_batches())
                cursor.adbc_ingest(name, rows, "create", db_schema_name=schema[0] if schema else None)
        connection.commit()


def _place(path: Path) -> str:
    return str(path) if is_server(path) else str(path.resolve())


def _may_be_same(source: Path, output: Path) -> bool:
    """One server has many names, so only the database's own is compared."""
    return source.name == output.name if is_server(source) and is_server(output) else _place(source) == _place(output)
