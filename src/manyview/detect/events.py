"""Which flagged rows belong to one event."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from manyview.core.types import Array

# Flagged rows that belong together, as numbers and text only. It is an event once it is `open`.
Run: TypeAlias = dict[str, Any]

# A fault spreads and grows at first. What these first rows add to an event is part of it.
_ONSET_ROWS = 8
# Its tail follows within a few rows, and lasts no longer than a prediction looks back.
_TAIL_GAP, _TAIL_ROWS = 3, 40


@dataclass
class EventRule:
    """Keeps one sequence's runs in a list that the caller holds. A `step` is a row's position in that sequence.

    Args:
        gap_rows: A run goes on through this many unflagged rows.
        gap_seconds: A run goes on through a pause this long.
        least_rows: It opens at this many flagged rows, or at one whose score is `severe`.
        much_higher: A score this far above those that an event began with opens another.
    """

    gap_rows: int | None = None
    gap_seconds: float | None = None
    least_rows: int = 1
    severe: float = np.inf
    much_higher: float = np.inf

    def expire(self, runs: list[Run], step: int, start: Any = None, standing: Collection[str] = ()) -> list[Run]:
        """Remove the runs that are over before a row, and return them.

        A run stays on as standing while a culprit that it was the first to report is among the `standing` columns.
        """
        over, unclaimed = [], set(standing)
        for run in runs:
            paused = self.gap_seconds is not None and start - run["end"] > self.gap_seconds + 1e-4
            if paused or (self.gap_rows is not None and step - run["step"] > self.gap_rows + 1):
                run["standing"] = [name for name in run["culprits"] if name in unclaimed and run["open"]]
                unclaimed -= set(run["standing"])
                if not run["standing"]:
                    over.append(run)
        runs[:] = [run for run in runs if not any(run is other for other in over)]
        return over

    def add(
        self, runs: list[Run], step: int, score: float, culprits: Sequence[str] = ()
    ) -> tuple[list[Run], Run | None]:
        """Take a flagged row. Return the runs that it is part of, and the one that it opens, if any."""
        going = [run for run in runs if not run["standing"]]
        known = {name for run in going for name in run["culprits"]}
        new = [name for name in culprits if name not in known]
        # A culprit belongs to the latest run that has it, so an event that another has replaced gets no more rows.
        latest = {name: run for run in going for name in run["culprits"]}
        own = list({id(latest[name]): latest[name] for name in culprits if name in known}.values())
        if going and (step - going[-1]["first_step"] < _ONSET_ROWS or not going[-1]["culprits"]) and (new or not own):
            going[-1]["culprits"] = [*going[-1]["culprits"], *new]
            own += [] if any(run is going[-1] for run in own) else [going[-1]]
        elif new and not own and (fading := self._fading(going, step, score)):
            own = [fading]
        elif new or not going:
            own.append(self._started(runs, step, new))
        else:
            own = own or going[-1:]
            if step - own[0]["first_step"] >= _ONSET_ROWS and score > own[0]["level"] + self.much_higher:
                own[0] = self._started(runs, step, own[0]["culprits"])
        opened = None
        for run in own:
            run["step"], run["flagged"], run["highest"] = step, run["flagged"] + 1, max(run["highest"], score)
            if any(name in run["culprits"] for name in culprits):
                run["blamed"] = step
            if step - run["first_step"] < _ONSET_ROWS:
                run["level"] = max(run["level"], score)
            # A score says how bad the row's first culprit is.
            severe = score > self.severe and (not culprits or culprits[0] in run["culprits"])
            run["severe"] = run["severe"] or severe
            if not run["open"] and (severe or run["flagged"] >= self.least_rows):
                run["open"], opened = True, run
        return own, opened

    def opened(self, runs: list[Run], step: int, culprit: str) -> Run:
        """Add and return a severe event that has no row yet. Its first would be the one at `step`."""
        run = self._started(runs, step, [culprit])
        run.update(open=True, severe=True, step=step - 1)
        return run

    def find(self, flagged: Array, scores: Array | None = None, sequences: Array | None = None) -> Array:
        """Return the first row, the opening row and the last row of each event, as three arrays.

        The rows are all at hand, in time order within each of their `sequences`. Only gaps in rows count.
        """
        events = []
        for rows in [np.arange(len(flagged))] if sequences is None else _rows_of(sequences):
            runs: list[Run] = []
            for step in np.flatnonzero(flagged[rows]).tolist():
                self.expire(runs, step)
                if opened := self.add(runs, step, 0.0 if scores is None else scores[rows[step]])[1]:
                    events.append((rows, opened, step))
        found = [[rows[run["first_step"]], rows[step], rows[run["step"]]] for rows, run, step in events]
        return np.array(found, int).reshape(-1, 3).T

    def _fading(self, going: list[Run], step: int, score: float) -> Run | None:
        """Return the event whose tail a row is. A fault that has ended still spoils what is predicted from its rows."""
        for run in reversed(going):
            has_just_ended = step - run["step"] <= _TAIL_GAP and step - run["blamed"] <= _TAIL_ROWS
            if run["open"] and has_just_ended and score <= run["highest"]:
                return run
        return None

    def _started(self, runs: list[Run], step: int, culprits: Sequence[str]) -> Run:
        counts = {"first_step": step, "blamed": step, "flagged": 0, "level": -1e300, "open": False, "severe": False}
        runs.append(counts | {"highest": -1e300, "culprits": list(culprits), "standing": []})
        return runs[-1]


def _rows_of(sequences: Array) -> list[Array]:
    order = np.argsort(sequences, kind="stable")
    return np.split(order, np.flatnonzero(sequences[order][1:] != sequences[order][:-1]) + 1)
