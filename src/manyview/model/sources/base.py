"""What every source offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from manyview.core.files import PathLike
from manyview.core.fingerprints import row_fingerprints
from manyview.core.records import Records
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.alarm import Alarm
from manyview.detect.check import Check
from manyview.errors import InputError
from manyview.extract.encoding import Encoding
from manyview.io.dataset import Dataset
from manyview.model.scores import Picture, Scores

if TYPE_CHECKING:
    from manyview.model.model import Model


@dataclass
class Training:
    """A fitted encoding, and what the estimator is then to be fitted on. `groups` are held out together.

    `checks` are the default detector's, where those of a plain table do not suit.
    """

    encoding: Encoding
    estimator: Any
    records: Records
    views: Views
    groups: Array | None
    alarm: Alarm
    checks: Sequence[Check] | None = None


class Source(ABC):
    """Reads one kind of input with the user's `options`, and remembers how the training input was laid out."""

    name: ClassVar[str]
    # What a row of results stands for.
    unit: ClassVar[str] = "row"
    # The labels that mean normal in this kind of input, whatever the training rows were called.
    always_normal: ClassVar[tuple[str, ...]] = ()

    def __init__(self, options: Any):
        self.options = options

    @abstractmethod
    def read_training(self, data: Any, normal: Sequence[str] = (), classes: bool = False) -> Records:
        """Return all the records. Labels are wanted if there are `normal` ones, or `classes` to learn."""

    @abstractmethod
    def read(self, data: Any, encoding: Encoding, normal: Sequence[str] = ()) -> Iterator[Records]:
        """Yield new input's records, in batches that the encoding can take. Labels come too, if there are any."""

    def prepare(self, records: Records, estimator: Any) -> Training:
        """Choose the encoders for the training records, and fit them."""
        raise NotImplementedError

    def chosen(self, estimator: Any) -> Any:
        """Return the estimator that the user chose, given the model's. `prepare` may have put it within another."""
        return estimator

    def preview(self) -> Encoding | None:
        """Return unfitted encoders for the records just read, if fitting them is quick enough to show their views."""
        return None

    def label_training(self, records: Records, normal: Sequence[str]) -> None:  # noqa: B027 (few sources need it)
        """Fill in the labels that a detector's training records have by the convention of this kind of input."""

    def keepable(self, records: Records) -> Records | None:
        """Return what a model must keep of these records to be fitted on them again; None if it cannot be."""
        return None

    def readings(self, records: Records) -> dict[str, Array]:
        """Return the columns of measured numbers by name: those in which one cell can be wrong."""
        return {}

    def with_column(self, records: Records, name: str, values: Array) -> Records:
        """Return the records with other values in a column, or in one of the `readings`."""
        return replace(records, columns=records.columns | {name: values})

    def copies(self, records: Records) -> Array:
        """Return a mask of the training records to leave out, because they repeat an earlier file."""
        return np.zeros(len(records), bool)

    def fingerprints(self, records: Records, views: Views, encoding: Encoding) -> Array:
        """Return a 64-bit number per record, by which a training row is known again."""
        return row_fingerprints(views)

    def extract(self, data: Any) -> Dataset:
        """Return the input's views, from encoders that are fitted on its training split alone."""
        raise InputError("This file holds views already, so there are none to extract.")

    def pictures(self, model: "Model", scores: Scores) -> list[Picture]:
        """Return what the report shows of one scored row."""
        return []

    def annotating(self, batches: Iterable[Scores], encoding: Encoding, output: PathLike) -> Iterator[Scores]:
        """Pass the scores on, and meanwhile write the input with its findings drawn on it."""
        raise InputError("`annotate` takes a detector of pictures or of video.")

    def taught(self, encoding: Encoding, accepted: Records | None, faults: Records | None) -> Encoding:
        """Return the encoding that has learnt from feedback, where an encoder holds some of what is normal."""
        return encoding

    def joint_verdicts(self, results: dict[str, Array], alarm: Alarm) -> dict[str, Array]:
        """Return more columns for a detector's batch of results, where several rows are judged together."""
        return {}

    def outcomes(self, batch: Scores) -> dict[str, Array]:
        """Return what `figures` needs to know of each row."""
        return {}

    def figures(self, outcomes: dict[str, Array], is_normal: Array) -> dict[str, float | None]:
        """Return the figures of an evaluation that are particular to this kind of input."""
        return {}

    @property
    def in_time_order(self) -> bool:
        """Whether rows follow one another, so that a run of flagged rows is an event."""
        return False

    @property
    def flags_empty_rows(self) -> bool:
        """Whether a row with no values is a fault, and not a row that cannot be scored."""
        return False

    def looks_like_log(self, records: Records) -> bool:
        """Return whether these rows, which are in time order, are readings and not separate events."""
        return True

    @property
    def time_column(self) -> str | None:
        """The column of results that holds each row's time."""
        return None

    def in_events(self, results: dict[str, Array], alarm: Alarm) -> Array:
        """Return a mask of the rows of results that count toward an event."""
        return np.asarray(results["is_anomaly"] == 1)

    def places(self, results: dict[str, Array]) -> list[str]:
        """Return the columns of results that name a file, machine or video. An event stays within one."""
        return []

    def spans(self, results: dict[str, Array], rows: Array) -> tuple[Array, Array]:
        """Return when these rows of results start and end, as an event shows it."""
        return results["id"][rows], results["id"][rows]
