"""An alarm budget, as a user states it."""

import re

from manyview.core.durations import duration_seconds
from manyview.core.progress import log
from manyview.core.text import percent
from manyview.errors import InputError

_SHORTEST_SHARE = 0.5


def events_per_row(budget: str, row_seconds: float | None) -> float:
    """Return the rate in a text such as "1/week" or "2/10000rows". `row_seconds` is None for a log with no clock."""
    match = re.fullmatch(r"\s*(\d*\.?\d+)\s*(?:/|per)\s*(.+)", budget.lower())
    if not match or not float(match[1]):
        raise InputError(f"`false_events` takes a rate above zero, such as 1/week or 2/day, not {budget!r}.")
    if rows := re.fullmatch(r"([1-9]\d*)\s*rows?\s*", match[2]):
        return float(match[1]) / int(rows[1])
    if not (seconds := duration_seconds(match[2], "false_events")):
        raise InputError(f"In `false_events`, {match[2]!r} is no time at all.")
    if row_seconds is None:
        raise InputError(f"The rows have no dates, so give `false_events` per rows, such as {match[1]}/10000rows.")
    return float(match[1]) * row_seconds / seconds


def warn_if_short(budget: float | None, rows: int) -> None:
    """Warn if so many normal rows are too few to show at which threshold a budget is kept."""
    if budget and budget * rows < _SHORTEST_SHARE:
        log.warning(
            f"The normal rows cover only {percent(budget * rows)} of the time between two false events, "
            "so the threshold is extrapolated: check it on more normal rows with manyview evaluate."
        )
