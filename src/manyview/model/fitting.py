"""Make a model: choose its source from the data, or wrap an estimator that was fitted in Python."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from manyview.columns.fitted import Columns
from manyview.core.calibration import check_rate
from manyview.core.files import as_paths, privacy_of
from manyview.core.inputs import Schema
from manyview.core.text import label_list
from manyview.errors import InputError, needs_extra
from manyview.estimator import classifies
from manyview.io.images import holds_images
from manyview.io.recordings import column_of_recordings, holds_sound
from manyview.io.tables.files import open_table
from manyview.io.tables.frame import is_in_memory
from manyview.io.tables.inputs import array_files, table_inputs
from manyview.io.video import holds_video
from manyview.model.anomalies import privacy_of_anomalies
from manyview.model.estimators import build_estimator
from manyview.model.file.container import for_python
from manyview.model.model import Model
from manyview.model.sources.arrays import ArraySource
from manyview.model.sources.sound import SoundSource
from manyview.model.sources.tables import TableSource
from manyview.options.changes import options_from
from manyview.options.images import ImageOptions
from manyview.options.tables import TableOptions
from manyview.options.video import VideoOptions


def fit(
    data: Any,
    *,
    task: str = "detect",
    method: str = "auto",
    normal: Sequence[str] = (),
    anomalies: Any = None,
    false_alarm_rate: float | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = 0,
    **options: Any,
) -> Model:
    """Learn what is normal, or learn classes, as `manyview fit` does. Returns the fitted `Model`.

    Args:
        data: A path, a list of paths, a pandas or Polars frame, or a list of dicts.
        task: "detect" finds anomalies, given normal samples. "classify" tells labelled classes apart.
        method: "auto", one of the deep detectors, or a classifier's metric.
        normal: The label, or labels, of the rows to learn from.
        anomalies: Known faults, in the form of `data`. Each is named by its label or else by its file, and
            `FILE:COLUMN` names a column of labels.
        false_alarm_rate: The share of normal rows to flag; by default 0.05.
        settings: Parameters of the method or its estimator, such as `{"epochs": 50}`.
        seed: The same seed and data give the same model.
        options: How to read the data, such as `group="machine"`: the command line's options, as keywords.
    """
    normal = label_list(normal)
    estimator = new_estimator(task, method, settings or {}, seed, false_alarm_rate, normal)
    model = new_model(data, estimator, options).fit(data, normal, anomalies)
    model.privacy = privacy_of(data) | privacy_of_anomalies(anomalies)
    return for_python(model)


def new_estimator(
    task: str, method: str, settings: Mapping[str, Any], seed: int | None, rate: float | None, normal: Sequence[str]
) -> Any:
    """Return the unfitted estimator for the arguments of `fit`."""
    if task == "classify" and (normal or rate is not None):
        raise InputError("`normal` and `false_alarm_rate` are for detectors, not for `task=classify`.")
    if rate is not None:
        check_rate(rate)
    return build_estimator(task, method, {**settings, **({} if rate is None else {"false_alarm_rate": rate})}, seed)


def new_model(data: Any, estimator: Any, options: Mapping[str, Any]) -> Model:
    """Return an unfitted model for this kind of data. `options` are fields of that kind's class of options."""
    if options.get("false_events") and getattr(estimator, "false_alarm_rate", 0.05) != 0.05:
        raise InputError("Give `false_events` or `false_alarm_rate`, not both.")
    paths = [] if is_in_memory(data) or isinstance(data, np.ndarray) else as_paths(data)
    # A folder of numbered images is a video only if the user gives it a frame rate.
    if paths and ("frame_rate" in options or holds_video(paths)):
        with needs_extra("vision", "Video"):
            from manyview.model.sources.video import VideoSource
        return Model(estimator, VideoSource(options_from(VideoOptions(), options)))
    if holds_sound(paths) or ("sample_rate" in options and _holds_signals(data, options)):
        return Model(estimator, SoundSource(options_from(TableOptions(), options)))
    if holds_images(paths):
        with needs_extra("vision", "Reading images"):
            from manyview.model.sources.images import ImageSource
        return Model(estimator, ImageSource(options_from(ImageOptions(), options)))
    if isinstance(data, Mapping):
        raise InputError("A dict is one row: give a list of dicts, or make a frame of it if it holds columns.")
    tables = options_from(TableOptions(), options)
    if tables.segment is not None or tables.ignore_level:
        name = "ignore_level" if tables.ignore_level else "segment"
        raise InputError(f"`{name}` is for sound files and long signals; a signal in a table also needs `sample_rate`.")
    return Model(estimator, (ArraySource if array_files(data, tables) else TableSource)(tables))


def _holds_signals(data: Any, options: Mapping[str, Any]) -> bool:
    """Return whether the columns are channels of long signals, as they are unless a cell holds a whole recording."""
    settings = options_from(TableOptions(), options)
    if isinstance(data, np.ndarray) or array_files(data, settings):
        return True
    inputs = table_inputs(data, settings)
    return column_of_recordings(open_table(inputs[0], settings) if isinstance(inputs, list) else inputs) is None


def as_model(saved: Any) -> Model:
    """Return a Model as it is, or one that reads files for a fitted detector or classifier."""
    if isinstance(saved, Model):
        return saved
    if not hasattr(saved, "schema_") or not (classifies(saved) or hasattr(saved, "anomaly_score")):
        raise InputError("This file holds no fitted detector or classifier: open it with mv.load.")
    schema, options = saved.schema_, TableOptions()
    source: Any = TableSource(options)
    if saved.table_views_:
        source.layout_, encoding = saved.table_views_.layout, saved.table_views_.encoding
    elif schema.columns.keys() == schema.shapes.keys():
        source.layout_ = _layout_of_numbers(schema)
        encoding = source.preview()
    else:
        source = ArraySource(options)
        source.schema_, source.label_, source.origin_ = schema, None, ""
        encoding = source.preview()
    model = Model(saved, source)
    model.encoding = encoding
    return model


def _layout_of_numbers(schema: Schema) -> Columns:
    kinds = {name: "number" for names in schema.columns.values() for name in names}
    return Columns(names=list(kinds), has_header=True, views=dict(schema.columns), kinds=kinds)
