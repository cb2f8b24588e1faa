"""The sample of its training rows that a model keeps, so that it can be fitted again without its training file."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.records import Records, row_numbers
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.extract.encoding import Encoding

_MOST_CELLS = 2**19
_FEWEST_ROWS, _MOST_ROWS = 1000, 20_000
_STRETCHES_OF_A_LOG, _ROWS_PER_MACHINE = 20, 2500
_ROWS_PER_CATEGORY = 5
_KEPT_FIELDS = ("groups", "times", "zones", "files", "labels", "accepted")
_KEPT_TABLES = ("kinds", "unread", "dates")


@stored("model.kept-rows", count=int, columns={str: object}, fields={str: object})
@dataclass
class KeptRows:
    """Records without their ids. Text, photographs and sounds are kept as their views, and never as themselves.

    A column of categories is a pair: its distinct texts, and each row's position among them. Of the columns that are
    no features, `fields` has stand-ins under "written", from which the checks of cells learn the same rules.
    """

    count: int
    columns: dict[str, Any]
    fields: dict[str, Any]

    @classmethod
    def of(cls, records: Records) -> "KeptRows":
        fields = {name: _packed(values) for name in _KEPT_FIELDS if (values := getattr(records, name)) is not None}
        if records.kinds:
            from manyview.detect.cells.stand_ins import stand_ins  # Arrays need no Arrow.

            fields |= {name: dict(getattr(records, name)) for name in _KEPT_TABLES}
            fields["written"] = {name: _packed(texts) for name, texts in stand_ins(records).items()}
        return cls(len(records), {name: _packed(column) for name, column in records.columns.items()}, fields)

    def records(self) -> Records:
        columns, fields = ({name: _unpacked(own) for name, own in part.items()} for part in (self.columns, self.fields))
        if written := fields.pop("written", None):
            import pyarrow as pa

            from manyview.core.arrow import from_texts

            fields["written"] = pa.Table.from_arrays(
                [from_texts(_unpacked(own)) for own in written.values()], [*written]
            )
        return Records(ids=row_numbers(self.count), columns=columns, **fields)


def with_media_encoded(records: Records, views: Views, encoding: Encoding) -> Records:
    """Return the records with each column of text, photographs or sounds replaced by its part of their `views`."""
    media = {
        encoder.columns[0]: views.select(
            name for name in views.names if encoder.view in ("", name, name.rpartition(".")[0])
        )
        for encoder in encoding.encoders
        if encoder.takes_media
    }
    return replace(records, columns=records.columns | media, carried={})


def most_kept(width: int) -> int:
    """Return how many rows of so many numbers a model keeps."""
    return int(np.clip(_MOST_CELLS // max(width, 1), _FEWEST_ROWS, _MOST_ROWS))


def rows_to_keep(records: Records, encoding: Encoding) -> Array:
    """Return a bounded sample's rows, with every group: a log's in stretches, and a table's with every category."""
    rows = _sample(records, encoding)
    if records.groups is None or len(rows) == len(records):
        return rows
    sampled, first = set(records.groups[rows].tolist()), _first_of_each(records.groups)
    return np.union1d(rows, first[[group not in sampled for group in records.groups[first].tolist()]][:_MOST_ROWS])


def _sample(records: Records, encoding: Encoding) -> Array:
    n, most = len(records), most_kept(encoding.width)
    if encoding.remembers:
        return _sample_of_log(records)
    if n <= most:
        return np.arange(n)
    rare = [_first_of_each(column) for column in records.columns.values() if holds_text(column)]
    return np.unique(np.concatenate([evenly_spaced(n, most), *(rows for rows in rare if len(rows) <= most // 4)]))


def _sample_of_log(records: Records) -> Array:
    """Each group has a model of its own, so a fleet keeps more rows: every group's last."""
    most = most_kept(len(records.columns))
    if len(records) <= most:
        return np.arange(len(records))
    if records.groups is not None:
        by_group = replace(records, files=None).sequences().values()
        return np.sort(np.concatenate([rows[-max(most // len(by_group), _ROWS_PER_MACHINE) :] for rows in by_group]))
    order, length = np.concatenate(list(records.sequences().values())), most // _STRETCHES_OF_A_LOG
    return np.unique(order[evenly_spaced(len(records) - length + 1, _STRETCHES_OF_A_LOG)[:, None] + np.arange(length)])


def kept_sample(records: Records, encoding: Encoding) -> Records:
    """Return the rows to keep. Each stretch of a log is a file of its own, so that no rows seem to be missing."""
    rows = rows_to_keep(records, encoding)
    if not encoding.remembers or records.groups is not None or len(rows) == len(records):
        return records[rows]
    files = 0 if records.files is None else records.files[rows]
    return replace(records[rows], files=files + np.cumsum(np.diff(rows, prepend=rows[0]) > 1))


def _first_of_each(texts: Array) -> Array:
    seen: dict[str, int] = {}
    rows = []
    for row, text in enumerate(texts.tolist()):
        seen[text] = seen.get(text, 0) + 1
        if seen[text] <= _ROWS_PER_CATEGORY:
            rows.append(row)
    return np.array(rows)


def holds_text(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "OU"


def _packed(column: Any) -> Any:
    if not holds_text(column):
        return column
    texts: dict[str, int] = {}
    positions = [texts.setdefault(str(text), len(texts)) for text in column.tolist()]
    return list(texts), np.array(positions, np.min_scalar_type(len(texts)))


def _unpacked(column: Any) -> Any:
    return np.array(column[0], object)[column[1]] if isinstance(column, tuple) else column
