"""A PostgreSQL server of the tests' own, on loopback, and a fresh database of each engine."""

import os
import shutil
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from urllib.parse import quote

import adbc_driver_postgresql.dbapi
import pytest

from manyview.core.database_paths import as_path
from manyview.io.databases.connection import connected

PASSWORD = "s3cr:et/p@ss?word"
_numbers = count()


@dataclass
class Database:
    url: str
    password: str = PASSWORD

    def run(self, *statements):
        with connected(as_path(self.url), writes=True) as connection:
            for statement in statements:
                connection.execute(statement)
            connection.commit()

    def load(self, name, table):
        with connected(as_path(self.url), writes=True) as connection, connection.adbc.cursor() as cursor:
            cursor.adbc_ingest(name, table, "create")
            connection.commit()

    def frame(self, table):
        with connected(as_path(self.url)) as connection, connection.adbc.cursor() as cursor:
            cursor.execute(f"SELECT * FROM {connection.quoted(table)}")
            return cursor.fetch_arrow_table().to_pandas()

    def tables(self):
        with connected(as_path(self.url)) as connection:
            return connection.tables()

    def at(self, table):
        return f"{self.url}?table={quote(table)}"


@pytest.fixture(scope="session")
def server():
    """The server's URL, without a database."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    # It refuses to run as root, and nobody else may enter pytest's own folders.
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        Path(folder, "password").write_text(PASSWORD)
        if user:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, user)

        def run(program, *words):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *words]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "owner", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale", "-EUTF8")
        free.close()
        settings = f"-h 127.0.0.1 -p {port} -c unix_socket_directories='' -c fsync=off"
        run("pg_ctl", "start", "--wait", "--timeout=300", "-l", "log", "-o", settings)
        try:
            yield f"postgresql://owner:{quote(PASSWORD, safe='')}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--wait", "-m", "immediate")


@pytest.fixture
def postgres(server):
    name = f"shop{next(_numbers)}"
    with adbc_driver_postgresql.dbapi.connect(f"{server}/postgres", autocommit=True) as own, own.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}")
    return Database(f"{server}/{name}")


@pytest.fixture
def sqlite(tmp_path):
    return Database(f"sqlite:///{tmp_path}/shop.db")


@pytest.fixture
def duckdb(tmp_path):
    return Database(f"duckdb:///{tmp_path}/shop.duckdb")


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)
