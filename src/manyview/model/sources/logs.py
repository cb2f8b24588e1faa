"""Choose between the model for a sensor log and that for a table, and set the former up."""

import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from manyview.columns.fitted import Columns
from manyview.core.durations import duration_seconds
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.detect.alarm import Alarm
from manyview.detect.cells.check import CellCheck
from manyview.detect.cells.first_blanks import FirstBlanks
from manyview.detect.detector import PlainDetector
from manyview.detect.logs.check import LogCheck
from manyview.detect.logs.series import LogSettings
from manyview.detect.logs.suitability import FEWEST_ROWS, is_sensor_log
from manyview.errors import InputError, listing, unknown
from manyview.extract.encoding import Encoding
from manyview.extract.readings import LogReadings
from manyview.extract.windows import window_rows
from manyview.model.sources.base import Training
from manyview.options.tables import TableOptions

# The options that only a log's model has, each with an example.
_LOG_OPTIONS = {"settle": "1day", "direction": "errors=up", "least_change": "bearing=0.5"}
_STATES = ("category", "blank")
_READ = ("number", *_STATES)


def wants_log_model(records: Records, layout: Columns, options: TableOptions, estimator: object) -> bool:
    """Return whether to model the records as a sensor log. A chosen method, or a table detector's setting, says no."""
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
    # Numbers alone, watched with a budget, are metrics even where their past says little.
    if options.false_events and not layout.of_kind("category"):
        return True
    return any(getattr(options, name) for name in ("window", *_LOG_OPTIONS)) or (
        records.times is not None and is_sensor_log(records, layout.of_kind("number"), layout.of_kind("category"))
    )


def log_views(layout: Columns) -> tuple[dict[str, list[str]], list[str]]:
    """Return the columns of each view that a sensor log's model reads, and sentences that say so."""
    views = {view: [n for n in names if layout.kinds[n] in _READ] for view, names in layout.views.items()}
    notes = ["The rows are read as a sensor log: each sensor is judged given the others and its past."]
    if others := [name for name, kind in layout.kinds.items() if kind not in _READ and name not in layout.time]:
        notes.append(f"A sensor log's model reads numbers and categories, so it leaves out {listing(others, 5)}.")
    return views, notes


def log_training(
    records: Records, layout: Columns, options: TableOptions, estimator: PlainDetector, alarm: Alarm
) -> Training:
    """Return the fitted encoding and the checks of a sensor log."""
    views, notes = log_views(layout)
    for note in notes:
        log.info(note)
    used = list(dict.fromkeys(name for names in views.values() for name in names))
    encoding = Encoding([LogReadings(views, [name for name in used if layout.kinds[name] in _STATES])])
    sensors = [name for name in used if layout.kinds[name] == "number"]
    settings = LogSettings(
        time=next(iter(layout.time), "time"),
        context=list(layout.context),
        window=None if options.window is None else window_rows(options.window, records),
        directions={name: _direction(text) for name, text in _by_sensor(options.direction, sensors, "direction")},
        least_changes={name: _size(text) for name, text in _by_sensor(options.least_change, sensors, "least_change")},
        may_be_empty=dict(layout.silent_rows()),
    )
    _set_settle(settings, options.settle, alarm.row_seconds is not None)
    cells = [CellCheck(only_types=True), FirstBlanks(settings.may_be_empty)]
    checks = [LogCheck(settings), *(cells if records.kinds else [])]
    alarm = replace(alarm, by_cause=True)
    return Training(encoding, estimator, records, encoding.fit_encode(records), records.groups, alarm, checks)


def refuse_log_options(options: TableOptions) -> None:
    """Refuse, for rows that are not modelled as a log, the options that only its model has."""
    if given := [name for name in _LOG_OPTIONS if getattr(options, name)]:
        raise InputError(f"`{given[0]}` is for a sensor log with the default method, and at least {FEWEST_ROWS} rows.")


def _set_settle(settings: LogSettings, text: str | None, has_clock: bool) -> None:
    if text is None:
        return
    if rows := re.fullmatch(r"\s*(never|(\d+)\s*(rows)?)\s*", str(text).lower()):
        length = settings.settle_rows = float(rows[2] or "inf")
    elif has_clock:
        length = settings.settle_seconds = duration_seconds(text, "settle")
    else:
        raise InputError("The rows have no dates, so give `settle` in rows, such as 500rows.")
    if not length:
        raise InputError(f"In `settle`, {text!r} is no time at all.")


def _by_sensor(given: list[str], sensors: list[str], option: str) -> Iterator[tuple[str, str]]:
    """Yield each sensor that one of the texts COLUMNS=VALUE names, with its value."""
    for text in [given] if isinstance(given, str) else given:
        patterns, equals, value = text.rpartition("=")
        if not equals:
            raise InputError(f"`{option}` takes COLUMNS=VALUE, such as {_LOG_OPTIONS[option]}, not {text!r}.")
        for pattern in [patterns] if patterns in sensors else patterns.split(","):
            if not (names := [name for name in sensors if name == pattern or fnmatchcase(name, pattern.strip())]):
                raise unknown("sensor", pattern, sensors)
            yield from ((name, value.strip().lower()) for name in names)


def _direction(text: str) -> int:
    if text not in ("up", "down"):
        raise InputError(f"A `direction` is up or down, not {text!r}.")
    return 1 if text == "up" else -1


def _size(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+(e[-+]?\d{1,2})?", text):
        raise InputError(f"A `least_change` is a number in the sensor's own unit, such as 0.5, not {text!r}.")
    return float(text)
