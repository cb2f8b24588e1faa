"""One connection, whose errors are one sentence with no password in it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from manyview.core.database_paths import DatabasePath, engine_of
from manyview.core.text import shortened
from manyview.errors import InputError, needs_extra

# In SQL's codes, the classes of a failed connection, a server that is out of resources, and one that shuts down.
_SYSTEM_FAILURES = ("08", "53", "57", "58")


class Connection:
    """All that it does is one transaction, which is rolled back unless `commit` is called."""

    def __init__(self, path: Path, adbc: Any):
        self.path, self.engine, self.adbc = path, engine_of(path), adbc

    def execute(self, sql: str) -> None:
        with self.adbc.cursor() as cursor:
            cursor.execute(sql)

    def tables(self) -> list[str]:
        """Return the names of the tables and views, with the schema in front where that is not the current one."""
        sql = (
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_'"
            if self.engine == "sqlite"
            else "SELECT CAST(CASE WHEN table_schema = current_schema() THEN table_name"
            " ELSE table_schema || '.' || table_name END AS text) FROM information_schema.tables"
            " WHERE table_schema NOT IN ('pg_catalog', 'information_schema')"
        )
        with self.adbc.cursor() as cursor:
            cursor.execute(sql)
            return sorted(cursor.fetch_arrow_table().column(0).to_pylist())

    def parts(self, table: str) -> list[str]:
        """Return a name as its schema, if it has one, and its table."""
        return [table] if self.engine == "sqlite" else table.split(".", 1)

    def quoted(self, table: str) -> str:
        return ".".join(map(quoted_name, self.parts(table)))

    def commit(self) -> None:
        self.adbc.commit()


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def connected(path: Path, *, writes: bool = False) -> Iterator[Connection]:
    """Unless it `writes`, the database itself refuses any change."""
    with needs_extra("db", "A database"):
        from adbc_driver_manager import Error

    adbc = None
    try:
        with needs_extra("db", "A database"):
            adbc = _connect(path, writes)
        connection = Connection(path, adbc)
        if connection.engine == "postgresql" and not writes:
            connection.execute("SET TRANSACTION READ ONLY")
            connection.execute("SET LOCAL synchronize_seqscans = off")  # Or a large table may start in its middle.
        elif connection.engine == "sqlite":
            connection.execute("PRAGMA busy_timeout = 20000")
        yield connection
    except (Error, OSError, pa.ArrowException) as error:
        raise _told(error, path, "connect to" if adbc is None else "write to" if writes else "read") from None
    finally:
        with suppress(Error):
            if adbc is not None:
                adbc.close()


def _connect(path: Path, writes: bool) -> Any:
    engine = engine_of(path)
    if engine == "postgresql":
        import adbc_driver_postgresql.dbapi

        assert isinstance(path, DatabasePath)
        return adbc_driver_postgresql.dbapi.connect(path.uri)
    if engine == "sqlite":
        import adbc_driver_sqlite.dbapi

        return adbc_driver_sqlite.dbapi.connect(
            f"file:{quote(bytes(path.absolute()))}?mode={'rwc' if writes else 'ro'}"
        )
    import adbc_driver_duckdb
    import adbc_driver_manager.dbapi

    mode = "READ_WRITE" if writes else "READ_ONLY"
    settings = {"path": str(path.absolute()), "access_mode": mode, "autoinstall_known_extensions": "false"}
    return adbc_driver_manager.dbapi.connect(
        driver=adbc_driver_duckdb.driver_path(), entrypoint="duckdb_adbc_init", db_kwargs=settings
    )


def _told(error: Exception, path: Path, action: str) -> Exception:
    """A wrong query or password is the user's to fix. A lost connection is a failure of the system."""
    cause = " ".join(str(error).split())
    for secret in getattr(path, "secrets", ()):
        cause = cause.replace(secret, "***")
    state = getattr(error, "sqlstate", None) or ""
    is_lost = state.startswith(_SYSTEM_FAILURES) or (action != "connect to" and "connection" in cause.lower())
    cause = shortened(cause.partition(" Query was:")[0].partition(" LINE ")[0].rpartition("[libpq] ")[2], 300).rstrip(
        "."
    )
    untouched = " No table was changed." if action == "write to" else ""
    if is_lost:
        return ConnectionError(f"The connection to {path} was lost: {cause}.{untouched}")
    return InputError(f"Cannot {action} {path}: {cause}.{untouched}")
