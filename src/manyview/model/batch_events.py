"""Events for rows that are no log: what is wrong with a batch as a whole, or with the latest rows of a stream."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from manyview.columns.fitted import Columns
from manyview.columns.times import COUNTER
from manyview.core.calibration import evenly_spaced
from manyview.core.records import Records, Samples
from manyview.core.rows import Rows
from manyview.core.types import Array
from manyview.detect.batches.baseline import FALSE_EVENTS, Baseline
from manyview.detect.batches.change import Change
from manyview.detect.batches.directions import FITTED_ON, directions_of
from manyview.detect.batches.measures import FILE, Kind, Measures
from manyview.detect.batches.summary import Summary, texts_in
from manyview.detect.check import NEW_SCHEME
from manyview.io.selection import name_key
from manyview.model.events import Event
from manyview.model.scores import Scores
from manyview.model.sources.base import Source

# A stream's last rows are judged after every so many rows.
WINDOW_ROWS, STEP_ROWS = 1000, 200
# A stream is judged again and again, so each look gets a small part of the chance of a false event.
_FALSE_EVENTS_A_LOOK = FALSE_EVENTS / 20
_QUIET_LOOKS = 2
# In seconds. Dates that span more, such as those of birth, describe a row and do not say when it came.
_LONGEST_TRAINING = 10 * 365 * 86_400
_ROWS_FOR_ORDER, _FEWEST_IN_ORDER, _MOST_OF_ONE_VALUE = 2000, 30, 0.9
_COLUMNS = ("column", "kind", "reason")


def fit_baseline(source: Source, rows: Rows, is_whole: bool = True) -> Baseline:
    """Return the baseline of the training rows, or of a sample of them, which is not `is_whole`."""
    layout = getattr(source, "layout_", None)
    kinds, time = _kinds(layout, rows.records) if layout else ({}, None)
    measures = Measures(kinds, directions_of(rows.views, kinds), list(layout.names) if layout else [])
    return Baseline.fit(_summary_of_all(measures, rows, time, is_training=True), time, is_whole)


def accepting(baseline: Baseline, source: Source, rows: Rows, only: Collection[str] | None = None) -> Baseline:
    """Return a baseline to which batches like these rows are normal too, in all columns or `only` in these."""
    summary = _summary_of_all(baseline.measures, rows)
    summary.new_columns = _new_columns(baseline.measures, source, rows.records)
    return baseline.accepting(summary, only)


class BatchTracker:
    """Judges all the rows that it is given as one batch, in bounded memory. Normal rows are flagged at `flag_rate`."""

    def __init__(self, baseline: Baseline, source: Source, flag_rate: float):
        self.baseline, self.source, self.flag_rate = baseline, source, flag_rate
        self.state: dict[str, Any] = {}
        self._summary = Summary(baseline.measures)
        self._changes: list[Change] | None = None

    @property
    def changes(self) -> list[Change]:
        """The events of `open`, each with the histogram of its column then and now."""
        if self._changes is None:
            self._changes = self.baseline.judge(self._summary, self.flag_rate)
        return self._changes

    @property
    def open(self) -> list[Event]:
        """What is wrong with the rows so far."""
        return list(map(_event, self.changes))

    def add(self, batch: Scores) -> tuple[list[Event], list[Event]]:
        """Take the next results. Nothing opens or closes until the batch is whole."""
        texts: dict[int, str] = {}
        if len(matrix := _matrix(self.baseline.measures, batch, texts)):
            summary, self._changes = self._summary, None
            summary.add(matrix, texts)
            new = _new_columns(summary.measures, self.source, batch.samples)
            summary.new_columns = list(dict.fromkeys(summary.new_columns + new))
            summary.new_schemes |= _new_schemes(batch)
        return [], []

    def finish(self) -> list[Event]:
        return self.open

    def forget(self, keys: Iterable[str]) -> None:
        """Nothing is kept by group."""

    def table(self, events: Iterable[Event]) -> dict[str, Array]:
        """Return the events as columns."""
        listed = list(events)
        return {name: np.array([event[name] for event in listed], object) for name in _COLUMNS}


class WindowTracker(BatchTracker):
    """Judges a stream's last `WINDOW_ROWS` after every `STEP_ROWS`, however the rows are cut into calls.

    An event also has the `first_row` of the window in which it opened, and the `last_row` of the latest that showed it.
    `state` lets another tracker go on. It is taken over only as far as it fits this baseline.
    """

    def __init__(self, baseline: Baseline, source: Source, flag_rate: float, state: dict[str, Any] | None = None):
        super().__init__(baseline, source, flag_rate)
        measures, given = baseline.measures, state or {}
        form = [*map(list, measures.kinds.items()), *([own.name, float(own.axes.sum())] for own in measures.directions)]
        self.state = {"rows": given.get("rows", 0), "open": given.get("open", []), "form": form}
        self.state |= {key: given[key] if given.get("form") == form else [] for key in ("window", "waiting")}
        self.state["texts"] = given.get("texts", {})
        self._waiting = sum(map(len, self.state["waiting"]))

    @property
    def open(self) -> list[Event]:
        return [own["event"] for own in self.state["open"]]

    def add(self, batch: Scores) -> tuple[list[Event], list[Event]]:
        """Take the next results, and return the events that opened in them and those that closed."""
        texts: dict[int, str] = {}
        matrix, opened, closed = _matrix(self.baseline.measures, batch, texts), list[Event](), list[Event]()
        self.state["texts"] |= {str(code): text for code, text in texts.items()}
        while len(matrix):
            part, matrix = matrix[: STEP_ROWS - self._waiting], matrix[STEP_ROWS - self._waiting :]
            self.state["waiting"].append(np.ascontiguousarray(part))
            self.state["rows"], self._waiting = self.state["rows"] + len(part), self._waiting + len(part)
            if self._waiting == STEP_ROWS:
                self._look(opened, closed, matrix)
        return opened, closed

    def finish(self) -> list[Event]:
        """Judge the last rows too, and return all the events that are then open, as closed."""
        closed: list[Event] = []
        if self._waiting:
            self._look([], closed, self.state["waiting"][0][:0])
        closed, self.state["open"] = closed + self.open, []
        return closed

    def about_input(self, kind: str, reason: str) -> Event:
        """Return an event that no row belongs to."""
        return _event(Change("", kind, reason)) | dict.fromkeys(["first_row", "last_row"], self.state["rows"] - 1)

    def _look(self, opened: list[Event], closed: list[Event], to_come: Array) -> None:
        state, measures = self.state, self.baseline.measures
        window = np.concatenate(state["window"] + state["waiting"])[-WINDOW_ROWS:]
        texts = {int(code): text for code, text in state["texts"].items()}
        texts = texts_in(np.concatenate([window, to_come]), measures, texts)
        state.update(window=[window], waiting=[], texts={str(code): text for code, text in texts.items()})
        summary, self._waiting = Summary(measures), 0
        summary.add(window, texts)
        summary.files = 0  # A window is no file.
        changes = self.baseline.judge(summary, self.flag_rate, _FALSE_EVENTS_A_LOOK)
        for own in state["open"]:
            own["quiet"] += 1
        for change in changes:
            # While a fault fills the window, its kind and the column that leads may change. It stays one event.
            subjects = [change.column or change.kind, *change.others]
            if own := next((own for own in state["open"] if not set(own["subjects"]).isdisjoint(subjects)), None):
                own.update(event=own["event"] | {"reason": change.reason, "last_row": state["rows"] - 1}, quiet=0)
            elif change.kind != "flagged" or not state["open"]:
                opened.append(
                    _event(change) | {"first_row": state["rows"] - len(window), "last_row": state["rows"] - 1}
                )
                state["open"].append({"event": opened[-1], "subjects": subjects, "quiet": 0})
        closed += [own["event"] for own in state["open"] if own["quiet"] >= _QUIET_LOOKS]
        state["open"] = [own for own in state["open"] if own["quiet"] < _QUIET_LOOKS]


def _event(change: Change) -> Event:
    return {name: getattr(change, name) for name in _COLUMNS}


def _matrix(measures: Measures, batch: Scores, texts: dict[int, str]) -> Array:
    assert isinstance(batch.samples, Records)
    blamed = np.where(batch.columns["is_anomaly"] == 1, batch.columns["top_view"], "")
    matrix = measures.matrix(batch.samples, batch.views, blamed, texts)
    return matrix if batch.samples.active is None else matrix[batch.samples.active]


def _summary_of_all(measures: Measures, rows: Rows, time: str | None = None, is_training: bool = False) -> Summary:
    """Each file's rows are put in the order of `time`, so that a stretch of them is a stretch of time."""
    summary, texts = Summary(measures, keeps_all=True), dict[int, str]()
    matrix = measures.matrix(rows.records, rows.views, None, texts)
    for places in measures.view_places().values() if is_training else ():
        matrix[FITTED_ON, places.start : places.stop] = np.nan
    keys = [matrix[:, measures.places[time]], matrix[:, FILE]] if time else [matrix[:, FILE]]
    order = np.lexsort(keys)
    if _is_sorted(matrix, order, keys, measures):
        order = np.lexsort([np.random.default_rng(0).random(len(matrix)), *keys])
    summary.add(matrix[order] if (np.diff(order) < 0).any() else matrix, texts)
    return summary


