"""Columns that are kept in the names of folders, as in `machine=A/part-0.parquet`."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from manyview.core import arrow
from manyview.io.selection import name_key, position_of
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partitions_of(path: Path) -> dict[str, str]:
    """Return the keys and values of the folders right above a file."""
    folders = takewhile(lambda name: "=" in name[1:], reversed(path.absolute().parent.parts))
    pairs = [folder.split("=", 1) for folder in folders][::-1]
    return {unquote(key): "" if value == _NULL else unquote(value) for key, value in pairs}


def keys_to_learn(paths: Sequence[Path], options: TableOptions) -> list[str]:
    """Return the keys that differ between the files or that an option names.

    Another, as in `split=train`, only says where the files are kept, and would make every later row look new.
    """
    found = list(map(partitions_of, paths))
    roles = [options.id, options.label, options.group, options.time, options.tag]
    given = name_key(" ".join(filter(None, [*roles, *options.categorical, *options.ignore, *options.context])))
    given += name_key(" ".join([*options.view, *options.only]))
    keys = dict.fromkeys(key for own in found for key in own)
    return [key for key in keys if len({own.get(key) for own in found}) > 1 or name_key(key) in given]


def with_partitions(table: Table, keys: Sequence[str]) -> Table:
    """Return the table with a column per key that its folders have. A column in the file itself comes first."""
    values = {
        key: value
        for key, value in partitions_of(table.path).items()
        if position_of(key, keys) is not None and position_of(key, table.names) is None
    }

    def with_keys(cells: pa.Table) -> pa.Table:
        for key, value in values.items():
            cells = cells.append_column(key, arrow.from_texts([value] * len(cells)))
        return cells

    return table.changed(with_keys) if values and table.has_header else table
