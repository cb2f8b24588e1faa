"""Set aside the few gross faults in rows that are called normal, which would otherwise pass for normal ever after."""

import numpy as np

from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.text import counted, numbers
from manyview.core.types import Array
from manyview.detect.faults.fences import find_gross_faults
from manyview.extract.missing_codes import find_missing_codes

_MOST_TOLD = 40


def without_gross_faults(records: Records, readings: dict[str, Array]) -> Records:
    """Return the records less those with a gross fault in these columns of numbers, and tell which they were."""
    names, values = list(readings), np.array(list(readings.values()), float).T
    for name, codes in find_missing_codes(readings).items():
        values[np.isin(values[:, names.index(name)], codes), names.index(name)] = np.nan
    if not len((found := find_gross_faults(values)).rows):
        return records
    cells = zip(found.rows[:_MOST_TOLD], found.column, strict=False)
    told = ", ".join(f"{records.ids[row]} ({names[j]} is {numbers(values[row, j])[0]})" for row, j in cells)
    more = f" and {len(found.rows) - _MOST_TOLD:,} more" if len(found.rows) > _MOST_TOLD else ""
    log.warning(
        f"Set aside {counted(len(found.rows), 'row')} as gross faults: {told}{more}. "
        "If such rows are normal, update can `accept` them."
    )
    return records[~np.isin(np.arange(len(records)), found.rows)]
