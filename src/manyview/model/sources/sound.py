"""Sound and vibration: sound files, or long signals in tables and files of arrays."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from manyview.columns.fitted import Columns
from manyview.columns.label_file import with_labels
from manyview.core.progress import log
from manyview.core.records import Records, concatenate, known_about
from manyview.core.rows import Rows
from manyview.core.splitter import in_time_order, several_groups, stretches
from manyview.core.stored import Added, stored
from manyview.core.text import counted
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.alarm import Alarm
from manyview.detect.check import Split
from manyview.detect.detector import PlainDetector
from manyview.detect.sound.recordings import RecordingTest, runs_of
from manyview.detect.sound.spectra import Spectra
from manyview.detect.surprise import SurpriseScale
from manyview.errors import InputError
from manyview.estimator import classifies
from manyview.extract.encoding import Encoding
from manyview.extract.sound import Sound
from manyview.io.dataset import Dataset, origin_of_names
from manyview.io.digests import digest, later_copies
from manyview.io.labels import label_texts
from manyview.io.recordings import END, SOURCE, START, recordings_by_file
from manyview.io.segments import Segments
from manyview.io.sound import SOUND
from manyview.model.budget import events_per_row
from manyview.model.recordings import RECORDING_IS_ANOMALY, RECORDING_P_VALUE, STRETCH_P_VALUE, sound_figures
from manyview.model.scores import Scores
from manyview.model.sources.base import Source, Training
from manyview.options.changes import given
from manyview.options.tables import FILE_OPTIONS, TableOptions

_OPTIONS = (
    *("label", "labels", "id", "time", "group", "view", "ignore", "segment", "ignore_level", "false_events", "bundle"),
    *FILE_OPTIONS,
)
_BATCH = 512
_SPELLINGS: dict[str, Callable[[Path], str]] = {
    "folder and file": lambda path: f"{path.parent.name}/{path.name}",
    "file": lambda path: path.name,
    "name": lambda path: path.stem,
}
_ENOUGH_RECORDINGS = 3
_EVENT_GAP, _EVENT_SEGMENTS = 2, 2


@stored(
    "sound.source", options=TableOptions, segments_=Segments, labelled_by_=str, test=Added((RecordingTest, None), None)
)
class SoundSource(Source):
    """A row is a short recording or a segment of a long one, as `segments_` says.

    `labelled_by_` is "folder" or "file" if labels were wanted, and those names were all that could supply them.
    Where a detector's rows are segments, `test` gives each recording its verdict.
    """

    name = "sound"
    test: RecordingTest | None = None

    def read_training(self, data: Any, normal: Sequence[str] = (), classes: bool = False) -> Records:
        if unused := [name for name in given(self.options) if name not in _OPTIONS]:
            raise InputError(f"`{unused[0]}` does not apply to sound.")
        whole = concatenate(list(self._recordings(data)))
        if self.options.label and whole.labels is None:
            raise InputError(f"The data has no {self.options.label!r}: check `label`.")
        self.labelled_by_ = ""
        if whole.labels is None and (normal or classes):
            folders = set(_names(whole, "folder"))
            self.labelled_by_ = "folder" if folders & set(normal) or (classes and len(folders) > 1) else "file"
            whole.labels = _names(whole, self.labelled_by_)
        training = np.ones(len(whole), bool) if whole.split is None else whole.split == "train"
        if normal and whole.labels is not None and (own := training & np.isin(label_texts(whole.labels), normal)).any():
            training = own
        self.segments_ = Segments.suiting(whole[training], self.options.segment)
        self.options = replace(self.options, labels=None)
        records = self.segments_.cut(whole)
        if len(records) > len(whole):
            length = f"{self.segments_.seconds:.3g} s"
            records.notes = [f"Cut into {counted(len(records), 'segment')} of {length}; `segment` sets another length."]
        return records

    def read(self, data: Any, encoding: Encoding, normal: Sequence[str] = ()) -> Iterator[Records]:
        held: list[Records] = []
        for whole in self._recordings(data):
            if whole.labels is None and (self.labelled_by_ or _names(whole, "folder")[0] in normal):
                whole.labels = _names(whole, self.labelled_by_ or "folder")
            held.append(self.segments_.cut(whole))
            # A signal from a table or a file of arrays is in memory, so it is not kept waiting.
            if sum(map(len, held)) >= _BATCH or not isinstance(whole.columns[SOUND][0].source, Path):
                yield concatenate(held)
                held = []
        if held:
            yield concatenate(held)

    def preview(self) -> Encoding:
        return Encoding([Sound([SOUND], SOUND)])

    def prepare(self, records: Records, estimator: Any) -> Training:
        views = (encoding := self.preview()).fit_encode(records)
        check = Spectra(judges_level=not self.options.ignore_level)
        if self.options.ignore_level and not isinstance(estimator, PlainDetector):
            raise InputError("`ignore_level` is for the default detector.")
        # The rows that a model keeps have their groups, and are too few and mixed to show how a recording runs.
        if not isinstance(records.columns[SOUND], Views):
            groups = None if self.segments_.clips else _held_out_together(records, classifies(estimator))
            records = replace(records, groups=groups)
            self.test = None if groups is None or classifies(estimator) else _recording_test(check, records, views)
        elif self.test and records.accepted is not None and records.accepted.any():
            self.test = self.test.widened()  # All the segments of a kind with few recordings score a little high.
        seconds = self.segments_.seconds if self.in_time_order else None
        alarm = Alarm(gap_rows=_EVENT_GAP, least_rows=_EVENT_SEGMENTS, row_seconds=seconds)
        if self.options.false_events:
            if not (seconds and isinstance(estimator, PlainDetector)):
                raise InputError("`false_events` is for the default detector, on recordings cut into segments.")
            alarm.budget = events_per_row(self.options.false_events, seconds)
        checks = [check] if isinstance(estimator, PlainDetector) else None
        return Training(encoding, estimator, records, views, records.groups, alarm, checks)

    def keepable(self, records: Records) -> Records:
        return records

    def joint_verdicts(self, results: dict[str, Array], alarm: Alarm) -> dict[str, Array]:
        """A batch holds whole recordings. Each segment gets its stretch's p-value, and its recording's verdict."""
        if not (self.test and alarm.calibrator and SOURCE in results):
            return {}
        scores, (of_stretch, of_recording) = results["anomaly_score"], np.full((2, len(results[SOURCE])), np.nan)
        surprises = SurpriseScale(alarm.calibrator.scores)(scores)
        for rows in runs_of(results[SOURCE]):
            if len(scored := rows[~np.isnan(scores[rows])]):
                of_stretch[scored] = self.test.p_values(surprises[scored])
                of_recording[rows] = of_stretch[scored].min()
        flagged = (of_recording <= alarm.rate).astype(np.int8)
        if (unheard := np.isnan(of_recording)).any():
            flagged = np.where(unheard, np.nan, flagged)
        return {STRETCH_P_VALUE: of_stretch, RECORDING_P_VALUE: of_recording, RECORDING_IS_ANOMALY: flagged}

    def in_events(self, results: dict[str, Array], alarm: Alarm) -> Array:
        """Flags that chance explains in a recording of this length make no event, unless a budget says how many may."""
        flagged = super().in_events(results, alarm)
        by_stretch = STRETCH_P_VALUE in results and not alarm.budget
        return flagged & (results[STRETCH_P_VALUE] <= alarm.rate) if by_stretch else flagged

    def outcomes(self, batch: Scores) -> dict[str, Array]:
        return {name: batch.columns[name] for name in (SOURCE, RECORDING_IS_ANOMALY) if name in batch.columns}

    def figures(self, outcomes: dict[str, Array], is_normal: Array) -> dict[str, float | None]:
        return sound_figures(outcomes, is_normal)

    def extract(self, data: Any) -> Dataset:
        records = self.read_training(data)
        encoder = Sound([SOUND], SOUND).fit(records if records.split is None else records[records.split == "train"])
        views = encoder.encode(records, {})
        return Dataset(views=views, origin=origin_of_names(views), **known_about(records))

    def copies(self, records: Records) -> Array:
        file_digest = cache(digest)
        labels = np.zeros(len(records)) if records.labels is None else records.labels
        keys = [
            (file_digest(cell.source) if isinstance(cell.source, Path) else id(cell.source), cell.start, label)
            for cell, label in zip(records.columns[SOUND], labels, strict=True)
        ]
        return later_copies(keys, records.ids)

    @property
    def unit(self) -> str:  # type: ignore[override]
        return "segment" if self.in_time_order else "recording"

    @property
    def in_time_order(self) -> bool:
        return not self.segments_.clips

    @property
    def time_column(self) -> str | None:
        return START if self.in_time_order else None

    def places(self, results: dict[str, Array]) -> list[str]:
        return [SOURCE]

    def spans(self, results: dict[str, Array], rows: Array) -> tuple[Array, Array]:
        return results[START][rows], results[END][rows]

    def _recordings(self, data: Any) -> Iterator[Records]:
        # A file of labels may name each recording with or without its folder and its ending.
        named = (replace(one, carried=one.carried | _spellings(one)) for one in recordings_by_file(data, self.options))
        layout = Columns(names=[], has_header=True, id="recording", carried=list(_SPELLINGS))
        for one in with_labels(named, self.options.labels, layout):
            yield replace(one, carried={name: own for name, own in one.carried.items() if name not in _SPELLINGS})


def _recording_test(check: Spectra, records: Records, views: Views) -> RecordingTest | None:
    """Learn how much the segments of one normal recording have in common, from a fit that holds recordings out."""
    rows = Rows(records, views)[views.present.any(1)]
    if (groups := several_groups(rows.records.groups) if len(rows) else None) is None:
        return None
    if (count := len(set(rows.records.carried[SOURCE]))) < _ENOUGH_RECORDINGS:
        log.info(
            f"With {counted(count, 'training recording')}, more healthy recordings than the rate allows may be "
            f"flagged: it takes {_ENOUGH_RECORDINGS} to show how much they differ."
        )
    split = Split(np.arange(len(rows)), stretches(len(rows), groups), groups, np.random.default_rng(0))
    return RecordingTest(copy(check).fit(rows, split).strengths.values(), groups)


def _spellings(records: Records) -> dict[str, Array]:
    sources = (cell.source for cell in records.columns[SOUND])
    paths = [one if isinstance(one, Path) else Path(name) for one, name in zip(sources, records.ids, strict=True)]
    return {name: np.array(list(map(spell, paths)), object) for name, spell in _SPELLINGS.items()}


def _names(records: Records, of: str) -> Array:
    """Return the name of each recording's "folder", or of its "file"."""
    if of == "file":
        return np.array([PurePosixPath(name).stem for name in records.carried[SOURCE]], object)
    sources = [cell.source for cell in records.columns[SOUND]]
    return np.array([source.parent.name if isinstance(source, Path) else "" for source in sources], object)


def _held_out_together(records: Records, classes: bool) -> Array:
    """Return whole recordings. Where there is only one, or a class has only one, return stretches of them."""
    names = records.carried[SOURCE]
    if not classes or records.labels is None:
        return in_time_order(len(records), names)
    groups, labels = np.empty(len(records), object), label_texts(records.labels)
    for label in np.unique(labels):
        rows = labels == label
        groups[rows] = [f"{label} {group}" for group in in_time_order(int(rows.sum()), names[rows])]
    return groups
