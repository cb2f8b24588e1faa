"""A model's verdicts on a run of samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np

from manyview.core.records import Samples
from manyview.core.rows import Rows
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.base import BaseDetector
from manyview.detect.explanation import Finding
from manyview.detect.scorer import Judgement
from manyview.extract.base import Memory

if TYPE_CHECKING:
    import pyarrow as pa

Findings = Sequence[Sequence[Finding]]


@dataclass
class Scores:
    """`columns` is the output table, and `samples` and `views` have the same rows.

    An unscored row has NaN and empty text. `views` is None where a row is not one sample, as for a video's frames.
    A detector gives each row's `findings`, and the `judgement` of the rows that are `scored`.
    """

    columns: dict[str, Array]
    samples: Samples
    views: Views | None = None
    findings: Findings | None = None
    judgement: Judgement | None = None

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: Any) -> "Scores":
        columns = {name: values[rows] for name, values in self.columns.items()}
        places, scored = np.arange(len(self))[rows], self.scored
        return Scores(
            columns,
            self.samples[rows],
            None if self.views is None else self.views[rows],
            self.findings and [self.findings[place] for place in places.tolist()],
            self.judgement and self.judgement[(np.cumsum(scored) - 1)[places[scored[places]]]],
        )

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return the columns as a "pandas" or "polars" frame."""
        return as_frame(self.columns, backend, self.typed_times)

    @property
    def typed_times(self) -> "pa.Table | None":
        """The output's columns that came with a type of times or dates, as they came."""
        written = getattr(self.samples, "written", None)
        if written is None:
            return None
        from manyview.columns.rows import typed_times  # Arrays are scored without loading Arrow.

        return typed_times(written, self.samples.carried)

    @property
    def idle(self) -> Array:
        """A mask of the rows that were not to be scored, since they do not meet the conditions of `only`."""
        active = getattr(self.samples, "active", None)
        return np.zeros(len(self), bool) if active is None else ~active

    @property
    def scored(self) -> Array:
        return ~np.isnan(self.columns["anomaly_score" if "anomaly_score" in self.columns else "probability"])


@dataclass
class Picture:
    """An H x W x 3 array of bytes, for the report."""

    caption: str
    pixels: Array


def as_frame(columns: dict[str, Array], backend: Any, times: "pa.Table | None" = None) -> Any:
    """Return the columns as a frame. `times` take the place of the text that spells them."""
    typed = {name: values.tolist() if values.dtype == object else values for name, values in columns.items()}
    frame = nw.from_dict(typed, backend=backend)
    if times is not None and times.num_columns:  # `from_dict` would drop their zones.
        frame = frame.with_columns(*nw.from_arrow(times, backend=backend).iter_columns())
    return frame.to_native()


def concatenate_columns(parts: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def detector_results(
    detector: BaseDetector, rows: Rows, memory: Memory
) -> tuple[dict[str, Array], Judgement | None, Findings]:
    """Return the columns of results, the judgement behind them unless there are no rows, and the rows' findings."""
    names = ["anomaly_score", "p_value", "is_anomaly", "top_view", *(f"score_{view}" for view in detector.view_names_)]
    names += ["disagreement", "reason", *(["resembles"] if detector.known_faults_ else [])]
    names += ["standing"] if detector.alarm_.by_cause else []
    if not len(rows):
        texts = ("top_view", "reason", "resembles", "standing")
        return {name: np.empty(0, object if name in texts else float) for name in names}, None, []
    judgement = detector.judge(rows, memory)
    flagged = detector.alarm_.flags_in_turn(judgement.scores, rows.records.sequences, memory)
    verdicts = detector.alarm_.verdicts(judgement.scores, flagged)
    found = detector.explained(rows, judgement, flagged)
    values = [*verdicts.values(), found.top_view, *found.view_scores.T, found.disagreement, found.reasons]
    values += [] if found.resembles is None else [np.where(flagged, found.resembles, "")]
    values += [] if judgement.standing is None else [judgement.standing]
    return dict(zip(names, values, strict=True)), judgement, found.findings


def spread_findings(findings: Findings, scored: Array) -> Findings:
    """Return the scored rows' findings at their places among all rows."""
    own = iter(findings)
    return [next(own) if is_scored else () for is_scored in scored.tolist()]


def classifier_columns(classifier: Any, views: Views) -> dict[str, Array]:
    if not len(views):
        return {"prediction": np.empty(0, object), "probability": np.empty(0), "p_value": np.empty(0)}
    probabilities, p_values = classifier.proba_and_p_values(views)
    return {
        "prediction": classifier.classes_[probabilities.argmax(1)],
        "probability": probabilities.max(1),
        "p_value": p_values,
    }


def with_gaps(columns: dict[str, Array], scored: Array) -> dict[str, Array]:
    """Spread the scored rows' values over all rows."""
    if scored.all():
        return columns
    spread = {}
    for name, values in columns.items():
        spread[name] = np.full(len(scored), np.nan) if values.dtype.kind in "fi" else np.full(len(scored), "", object)
        spread[name][scored] = values
    return spread
