"""The last rows that a stream scored, from which a changed model builds its memory."""

from typing import Any

import numpy as np

from manyview.core.records import Records, concatenate, row_numbers

_MOST_CELLS = 2**15
_FEWEST_ROWS, _MOST_ROWS = 100, 2000
_MOST_BATCHES = 64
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


def _packed(records: Records, most: int) -> dict[str, Any]:
    if len(records) > most:
        records = records[np.arange(len(records) - most, len(records))]
    return {"count": len(records)} | {name: getattr(records, name) for name in _FIELDS}
