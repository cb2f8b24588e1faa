"""Take feedback: make more rows part of normal, and add known faults, without the training file."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from manyview.core.files import PathLike, privacy_of
from manyview.core.progress import log, quietly
from manyview.core.records import Records, concatenate, row_numbers
from manyview.core.rows import Rows
from manyview.core.text import counted
from manyview.detect.kept import rows_to_keep
from manyview.errors import InputError, listing
from manyview.io.labels import label_texts, normal_rows
from manyview.model.anomalies import privacy_of_anomalies, read_anomalies
from manyview.model.batch_events import accepting
from manyview.model.file.container import for_python
from manyview.model.kept_rows import also_among, as_kept
from manyview.model.marks import Marked, Marks
from manyview.model.model import Model
from manyview.model.sources.tables import TableSource
from manyview.model.thresholds import calibrate_on_kept


def update(model: Model, *, accept: Any = None, anomalies: Any = None, marks: PathLike | Marks | None = None) -> Model:
    """Return a new model, fitted on the rows that this one keeps and on the feedback. `model` stays as it is.

    With no feedback, it is only fitted again by today's method.

    Args:
        model: A detector from `fit`, of anything but video.
        accept: Rows to count as normal from now on, in any form that `score` takes.
        anomalies: Rows that are known to be faulty, as for `fit`.
        marks: The file that a report saved. It names its data from the model's folder, which must be the current one.
    """
    if not isinstance(model, Model) or model.kept is None:
        raise InputError(
            "This model cannot be updated: fit again with all the data. "
            "Update takes the detectors that fit makes, except those of video."
        )
    normal, baseline = model.kept.records(), model.batch_baseline()
    marks = marks if marks is None or isinstance(marks, Marks) else Marks.read(marks)
    marked = marks.found_in(model) if marks else None
    given = None if accept is None else read_accepted(model, accept)
    if marked and (harmless := marked.harmless()):
        given = harmless if given is None else concatenate(_as_separate_files([given, harmless]))
    faults = _read_faults(model, anomalies, marked)
    old, model = model, copy(model)
    model.encoding = old.source.taught(old.encoding, given, concatenate(faults) if faults else None)
    if faults and model.encoding is not old.encoding:
        faults = _read_faults(model, anomalies, marked)
    accepted = None if given is None else as_kept(given, model)
    if model.kept_faults is not None:
        faults = _standing(model.kept_faults.records(), faults if accepted is None else [*faults, accepted]) + faults
    count = model.trained_on.count if model.trained_on else len(normal)
    if accepted is not None:
        sample = accepted[rows_to_keep(accepted, model.encoding)]
        again = also_among(normal, sample)
        normal = _mixed(normal[~again], sample, model.encoding.remembers)
        count += len(accepted) - int(again.sum())
    updated = refitted(model, normal, concatenate(_as_separate_files(faults)) if faults else None)
    calibrate_on_kept(updated)
    if baseline and accept is not None and given is not None and accepted is not None:
        updated.baseline = accepting(baseline, model.source, Rows(given, model.encoding.encode(accepted, {})))
    if marks and marked and marks.changes:
        _take_batch_marks(updated, marks.harmless_columns, marked.records)
    updated.privacy |= privacy_of(accept) | privacy_of_anomalies(anomalies) | privacy_of(marks and marks.data)
    if updated.trained_on:
        updated.trained_on.count += count - len(normal)
    if given is not None and accepted is not None:
        _tell_accepted((old, accepted if model.encoding is old.encoding else given), (updated, accepted))
    return for_python(updated)


def refitted(model: Model, normal: Records, faults: Records | None) -> Model:
    """Return a model with the same settings, fitted on these records."""
    new = copy(model)
    new.estimator, new.source = model.estimator.unfitted(), copy(model.source)
    if isinstance(new.source, TableSource):
        new.options = replace(new.options, sensor_log=model.alarm.by_cause)
    with quietly():
        new.fit_records(normal, faults, vetted=True, is_refit=True)
    new.options = model.options
    return new


def _read_faults(model: Model, anomalies: Any, marked: Marked | None) -> list[Records]:
    faults = [] if anomalies is None else [read_anomalies(model, anomalies)]
    return [*faults, as_kept(own, model)] if marked and (own := marked.faults()) else faults


def _take_batch_marks(model: Model, columns: set[str], batch: Records) -> None:
    """Let later batches be like this one in these columns."""
    before = model.batch_baseline()
    if before and columns:
        batch = batch if batch.active is None else batch[batch.active]
        model.baseline = accepting(before, model.source, Rows(batch, model.encoding.encode(batch, {})), columns)
    if model.baseline is before:
        log.info("The marks on the batch's events change nothing: only a harmless change in its values can be learnt.")


def _standing(faults: Records, feedback: list[Records]) -> list[Records]:
    """Return the known faults that the feedback does not name again, if any: the latest word on a row holds."""
    labels = np.where(np.any([also_among(faults, part) for part in feedback], axis=0), "", np.asarray(faults.labels))
    return [replace(faults, labels=labels)] if (labels != "").any() else []


def read_accepted(model: Model, data: Any) -> Records:
    events = [part for part in data if isinstance(part, Records)] if isinstance(data, list) else []
    if events:  # Each is a stretch of its own.
        files = [part for part in data if not isinstance(part, Records)]
        return concatenate(
            _as_separate_files(events + ([as_kept(read_accepted(model, files), model)] if files else []))
        )
    records = concatenate(list(model.read(data)))
    wanted = np.ones(len(records), bool) if records.active is None else records.active
    if records.labels is not None and len(labels := np.unique(label_texts(records.labels))) > 1:
        if not model.normal:
            raise InputError(f"The rows to accept have the labels {listing(labels)}: give only the normal ones.")
        wanted = wanted & normal_rows(records.labels, model.normal, records.class_names)
        log.info(f"Accepting the {wanted.sum():,} of {len(wanted):,} rows with the label {listing(model.normal)}.")
    if not wanted.any():
        raise InputError("No row to accept meets the conditions of `only`.")
    return replace(records[wanted], labels=None, split=None, active=None)


def _mixed(kept: Records, accepted: Records, is_log: bool) -> Records:
    """A log's accepted rows follow as a file of their own. A table's are spread among the others, and their groups.

    In one run they would be held out together, look as new as before, and raise the threshold for all.
    """
    earlier = np.zeros(len(kept), bool) if kept.accepted is None else kept.accepted
    both = replace(
        concatenate(_as_separate_files([kept, accepted])), accepted=np.r_[earlier, np.ones(len(accepted), bool)]
    )
    if is_log:
        return both
    if kept.groups is not None and len(kept):
        both.groups = np.r_[kept.groups, np.resize(np.unique(kept.groups), len(accepted))]
    places = np.concatenate([(np.arange(n) + 0.5) / max(n, 1) for n in (len(kept), len(accepted))])
    return replace(both, files=None)[np.argsort(places, kind="stable")]


def _as_separate_files(parts: list[Records]) -> list[Records]:
    separate, first = [], 0
    for part in filter(len, parts):
        files = first + (np.zeros(len(part), int) if part.files is None else part.files)
        separate.append(replace(part, files=files, ids=row_numbers(len(part)), positions=None))
        first = int(files.max()) + 1
    return separate


def _tell_accepted(old: tuple[Model, Records], new: tuple[Model, Records]) -> None:
    """Each model comes with the accepted rows in a form that it takes."""
    before, after = (np.nansum(model.score_records(rows, {}).columns["is_anomaly"]) for model, rows in (old, new))
    count = counted(len(new[1]), new[0].source.unit)
    log.info(f"Accepted {count}: {before:,.0f} of them were flagged, and {after:,.0f} are now.")
