"""Columns that are kept in the names of folders, as in `machine=A/part-0.parquet`."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from manyview.io.selection import name_key, position_of
from manyview.io.tables.cells import Kind
from manyview.io.tables.table import Batch, Table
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
    return _PartitionedTable(table, values) if values and table.has_header else table


class _PartitionedTable(Table):
    def __init__(self, table: Table, values: dict[str, str]):
        super().__init__(table.path, TableOptions())
        self.cell_reader, self.notes, self._table = table.cell_reader, table.notes, table
        self._values = dict(enumerate(values.values(), len(table.names)))
        # One folder cannot show whether its key holds numbers, so that is judged over all the files.
        self.names, self.kinds = [*table.names, *values], table.kinds + [Kind.WORD] * len(values)

    def _batches(self, numbers: list[int], texts: list[int]) -> Iterator[Batch]:
        own_numbers, own_texts = ([j for j in at if j not in self._values] for at in (numbers, texts))
        for own in self._table.batches(own_numbers, own_texts or ([] if own_numbers else [0])):
            batch = Batch.empty(len(own), len(numbers), len(texts))
            batch.numbers[:, np.isin(numbers, own_numbers)] = own.numbers
            batch.texts[:, np.isin(texts, own_texts)] = own.texts[:, : len(own_texts)]
            for j, value in self._values.items():
                batch.texts[:, np.equal(texts, j)] = value
                if j in numbers:
                    batch.numbers[:, numbers.index(j)] = self.cell_reader.numbers(
                        [value], lambda _: str(self.path.parent)
                    )
            yield batch
