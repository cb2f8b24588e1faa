"""Tables as views, for `mv.read` and for estimators that are given a frame."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manyview.columns.fitted import Columns
from manyview.columns.label_file import with_labels
from manyview.columns.reader import find_layout, read_in_batches, read_training
from manyview.core.inputs import columns_by_view, is_table
from manyview.core.records import Records, concatenate, known_about
from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.views import Views
from manyview.errors import InputError, listing
from manyview.extract.encoding import Encoding
from manyview.extract.registry import recognise, table_encoding
from manyview.io.arrays.reader import read_arrays
from manyview.io.dataset import Dataset
from manyview.io.labels import as_numbers_if_whole
from manyview.io.tables.frame import read_frame
from manyview.io.tables.inputs import array_files, table_inputs
from manyview.options.changes import options_from
from manyview.options.tables import TableOptions


@stored("tables.views", layout=Columns, encoding=Encoding)
@dataclass
class TableViews:
    """How a table's columns become views: what each column is for, and the fitted encoders."""

    layout: Columns
    encoding: Encoding

    @classmethod
    def of_frame(cls, frame: Any, views: Mapping[str, Any], codes: bool) -> tuple["TableViews", Rows]:
        """Learn from a frame, and return its rows too. They stay in their order, and stand alone."""
        options = TableOptions()
        table = read_frame(frame, options, index=False)
        chosen = columns_by_view(views, table.names)
        in_views = {name for names in chosen.values() for name in names}
        listed = (item for own in views.values() for item in (own if isinstance(own, list | tuple) else [own]))
        outright = [item for item in listed if isinstance(item, str) and item in in_views]
        layout, tables = find_layout(table, options, recognise, keep_rows=True, wanted=outright)
        layout.date_styles |= {name: (None, layout.time_style) for name in layout.time if name in layout.kinds}
        layout = replace(layout, time=[], group=None, id=None)
        if chosen:
            layout.views = {view: [name for name in names if name in layout.kinds] for view, names in chosen.items()}
            if empty := [view for view, names in layout.views.items() if not names]:
                raise InputError(f"The view {listing(empty)} has no column to learn from, only ids or the like.")
            layout.kinds = {name: layout.kinds[name] for names in layout.views.values() for name in names}
            layout.types = {name: own for name, own in layout.types.items() if name in in_views}
        records = read_training(tables, layout, options)
        encoding = table_encoding(layout, options, codes=codes)
        return cls(layout, encoding), Rows(records, encoding.fit_encode(records))

    def takes(self, X: Any) -> bool:
        """Return whether X is a table, or a matrix with the training table's columns in their order."""
        return is_table(X) or (isinstance(X, np.ndarray) and X.shape[1:] == (len(self.layout.names),))

    def read(self, data: Any, options: TableOptions) -> tuple[Records, Views]:
        """Return a later table's records and views."""
        batches = read_in_batches(table_inputs(data, options), self.layout, options, 0, self.encoding.remembers)
        records = _active(concatenate(list(batches)))
        return records, self.encoding.encode(records, {})


@dataclass(kw_only=True)
class TableDataset(Dataset):
    """A table's data set, which can show how to read another table."""

    table_views: TableViews


def read(paths: Any, *, like: Dataset | None = None, **options: Any) -> Dataset:
    """Read tables or research files, and return their views, labels and ids.

    Args:
        paths: A file, a folder, a list of files, a pandas or Polars frame, or a list of dicts.
        like: The result of an earlier call. A table then gets its views, categories and windows.
        options: The fields of `TableOptions`. `view` may be a dict of name to columns.
    """
    settings = options_from(TableOptions(), options)
    if isinstance(like, TableDataset):
        data = _dataset(like.table_views, *like.table_views.read(paths, settings))
    elif files := array_files(paths, settings):
        (data,) = with_labels([read_arrays(files, settings)], settings.labels)
    else:
        layout, tables = find_layout(table_inputs(paths, settings), settings, recognise)
        records = read_training(tables, layout, settings, is_log=lambda rows: rows.times is not None)
        encoding = _plain_encoding(layout, settings)
        views = encoding.fit_encode(records := _active(records))
        data = _dataset(TableViews(layout, encoding), replace(records, notes=records.notes + encoding.notes()), views)
    return data if data.labels is None else replace(data, labels=as_numbers_if_whole(data.labels))


def _plain_encoding(layout: Columns, options: TableOptions) -> Encoding:
    """Only what any estimator can take, and a data set file can hold."""
    views = {
        view: [n for n in names if layout.kinds[n] not in ("date", "blank")] for view, names in layout.views.items()
    }
    return table_encoding(replace(layout, views=views), options, codes=False)


def _dataset(table_views: TableViews, records: Records, views: Views) -> Dataset:
    return TableDataset(views=views, table_views=table_views, **known_about(records))


def _active(records: Records) -> Records:
    if records.active is not None and not records.active.any():
        raise InputError("No row meets the conditions of `only`.")
    return records if records.active is None else records[records.active]
