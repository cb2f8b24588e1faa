"""A database's URL as a path, which goes wherever a file's does and never shows its password."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from manyview.errors import InputError

if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())  # Before Python 3.12, `Path` itself cannot be subclassed.

_URL = re.compile(r"([a-z][a-z0-9]+)(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)
_ENGINES = {"sqlite": "sqlite", "duckdb": "duckdb", "postgresql": "postgresql", "postgres": "postgresql"}
_SUFFIXES = {".db": "sqlite", ".sqlite": "sqlite", ".sqlite3": "sqlite", ".duckdb": "duckdb", ".ddb": "duckdb"}
_SECRETS = re.compile(r"(:/+[^\s/:@]*:)\S*(?=@)|(password=)[^&\s]*", re.IGNORECASE)


class DatabasePath(_Path):
    """A file's own path, or a server's URL without its password and parameters. `table` is from `?table=NAME`."""

    engine = shown = uri = ""
    table: str | None = None
    secrets: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.shown or super().__str__()


def as_path(given: str | os.PathLike[str]) -> Path:
    """Return a file's path, or a `DatabasePath` for a URL."""
    if not (isinstance(given, str) and (url := _URL.fullmatch(given))):
        return given if isinstance(given, DatabasePath) else Path(given)
    if (engine := _ENGINES.get(url[1].lower())) is None:
        raise InputError(
            f"A URL with {url[1]}:// is not read: give a file, or sqlite:///, duckdb:/// or postgresql://."
        )
    path = _server(url[2]) if engine == "postgresql" else _file(engine, url[2])
    path.engine = engine
    return path


def engine_of(path: Path) -> str | None:
    """Return "sqlite", "duckdb" or "postgresql" for a database, by its URL, its first bytes or else its name."""
    if isinstance(path, DatabasePath) and path.engine:
        return path.engine
    if not (path.is_file() and path.stat().st_size):
        return _SUFFIXES.get(path.suffix.lower())
    with path.open("rb") as file:
        start = file.read(16)
    return (
        "sqlite"
        if start == b"SQLite format 3\0"
        else "duckdb"
        if start[8:12] == b"DUCK" and start[15:] == b"\0"
        else None
    )


def with_table(database: str | os.PathLike[str], table: str) -> DatabasePath:
    """Return a path to this table of the database."""
    given = as_path(database)
    if (engine := engine_of(given)) is None:
        raise InputError(f"{given} is no database: give a URL, or a name that ends with .db or .duckdb.")
    path = DatabasePath(given)
    vars(path).update(getattr(given, "__dict__", {}), engine=engine, table=table)
    return path


def is_server(path: Path) -> bool:
    return isinstance(path, DatabasePath) and path.engine == "postgresql"


def without_passwords(text: str) -> str:
    """Return a message with stars for the password of any URL in it."""
    return _SECRETS.sub(lambda found: f"{found[1] or found[2]}***", text)


def _file(engine: str, rest: str) -> DatabasePath:
    location, _, parameters = rest.partition("?")
    given = _parameters(parameters)
    if not location.startswith("/") or location == "/" or given.keys() - {"table"}:
        raise InputError(f"Write {engine}:///shop.db, or {engine}:////data/shop.db for an absolute path.")
    path = DatabasePath(unquote(location[1:]))
    path.table = given.get("table")
    return path


def _server(rest: str) -> DatabasePath:
    """People paste passwords with @, / or ? in them, parts of which the driver would quote in an error as the host."""
    if not (parts := re.fullmatch(r"(?:([^:/?]*)(?::(.*))?@)?([^@?]*)(?:\?(\w+=.*))?", rest, re.DOTALL)):
        raise InputError("Write a server's URL as postgresql://USER:PASSWORD@HOST:PORT/DATABASE.")
    if plain := re.fullmatch(r"(?:([^:/?]*)(?::([^/?]*))?@)?([^@?/]*/[^@?]*)\?(\w+=.*)", rest, re.DOTALL):
        parts = plain  # An @ among the parameters ends no password.
    user, password, location, parameters = parts.groups()
    given = ({"password": unquote(password)} if password else {}) | _parameters(parameters or "")
    shown = f"postgresql://{f'{user}@' if user else ''}{location}"
    path = DatabasePath(shown)
    path.shown, path.table = shown, given.pop("table", None)
    settings = {"connect_timeout": "20", "keepalives_idle": "30", "application_name": "manyview"} | given
    account = f"{quote(unquote(user), safe='')}@" if user else ""
    path.uri = f"postgresql://{account}{location}?" + "&".join(f"{k}={quote(v, safe='')}" for k, v in settings.items())
    secrets = [value for key, value in given.items() if "password" in key.lower() and value]
    path.secrets = (*secrets, *(quote(secret, safe="") for secret in secrets))
    return path


def _parameters(text: str) -> dict[str, str]:
    return {key: unquote(value) for key, _, value in (pair.partition("=") for pair in text.split("&") if pair)}
