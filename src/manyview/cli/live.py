"""manyview score on a pipe, on a growing file, or with a state."""

import hashlib
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from manyview.cli.arguments import STANDARD_STREAM
from manyview.cli.held_output import HeldOutput, complete
from manyview.cli.terminal import uninterrupted, write_results
from manyview.columns.live_lines import LineParser
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.text import counted
from manyview.errors import InputError
from manyview.io.live.lines import Bookmarks, GrowingFile, Lines, has_more, is_pipe, is_plain_text, pipe_lines
from manyview.io.results.kinds import EVENTS, SCORES, OutputKind
from manyview.io.results.live_files import live_writer
from manyview.io.results.table_file import WriteRows, text_rows
from manyview.io.tables.inputs import data_files
from manyview.model.events import Event
from manyview.model.live_events import change_columns, change_text, event_changes
from manyview.model.live_input import TableRows
from manyview.model.model import Model
from manyview.model.state_file import StateFile
from manyview.model.stream import Stream
from manyview.notify import Notifier, Webhook

# Saving the state takes at most a tenth of a busy run's time.
_SAVING_SHARE = 0.1
_MOST_WHOLE_FILES = 10_000


@dataclass
class LiveOutputs:
    """Where a run writes. `form` is "csv" or "jsonl", for standard output."""

    scores: Path
    events: Path | None
    state: Path | None
    form: str
    force: bool
    webhook: Webhook | None = None
    model_name: str = ""


def score_live(model: Model, paths: list[Path], follow: bool, outputs: LiveOutputs) -> "LiveRun":
    """Score until the input ends or the run is stopped, and return the run with its counts."""
    if follow and (len(paths) > 1 or paths[0].is_dir()):
        raise InputError("--follow takes one file.")
    if outputs.scores == outputs.events == STANDARD_STREAM:
        raise InputError("Scores and events cannot both go to standard output: name a file with -o.")
    with ExitStack() as stack:
        run = LiveRun(model, outputs, stack)
        try:
            for path in paths:
                run.read(path, follow)
        except (KeyboardInterrupt, SystemExit):
            run.finish()
            raise
        run.finish()
    return run