def _is_sorted(matrix: Array, order: Array, keys: list[Array], measures: Measures) -> bool:
    """Return whether rows of equal `keys` are sorted by a feature, so that their order is not that of their coming."""
    rows = order[evenly_spaced(len(order), _ROWS_FOR_ORDER)]
    run = np.cumsum(np.r_[0, np.any([np.diff(key[rows]) != 0 for key in keys], axis=0)])
    for name in (*measures.of_kind("number"), *measures.of_kind("category")):
        cells = matrix[rows, measures.places[name]]
        cells, runs = cells[known := np.isfinite(cells)], run[known]
        steps = np.diff(cells)[np.diff(runs) == 0]
        # In so many pairs of neighbours, chance does not put a column in order.
        if len(steps) < max(len(rows) / 2, _FEWEST_IN_ORDER) or not steps.any():
            continue
        if measures.kinds[name] == "number":
            is_in_order = (steps >= 0).all() or (steps <= 0).all()
        else:
            is_in_order = np.count_nonzero(steps) == len(np.unique(cells + 1j * runs)) - len(np.unique(runs))
        if is_in_order and np.unique(cells, return_counts=True)[1].max() < _MOST_OF_ONE_VALUE * len(cells):
            return True
    return False


def _kinds(layout: Columns, records: Records) -> tuple[dict[str, Kind], str | None]:
    """Return what each of a table's columns is to the baseline, and the one that holds the rows' times."""
    from manyview.detect.cells.column import Column  # Arrays need no Arrow.
    from manyview.detect.cells.keys import is_key

    kinds: dict[str, Kind] = {}
    for name, kind in (layout.kinds | records.kinds).items():
        if kind in ("number", "category", "blank") and name in records.columns:
            kinds[name] = "number" if kind == "number" else "category"
        elif name in records.dates and not (name in layout.time and layout.time_style == COUNTER):
            kinds[name] = "date"
        elif records.written is not None:
            is_unique = name in records.kinds and is_key(Column(records, name, records.kinds[name]))
            is_code = kind in ("id", "code", "moving") and name != layout.group
            kinds[name] = "key" if is_unique else "code" if is_code else "text" if kind == "text" else "other"
    dates = {name: records.dates[name][:, 0] for name, kind in kinds.items() if kind == "date"}
    return kinds, layout.time[0] if layout.time and layout.time[0] in dates else _time_among(dates)


