"""Model: from files, frames or dicts to scored rows."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np

from manyview.core.calibration import Calibrator
from manyview.core.files import PUBLIC, PathLike, Privacy
from manyview.core.progress import log, quietly
from manyview.core.records import Records
from manyview.core.rows import Rows
from manyview.core.stored import Added, stored
from manyview.core.text import counted, label_list
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.alarm import Alarm
from manyview.detect.batches.baseline import Baseline
from manyview.detect.kept import KeptRows, kept_sample, with_media_encoded
from manyview.errors import InputError, listing
from manyview.estimator import classifies
from manyview.extract.base import Memory
from manyview.extract.encoding import Encoding
from manyview.io.labels import label_texts, normal_rows
from manyview.model.anomalies import among_faults, fault_arguments, read_anomalies
from manyview.model.batch_events import BatchTracker, WindowTracker, fit_baseline
from manyview.model.events import EventTracker
from manyview.model.findings import findings_table
from manyview.model.fingerprints import TrainingRows
from manyview.model.gross_faults import without_gross_faults
from manyview.model.normal_label import which_is_normal
from manyview.model.results import Results
from manyview.model.scores import Scores, classifier_columns, detector_results, spread_findings, with_gaps
from manyview.model.sources.base import Source
from manyview.model.stream import Stream
from manyview.options.changes import options_from

Tracker: TypeAlias = EventTracker | BatchTracker


@stored(
    "model.pipeline",
    estimator=object,
    source=Source,
    encoding=Encoding,
    normal=[str],
    trained_on=(TrainingRows, None),
    kept=Added((KeptRows, None), None),
    kept_faults=Added((KeptRows, None), None),
    kept_calibration=Added((KeptRows, None), None),
    baseline=Added((Baseline, None), None),
)
class Model:
    """How the input is read, the encoders that make its views, an estimator, and the rule for alarms.

    `mv.fit` makes one, and `mv.load` opens one that was saved.

    Args:
        estimator: A detector or a classifier.
        source: What reads the input, with the user's `options`.

    Attributes:
        encoding: The fitted encoders.
        normal: The labels of the rows that were trained on as normal.
        trained_on: Hashes by which training rows are known again.
        kept, kept_faults: A sample of the training rows, and the known faults, from which `mv.update` fits again.
        kept_calibration: A sample of the rows that `calibrate` set the threshold from.
        baseline: What all the training rows showed of whole batches. A log has none.

    Example:
        >>> rows = [{"flow": 30 + i * 7 % 5, "mode": "run"} for i in range(100)]
        >>> mv.fit(rows).score({"flow": 3, "mode": "run"}).columns["is_anomaly"]
        array([1], dtype=int8)
    """

    _privacy = PUBLIC

    def __init__(self, estimator: Any, source: Source):
        self.estimator, self.source = estimator, source
        self.encoding = Encoding([])
        self.normal: Sequence[str] = ()
        self.trained_on: TrainingRows | None = None
        self.kept: KeptRows | None = None
        self.kept_faults: KeptRows | None = None
        self.baseline: Baseline | None = None
        self.kept_calibration: KeptRows | None = None

    @property
    def options(self) -> Any:
        """How the input is read."""
        return self.source.options

    @options.setter
    def options(self, options: Any) -> None:
        self.source.options = options

    @property
    def privacy(self) -> Privacy:
        """That of the files which the model came from. It holds some of their rows, so `save` keeps to it."""
        return self._privacy

    @privacy.setter
    def privacy(self, privacy: Privacy) -> None:
        self._privacy = privacy

    @property
    def extractor(self) -> Any:
        """The fitted `Backbones` or `Descriptors` of images, or `VideoObjects` of video. Otherwise the `encoding`."""
        return getattr(self.encoding.encoders[0], "transformer", self.encoding)

    @property
    def classifies(self) -> bool:
        return classifies(self.estimator)

    @property
    def alarm(self) -> Alarm:
        """Which rows are flagged, and which runs of them are events. A classifier's flags nothing."""
        return getattr(self.estimator, "alarm_", None) or Alarm()

    @alarm.setter
    def alarm(self, alarm: Alarm) -> None:
        self.estimator.alarm_ = alarm

    @property
    def threshold(self) -> float:
        """Rows with a higher `anomaly_score` are flagged. It is `NEVER` without enough calibration."""
        return self.alarm.threshold

    def fit(self, data: Any, normal: Sequence[str] = (), anomalies: Any = None) -> Self:
        """Fit on the data's training rows; for a detector, on those whose label is one of `normal`.

        `anomalies` are known faults, as `mv.fit` takes them.
        """
        records, rows = self.read_for_fit(data, normal)
        self.fit_records(records if rows.all() else records[rows], anomalies)
        return self

    def score(self, data: Any, *, table: str | None = None, query: str | None = None) -> Results:
        """Return the results for files, a frame, dicts, or a database's `table` or `query`.

        They are computed as they are asked for.
        """
        if table is None and query is None:
            return Results(self, data)
        reading = copy(self)
        reading.source = copy(self.source)
        reading.options = options_from(self.options, {"table": table, "query": query})
        return Results(reading, data)

    def annotate(self, data: Any, output: PathLike) -> None:
        """Score pictures or videos, and write them with their findings drawn: to a folder, or as one video."""
        deque(self.annotating(self.score(data), output), maxlen=0)

    def annotating(self, scores: Iterable[Scores], output: PathLike) -> Iterator[Scores]:
        """Pass on what `score` yields, and meanwhile write what `annotate` would."""
        self.check_detects("`annotate`")
        return self.source.annotating(scores, self.encoding, output)

    def stream(self, state: dict[str, Any] | None = None) -> Stream:
        """Return a scorer for rows that come one by one, which keeps windows, groups and open events.

        It goes on from `state`, if that of an earlier stream is given.
        """
        return Stream(self, state)

    def read_for_fit(self, data: Any, normal: Sequence[str] = ()) -> tuple[Records, Array]:
        """Return all the records, and a mask of those to train on."""
        self.normal = label_list(normal)
        records = self.source.read_training(data, self.normal, self.classifies)
        if not self.classifies:
            self.source.label_training(records, self.normal)
        for note in records.notes:
            log.info(note)
        rows = self._training_rows(records)
        if not rows.any():
            raise InputError("No rows are left to train on: check the labels, the file's split and `only`.")
        if not rows.all():
            which = f" with the label {listing(self.normal)}" if self.normal else ""
            where = "" if records.split is None else " in the training split"
            meeting = "" if records.active is None else " that meet `only`"
            log.info(f"Using the {rows.sum():,} of {len(rows):,} samples{which}{where}{meeting}.")
        self.normal = list(dict.fromkeys([*self.normal, *self.source.always_normal]))
        kept = np.ones(len(records), bool)
        kept[rows] = ~self.source.copies(records if rows.all() else records[rows])
        return (records, rows) if kept.all() else (records[kept], rows[kept])

    def fit_records(
        self, records: Records, anomalies: Any = None, *, vetted: bool = False, is_refit: bool = False
    ) -> None:
        """Fit the encoders and then the estimator. Rows that are not among the records leave no trace.

        Gross faults are set aside first, unless the records are `vetted`. A refit on kept rows leaves the `baseline`.
        """
        if not (self.classifies or vetted):
            records = without_gross_faults(records, self.source.readings(records))
        training = self.source.prepare(records, self.estimator)
        training.encoding.keep_fits(self.encoding, records)
        self.encoding = training.encoding
        for note in training.encoding.notes():
            log.info(note)
        records, views, groups = training.records, training.views, training.groups
        if not (usable := views.present.any(1)).all():
            log.warning(
                f"{(~usable).sum():,} samples have no values and are left out: {listing(records.ids[~usable], 5)}."
            )
            records, views, groups = records[usable], views[usable], None if groups is None else groups[usable]
        faults = anomalies if anomalies is None or isinstance(anomalies, Records) else read_anomalies(self, anomalies)
        if (
            faults is not None
            and (listed := among_faults(with_media_encoded(records, views, self.encoding), faults)).any()
        ):
            log.info(f"Left out {counted(listed.sum(), 'training row')} that `anomalies` lists too.")
            with quietly():
                self.fit_records(records[~listed], anomalies, vetted=True, is_refit=is_refit)
            return
        known = {} if faults is None else fault_arguments(faults, self.encoding)
        if self.classifies:
            assert records.labels is not None
            self.estimator = training.estimator.fit(views, label_texts(records.labels), groups=groups)
        else:
            self.estimator = training.estimator.fit_vetted(
                Rows(records, views), groups, checks=training.checks, alarm=training.alarm, **known
            )
        self._keep(records, views, faults)
        if not is_refit:
            is_batch = not (self.classifies or self._follows_runs(records))
            self.baseline = fit_baseline(self.source, Rows(records, views)) if is_batch else None
        self.trained_on = TrainingRows(self.source.fingerprints(records, views, self.encoding))

    def read(self, data: Any) -> Iterator[Records]:
        """Yield new data's records, read as the training data was, in batches of bounded size."""
        return self.source.read(data, self.encoding, self.normal)

    def score_batches(self, batches: Iterable[Records]) -> Iterator[Scores]:
        """Score what `read` yields. Each file starts with no memory of the one before."""
        file, memory = None, Memory()
        for records in batches:
            if records.files is not None and file != (file := records.files[0]):
                memory = {}
            yield self.score_records(records, memory)

    def score_records(self, records: Records, memory: Memory) -> Scores:
        """Score one batch. `memory` holds what the encoders and checks keep of earlier rows, and is updated."""
        active = np.ones(len(records), bool) if records.active is None else records.active
        # With no active row, one that is encoded apart gives the views their shape.
        views = self.encoding.encode(records if active.all() else records[active], memory) if active.any() else None
        views = (views or self.encoding.encode(records[:1], {})[:0]).spread(active)
        return self.score_views(records, views, memory)

    def score_views(self, records: Records, views: Views, memory: Memory) -> Scores:
        """Score records whose views are at hand."""
        scored = np.asarray(views.present.any(1))
        if not (scored.all() or self.classifies) and any(check.certain for check in self.estimator.scorer_.checks):
            # A row with no view has a fault if a cell cannot be read, or if its only feature is blank.
            faulty = np.any([*records.unread.values()], axis=0) | self.source.flags_empty_rows
            scored = scored | faulty & (records.active is None or records.active)
        rows = Rows(records, views) if scored.all() else Rows(records, views)[scored]
        judgement, findings = None, None
        if self.classifies:
            columns = classifier_columns(self.estimator, rows.views)
        else:
            columns, judgement, findings = detector_results(self.estimator, rows, memory)
            findings = findings if scored.all() else spread_findings(findings, scored)
        columns = {"id": records.ids, **records.carried, **with_gaps(columns, scored)}
        columns |= {} if self.classifies else self.source.joint_verdicts(columns, self.alarm)
        return Scores(columns, records, views, findings, judgement)

    def findings_table(self, batch: Scores) -> dict[str, Array]:
        """Return a batch's findings as columns. Those of a model that reads pictures have a box."""
        kinds = {field.kind for fields in (batch.views.fields.values() if batch.views else ()) for field in fields}
        with_boxes = self.source.name in ("images", "video") or "image" in kinds
        return findings_table(batch.samples.ids, batch.columns["p_value"], batch.findings or (), with_boxes)

    def check_detects(self, asked_by: str) -> None:
        """Refuse what was asked of a classifier."""
        if self.classifies:
            raise InputError(f"{asked_by} takes a detector, and this model is a classifier.")

    def event_tracker(self, state: dict[str, Any] | None = None, *, live: bool = False) -> Tracker | None:
        """Return what finds events in the results: runs of flagged rows in a log, and else what is wrong with a batch.

        For rows that come `live`, the batch is the latest of them. `state` is an earlier tracker's.
        """
        if self.classifies:
            return None
        if baseline := self.batch_baseline():
            rate = self.alarm.rate
            return (
                WindowTracker(baseline, self.source, rate, state) if live else BatchTracker(baseline, self.source, rate)
            )
        # A scan has no training rows. A model that kept none of them has its runs, as nothing better can be had.
        if self._follows_runs() or (self.source.in_time_order and self.trained_on):
            return EventTracker(self.alarm, self.source, state if state and "runs" in state else None)
        return None

    def batch_baseline(self) -> Baseline | None:
        """Return the `baseline`. A model that was saved without one gets it from the rows that it keeps."""
        if self.baseline is None and self.kept is not None and not self._follows_runs():
            records = self.kept.records()
            self.baseline = fit_baseline(self.source, Rows(records, self.encoding.encode(records, {})), is_whole=False)
        return self.baseline

    def check_has_events(self, asked_by: str) -> None:
        """Refuse what was asked, unless this model's results have events."""
        self.check_detects(asked_by)
        if self.event_tracker() is None:
            raise InputError(f"{asked_by} takes a log, or else a model that keeps what its training rows showed.")

    def _follows_runs(self, training: Records | None = None) -> bool:
        """Return whether a run of flagged rows is an event. A time column alone does not make a table a log."""
        if not self.source.in_time_order:
            return False
        if self.source.name != "tables" or self.encoding.remembers or self.alarm.budget:
            return True
        # The default method would have modelled a log as one.
        is_default = hasattr(self.estimator, "default_checks")
        return not is_default and (training is None or self.source.looks_like_log(training))

    def set_normal_scores(self, scores: Array) -> None:
        """Reset the threshold from the `anomaly_score` of normal rows that were not trained on."""
        self.alarm = replace(self.alarm, calibrator=Calibrator(scores))

    def _keep(self, records: Records, views: Views, faults: Records | None) -> None:
        self.kept = self.kept_faults = None
        if not self.classifies and (normal := self.source.keepable(with_media_encoded(records, views, self.encoding))):
            self.kept = KeptRows.of(kept_sample(replace(normal, labels=None), self.encoding))
            self.kept_faults = KeptRows.of(faults) if faults else None
        elif hasattr(self.estimator, "method_"):
            self.estimator.method_ = None  # It cannot be fitted again, so its scorer must always be read.

    def _training_rows(self, records: Records) -> Array:
        rows = np.ones(len(records), bool) if records.split is None else records.split == "train"
        if records.active is not None:
            rows &= records.active
        if records.labels is None:
            if self.classifies or self.normal:
                raise InputError("The data has no labels: say where they are with `label`.")
            return rows
        texts = label_texts(records.labels)
        if not (self.classifies or self.normal or (texts[rows] != "").any()):
            return rows
        _check_labels(texts)
        if self.classifies:
            return rows & (texts != "")
        present = np.unique(texts[rows]).tolist()
        self.normal = self.normal or [label for label in self.source.always_normal if label in present]
        if "" in self.normal or (not self.normal and len(present) > 1):
            raise which_is_normal(texts[rows])
        self.normal = self.normal or present
        return rows & normal_rows(records.labels, self.normal, records.class_names)


def _check_labels(texts: Array) -> None:
    if unlabelled := np.count_nonzero(texts == ""):
        log.info(f"{unlabelled:,} of the samples have no label, and are not trained on.")
    labels = np.unique(texts).tolist()
    spellings = Counter(map(str.casefold, labels))
    if alike := [label for label in labels if len(label) > 1 and spellings[label.casefold()] > 1]:
        log.warning(f"The labels {listing(alike)} count as different labels, though some differ only in case.")
