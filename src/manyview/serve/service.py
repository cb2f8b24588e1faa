"""The model, its stream and its state, as the service holds them. One call runs at a time."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from manyview.columns.fitted import FILE_KINDS
from manyview.core.progress import log
from manyview.errors import InputError
from manyview.io.results.json_rows import row_dicts
from manyview.io.results.table_file import WriteRows
from manyview.model.events import Event
from manyview.model.live_events import change_columns, change_text, event_changes
from manyview.model.model import Model
from manyview.model.state_file import StateFile
from manyview.model.stream import OtherColumnsError, Stream, identity_of
from manyview.serve.bodies import Row, check_width, json_rows
from manyview.serve.contents import check_contents
from manyview.serve.guard import Limits
from manyview.serve.journal import Journal
from manyview.serve.metrics import Metrics

RECENT_EVENTS = 1000
_SAVE_SECONDS = 30
_LONGEST_JOURNAL = 2**22


class Service:
    """`open_model` loads the file at `path`. Closing `stack` saves the state and lets go of its files."""

    def __init__(
        self,
        path: Path,
        open_model: Callable[[Path], Model],
        stack: ExitStack,
        *,
        limits: Limits,
        state: Path | None = None,
        write_events: WriteRows | None = None,
        force: bool = False,
    ):
        self._path, self._open_model, self.limits, self._write_events = path, open_model, limits, write_events
        self._signature = _signature(path)
        self.problem: str | None = None
        model = open_model(path)
        self.identity = identity_of(model)
        self._state = state and stack.enter_context(StateFile(state))
        stream, saved = self._state.resume(model, force) if self._state else (Stream(model), {})
        self._use(model, stream.state)
        self.recent_events: deque[Event] = deque(saved.get("recent_events", []), RECENT_EVENTS)
        self.metrics = Metrics(self)
        self._journal = self._state and Journal(self._state.beside("journal"))
        if self._journal:
            stack.callback(self._journal.close)
            if saved:
                self._replay(self._journal, saved.get("model", ""))
            self.save()
            stack.callback(self.save)
        else:
            stack.callback(lambda: self._report(event_changes([], self.stream.close())))

    def promised_rate(self) -> float:
        """An alarm budget sets this rate too. A classifier has none."""
        return float(getattr(self.stream.model.estimator, "false_alarm_rate", "nan"))

    def score_json(self, body: bytes) -> list[Row]:
        return self.score(json_rows(body, self.file_columns, self.limits.rows), body)

    def score(self, rows: list[Row], body: bytes | None = None) -> list[Row]:
        """Return a result per row. `body` is their JSON, for the journal."""
        if not rows:
            return []
        stream, rows_before = self.stream, self.stream.state["rows"]
        check_width(rows, self.columns)
        if self.file_columns:
            check_contents(rows, self.file_columns)
        scores = stream.score(rows)
        results = row_dicts(scores.columns)
        if stream.late.any():
            for row in np.flatnonzero(stream.late):
                results[row]["late"] = True
            self.metrics.late_rows.inc(stream.late.sum())
        self.metrics.count(results)
        if stream.opened or stream.closed:
            self.metrics.events.inc(len(stream.opened))
            self._report(event_changes(stream.opened, stream.closed))
        # The journal holds lines of UTF-8, so uploads and JSON in UTF-16 are kept by saving the whole state.
        if self._journal and body is not None and b"\0" not in body[:4]:
            self._journal.add(self.identity, rows_before, body)
        else:
            self.save()
        return results

    def wants_saving(self) -> bool:
        size = self._journal.size if self._journal else 0
        return size > _LONGEST_JOURNAL or (size > 0 and time.monotonic() - self._saved_at > _SAVE_SECONDS)

    def save(self) -> None:
        if self._state and self._journal:
            self._state.save(self.stream, model=self.identity, recent_events=list(self.recent_events))
            self._journal.clear()
            self._saved_at = time.monotonic()

    def changed_model(self) -> tuple[Model, str] | None:
        """Load the model file if it has changed and is sound. This may run beside other calls."""
        if (signature := _signature(self._path)) == self._signature:
            return None
        self._signature = signature
        try:
            model = self._open_model(self._path)
            Stream(model)
            return model, identity_of(model)
        except Exception as error:  # Nothing in a bad file may stop the service.
            self.problem = "The model file has changed but cannot be used, so the earlier model is in use."
            self.metrics.reloads.labels("ignored").inc()
            log.warning(f"{time.strftime('%X')} The changed model is ignored, and the earlier one stays: {error}")
            return None

    def switch_to(self, model: Model, identity: str) -> None:
        """A model that reads the same columns keeps the state. Another starts anew."""
        try:
            state = Stream(model, self.stream.state).state
        except OtherColumnsError:
            self._report(event_changes([], self.stream.close()))
            state = None
        self.save()
        self._use(model, state)
        self.identity, self.problem = identity, None
        self.save()
        self.metrics.reloads.labels("loaded").inc()
        log.info(f"{time.strftime('%X')} Loaded the changed model{'' if state else '; windows and events start anew'}.")

    def _use(self, model: Model, state: dict[str, Any] | None) -> None:
        self.stream = Stream(model, state, max_groups=self.limits.groups, opens_paths=False)
        self.columns = self.stream.reader.columns
        self.file_columns = {name: column.kind for name, column in self.columns.items() if column.kind in FILE_KINDS}

    def _replay(self, journal: Journal, identity: str) -> None:
        """Score again the requests that came after the state was saved. Their events have been written already."""
        for rows_before, body in journal.entries(identity):
            if rows_before == self.stream.state["rows"]:
                with suppress(InputError):
                    self.stream.score(json_rows(body, self.file_columns, len(body)))
                    self._remember(event_changes(self.stream.opened, self.stream.closed))

    def _report(self, changes: list[Event]) -> None:
        self._remember(changes)
        if changes and self._write_events:
            self._write_events(change_columns(changes))
        for change in changes:
            log.info(change_text(change))

    def _remember(self, changes: list[Event]) -> None:
        last = self.recent_events[-1]["number"] if self.recent_events else 0
        self.recent_events.extend({"number": number} | change for number, change in enumerate(changes, last + 1))


def _signature(path: Path) -> Any:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
