"""A log's sensors around its events and its strongest single rows, with the bands that they were expected in."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from manyview.core.text import shortened
from manyview.core.types import Array
from manyview.detect.logs.check import LogCheck
from manyview.model.model import Model
from manyview.model.scores import Scores
from manyview.report.timeline import rounded

MOST_TRACED = 300
_MOST_SENSORS = 4
_MOST_POINTS = 240
_LEAST_CONTEXT = 40


class Span(NamedTuple):
    """An event so far, or a single row. Its rows count from the start of the run."""

    key: str
    first: int
    last: int
    strength: float


@dataclass
class _Traced:
    """`pieces` has, for each sensor, a matrix from each batch: rows x (x, reading, low, high)."""

    strength: float = 0.0
    pieces: dict[str, list[Array]] = field(default_factory=dict)


class Traces:
    """Keeps the traces of the `MOST_TRACED` strongest spans. A model that is no log's has none."""

    def __init__(self, model: Model):
        checks = getattr(getattr(model.estimator, "scorer_", None), "checks", [])
        self._place = next((place for place, check in enumerate(checks) if isinstance(check, LogCheck)), None)
        settings = None if self._place is None else checks[self._place].settings
        names = enumerate(settings.names) if settings else ()
        self._sensors = {name: column for column, name in names if settings and name not in settings.states}
        self._traced: dict[str, _Traced] = {}

    def add(self, batch: Scores, before: int, x: Array, spans: Iterable[Span]) -> None:
        """Take the results that follow `before` rows, and the spans that reach into them."""
        if self._place is None or batch.judgement is None or not batch.findings:
            return
        details, scored, groups = batch.judgement.evidence[self._place].details, batch.scored, batch.samples.groups
        places, rows_of = np.cumsum(scored) - 1, dict[object, Array]()
        for span in sorted(spans, key=lambda span: -span.strength)[:MOST_TRACED]:
            group = None if groups is None else groups[span.last - before]
            if group not in rows_of:
                rows_of[group] = np.flatnonzero(scored if groups is None else scored & (groups == group))
            rows = rows_of[group]
            start, stop = rows.searchsorted([span.first - before, span.last - before + 1]).tolist()
            traced = self._traced.setdefault(span.key, _Traced())
            traced.strength = span.strength
            # The sensors of the strangest row come first, and then those that most rows blame.
            inside = rows[start:stop]
            peak = inside[batch.columns["anomaly_score"][inside].argmax()]
            blamed = Counter(own[0].name for row in inside.tolist() if (own := batch.findings[row]))
            names = [*traced.pieces, *(one.name for one in batch.findings[peak]), *dict(blamed.most_common())]
            context = max(_LEAST_CONTEXT, (stop - start) // 2)
            around = rows[max(start - context, 0) : stop + context]
            for name in [name for name in dict.fromkeys(names) if name in self._sensors][:_MOST_SENSORS]:
                parts = (details[part][places[around], self._sensors[name]] for part in ("reading", "low", "high"))
                traced.pieces.setdefault(name, []).append(_thinned(np.column_stack([x[around], *parts])))
        self._traced = dict(sorted(self._traced.items(), key=lambda item: -item[1].strength)[:MOST_TRACED])

    def for_page(self, key: str) -> list[dict[str, Any]]:
        """Return what the page draws of a span: a band chart for each sensor."""
        charts = []
        for name, pieces in self._traced.get(key, _Traced()).pieces.items():
            x, values, low, high = _thinned(np.concatenate(pieces)).T
            if np.isfinite(values).any():
                charts.append({"name": shortened(name, 80), "x": rounded(x, 3), **band(values, low, high)})
        return charts


def band(values: Array, low: Array, high: Array) -> dict[str, Any]:
    """Return values and their expected range, rounded to well below what a plot can show."""
    known = values[np.isfinite(values)]
    spread = np.ptp(known) or abs(known[0]) or 1.0
    widths = (high - low)[high - low > spread / 1e6]
    decimals = int(
        np.clip(3 - np.floor(np.log10(min(spread, 10 * np.median(widths) if len(widths) else spread))), 0, 30)
    )
    return {"values": rounded(values, decimals), "low": rounded(low, decimals), "high": rounded(high, decimals)}


def _thinned(points: Array) -> Array:
    """Of each short run, keep the first point and the one that is furthest out of its band."""
    if len(points) <= _MOST_POINTS:
        return points
    _, values, low, high = points.T
    excess = np.nan_to_num(np.fmax(values - high, low - values), nan=-np.inf)
    runs = np.array_split(np.arange(len(points)), _MOST_POINTS // 2)
    return points[np.unique([(run[0], run[excess[run].argmax()]) for run in runs])]
