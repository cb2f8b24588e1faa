"""Read the rows that are known to be faulty, each with the name of its fault."""

from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from manyview.core.files import Privacy, privacy_of
from manyview.core.progress import log
from manyview.core.records import Records, concatenate
from manyview.core.rows import Rows
from manyview.core.types import Array
from manyview.detect.faults.known import UNNAMED_FAULT
from manyview.errors import InputError, listing
from manyview.extract.encoding import Encoding
from manyview.io.labels import label_texts, labels_path, normal_rows
from manyview.io.tables.frame import is_in_memory
from manyview.io.tables.names import means_normal
from manyview.model.kept_rows import also_among, as_kept
from manyview.model.sources.tables import TableSource

if TYPE_CHECKING:
    from manyview.model.model import Model


def read_anomalies(model: "Model", data: Any) -> Records:
    """Return the rows with their faults as `labels`. A normal row, which a log needs as context, has an empty one.

    `data` is a frame, dicts, a path or several paths; `FILE:COLUMN` names the column of labels. A row's fault is its
    label, or else its file's name. But where most rows have no label and the others have one, those are normal.
    """
    if model.classifies:
        raise InputError("`anomalies` is for detectors, not for `task=classify`.")
    if model.source.name == "video":
        raise InputError("`anomalies` does not apply to video.")
    items = [data] if is_in_memory(data) or isinstance(data, str | PathLike) else list(data)
    if len(items) > 1 and isinstance(model.source, TableSource) and model.source.layout_.reads_together:
        items = items if all(Path(item).is_dir() for item in items) else [items]
    return concatenate([_read(model, item, index) for index, item in enumerate(items)])


def fault_arguments(faults: Records, encoding: Encoding) -> dict[str, Any]:
    """Return the keywords by which a detector's `fit` learns these faults."""
    assert faults.labels is not None
    views = encoding.encode(faults, {})
    rows = (faults.labels != "") & views.present.any(1)
    if not rows.any():
        raise InputError("No row of `anomalies` is a fault with values: check their labels and `normal`.")
    return {"anomalies": Rows(faults, views)[rows], "anomaly_labels": faults.labels[rows]}


def among_faults(normal: Records, faults: Records) -> Array:
    """Return a mask of the rows that are called normal, but are known faults too."""
    listed = also_among(normal, faults[faults.labels != ""])
    if listed.mean() > 0.5:
        raise InputError(
            "Most of the normal rows are among the `anomalies` too: give only the faulty rows, or their labels."
        )
    return listed


def privacy_of_anomalies(data: Any) -> Privacy:
    items = data if isinstance(data, list | tuple) else [data]
    return privacy_of([_file_and_column(item)[0] for item in items if isinstance(item, str | PathLike)])


def _file_and_column(item: str | PathLike[str]) -> tuple[Path, str | None]:
    return (Path(item), None) if Path(item).exists() else labels_path(str(item))


def _read(model: "Model", item: Any, index: int) -> Records:
    model, name = copy(model), UNNAMED_FAULT
    if isinstance(item, str | PathLike):
        item, column = _file_and_column(item)
        name, model.source = item.absolute().stem, copy(model.source)
        if column:
            model.options = replace(model.options, label=column)
    records = concatenate(list(model.read(item)))
    if records.active is not None:
        if not records.active.any():
            raise InputError("No row of `anomalies` meets the conditions of `only`.")
        records = records[records.active]
    labels = np.full(len(records), name, object)
    if records.labels is not None:
        texts, names = label_texts(records.labels).astype(object), records.class_names or {}
        labels = np.array([names.get(text, text) or name for text in texts], object)
        labels[normal_rows(records.labels, model.normal or _normal_among(labels), names, must_match=False)] = ""
        # A column of faults is often left empty in the normal rows.
        if 0.5 < (empty := texts == "").mean() < 1:
            log.info(f"The {empty.sum():,} rows of `anomalies` with an empty label are no faults.")
            labels[empty] = ""
    records = replace(records, labels=labels, files=np.full(len(records), index), active=None, split=None)
    return as_kept(records, model)


def _normal_among(labels: Array) -> list[str]:
    """Return the labels, such as 0 or OK, that mean normal to a model whose training rows had none."""
    distinct = sorted(set(labels))
    if normal := [label for label in distinct if means_normal(label) and len(distinct) > 1]:
        log.info(f"Rows of `anomalies` with the label {listing(normal)} are no faults.")
    return normal
