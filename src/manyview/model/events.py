"""Group flagged rows into events."""

from collections import Counter

import numpy as np

from manyview.core.types import Array


def group_events(
    flagged: Array,
    scores: Array,
    top_view: Array,
    *,
    source: Array | None = None,
    steps: Array | None = None,
    max_gap: int,
    min_length: int,
) -> dict[str, Array]:
    """A row for each run of flagged rows, which must be in time order.

    A run bridges up to `max_gap` unflagged rows, never crosses a change of `source`, and counts only if it has
    `min_length` flagged rows. `rows` is its whole span, and `top_view` the view that most of its flagged rows blame.
    Where unflagged rows have been left out, `steps` gives each row's position among them all.
    """
    steps = np.arange(len(flagged)) if steps is None else steps
    hits = np.flatnonzero(np.asarray(flagged) == 1)
    breaks = np.diff(steps[hits]) > max_gap + 1
    if source is not None:
        stretch = np.cumsum(np.r_[False, source[1:] != source[:-1]])
        breaks |= np.diff(stretch[hits]) > 0
    runs = [run for run in np.split(hits, np.flatnonzero(breaks) + 1) if len(run) >= max(min_length, 1)]
    first = np.array([run[0] for run in runs], int)
    last = np.array([run[-1] for run in runs], int)
    peak = np.array([run[np.argmax(scores[run])] for run in runs], int)
    return {
        "first_row": first,
        "last_row": last,
        "peak_row": peak,
        "rows": steps[last] - steps[first] + 1,
        "peak_score": scores[peak],
        "top_view": np.array([Counter(top_view[run].tolist()).most_common(1)[0][0] for run in runs], object),
    }
