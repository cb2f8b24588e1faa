"""Score each row of some files, a growing log or a pipe once.

A bookmark skips the part of a file that was read before, under any name. Of the rest, a row is skipped only if that
very row was met in another input.
"""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from manyview.cli.arguments import STANDARD_STREAM
from manyview.cli.live_run import LiveRun
from manyview.cli.terminal import uninterrupted
from manyview.columns.fitted import match_names
from manyview.columns.live_lines import LineParser
from manyview.columns.rows import output_name
from manyview.core.files import keep_as_private_as
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.live.bookmarks import Bookmark, Bookmarks
from manyview.io.live.growing_file import POLL_SECONDS, GrowingFile, content_of
from manyview.io.live.lines import Lines, has_more, is_pipe, pipe_lines
from manyview.io.live.rotation import rotated_copies
from manyview.io.tables.footers import is_summary_word
from manyview.io.tables.inputs import data_files
from manyview.model.file.released.state1 import ScoredUnderFormat1
from manyview.model.live_input import TableRows
from manyview.model.seen_rows import SeenRows, has_time_or_id

_ROWS_TRIED = 20


@dataclass
class _Reading:
    """One pass over an input. `rows` is how far it has come, and its first `done` rows were scored earlier."""

    owner: int
    rows: int = 0
    done: int = 0


