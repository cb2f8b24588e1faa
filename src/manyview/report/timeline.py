"""Every row's score at its place in time, thinned for the page so that no peak is lost."""

from functools import cached_property
from typing import Any

import numpy as np

from manyview.columns.times import COUNTER
from manyview.core.calibration import NEVER
from manyview.core.text import shortened
from manyview.core.types import Array
from manyview.model.model import Model
from manyview.model.scores import Scores
from manyview.model.sources.tables import TableSource

_MOST_POINTS = 60_000
_MOST_STRETCHES = 2000


class Timeline:
    """Gives each row an `x`, by one of four kinds of `axis`.

    With "date" it is the seconds on the rows' own clock. With "seconds", "number" and "row", each file or recording
    counts anew, so they are laid end to end as `stretches`: a name, the first x, and what was added to its own values.
    """

    def __init__(self, model: Model):
        self.model, self.axis = model, "row"
        self.stretches: list[tuple[str, float, float]] = []
        # A number for each of a log's groups.
        self.groups: dict[str, int] = {}
        self._parts: list[tuple[Array, Array, Array]] = []
        self._rows, self._end = 0, 0.0

    def add(self, batch: Scores) -> Array:
        """Take the next results, and return their rows' x."""
        self.axis, x = self._own_times(batch)
        names = batch.columns.get("video", batch.columns.get("source"))
        if self.axis != "date" and names is not None:
            starts = np.flatnonzero(np.r_[True, names[1:] != names[:-1]])
            for name, own in zip(names[starts].tolist(), np.split(x, starts[1:]), strict=True):
                self._lay_after_the_last(str(name), own)
        groups = np.zeros(len(batch), np.int32)
        if isinstance(self.model.source, TableSource) and self.axis != "row" and batch.samples.groups is not None:
            groups[:] = [self.groups.setdefault(name, len(self.groups)) for name in batch.samples.groups.tolist()]
        self._parts.append((x, batch.columns["anomaly_score"].astype(np.float32), groups))
        self._rows += len(batch)
        return x

    def _own_times(self, batch: Scores) -> tuple[str, Array]:
        source, times = self.model.source, getattr(batch.samples, "times", None)
        if not isinstance(source, TableSource):
            if source.time_column:
                return "seconds", batch.columns[source.time_column].astype(float)
        elif times is not None and source.layout_.time_style == COUNTER:
            return "number", times.astype(float)
        elif times is not None:
            return "date", times + getattr(batch.samples, "zones", 0)
        positions = getattr(batch.samples, "positions", None)
        return "row", 1.0 + (self._rows + np.arange(len(batch)) if positions is None else positions)

    def _lay_after_the_last(self, name: str, x: Array) -> None:
        if not self.stretches or self.stretches[-1][0] != name:
            step = np.ptp(x) / (len(x) - 1) if len(x) > 1 else 1.0
            start = float(self._end + step if self.stretches else x.min())
            self.stretches.append((name, start, start - float(x.min())))
        x += self.stretches[-1][2]
        self._end = float(x.max())

    @cached_property
    def whole(self) -> tuple[Array, Array, Array]:
        """Every row's x, score and group."""
        x, scores, groups = map(np.concatenate, zip(*self._parts, strict=True))
        self._parts = []
        return x, scores, groups

    def for_page(self) -> dict[str, Any]:
        """Return the points in the order of time. Of too many, each short run gives its first and its highest."""
        x, scores, groups = self.whole
        rows = np.flatnonzero(np.isfinite(x) & ~np.isnan(scores))
        if is_thinned := len(rows) > _MOST_POINTS:
            rows, run = rows[np.lexsort((x[rows], groups[rows]))], -(-2 * len(rows) // _MOST_POINTS)
            runs = np.pad(rows, (0, -len(rows) % run), "edge").reshape(-1, run)
            rows = np.union1d(runs[:, 0], runs[np.arange(len(runs)), scores[runs].argmax(1)])
        rows = rows[np.argsort(x[rows], kind="stable")]
        stretches = self.stretches if 1 < len(self.stretches) <= _MOST_STRETCHES else []
        return {
            "axis": self.axis,
            "x": rounded(x[rows], 3),
            "score": significant(scores[rows], 4),
            "group": groups[rows].tolist() if self.groups else None,
            "groups": [shortened(name, 60) for name in self.groups],
            "stretches": [[shortened(name, 60), start, shift] for name, start, shift in stretches],
            "threshold": None if self.model.threshold == NEVER else self.model.threshold,
            "isThinned": is_thinned,
        }


def rounded(values: Array, decimals: int) -> list[float | None]:
    """Return numbers that take few characters in JSON, with None for those that it lacks."""
    listed = np.round(values.astype(float), decimals).tolist()
    return [
        None if value - value else int(value) if value.is_integer() and abs(value) < 1e15 else value for value in listed
    ]


def significant(values: Array, digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in np.nan_to_num(values.astype(float)).clip(-1e38, 1e38).tolist()]
