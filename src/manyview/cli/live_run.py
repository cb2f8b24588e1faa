"""One live run's stream, outputs and state."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from manyview.cli.arguments import STANDARD_STREAM
from manyview.cli.held_output import HeldOutput, complete
from manyview.cli.terminal import uninterrupted, write_results
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.text import counted
from manyview.errors import InputError
from manyview.io.results.kinds import EVENTS, FINDINGS, SCORES, OutputKind
from manyview.io.results.live_files import live_writer
from manyview.io.results.table_file import WriteRows, text_rows
from manyview.model.event_rows import EventRows
from manyview.model.events import Event
from manyview.model.live_events import change_columns, change_text, event_changes
from manyview.model.model import Model
from manyview.model.state_file import StateFile
from manyview.model.stream import Stream
from manyview.notify import Notifier, Webhook

# Saving the state takes at most a tenth of a busy run's time.
_SAVING_SHARE = 0.1


@dataclass
class LiveOutputs:
    """Where a run writes. `form` is "csv" or "jsonl", for standard output. `marked` is a folder for pictures."""

    scores: Path
    events: Path | None
    findings: Path | None
    state: Path | None
    form: str
    force: bool
    webhook: Webhook | None
    model_path: Path
    marked: Path | None = None


class LiveRun:
    """Passes rows through one stream. With a state, results for a file are held until the state has been saved.

    Attributes:
        saved: The parts of the state that the last run left.
        position: Returns the parts that say how far the input has been read. Whatever reads the input sets it.
        rows, flagged, skipped, events: This run's counts.
    """

    def __init__(self, model: Model, outputs: LiveOutputs, stack: ExitStack):
        self._state = outputs.state and stack.enter_context(StateFile(outputs.state))
        self.stream, self.saved = self._state.resume(model, outputs.force) if self._state else (Stream(model), {})
        self.stream.event_rows = EventRows(outputs.model_path)
        stack.callback(self.stream.event_rows.save)
        self.position: Callable[[], dict[str, Any]] = dict
        if outputs.events:
            model.check_has_events("`events`")
        if outputs.findings:
            model.check_detects("`findings`")
        self._held: dict[str, HeldOutput] = {}
        self._pending = self.saved.get("pending", {})

        def writer(name: str, path: Path, kind: OutputKind) -> WriteRows:
            if path == STANDARD_STREAM:
                return text_rows(write_results, outputs.form)
            complete(path, self._pending.get(name))
            file = stack.enter_context(live_writer(path, kind, append=outputs.state is not None))
            return self._held.setdefault(name, HeldOutput(file)) if outputs.state else file

        self._write_scores = writer("scores", outputs.scores, SCORES)
        self._write_events = outputs.events and writer("events", outputs.events, EVENTS)
        self._write_findings = outputs.findings and writer("findings", outputs.findings, FINDINGS)
        self._marked = outputs.marked
        self._unsent = self.saved.get("notifier")
        self.notifier = outputs.webhook and stack.enter_context(
            Notifier(outputs.webhook, outputs.model_path.name, self._unsent)
        )
        self._is_saved, self._save_after = True, 0.0
        self.rows = self.flagged = self.skipped = self.events = 0
        self._bad_lines, self._problems = 0, list[str]()

    def score(self, records: Records) -> None:
        scores = self.stream.score_records(records, late_events=self._state is not None)
        if self._marked:
            (scores,) = self.stream.model.annotating([scores], self._marked)
        self._write_scores(scores.columns)
        if self._write_findings:
            self._write_findings(self.stream.model.findings_table(scores))
        self.rows += len(scores)
        self.flagged += int(np.count_nonzero(scores.columns.get("is_anomaly", 0) == 1))
        if self.stream.late.any():
            log.warning("Some rows are earlier than one before them. They are scored apart from the rows around them.")
        self.events += len(self.stream.opened)
        self._report(event_changes(self.stream.opened, self.stream.closed))

    def wait(self) -> None:
        """There is no row to score for now: report the machines that have fallen silent, and `flush`."""
        if opened := self.stream.notice_silence(time.time()):
            self.events, self._is_saved = self.events + len(opened), False
            self._report(event_changes(opened, []))
        self.flush()

    def note_replay(self, path: Path) -> None:
        """Report a batch that was sent again, as an event that is over at once."""
        events = self.stream.notice_replay(path.name)
        self.events += len(events)
        self._report(event_changes(events, events))
        self.checkpoint(now=True)

    def leave_out(self, place: str, why: str) -> None:
        """Name a line that cannot be read. The run goes on, and `check_complete` fails."""
        self._bad_lines += 1
        log.warning(f"{place}, is left out. {why}")

    def note_problem(self, problem: str) -> None:
        """Say that some input cannot be had. The run goes on, and `check_complete` fails."""
        self._problems = self._problems or [problem]
        log.warning(problem)

    def check_complete(self) -> None:
        """Refuse to end well if any input went unscored."""
        lines = [f"{counted(self._bad_lines, 'line')} could not be read. The others were scored."]
        if problems := self._problems + lines * bool(self._bad_lines):
            raise InputError(" ".join(problems))

    def checkpoint(self, now: bool = False) -> None:
        """Note that `position` fits all that was scored, and save the state if that is due, or `now`."""
        self._is_saved = False
        if now or time.monotonic() >= self._save_after:
            self.flush()

    def flush(self) -> None:
        """Save the state as of the last checkpoint, and then write the results that were held."""
        if self.notifier and (unsent := self.notifier.state) != self._unsent:
            self._unsent, self._is_saved = unsent, False
        if not self._state or self._is_saved:
            return
        start = time.monotonic()
        self._pending = {name: text for name, held in self._held.items() if (text := held.pending())}
        self._state.save(self.stream, pending=self._pending, notifier=self._unsent, **self.position())
        for held in self._held.values():
            held.release()
        self._is_saved, self._save_after = True, start + (time.monotonic() - start) / _SAVING_SHARE

    def finish(self) -> None:
        with uninterrupted():
            if not self._state:
                closed = self.stream.close()
                self.events = self.events or len(closed)  # The last rows of a table are judged only now.
                self._report(event_changes([], closed))
            self._is_saved &= not self.rows  # When the rows were heard is part of the state.
            self.wait()
            if self._pending:  # Or else a file that is emptied later would get that text again.
                self.checkpoint(now=True)
        if self.notifier:
            self.notifier.close()
            self.flush()
        model = self.stream.model
        flagged = "" if model.classifies else f", and flagged {self.flagged:,}"
        log.info(f"Scored {counted(self.rows, model.source.unit)}{flagged}.")
        if self.skipped:
            log.info(f"Skipped {counted(self.skipped, 'row')} that had been scored before.")

    def _report(self, changes: list[Event]) -> None:
        if changes and self._write_events:
            self._write_events(change_columns(changes))
        if self.notifier:
            self.notifier.send(changes)
        for change in changes:
            log.info(change_text(change))
