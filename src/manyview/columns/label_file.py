"""Labels from another file: `FILE` or `FILE:COLUMN`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from manyview.columns.fitted import Columns, is_unnamed
from manyview.columns.join import id_key, index_ids
from manyview.columns.rows import output_name
from manyview.core.progress import log
from manyview.core.records import Records, Samples
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.arrays.layouts import as_labels, find_labels
from manyview.io.arrays.reader import holds_arrays, load_variables
from manyview.io.labels import labels_path
from manyview.io.selection import name_key, select_one
from manyview.io.tables.files import open_table
from manyview.io.tables.names import is_id_name, is_label_name
from manyview.options.tables import TableOptions

_S = TypeVar("_S", bound=Samples)


def with_labels(batches: Iterable[_S], spec: str | None, layout: Columns | None = None) -> Iterator[_S]:
    """Yield the batches with the labels of the file `spec`, if one is named.

    They are matched on a column that names the rows in both files, else by row order.
    """
    if not spec:
        yield from batches
        return
    path, column = labels_path(spec)
    labels, others = (_from_arrays(path, column), {}) if holds_arrays(path) else _from_table(path, column)
    key, row_of = "", None
    seen = matched = 0
    for batch in batches:
        if not seen and others:
            key, row_of = _shared_key(batch, layout, others, path)
            log.info(f"The labels are matched {'by row order' if row_of is None else f'on {key!r}'}.")
        if row_of is not None:
            rows = np.array(
                [row_of.get(id_key(value), -1) for value in _row_names(batch, layout).get(key, [""] * len(batch))]
            )
            matched += (rows >= 0).sum()
            yield replace(batch, labels=np.append(labels, "")[rows])
        elif seen + len(batch) <= len(labels):
            yield replace(batch, labels=labels[seen + _file_order(batch)])
        seen += len(batch)
    if row_of is None and seen != len(labels):
        raise InputError(f"{path} has {len(labels):,} labels for {seen:,} rows: correct it, or match them with `id`.")
    if row_of is not None and not matched:
        raise InputError(f"{path} has no id in common with the data: its ids are {listing(row_of, 3)}.")


def _row_names(batch: Samples, layout: Columns | None) -> dict[str, Array]:
    """The columns that may name the rows. Ids that only count the rows are not among them."""
    if layout is None:
        return {}
    ids = {layout.id: batch.ids} if layout.id and batch.ids.dtype == object else {}
    return ids | {name: batch.carried[output_name(name)] for name in layout.carried}


def _shared_key(
    batch: Samples, layout: Columns | None, others: dict[str, Array], path: Path
) -> tuple[str, dict[str, int] | None]:
    """The data's column to match on, and the row of each of its values among the labels."""
    for name, values in _row_names(batch, layout).items():
        own = set(map(id_key, values))
        # Numbers under another name, or none, may be a mere row counter.
        is_text = not all(value.isdigit() for value in own)
        for other, texts in others.items():
            same_name = name_key(other) == name_key(name)
            if same_name and layout and name == layout.id:
                return name, index_ids(texts, str(path))
            if is_text or (same_name and not is_unnamed(name, 0)):
                ids = set(map(id_key, texts)) - {""}
                if len(ids) == len(texts) and len(ids & own) > min(len(ids), len(own)) / 2:
                    return name, index_ids(texts, str(path))
    return "", None


def _file_order(batch: Samples) -> Array:
    """Each row's place in the batch before it was sorted by time."""
    if not isinstance(batch, Records) or batch.positions is None or batch.files is None:
        return np.arange(len(batch))
    return np.argsort(np.lexsort([batch.positions, batch.files]))


def _from_arrays(path: Path, name: str | None) -> Array:
    variables = load_variables(path, [])
    labels = as_labels(*variables.values()) if len(variables) == 1 else find_labels(variables, name)[1]
    if labels is None:
        raise InputError(f"No labels were found in {path}: name them as FILE:VARIABLE, among {listing(variables)}.")
    return labels


def _from_table(path: Path, column: str | None) -> tuple[Array, dict[str, Array]]:
    """The labels, and the other columns by name."""
    table = open_table(path, TableOptions()).load()
    columns = {name: table.texts(name) for name in table.names}
    repeating = [name for name, texts in columns.items() if len(set(texts)) < len(texts)]
    named = [[name for name in table.names if is_label_name(name)], [n for n in table.names if not is_id_name(n)]]
    named += [repeating] if len(columns) == 2 else []
    if not (column := column or next((names[0] for names in named if len(names) == 1), None)):
        raise InputError(f"Say which of {listing(table.names)} holds the labels, as `labels={path}:COLUMN`.")
    del columns[chosen := table.names[select_one(column, table.names, "labels")]]
    return table.without_missing(chosen), columns
