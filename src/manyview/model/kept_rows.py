"""Compare new rows with those that a model keeps."""

from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np

from manyview.core.fingerprints import row_fingerprints
from manyview.core.records import DIGEST, Records
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.kept import holds_text, with_media_encoded

if TYPE_CHECKING:
    from manyview.model.model import Model


def as_kept(records: Records, model: "Model") -> Records:
    """Return new records in the form of those that the model keeps, or as they are if it keeps none."""
    if any(encoder.takes_media for encoder in model.encoding.encoders):
        records = with_media_encoded(records, model.encoding.encode(records, {}), model.encoding)
    return model.source.keepable(replace(records, carried={})) or records


def also_among(records: Records, others: Records) -> Array:
    """Return a mask of the records that are among the others too. Rows that merely have common values do not count."""
    if DIGEST in records.columns:
        return np.isin(records.columns[DIGEST], others.columns[DIGEST])
    names = [name for name, column in others.columns.items() if name in records.columns and _is_plain(column)]
    if not (names and len(others)):
        return np.zeros(len(records), bool)
    own, other = (_fingerprints(part, names) for part in (records, others))
    return np.isin(own, np.intersect1d(_seen_once(own), _seen_once(other)))


def _is_plain(column: Any) -> bool:
    return not (isinstance(column, np.ndarray) and column.dtype == object) or set(map(type, column)) <= {str}


def _fingerprints(records: Records, names: list[str]) -> Array:
    blocks: list[Any] = []
    for column in (records.columns[name] for name in names):
        if isinstance(column, Views):
            blocks += column.blocks.values()
        elif holds_text(column):
            blocks.append(np.array([[crc32(text.encode(errors="replace"))] for text in column.tolist()], float))
        else:
            blocks.append(column[:, None] if column.ndim == 1 else column)
    return row_fingerprints(Views.trusted(dict(zip(map(str, count()), blocks, strict=False)), {}))


def _seen_once(values: Array) -> Array:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts == 1]
