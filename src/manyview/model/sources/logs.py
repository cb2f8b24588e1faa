"""Choose between the model for a sensor log and that for a table, and set the former up."""

from typing import Any

import numpy as np

from manyview.columns.fitted import Columns
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.detect.detector import PlainDetector
from manyview.detect.log import LogDetector
from manyview.errors import InputError, listing
from manyview.extract.categories import CategoryCodes
from manyview.extract.dynamics import Dynamics
from manyview.extract.dynamics.suitability import FEWEST_ROWS, is_sensor_log
from manyview.extract.encoding import Encoding
from manyview.extract.windows import window_rows
from manyview.options.tables import TableOptions

_STATES = ("category", "blank")
_READ = ("number", *_STATES)


def wants_log_model(records: Records, layout: Columns, options: TableOptions, estimator: Any) -> bool:
    """Return whether to model the records as a sensor log. A chosen method, or a table detector's setting, says no."""
    if isinstance(estimator, LogDetector):
        return True
    is_default = isinstance(estimator, PlainDetector) and estimator.changed_settings.keys() <= {
        "false_alarm_rate",
        "random_state",
        "checks",
    }
    numbers = [name for name in layout.of_kind("number") if name not in layout.context]
    has_enough = len(records) >= FEWEST_ROWS and any(np.isfinite(records.columns[name]).any() for name in numbers)
    if options.sensor_log and not is_default:
        raise InputError("`sensor_log` is a detector of its own, so it takes no `task`, `method` or setting.")
    if options.sensor_log and not has_enough:
        raise InputError(f"`sensor_log` takes a column of numbers and at least {FEWEST_ROWS} rows.")
    if options.sensor_log is not None or not is_default or not has_enough:
        return bool(options.sensor_log)
    # Now and then a log has an operator's remark. Text or pictures in most rows are what the table is about.
    rich = [name for name in layout.features if layout.kinds[name] not in _READ]
    if any(sum(cell is not None and str(cell) != "" for cell in records.columns[n]) > len(records) / 2 for n in rich):
        return False
    return options.window is not None or (
        records.times is not None and is_sensor_log(records, layout.of_kind("number"), layout.of_kind("category"))
    )


def log_views(layout: Columns) -> tuple[dict[str, list[str]], list[str]]:
    """Return the columns of each view that a sensor log's model reads, and sentences that say so."""
    views = {view: [n for n in names if layout.kinds[n] in _READ] for view, names in layout.views.items()}
    notes = ["The rows are read as a sensor log: each sensor is judged given the others and its past."]
    if others := [name for name, kind in layout.kinds.items() if kind not in _READ and name not in layout.time]:
        notes.append(f"A sensor log's model reads numbers and categories, so it leaves out {listing(others, 5)}.")
    return views, notes


def log_parts(records: Records, layout: Columns, options: TableOptions, estimator: Any) -> tuple[Encoding, LogDetector]:
    """Return the unfitted encoding and detector for a sensor log."""
    views, notes = log_views(layout)
    for note in notes:
        log.info(note)
    used = dict.fromkeys(name for names in views.values() for name in names)
    states = [name for name in used if layout.kinds[name] in _STATES]
    window = None if options.window is None else window_rows(options.window, records)
    dynamics = Dynamics(views, CategoryCodes(states, "states") if states else None, layout.context, window)
    return Encoding([dynamics]), LogDetector(estimator.false_alarm_rate)


def allow_silence(encoding: Encoding, layout: Columns) -> None:
    """A tag that is logged on change, such as a setpoint, is not dead while a file has no reading of it yet."""
    rows = layout.silent_rows()
    for dynamics in (encoder for encoder in encoding.encoders if isinstance(encoder, Dynamics)):
        dynamics.allow_gaps(rows)
