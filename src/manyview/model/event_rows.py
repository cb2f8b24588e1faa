"""The rows of a model's last events, kept beside its file so that `update` can accept one by its name."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from manyview.core.files import hidden_beside
from manyview.core.progress import log
from manyview.core.records import Records, concatenate
from manyview.detect.kept import KeptRows
from manyview.errors import InputError
from manyview.model.events import Event, rows_by_place
from manyview.model.file import load_state, save_state
from manyview.model.kept_rows import as_kept
from manyview.model.model import Model
from manyview.model.scores import Scores

MOST_EVENTS, MOST_ROWS = 200, 1500
# An event that goes on is written again no sooner than this.
_SECONDS_APART = 10


class EventRows:
    """A hidden folder with a file per event. A standing event goes on gathering rows, up to the most."""

    def __init__(self, model_path: Path):
        self._model_path, self._folder = model_path, hidden_beside(model_path, "events")
        self._unsaved: dict[str, list[Records]] = {}
        self._counts: dict[str, int] = {}
        self._saved_at = 0.0

    def read(self, name: str) -> Records:
        """Return an event's rows, in the form of those that a model keeps."""
        if not re.fullmatch(r"e[a-z2-7]{7}", name) or not (self._folder / name).is_file():
            raise InputError(
                f"No event {name!r} is known for {self._model_path}: it keeps the last {MOST_EVENTS} that `score` "
                "wrote to `events`, or that a live run had. Score the log again, or give its rows to `accept`."
            )
        kept: KeptRows = load_state(self._folder / name)
        return kept.records()

    def add(self, model: Model, records: Records, before: int, going_on: list[Event], closed: list[Event]) -> None:
        """Take the events' rows from a batch that had `before` rows ahead of it."""
        places = model.source.places(records.carried)
        by_place = rows_by_place([records.carried[name] for name in places], len(records)) if going_on or closed else {}
        is_new = False
        for number, event in enumerate([*closed, *going_on]):
            name, has_ended = event["event"], number < len(closed)
            is_new |= name not in self._counts
            if name not in self._counts:
                self._counts[name] = sum(map(len, self._earlier(name))) if event["first_row"] < before else 0
            rows = by_place.get("\0".join(list(event.values())[: len(places)]), np.empty(0, int))
            last = event["last_row"] if has_ended and not event.get("standing") else np.inf
            rows = rows[(before + rows >= event["first_row"]) & (before + rows <= last)]
            if len(rows := rows[: MOST_ROWS - self._counts[name]]):
                if name not in self._unsaved:
                    self._unsaved[name] = list(self._earlier(name)) if self._counts[name] else []
                self._unsaved[name].append(as_kept(replace(records[rows], labels=None, active=None, files=None), model))
                self._counts[name] += len(rows)
        self._counts = {event["event"]: self._counts[event["event"]] for event in going_on}
        if is_new or closed or time.monotonic() > self._saved_at + _SECONDS_APART:
            self.save()

    def watching(self, model: Model, batches: Iterable[Scores]) -> Iterator[Scores]:
        """Pass on the results for whole files, and keep their events' rows."""
        tracker, before = model.event_tracker(), 0
        assert tracker
        for batch in batches:
            assert isinstance(batch.samples, Records)
            closed = tracker.add(batch)[1]
            self.add(model, batch.samples, before, tracker.open, closed)
            before += len(batch)
            yield batch
        self.save()

    def save(self) -> None:
        """Scoring goes on where the model's folder cannot be written."""
        unsaved, self._unsaved, self._saved_at = list(self._unsaved.items())[-MOST_EVENTS:], {}, time.monotonic()
        if not unsaved:
            return
        try:
            self._folder.mkdir(exist_ok=True)
            for name, parts in unsaved:
                save_state(KeptRows.of(concatenate(parts)), self._folder / name)
            for path in sorted(self._folder.glob("e*"), key=lambda path: path.stat().st_mtime_ns)[:-MOST_EVENTS]:
                path.unlink(missing_ok=True)
        except (OSError, InputError) as error:
            log.debug(f"The events' rows are not kept: {error}")

    def _earlier(self, name: str) -> Iterator[Records]:
        with suppress(InputError):
            yield self.read(name)
