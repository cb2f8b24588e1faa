"""What the user gave a detector, kept so that a later version of the method can be fitted on it again."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.detect.kept import KeptRows, most_kept

# No column of a table has this name.
_VIEWS = ""


@stored("detect.given", normal=KeptRows, faults=(KeptRows, None), calibration=(KeptRows, None))
@dataclass
class Given:
    """Samples of the normal rows, of the known faults, and of the rows that the threshold was last set from."""

    normal: KeptRows
    faults: KeptRows | None = None
    calibration: KeptRows | None = None


def kept_sample(rows: Rows, groups: Any = None, labels: Any = None) -> KeptRows:
    """Return a bounded sample of the rows. Of their cells it holds the numbers and categories alone."""
    chosen = evenly_spaced(len(rows), most_kept(rows.views.dense_width))
    rows = rows if len(chosen) == len(rows) else rows[chosen]
    groups, labels = (None if own is None else np.asarray(own)[chosen].astype(str) for own in (groups, labels))
    kinds = rows.records.kinds
    plain = {name: cells for name, cells in rows.records.columns.items() if kinds.get(name) in ("number", "category")}
    # A copy, since the views may be the user's own arrays.
    views = rows.views[np.arange(len(rows))]
    return KeptRows.of(replace(rows.records, columns=plain | {_VIEWS: views}, groups=groups, labels=labels))


def rows_of(kept: KeptRows) -> Rows:
    """Return the rows of a `kept_sample`."""
    records = kept.records()
    return Rows(records, records.columns.pop(_VIEWS))
