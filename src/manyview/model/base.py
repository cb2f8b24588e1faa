"""The steps from files to scored rows that every kind of input shares."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
from sklearn.base import is_classifier

from manyview.core.calibration import NEVER, Calibrator
from manyview.core.files import Paths, as_paths
from manyview.core.fingerprints import row_fingerprints
from manyview.core.progress import log
from manyview.core.records import Samples
from manyview.core.stored import Added, shared_state
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError, listing
from manyview.io.dataset import Dataset
from manyview.io.labels import label_texts, normal_rows
from manyview.model.fingerprints import TrainingRows
from manyview.model.scores import Picture, Scores, classifier_columns, detector_columns, with_gaps

S = TypeVar("S", bound=Samples)


def _check_labels(texts: Array) -> None:
    if unlabelled := np.count_nonzero(texts == ""):
        log.info(f"{unlabelled:,} of the samples have no label, and are not trained on.")
    labels = np.unique(texts).tolist()
    spellings = Counter(map(str.casefold, labels))
    if alike := [label for label in labels if len(label) > 1 and spellings[label.casefold()] > 1]:
        log.warning(f"The labels {listing(alike)} count as different labels, though some differ only in case.")


@shared_state(
    estimator=object,
    options=object,
    extractor=Added(object, None),
    normal_=Added([str], ()),
    trained_on_=Added((TrainingRows, None), None),
)
class Model(ABC, Generic[S]):
    """How the input is read (`options`), its `extractor` if it has one, and its `estimator`.

    A subclass a kind of input supplies the reading and the extraction.
    """

    extractor: Any = None
    normal_: Sequence[str] = ()
    trained_on_: TrainingRows | None = None

    def __init__(self, estimator: Any, options: Any):
        self.estimator = estimator
        self.options = options

    @abstractmethod
    def read_training(self, paths: list[Path]) -> S:
        """Read all the samples, and learn how to read later input the same way."""

    @abstractmethod
    def read(self, paths: list[Path]) -> Iterator[S]:
        """Read new input as the training input was read, in batches of bounded size. Labels come too, if present."""

    @abstractmethod
    def fit_views(self, samples: S) -> Views:
        """Fit the extractor on the training samples, and return their views."""

    @abstractmethod
    def views_of(self, samples: S) -> Views:
        """New samples' views. A sample that cannot be read has NaN in all of them."""

    @property
    def classifies(self) -> bool:
        return bool(is_classifier(self.estimator))

    def fit(self, paths: Paths, normal: Sequence[str] = ()) -> Self:
        """Fit on the files' training rows; for a detector, on those whose label is one of `normal`."""
        samples, rows = self.read_for_fit(paths, normal)
        self.fit_samples(samples if rows.all() else samples[rows])
        return self

    def read_for_fit(self, paths: Paths, normal: Sequence[str] = ()) -> tuple[S, Array]:
        """All the samples, and a mask of those to train on."""
        samples = self.read_training(as_paths(paths))
        for note in samples.notes:
            log.info(note)
        self.normal_ = [normal] if isinstance(normal, str) else list(map(str, normal))
        rows = self._training_rows(samples)
        if not rows.any():
            raise InputError("No rows are left to train on: check the labels and the file's split.")
        if samples.labels is not None:
            _check_labels(label_texts(samples.labels))
        if not rows.all():
            which = f" with the label {listing(self.normal_)}" if self.normal_ else ""
            where = "" if samples.split is None else " in the training split"
            log.info(f"Using the {rows.sum():,} of {len(rows):,} samples{which}{where}.")
        return samples, rows

    def fit_samples(self, samples: S) -> None:
        views = self.fit_views(samples)
        usable = views.present.any(1)
        if not usable.all():
            log.warning(
                f"{(~usable).sum():,} samples have no values and are left out: {listing(samples.ids[~usable], 5)}."
            )
            views, samples = views[usable], samples[usable]
        if self.classifies:
            assert samples.labels is not None
            self.estimator.fit(views, label_texts(samples.labels), groups=samples.groups)
        else:
            self.estimator.fit(views, groups=samples.groups)
        self.trained_on_ = TrainingRows(self.fingerprints(samples, views))

    def score(self, paths: Paths) -> Iterator[Scores]:
        """Score the files, a batch at a time."""
        for samples in self.read(as_paths(paths)):
            yield from self.score_samples(samples)

    def score_samples(self, samples: S) -> Iterator[Scores]:
        views = self.views_of(samples)
        scored = np.asarray(views.present.any(1))
        columns_of = classifier_columns if self.classifies else detector_columns
        columns = with_gaps(columns_of(self.estimator, views if scored.all() else views[scored]), scored)
        yield Scores({"id": samples.ids, **samples.carried, **columns}, samples, views)

    def fingerprints(self, samples: S, views: Views) -> Array:
        """A 64-bit number for each sample, by which a training row is known again."""
        return row_fingerprints(samples.views if isinstance(samples, Dataset) else views)

    def set_normal_scores(self, scores: Array) -> None:
        """Reset the threshold from the `anomaly_score` of normal output rows that were not trained on."""
        self.estimator.calibrator_ = Calibrator(scores)

    def extract(self, paths: Paths) -> Dataset:
        """The files' views, with the extractor fitted on their training split alone."""
        raise InputError("Only images and videos have views to extract.")

    @property
    def threshold(self) -> float:
        """Output rows with a higher `anomaly_score` are flagged. It is `NEVER` without enough calibration."""
        return float(getattr(self.estimator, "threshold_", NEVER))

    @property
    def time_column(self) -> str | None:
        """The output column that holds each row's time."""
        return None

    def events(self, columns: dict[str, Array]) -> dict[str, Array] | None:
        """Runs of flagged rows in the whole output table, where rows are in time order."""
        return None

    def event_columns(self, columns: dict[str, Array], start: int) -> dict[str, Array]:
        """What to keep for `events` of a batch that begins at row `start` of the output."""
        return {name: values for name, values in columns.items() if not name.startswith("score_")}

    def pictures(self, sample: S) -> list[Picture]:
        """What the report shows of one sample: `scores.samples[[row]]`."""
        return []

    def _training_rows(self, samples: S) -> Array:
        rows = np.ones(len(samples), bool) if samples.split is None else samples.split == "train"
        if samples.labels is None:
            if self.classifies or self.normal_:
                raise InputError("The data has no labels: say where they are with `label`.")
            return rows
        texts = label_texts(samples.labels)
        if self.classifies:
            return rows & (texts != "")
        if not self.normal_:
            present = np.unique(texts[rows]).tolist()
            if len(present) > 1:
                raise InputError(f"The data has the labels {listing(present)}: say which is normal with `normal`.")
            self.normal_ = present
        return rows & normal_rows(samples.labels, self.normal_, samples.class_names)
