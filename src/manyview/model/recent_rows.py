"""The last rows that a stream scored, from which a changed model builds its memory."""

from typing import TYPE_CHECKING, Any

import numpy as np

from manyview.core.records import Records, concatenate, row_numbers
from manyview.detect.logs.standing import SETTLE_SOONER
from manyview.detect.scorer import memory_of_check
from manyview.extract.base import Memory
from manyview.model.events import EventTracker

if TYPE_CHECKING:
    from manyview.model.model import Model

_MOST_CELLS = 2**15
_FEWEST_ROWS, _MOST_ROWS = 100, 2000
_MOST_BATCHES = 64
# A change that was standing settles again in this share of the recent rows.
_SETTLING = 0.8
_FIELDS = ("columns", "dates", "groups", "times", "zones", "active")

# The `_FIELDS` of some records, and their `count`: arrays that a state can hold.
RecentRows = list[dict[str, Any]]


def with_batch(recent: RecentRows, records: Records) -> RecentRows:
    """Return the recent rows with these added. The oldest are dropped now and then, so that one row costs little."""
    most = min(max(_MOST_CELLS // len(records.columns), _FEWEST_ROWS), _MOST_ROWS)
    recent = [*recent, _packed(records, most)]
    if len(recent) > _MOST_BATCHES or sum(batch["count"] for batch in recent) > 1.25 * most:
        return [_packed(as_records(recent), most)]
    return recent


def as_records(recent: RecentRows) -> Records:
    return concatenate(
        [Records(ids=row_numbers(batch["count"]), **{name: batch[name] for name in _FIELDS}) for batch in recent]
    )


def memory_from(recent: RecentRows, model: "Model", tracker: object) -> Memory:
    """Return what the model remembers after these rows. What the `tracker` has as standing is so again by their end."""
    records, runs = as_records(recent), tracker.state["runs"] if isinstance(tracker, EventTracker) else {}
    standing = {key.rpartition("\0")[2] for key, own in runs.items() if any(run["standing"] for run in own)}
    of_log = {key: {SETTLE_SOONER: _SETTLING * len(own)} for key, own in records.sequences().items() if key in standing}
    memory: Memory = {}
    memory_of_check(memory, 0).update(of_log)  # A log's detector has one check.
    model.score_records(records, memory)
    for own in of_log.values():
        own.pop(SETTLE_SOONER, None)
    return memory


def _packed(records: Records, most: int) -> dict[str, Any]:
    if len(records) > most:
        records = records[np.arange(len(records) - most, len(records))]
    return {"count": len(records)} | {name: getattr(records, name) for name in _FIELDS}
