"""A database's table, or its answer to a query, read in batches."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from manyview.core import arrow
from manyview.errors import InputError, listing, unknown
from manyview.io.databases.connection import Connection, connected
from manyview.io.tables.streams import read_batches
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

_BATCH_CELLS = 2**19


def read_database(path: Path, options: TableOptions) -> Table:
    """Paths in its cells start in the current folder."""
    table = getattr(path, "table", None)
    if options.table and options.query:
        raise InputError("Give `table` or `query`, not both.")
    batches = _batches(path, table or options.table, None if table else options.query)
    return read_batches(batches, options, path, folder=Path())


def _batches(path: Path, table: str | None, query: str | None) -> Iterator[pa.RecordBatch]:
    with connected(path) as connection, connection.adbc.cursor() as cursor:
        # As a subquery it can be nothing but one SELECT. The line break ends a comment.
        source = f"(\n{query.strip().rstrip(';') if query else _whole_table(connection, table)}\n)"
        cursor.execute(f"SELECT * FROM {source} AS given LIMIT 0")
        schema = cursor.fetch_arrow_table().schema
        own = [f"c{place}" for place in range(len(schema))]
        given = f"WITH manyview_rows ({', '.join(own)}) AS {source} SELECT"
        if connection.engine == "sqlite":
            cursor.execute(f"{given} {', '.join(f'typeof({name})' for name in own)} FROM manyview_rows LIMIT 100")
            cells = map(_sqlite_cell, own, cursor.fetch_arrow_table().columns)
            cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(_BATCH_CELLS // len(own) + 1)})
        else:
            cells = map(_typed_cell, own, schema)
        cursor.execute(f"{given} {', '.join(cells)} FROM manyview_rows")
        for batch in cursor.fetch_record_batch():
            yield batch.rename_columns(schema.names)


def _whole_table(connection: Connection, table: str | None) -> str:
    tables = connection.tables()
    if table is None and len(tables) != 1:
        held = f"the tables {listing(tables)}" if tables else "no table"
        raise InputError(f"{connection.path} holds {held}: give `table` or `query`.")
    if table is not None and table not in tables:
        # SQL ignores the case of a name that is not quoted, so people do too.
        table = next((name for name in tables if name.lower() == table.lower()), table)
        if connection.engine == "sqlite" and table not in tables:
            raise unknown("table", table, tables)
    return f"SELECT * FROM {connection.quoted(table or tables[0])}"


def _sqlite_cell(name: str, first_types: pa.ChunkedArray) -> str:
    """Any cell may have any type, which the driver refuses. So they come as a CSV file's would, but for files."""
    if "blob" in first_types.to_pylist():
        return f"CAST(coalesce({name}, '') AS BLOB)"
    return f"CASE typeof({name}) WHEN 'real' THEN quote({name}) ELSE CAST(coalesce({name}, '') AS TEXT) END"


def _typed_cell(name: str, field: pa.Field) -> str:
    """The database spells what Arrow has no exact type for, such as a UUID, or a single float that means 0.1."""
    dtype, types = field.type, pa.types
    is_foreign = isinstance(dtype, pa.BaseExtensionType) or b"ADBC:postgresql:typname" in (field.metadata or {})
    needs_text = is_foreign or types.is_float32(dtype) or types.is_interval(dtype) or types.is_dictionary(dtype)
    return f"CAST({name} AS text)" if needs_text and not arrow.is_text(dtype) else name
