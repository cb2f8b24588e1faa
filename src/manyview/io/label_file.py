"""Labels from another file: `--labels FILE` or `--labels FILE:COLUMN`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.arrays.layouts import as_labels, find_labels
from manyview.io.arrays.reader import holds_arrays, load_variables
from manyview.io.dataset import Samples
from manyview.io.selection import position_of, select_one
from manyview.io.tables.features import Rows
from manyview.io.tables.files import open_table
from manyview.io.tables.join import id_key, index_ids
from manyview.io.tables.names import is_label_name
from manyview.options.tables import TableOptions

_S = TypeVar("_S", bound=Samples)


def labels_path(spec: str) -> tuple[Path, str | None]:
    file, colon, column = spec.rpartition(":")
    path, name = (Path(spec), None) if Path(spec).is_file() or not colon else (Path(file), column)
    if not path.is_file():
        raise InputError(f"There is no file of labels {path}.")
    return path, name


def with_labels(batches: Iterable[_S], spec: str, id_column: str | None) -> Iterator[_S]:
    """Match on the id column if both files have it, else by row order."""
    path, column = labels_path(spec)
    labels, row_of = (_from_arrays(path, column), None) if holds_arrays(path) else _from_table(path, column, id_column)
    seen = matched = 0
    for batch in batches:
        if row_of is not None:
            rows = np.array([row_of.get(id_key(value), -1) for value in batch.ids])
            matched += (rows >= 0).sum()
            yield replace(batch, labels=np.append(labels, "")[rows])
        elif seen + len(batch) <= len(labels):
            yield replace(batch, labels=labels[seen + _file_order(batch)])
        seen += len(batch)
    if row_of is None and seen != len(labels):
        raise InputError(f"{path} has {len(labels):,} labels for {seen:,} rows: correct it, or match them with --id.")
    if row_of is not None and not matched:
        raise InputError(f"{path} has no id in common with the data: its ids are {listing(row_of, 3)}.")


def _file_order(batch: Samples) -> Array:
    """Each row's place in the batch before it was sorted by time."""
    if not isinstance(batch, Rows):
        return np.arange(len(batch))
    return np.argsort(np.lexsort([batch.positions, batch.sequences >> 32]))


def _from_arrays(path: Path, name: str | None) -> Array:
    variables = load_variables(path, [])
    labels = as_labels(*variables.values()) if len(variables) == 1 else find_labels(variables, name)[1]
    if labels is None:
        raise InputError(f"No labels were found in {path}: name them as FILE:VARIABLE, among {listing(variables)}.")
    return labels


def _from_table(path: Path, column: str | None, id_column: str | None) -> tuple[Array, dict[str, int] | None]:
    table = open_table(path, TableOptions())
    key = position_of(id_column, table.names) if id_column else None
    others = [j for j in range(len(table.names)) if j != key]
    named = [j for j in others if len(others) == 1 or is_label_name(table.names[j])]
    if column is None and len(named) != 1:
        raise InputError(f"Say which of {listing(table.names)} holds the labels, as --labels {path}:COLUMN.")
    position = select_one(column, table.names, "labels") if column else named[0]
    texts = table.whole([], [position] if key is None else [position, key]).texts
    return texts[:, 0], None if key is None else index_ids(texts[:, 1], str(path))