class LiveTables:
    """Feeds a run with the rows that are new. Unless inputs `may_overlap`, all rows are."""

    def __init__(self, run: LiveRun, may_overlap: bool):
        self._run, self._model, self._reader = run, run.stream.model, run.stream.reader
        self._layout = self._reader.layout if isinstance(self._reader, TableRows) else None
        self._may_overlap = may_overlap and self._layout is not None
        self._bookmarks = Bookmarks(run.saved.get("bookmarks", "[]"))
        time_columns = [*self._layout.time, *map(output_name, self._layout.time)] if self._layout else []
        self._seen = SeenRows(time_columns, run.saved.get("seen_rows"))
        self._format1 = ScoredUnderFormat1(run.saved.get("format1"))
        # The last header stays in force for a later file that has none.
        self._header: str | None = run.saved.get("header")
        self._rows_read_whole = 0
        self._replaced_logs: dict[Bookmark, Path] = {}
        run.position = lambda: {
            "bookmarks": self._bookmarks.state,
            "seen_rows": self._seen.state,
            "header": self._header,
            "format1": self._format1.state,
        }

    def read(self, paths: list[Path], follow: bool) -> None:
        """Score what is new in these files, folders and pipes; with `follow`, until the run is stopped."""
        pipes = [path for path in paths if path == STANDARD_STREAM or is_pipe(path)]
        if (follow or pipes) and not self._layout:
            raise InputError("Standard input and --follow take a model of tables, pictures or sounds.")
        if follow and (len(paths) > 1 or paths[0].is_dir()):
            raise InputError("--follow takes one file of rows.")
        if follow and not pipes:
            self._follow(paths[0])
        elif self._layout and self._layout.reads_together and not pipes:
            self._read_together(data_files(paths, self._model.options))
        else:
            is_batch = len(paths) == 1 and paths[0].is_file() and not self._bookmarks.has_read(paths[0])
            for path in paths:
                if path in pipes:
                    self._read_pipe(path)
                else:
                    self._read_files(data_files([path], self._model.options))
            self._report_losses()
            mark = self._bookmarks.at(paths[0]) if is_batch and not self._run.rows else None
            if mark and mark.rows and mark.signature and not mark.is_log:
                with uninterrupted():
                    self._run.note_replay(paths[0])

    def _read_files(self, files: list[Path]) -> None:
        for file in files:
            self._read_rotated(file)
            self._read_file(file)

    def _read_rotated(self, path: Path) -> None:
        """Read what a log has been rotated into, until that has no more: it may be rotated again meanwhile."""
        tried: set[tuple[Path, int]] = set()
        while (mark := self._bookmarks.at(path)) and not (path.exists() and self._bookmarks.has_read(path)):
            with suppress(FileNotFoundError):
                if not (copies := [c for c in rotated_copies(path, mark) if (c, c.stat().st_ino) not in tried]):
                    return
                for copy in copies:
                    tried.add((copy, copy.stat().st_ino))
                    self._read_file(copy, is_rotated=True)

    def _read_file(self, path: Path, is_rotated: bool = False) -> None:
        """One file that cannot be read does not keep the others from being scored."""
        if self._bookmarks.has_read(path):
            return
        try:
            with self._opened(path) as file:
                if is_rotated:
                    file.mark.is_log = file.mark.ends_lines = False
                if file.mark.end < file.size or file.mark.is_unfinished:
                    self._read_rest(file)
                file.note_if_read()
        except InputError as error:
            self._run.note_problem(str(error))

    @contextmanager
    def _opened(self, path: Path) -> Iterator[GrowingFile]:
        with content_of(path) as content:
            with uninterrupted():
                file, skipped = GrowingFile(path, content, self._bookmarks), self._run.skipped
            if file.displaced:
                self._replaced_logs[file.displaced] = path
            self._reader.folder = path.parent
            yield file
        if file.displaced and self._run.skipped > skipped:  # The new file overlaps the old one, so there is no gap.
            file.displaced.is_log = False
        with uninterrupted():
            self._run.checkpoint()

    def _report_losses(self) -> None:
        while self._replaced_logs:
            mark, path = self._replaced_logs.popitem()
            if mark.is_log:
                self._run.note_problem(
                    f"{path} was replaced, and no rotated copy lies beside it: any rows after its line "
                    f"{mark.line - 1:,} are lost."
                )

    def _read_rest(self, file: GrowingFile) -> None:
        """A file is read as plain `score` reads it. Only a log that goes on, or has bad lines, is read line by line."""
        parser, has_own_header = self._parser_for(file)
        last_line = file.unended_line() if file.is_text else b""
        has_ended = not last_line.strip() or ((not parser or self._is_row(last_line, file, parser)) and file.settles())
        goes_on = file.mark.line > 2 and not file.mark.is_unfinished
        if not parser or (has_ended and has_own_header and not goes_on):
            try:
                return self._read_whole(file, parser)
            except InputError:
                if not parser:
                    raise
        reading = self._reading_from(file)
        parser.go_on_with(file.mark.header)
        self._score_file_lines(file, file.whole_lines(), parser, reading)
        if has_ended and not file.has_changed():
            self._score_file_lines(file, file.last_line(), parser, reading)
        elif any(file.last_line()):
            file.mark.ends_lines = True
            log.warning(f"{file.path}, line {file.mark.line}, has no line end yet, so it is left for the next run.")

    def _parser_for(self, file: GrowingFile) -> tuple[LineParser | None, bool]:
        """Return a parser that has read the file's first lines, if one can, and whether it needed no earlier header."""
        if not (self._layout and file.is_text) or self._model.options.transpose:
            return None, True
        own = self._tried_parser(lines := file.first_lines(), None)
        if self._header and not (own and own.header) and (borrowing := self._tried_parser(lines, self._header)):
            return borrowing, False
        return own, True

    def _tried_parser(self, lines: Lines, header: str | None) -> LineParser | None:
        with suppress(InputError):
            parser = self._new_parser(header)
            parsed = [row for _, row in islice(parser.rows(lines), _ROWS_TRIED)]
            if not parsed and parser.header != header:
                return parser
            if any(self._reads_cleanly(row, parser) for row in parsed if not isinstance(row, str)):
                return parser
        return None

    def _reads_cleanly(self, row: dict[str, Any], parser: LineParser) -> bool:
        try:
            return not self._reader.read([self._reader.with_blanks(row)], parser.decimal).unread
        except InputError:
            return False

    def _new_parser(self, header: str | None) -> LineParser:
        parser = LineParser(self._reader.layout, self._model.options)
        parser.go_on_with(header)
        return parser

    def _is_row(self, line: bytes, file: GrowingFile, parser: LineParser) -> bool:
        return not any(isinstance(row, str) for _, row in parser.rows(Lines(str(file.path), line, 2)))

    def _read_whole(self, file: GrowingFile, parser: LineParser | None) -> None:
        reading, header = _Reading(self._seen.new_owner(), done=file.mark.rows), parser.header if parser else None
        end = file.mark_at_end()
        for records in islice(self._model.read(file.path), self._format1.batches_scored(file.path), None):
            if parser and file.has_changed():
                raise InputError(f"{file.path} changed while it was read.")
            with uninterrupted():
                self._score_whole_batch(records, reading)
                file.move(end, rows=max(reading.rows, reading.done), is_unfinished=True)
                self._run.checkpoint()
        with uninterrupted():
            file.move(end, rows=reading.rows, is_unfinished=False, owner=reading.owner, header=header)
            self._header = header or self._header

    def _read_together(self, paths: list[Path]) -> None:
        """The files hold parts of the same rows, so all are read again if one has changed."""
        if all(map(self._bookmarks.has_read, paths)):
            return
        with ExitStack() as stack:
            files = [stack.enter_context(self._opened(path)) for path in paths]
            reading = _Reading(self._seen.new_owner(), done=min(file.mark.rows for file in files))
            ends = [file.mark_at_end() for file in files]
            for records in self._model.read(paths):
                with uninterrupted():
                    self._score_whole_batch(records, reading)
                    for file, end in zip(files, ends, strict=True):
                        file.move(end, rows=max(reading.rows, reading.done), is_log=False)
                    self._run.checkpoint()
            for file in files:
                file.note_if_read()

    def _follow(self, path: Path) -> None:
        if path.suffix.lower() == ".gz":
            raise InputError(f"--follow takes a file that is not compressed, not {path}.")
        while True:
            self._read_rotated(path)
            self._wait_for(path)
            with suppress(FileNotFoundError), self._opened(path) as file:
                if not file.is_text or self._model.options.transpose:
                    raise InputError(f"--follow takes CSV or JSON Lines that is not UTF-16, not {path}.")
                if file.displaced:
                    log.info(f"{path} was replaced, and is read anew.")
                self._report_losses()
                reading = self._reading_from(file)
                parser = self._parser_for(file)[0] or self._new_parser(self._header)
                parser.go_on_with(file.mark.header)
                self._score_file_lines(file, file.followed(), parser, reading)

    def _wait_for(self, path: Path) -> None:
        if not path.exists():
            log.info(f"Waiting for {path}.")
            self._run.flush()
            while not path.exists():
                time.sleep(POLL_SECONDS)
                with uninterrupted():
                    self._run.wait()
            self._read_rotated(path)
        keep_as_private_as([path])

    def _reading_from(self, file: GrowingFile) -> _Reading:
        """Start to read lines at the file's bookmark, or at its start if it was left in mid-table."""
        if not (mark := file.mark).is_unfinished:
            return _Reading(mark.owner or self._seen.new_owner(), rows=mark.rows)
        file.rewind()
        return _Reading(self._seen.new_owner(), done=mark.rows)

    def _score_file_lines(
        self, file: GrowingFile, batches: Iterable[Lines | None], parser: LineParser, reading: _Reading
    ) -> None:
        for lines in batches:
            with uninterrupted():
                if not lines:
                    self._run.wait()
                    continue
                self._score_lines(lines, parser, reading)
                facts: dict[str, Any] = {"rows": reading.rows, "owner": reading.owner, "header": parser.header}
                file.pass_lines(keep=reading.rows >= reading.done, **facts)
                self._run.checkpoint()

    def _read_pipe(self, path: Path) -> None:
        parser, reading = self._new_parser(self._header), _Reading(self._seen.new_owner())
        is_standard = path == STANDARD_STREAM
        with nullcontext(cast(BufferedIOBase, sys.stdin.buffer)) if is_standard else path.open("rb") as pipe:
            try:
                for lines in pipe_lines(pipe, "Standard input" if is_standard else str(path), POLL_SECONDS):
                    with uninterrupted():
                        if lines:
                            self._score_lines(lines, parser, reading)
                            self._run.checkpoint(now=not has_more(pipe))
                        else:
                            self._run.wait()
            except InputError:
                self._run.checkpoint(now=True)  # A pipe's rows do not come again, so the held results are written.
                raise
        parser.check_understood()

    def _score_lines(self, lines: Lines, parser: LineParser, reading: _Reading) -> None:
        rows = []
        for number, row in parser.rows(lines):
            if isinstance(row, str):
                self._run.leave_out(f"{lines.name}, line {number}", row)
            elif self._is_footer(row):
                log.info(f"{lines.name}: skipped line {number} (a footer).")
            else:
                rows.append((number, row))
        for records in self._readable(rows, lines.name, parser.decimal):
            self._score_new(records, reading)
        self._header = parser.header or self._header

    def _is_footer(self, row: dict[str, Any]) -> bool:
        """Whether the row starts with a word such as Total, where a time or a number belongs."""
        name, cell = next(((name, cell) for name, cell in row.items() if cell != ""), ("", None))
        layout = self._reader.layout
        is_summary = isinstance(cell, str) and is_summary_word(cell.strip())
        return is_summary and bool(match_names([*layout.time, *layout.numeric], [name]))

    def _readable(self, rows: Sequence[tuple[int, dict[str, Any]]], name: str, decimal: Any) -> Iterator[Records]:
        """A bad row must not stop the watch, so it is found by halving, and left out."""
        if not rows:
            return
        try:
            records = self._reader.read([self._reader.with_blanks(row) for _, row in rows], decimal)
        except InputError as error:
            if len(rows) == 1:
                self._run.leave_out(f"{name}, line {rows[0][0]}", str(error).replace("In row 1, t", "T"))
            else:
                yield from self._readable(rows[: len(rows) // 2], name, decimal)
                yield from self._readable(rows[len(rows) // 2 :], name, decimal)
        else:
            yield records

    def _score_whole_batch(self, records: Records, reading: _Reading) -> None:
        self._rows_read_whole += len(records)
        self._seen.make_room(self._rows_read_whole)
        self._score_new(records, reading)

    def _score_new(self, records: Records, reading: _Reading) -> None:
        # A row with a time or an id is known by itself, and its place in a file may have changed.
        done = 0 if self._may_overlap and has_time_or_id(records) else reading.done
        is_done = reading.rows + np.arange(len(records)) < done
        is_done |= self._format1.rows_scored(records)

        def score(is_new: Array) -> None:
            if (is_new := is_new & ~is_done).any():
                self._run.score(records if is_new.all() else records[is_new])
            self._run.skipped += int(np.count_nonzero(~is_new))

        if self._may_overlap:
            self._seen.pass_on_new(records, reading.owner, score)
        else:
            score(np.ones(len(records), bool))
        reading.rows += len(records)
