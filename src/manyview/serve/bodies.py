"""A request's body to rows. A file's content may be sent, but never its name or address."""

import base64
import json
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser

from manyview.errors import InputError, listing
from manyview.io.selection import name_key
from manyview.model.live_input import InputColumn

Row = dict[str, Any]
_MOST_FIELDS = 2000
_MOST_OTHER_COLUMNS = 2000


def json_rows(body: bytes, file_columns: Collection[str], most_rows: int) -> list[Row]:
    """Return the rows of a JSON list, or of one object. A file's bytes are in base64."""
    try:
        rows = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not valid JSON: {getattr(error, 'msg', 'it cannot be read')}.") from None
    rows = [rows] if isinstance(rows, dict) else rows
    if not isinstance(rows, list):
        raise InputError('The body must be a list of rows, such as [{"flow": 31.5}].')
    _check_count(len(rows), most_rows)
    if stray := next((number for number, row in enumerate(rows, 1) if not isinstance(row, dict)), None):
        raise InputError(f'Row {stray} is not an object such as {{"flow": 31.5}}.')
    return [_with_files(row, file_columns) for row in rows] if file_columns else rows


def json_body(rows: list[Row], body: bytes | None) -> bytes:
    """Return the rows as JSON in UTF-8, which `json_rows` reads back. That is their `body`, if it is such JSON."""
    if body is not None and b"\0" not in body[:4]:
        return body
    return json.dumps(rows, default=lambda content: base64.b64encode(content).decode()).encode()


async def form_rows(headers: Headers, body: bytes, file_columns: Collection[str], most_rows: int) -> list[Row]:
    """Return a row per uploaded file. A field that is given once holds for every row."""

    async def content() -> AsyncGenerator[bytes, None]:
        yield body

    try:
        form = await MultiPartParser(headers, content(), max_files=most_rows, max_fields=_MOST_FIELDS).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"The form cannot be read: {getattr(error, 'message', error)}") from None
    columns: dict[str, list[Any]] = {}
    names = []
    for name, value in form.multi_items():
        if not isinstance(value, str):
            names.append(value.filename or "")
            name = _file_column(name, file_columns)
        columns.setdefault(name, []).append(value if isinstance(value, str) else await value.read())
    await form.close()
    count = max(map(len, columns.values()), default=0)
    if len(names) == count:
        columns.setdefault("id", names)
    if uneven := [name for name, values in columns.items() if len(values) not in (1, count)]:
        raise InputError(f"The column {uneven[0]!r} must be given once, or once for each of the {count} rows.")
    rows = ({name: values[row % len(values)] for name, values in columns.items()} for row in range(count))
    return [_with_files(row, file_columns) for row in rows]


def raw_rows(body: bytes, fields: Row, file_columns: Collection[str]) -> list[Row]:
    """Return the one row of a body that is a file, with the other columns from the query."""
    return [_with_files(fields | {_file_column("file", file_columns): body}, file_columns)]


def check_width(rows: list[Row], columns: Mapping[str, InputColumn]) -> None:
    """Refuse rows whose keys and lists would make a table far larger than the body."""
    names = set().union(*rows)
    if not {dict, list}.isdisjoint(type(cell) for row in rows for cell in row.values()):
        whole = {name for name, column in columns.items() if column.kind in ("numbers", "sound")}
        names = set().union(*(_leaves({name: row[name] for name in row.keys() - whole}) for row in rows))
        if any(isinstance(row.get(name), dict) for row in rows for name in whole):
            raise InputError(f"The column {listing(whole)} takes no object.")
    if len(names) > len(columns) + _MOST_OTHER_COLUMNS:
        raise HTTPException(413, f"The rows have over {_MOST_OTHER_COLUMNS:,} columns that the model does not take.")


def _leaves(cell: Any, place: str = "") -> Iterator[str]:
    if isinstance(cell, dict | list):
        for key, item in cell.items() if isinstance(cell, dict) else enumerate(cell):
            yield from _leaves(item, f"{place}.{key}")
    else:
        yield place


def _check_count(count: int, most: int) -> None:
    if count > most:
        raise HTTPException(413, f"The request has {count:,} rows, and the limit is {most:,}.")


def _file_column(name: str, file_columns: Collection[str]) -> str:
    """Where there is only one such column, an upload may have any name."""
    matching = [column for column in file_columns if name_key(column) == name_key(name) or len(file_columns) == 1]
    if not matching:
        expected = f"its columns of files are {listing(file_columns)}" if file_columns else "send rows as JSON"
        raise InputError(f"The model takes no file as {name!r}: {expected}.")
    return matching[0]


def _with_files(row: Row, file_columns: Collection[str]) -> Row:
    keys = set(map(name_key, file_columns))
    return {name: _file_cell(cell, name) if name_key(name) in keys else cell for name, cell in row.items()}


def _file_cell(cell: Any, name: str) -> Any:
    if cell is None or isinstance(cell, bytes) or cell == "":
        return cell or None
    if isinstance(cell, list) and all(type(item) in (int, float) for item in cell):  # A signal.
        return cell
    try:
        return base64.b64decode(cell.partition(";base64,")[2] if cell.startswith("data:") else cell, validate=True)
    except (AttributeError, ValueError):
        raise InputError(
            f"The column {name!r} takes a file's content, uploaded or in base64. A path or URL is never opened."
        ) from None