def _time_among(dates: dict[str, Array]) -> str | None:
    """Of a table that is not in time order, return the first column of dates that may say when a row came about."""
    filled = {name: own[np.isfinite(own)] for name, own in dates.items() if np.isfinite(own).mean() > 0.95}
    spans = {name: np.ptp(np.quantile(own, [0.01, 0.99])) for name, own in filled.items()}
    limit = min(2 * min(spans.values(), default=0), _LONGEST_TRAINING)
    return next((name for name, span in spans.items() if span <= limit), None)


def _new_schemes(batch: Scores) -> set[str]:
    """Return the columns whose ids have taken another form."""
    details = [own.details for own in batch.judgement.evidence] if batch.judgement else []
    return {name for own in details if NEW_SCHEME in own for name in own[NEW_SCHEME][own[NEW_SCHEME] != ""]}


def _new_columns(measures: Measures, source: Source, samples: Samples) -> list[str]:
    """Ids and labels are often added to rows that are scored, and a table without a header has no names to compare."""
    written = getattr(samples, "written", None)
    if written is None or not measures.all_columns or not source.layout_.has_header:  # type: ignore[attr-defined]
        return []
    known = set(map(name_key, [*measures.all_columns, "id", source.options.label or "id"]))
    return [name for name in written.column_names if name_key(name) not in known]