class LiveRun:
    """Passes rows through one stream. With a state, results for a file are held until the state has been saved."""

    def __init__(self, model: Model, outputs: LiveOutputs, stack: ExitStack):
        self._state = outputs.state and stack.enter_context(StateFile(outputs.state))
        self.stream, saved = self._state.resume(model, outputs.force) if self._state else (Stream(model), {})
        if not isinstance(self.stream.reader, TableRows):
            raise InputError("Standard input, --follow and --state take a model of tables.")
        if outputs.events:
            model.check_has_events("`events`")
        self._bookmarks, self._whole_files = Bookmarks(saved.get("bookmarks")), saved.get("whole_files", [])
        self._parser = LineParser(model.source.layout_, model.options)  # type: ignore[attr-defined]
        self._parser.go_on_with(saved.get("header"))
        # The digest of a file that is read in batches, and how many of them are done.
        self._part_read = saved.get("part_read", ["", 0])
        self._held: dict[str, HeldOutput] = {}
        self._pending = saved.get("pending", {})
        self._write_scores = self._writer("scores", outputs.scores, SCORES, outputs, stack)
        self._write_events = outputs.events and self._writer("events", outputs.events, EVENTS, outputs, stack)
        self._unsent = saved.get("notifier")
        self.notifier = outputs.webhook and stack.enter_context(
            Notifier(outputs.webhook, outputs.model_name, self._unsent)
        )
        self._is_saved, self._save_after = True, 0.0
        self.rows = self.flagged = self.refused = self.events = 0

    def _writer(self, name: str, path: Path, kind: OutputKind, outputs: LiveOutputs, stack: ExitStack) -> WriteRows:
        if path == STANDARD_STREAM:
            return text_rows(write_results, outputs.form)
        complete(path, self._pending.get(name))
        write = stack.enter_context(live_writer(path, kind, append=outputs.state is not None))
        return self._held.setdefault(name, HeldOutput(path, write)) if outputs.state else write

    def read(self, path: Path, follow: bool) -> None:
        model = self.stream.model
        if path == STANDARD_STREAM:
            return self._read_pipe(sys.stdin.buffer, "Standard input")
        if is_pipe(path):
            with path.open("rb") as pipe:
                return self._read_pipe(pipe, str(path))
        for file in data_files([path], model.options):
            if is_plain_text(file) and not model.options.transpose:
                self._read_growing(file, follow)
            elif follow:
                raise InputError(f"--follow takes CSV or JSON Lines that is not compressed or UTF-16, not {file}.")
            else:
                self._read_whole(file)

    def finish(self) -> None:
        with uninterrupted():
            if not self._state:
                self._report(event_changes([], self.stream.close()))
            self._save(now=True)
            # Once more without the pending text, which a file that is emptied later would otherwise get again.
            self._is_saved = not self._pending
            self._save(now=True)
        if self.notifier:
            self.notifier.close()
            self._save(now=True)
        flagged = "" if self.stream.model.classifies else f", and flagged {self.flagged:,}"
        log.info(f"Scored {counted(self.rows, 'row')}{flagged}.")
        if self.stream.skipped:
            log.info(f"Skipped {counted(self.stream.skipped, 'row')} that earlier runs had passed in time.")

    def _read_pipe(self, pipe: Any, name: str) -> None:
        self.stream.expect_replay()
        try:
            for lines in pipe_lines(pipe, name):
                with uninterrupted():
                    self._score_lines(lines)
                    self._save(now=not has_more(pipe))
        except InputError:
            self._save(now=True)  # A pipe's rows do not come again, so the held results are written.
            raise
        self._parser.check_understood()

    def _read_growing(self, path: Path, follow: bool) -> None:
        with GrowingFile(path, self._bookmarks) as file:
            self._parser.go_on_with(file.header)
            self.stream.reader.folder = path.parent
            # Past a bookmark every row is new, even a late one.
            self.stream.expect_replay(not file.resumed)
            batches: Iterable[Lines | None] = file.followed() if follow else file.present()
            for lines in batches:
                with uninterrupted():
                    if lines:
                        self._score_lines(lines)
                        file.mark(lines, self._parser.header)
                    self._save(now=not (lines and follow))
        self._parser.check_understood()

    def _read_whole(self, path: Path) -> None:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:24]
        if digest in self._whole_files:
            return
        self.stream.expect_replay()
        done = self._part_read[1] if self._part_read[0] == digest else 0
        for count, records in enumerate(islice(self.stream.model.read(path), done, None), done + 1):
            with uninterrupted():
                self._score(records)
                self._part_read = [digest, count]
                self._save(now=True)
        self._whole_files, self._is_saved = [*self._whole_files, digest][-_MOST_WHOLE_FILES:], False

    def _score_lines(self, lines: Lines) -> None:
        rows = []
        for number, row in self._parser.rows(lines):
            if isinstance(row, str):
                self._refuse(f"{lines.name}, line {number}", row)
            else:
                rows.append((number, row))
        self._score_rows(rows, lines.name)
        self._is_saved = False

    def _score_rows(self, rows: Sequence[tuple[int, dict[str, Any]]], name: str) -> None:
        """A bad row must not stop the watch, so it is found by halving, and left out."""
        if not rows:
            return
        reader = self.stream.reader
        try:
            records = reader.read([reader.with_blanks(row) for _, row in rows], self._parser.decimal)
        except InputError as error:
            if len(rows) == 1:
                return self._refuse(f"{name}, line {rows[0][0]}", str(error).replace("In row 1, t", "T"))
            self._score_rows(rows[: len(rows) // 2], name)
            self._score_rows(rows[len(rows) // 2 :], name)
        else:
            self._score(records)

    def _refuse(self, place: str, why: str) -> None:
        self.refused += 1
        log.warning(f"{place}, is left out. {why}")

    def _score(self, records: Records) -> None:
        scores, self._is_saved = self.stream.score_records(records), False
        if scores is None:
            return
        self._write_scores(scores.columns)
        self.rows += len(scores)
        self.flagged += int(np.count_nonzero(scores.columns.get("is_anomaly", 0) == 1))
        if self.stream.late.any():
            log.warning("Some rows are earlier than one before them. They are scored, but join no window or event.")
        self.events += len(self.stream.opened)
        self._report(event_changes(self.stream.opened, self.stream.closed))

    def _report(self, changes: list[Event]) -> None:
        if changes and self._write_events:
            self._write_events(change_columns(changes))
        if self.notifier:
            self.notifier.send(changes)
        for change in changes:
            log.info(change_text(change))

    def _save(self, now: bool) -> None:
        if self.notifier and (unsent := self.notifier.state) != self._unsent:
            self._unsent, self._is_saved = unsent, False
        if not self._state or self._is_saved or not (now or time.monotonic() >= self._save_after):
            return
        start = time.monotonic()
        places = {"bookmarks": self._bookmarks.state, "whole_files": self._whole_files, "header": self._parser.header}
        self._pending = {name: text for name, held in self._held.items() if (text := held.pending())}
        self._state.save(self.stream, part_read=self._part_read, pending=self._pending, notifier=self._unsent, **places)
        for held in self._held.values():
            held.release()
        self._is_saved, self._save_after = True, start + (time.monotonic() - start) / _SAVING_SHARE
