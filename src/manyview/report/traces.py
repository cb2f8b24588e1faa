"""An event's sensors over time, against the bands that they were expected in."""

from dataclasses import dataclass

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.text import time_text
from manyview.core.types import Array
from manyview.detect.explanation import MOST_FINDINGS
from manyview.detect.log import LogDetector
from manyview.extract.dynamics import checks
from manyview.model.model import Model
from manyview.model.scores import Scores

_MOST_POINTS = 240
_LEAST_CONTEXT = 40


@dataclass
class Trace:
    """One sensor around an event. `band` is rows x (reading, low, high), and `inside` marks the event's own rows."""

    name: str
    band: Array
    inside: Array
    times: list[str]


def event_traces(model: Model, batch: Scores, first: int, peak: int, last: int) -> list[Trace]:
    """Return the sensors that an event's peak blames, from a while before the event to a while after.

    The rows are positions in the batch, which may hold only a part of the event. Only a log's model has traces.
    """
    detector, groups = model.estimator, batch.samples.groups
    if not isinstance(detector, LogDetector) or batch.views is None:
        return []
    rows = np.flatnonzero(batch.scored if groups is None else batch.scored & (groups == groups[peak]))
    start, stop = rows.searchsorted([first, last + 1]).tolist()
    context = max(_LEAST_CONTEXT, (stop - start) // 2)
    rows = rows[max(start - context, 0) : stop + context]
    rows = np.union1d(rows[evenly_spaced(len(rows), _MOST_POINTS)], peak)
    columns = detector.by_column(batch.views[rows])
    evidence = columns[rows.searchsorted(peak), :, checks.EVIDENCE]
    blamed = [j for j in np.argsort(-evidence)[:MOST_FINDINGS] if evidence[j] > model.threshold]
    times = list(map(time_text, model.source.spans(batch.columns, rows)[0].tolist()))
    inside = (first <= rows) & (rows <= last)
    return [
        Trace(detector.fields[j].name, columns[:, j, : checks.HIGH + 1], inside, times)
        for j in blamed
        if not detector.fields[j].values and np.isfinite(columns[:, j, checks.READING]).any()
    ]
