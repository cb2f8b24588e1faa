"""An event's sensors over time, against the bands that they were expected in."""

from dataclasses import dataclass

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.text import time_text
from manyview.core.types import Array
from manyview.detect.logs.check import LogCheck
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
    groups, judgement = batch.samples.groups, batch.judgement
    if judgement is None or not isinstance(check := model.estimator.scorer_.checks[0], LogCheck):
        return []
    rows = np.flatnonzero(batch.scored if groups is None else batch.scored & (groups == groups[peak]))
    start, stop = rows.searchsorted([first, last + 1]).tolist()
    context = max(_LEAST_CONTEXT, (stop - start) // 2)
    rows = rows[max(start - context, 0) : stop + context]
    rows = np.union1d(rows[evenly_spaced(len(rows), _MOST_POINTS)], peak)
    details = judgement.evidence[0][(np.cumsum(batch.scored) - 1)[rows]].details
    bands = np.stack([details[part] for part in ("reading", "low", "high")], axis=2)
    blamed = [finding.name for finding in batch.findings[peak]] if batch.findings else []
    sensors = {name: j for j, name in enumerate(check.settings.names) if name not in check.settings.states}
    times = list(map(time_text, model.source.spans(batch.columns, rows)[0].tolist()))
    inside = (first <= rows) & (rows <= last)
    traces = [Trace(name, bands[:, sensors[name]], inside, times) for name in blamed if name in sensors]
    return [trace for trace in traces if np.isfinite(trace.band[:, 0]).any()]
