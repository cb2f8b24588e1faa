"""The model, its stream and its state, as the service holds them. One call runs at a time."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from manyview.columns.fitted import FILE_KINDS
from manyview.core.progress import log
from manyview.errors import InputError
from manyview.io.results.json_rows import row_dicts
from manyview.io.results.table_file import WriteRows
from manyview.model.event_rows import EventRows
from manyview.model.events import Event
from manyview.model.findings import place_of
from manyview.model.live_events import change_columns, change_text, event_changes
from manyview.model.model import Model
from manyview.model.state_file import StateFile
from manyview.model.stream import OtherColumnsError, Stream, identity_of
from manyview.notify import Notifier, Webhook
from manyview.serve.bodies import Row, check_width, json_body, json_rows
from manyview.serve.contents import check_contents
from manyview.serve.guard import Limits
from manyview.serve.journal import Journal
from manyview.serve.metrics import Metrics

RECENT_EVENTS = 1000
_SAVE_SECONDS = 30
_LONGEST_JOURNAL = 2**22


class StorageError(Exception):
    """The disk takes no more, so the request's rows were not scored."""


class Service:
    """`open_model` loads the file at `path`. Closing `stack` saves the state and lets go of its files.

    Attributes:
        model_problem: Why the model file is not the model in use, if it is not.
        storage_problem: Why the last write failed. Until `save` succeeds, rows are refused.
    """

    def __init__(
        self,
        path: Path,
        open_model: Callable[[Path], Model],
        stack: ExitStack,
        *,
        limits: Limits,
        state: Path | None = None,
        write_events: WriteRows | None = None,
        webhook: Webhook | None = None,
        force: bool = False,
    ):
        self._path, self._open_model, self.limits, self._write_events = path, open_model, limits, write_events
        self._signature, self._event_rows = _signature(path), EventRows(path)
        stack.callback(self._event_rows.save)
        self.model_problem: str | None = None
        self.storage_problem: str | None = None
        model = open_model(path)
        self.identity = identity_of(model)
        self._state = state and stack.enter_context(StateFile(state))
        stream, saved = self._state.resume(model, force) if self._state else (Stream(model), {})
        self._use(model, stream.state)
        self.recent_events: deque[Event] = deque(saved.get("recent_events", []), RECENT_EVENTS)
        self._unwritten: list[Event] = []
        self._unsent = saved.get("notifier")
        self.notifier = webhook and Notifier(webhook, path.name, self._unsent)
        self.metrics = Metrics(self)
        self._journal = self._state and Journal(self._state.beside("journal"))
        if self._journal:
            stack.callback(self._journal.close)
            if saved:
                self._replay(self._journal, saved.get("model", ""), marks_events=saved.get("marks_events", False))
        self.save()
        stack.callback(self.save)
        if self.notifier:
            stack.enter_context(self.notifier)
        if not self._state:
            stack.callback(lambda: self._report(event_changes([], self.stream.close())))

    def promised_rate(self) -> float:
        """An alarm budget sets this rate too. A classifier has none."""
        return np.nan if self.stream.model.classifies else self.stream.model.alarm.rate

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
        if self.storage_problem and not self.try_to_save():
            raise StorageError(self.storage_problem)
        journal = self._journal
        with (
            self._storing(),
            journal.adding(self.identity, rows_before, json_body(rows, body)) if journal else nullcontext(),
        ):
            scores = stream.score(rows)
        results = row_dicts(scores.columns)
        if stream.model.source.name == "images" and scores.findings is not None:
            for result, findings in zip(results, scores.findings, strict=True):
                result["findings"] = list(map(place_of, findings))
        if stream.late.any():
            for row in np.flatnonzero(stream.late):
                results[row]["late"] = True
            self.metrics.late_rows.inc(stream.late.sum())
        self.metrics.count(results)
        if stream.opened or stream.closed:
            self.metrics.events.inc(len(stream.opened))
            self._report(event_changes(stream.opened, stream.closed))
        return results

    def notice_silence(self) -> None:
        """Report the machines whose rows are overdue. The journal holds only rows, so the state is saved at once."""
        if opened := self.stream.notice_silence(time.time()):
            self.metrics.events.inc(len(opened))
            self._report(event_changes(opened, []))
            self.try_to_save()

    def wants_saving(self) -> bool:
        size = self._journal.size if self._journal else 0
        has_news = size > 0 or bool(self._state and self.notifier and self.notifier.state != self._unsent)
        is_due = has_news and time.monotonic() - self._saved_at > _SAVE_SECONDS
        return is_due or size > _LONGEST_JOURNAL or self.storage_problem is not None

    def save(self) -> None:
        self._flush_events()
        if self._state and self._journal:
            unsent = self.notifier.state if self.notifier else self._unsent
            events = {"recent_events": list(self.recent_events), "marks_events": self._write_events is not None}
            self._state.save(self.stream, model=self.identity, notifier=unsent, **events)
            self._journal.clear()
            self._unsent = unsent
        self._saved_at = time.monotonic()

    def try_to_save(self) -> bool:
        with suppress(StorageError), self._storing():
            self.save()
            if self.storage_problem:
                log.info(f"{time.strftime('%X')} The disk can be written again.")
            self.storage_problem = None
        return self.storage_problem is None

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
            self.model_problem = "The model file has changed but cannot be used, so the earlier model is in use."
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
        self.try_to_save()
        self._use(model, state)
        self.identity, self.model_problem = identity, None
        self.try_to_save()
        self.metrics.reloads.labels("loaded").inc()
        log.info(f"{time.strftime('%X')} Loaded the changed model{'' if state else '; windows and events start anew'}.")

    def _use(self, model: Model, state: dict[str, Any] | None) -> None:
        self.stream = Stream(model, state, max_groups=self.limits.groups, opens_paths=False)
        self.stream.event_rows = self._event_rows
        self.columns = self.stream.reader.columns
        self.file_columns = {name: column.kind for name, column in self.columns.items() if column.kind in FILE_KINDS}

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self.storage_problem:
                log.warning(f"{time.strftime('%X')} Rows are refused until the disk can be written again: {error}")
            self.storage_problem = f"The service cannot write to its disk: {error.strerror or 'it has failed'}."
            raise StorageError(self.storage_problem) from error

    def _replay(self, journal: Journal, identity: str, marks_events: bool) -> None:
        """Score again the requests that came after the state was saved. Without marks, all events were written."""
        for rows_before, body in journal.entries(identity):
            if rows_before == self.stream.state["rows"]:
                with suppress(InputError):
                    self.stream.score(json_rows(body, self.file_columns, len(body)))
                    self._queue(event_changes(self.stream.opened, self.stream.closed))
        written = journal.last_written()
        self._unwritten = [event for event in self._unwritten if marks_events and event["number"] > written]

    def _report(self, changes: list[Event]) -> None:
        """The rows behind these changes are stored already, so a failure here only refuses later ones."""
        self._queue(changes)
        for change in changes:
            log.info(change_text(change))
        with suppress(StorageError), self._storing():
            self._flush_events()

    def _queue(self, changes: list[Event]) -> None:
        last = self.recent_events[-1]["number"] if self.recent_events else 0
        numbered = [{"number": number} | change for number, change in enumerate(changes, last + 1)]
        self.recent_events.extend(numbered)
        if self._write_events:
            self._unwritten += numbered
        if self.notifier:
            self.notifier.send(changes)

    def _flush_events(self) -> None:
        if self._unwritten and self._write_events:
            columns = change_columns(self._unwritten)
            last = int(columns.pop("number")[-1])
            try:
                self._write_events(columns)
            except InputError as error:  # The file's fault, and not the request's.
                raise OSError(str(error)) from error
            self._unwritten = []
            if self._journal:
                self._journal.mark_written(last)


def _signature(path: Path) -> Any:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
