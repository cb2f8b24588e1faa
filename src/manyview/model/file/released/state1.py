"""Go on from a live state of format 1, which knew each group's last time but not the rows that it had scored."""

import hashlib
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from manyview.columns.live_lines import LineParser
from manyview.core.records import Records
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.model.clocks import row_checksum
from manyview.model.stream import OtherColumnsError

if TYPE_CHECKING:
    from manyview.model.model import Model


def migrated(saved: dict[str, Any], model: "Model") -> dict[str, Any]:
    """Return the state's parts in today's format. All that it tells of its model's columns is the last header."""
    if (header := saved.get("header")) and not _names_columns(header, model):
        raise OtherColumnsError(f"The state is another model's, with the header {header[:80]!r}.")
    bookmarks = [
        mark | {"sample": key.partition(":")[2], "checksum": None} for key, mark in saved.get("bookmarks", {}).items()
    ]
    batches = dict.fromkeys(saved.get("whole_files", []), sys.maxsize)
    if (part_read := saved.get("part_read")) and part_read[0]:
        batches.setdefault(*part_read)
    if events := saved["stream"]["events"]:
        events["runs"] = {key: [_with_causes(run, model.alarm.least_rows)] for key, run in events["runs"].items()}
    last_rows = {key: [clock["last"], clock["rows"]] for key, clock in saved["stream"]["clocks"].items()}
    return saved | {"bookmarks": json.dumps(bookmarks), "format1": {"batches": batches, "last_rows": last_rows}}


def _with_causes(run: dict[str, Any], least_rows: int) -> dict[str, Any]:
    """A place had one run of flagged rows at most, and nothing was known of its cause."""
    flagged = sum(run["views"].values())
    known = {"flagged": flagged, "open": flagged >= least_rows, "level": run["peak_score"], "severe": False}
    return run | known | {"blamed": run["step"], "highest": run["peak_score"], "culprits": [], "standing": []}


def _names_columns(header: str, model: "Model") -> bool:
    if layout := getattr(model.source, "layout_", None):
        with suppress(InputError):
            parser = LineParser(layout, model.options)
            parser.go_on_with(header)
            return parser.header is not None
    return False


class ScoredUnderFormat1:
    """Tells what was scored before the migration, so that an export which overlaps it repeats nothing."""

    def __init__(self, state: dict[str, Any] | None):
        self.state = state or {"batches": {}, "last_rows": {}}

    def batches_scored(self, path: Path) -> int:
        """Return how many batches of a file that is not plain text were scored."""
        if not self.state["batches"]:
            return 0
        with path.open("rb") as file:
            return int(self.state["batches"].get(hashlib.file_digest(file, "sha256").hexdigest()[:24], 0))

    def rows_scored(self, records: Records) -> Array:
        """Return a mask of the rows that lead up to the very row that their group had last."""
        scored, times, places = np.zeros(len(records), bool), records.times, records.positions
        if not self.state["last_rows"] or times is None or places is None:
            return scored
        for key, rows in records.sequences().items():
            time, checksums = self.state["last_rows"].get(key, (np.nan, []))
            if last := [row for row in rows[times[rows] == time] if row_checksum(records, row) in checksums]:
                first, final = sorted(places[[rows[0], last[-1]]])
                scored[rows] = (times[rows] < time) & (first <= places[rows]) & (places[rows] <= final)
                scored[last] = True
        return scored
