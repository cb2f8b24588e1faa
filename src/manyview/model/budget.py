"""An alarm budget: the threshold and persistence at which normal running gives so many false events."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from manyview.core.durations import duration_seconds
from manyview.core.progress import log
from manyview.core.text import percent
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.alarm import Alarm
from manyview.detect.log import LogDetector
from manyview.errors import InputError

# Flags that come close together have one cause, and an operator wants to hear of it once.
_GAP_ROWS = 16
_PERSISTENCES = (3, 6, 12)
# A longer wait for an event must buy a threshold this much lower, which still flags few rows.
_WORTH_WAITING, _MOST_FLAGGED = 0.85, 0.02
# Fewer events than this say too little of their own rate, which is then extrapolated from lower thresholds.
_FEWEST_EVENTS, _FITTED_EVENTS = 4, 60
_LEVELS = 80
_MOST_DRAWN = 1_000_000
_HEAVIEST_TAIL = 0.4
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


def after_fit(alarm: Alarm, detector: Any, views: Views, groups: Array | None) -> Alarm:
    """Return the alarm, settled on the held-out scores of a detector that was just fitted on these views."""
    if isinstance(detector, LogDetector):
        return settled(alarm, detector.anomaly_score(views), groups)
    if alarm.budget and alarm.calibrator:
        # A table's rows are independent, so a long normal run can be drawn from its held-out scores.
        rows = int(min(_FITTED_EVENTS / alarm.budget, _MOST_DRAWN)) + _LEVELS
        return settled(alarm, np.random.default_rng(0).choice(alarm.calibrator.scores, rows), None)
    return alarm


def settled(alarm: Alarm, scores: Array, sequences: Array | None) -> Alarm:
    """Return the alarm that keeps its budget, if it has one, with the `false_events` that it gives on normal rows.

    `scores` are of normal rows, in time order. With a budget, the alarm gets the false-alarm rate that results.
    """
    sequences = None if sequences is None else np.unique(sequences.astype(str), return_inverse=True)[1]
    if not alarm.budget:
        events = alarm.events(scores > alarm.threshold, sequences)[0]
        return replace(alarm, false_events=len(events) / len(scores))
    if alarm.budget * len(scores) < _SHORTEST_SHARE:
        log.warning(
            f"The normal rows cover only {percent(alarm.budget * len(scores))} of the time between two false events, "
            "so the threshold is extrapolated: check it on more normal rows with manyview evaluate."
        )
    alarm = _within_budget(alarm, scores, sequences, alarm.budget)
    return replace(alarm, rate=min(float(alarm.p_values(np.array([alarm.limit]))[0]), 0.5))


def _within_budget(alarm: Alarm, scores: Array, sequences: Array | None, rate: float) -> Alarm:
    chosen = None
    for least_rows in _PERSISTENCES:
        trial = replace(alarm, gap_rows=max(alarm.gap_rows or 0, _GAP_ROWS), least_rows=least_rows)
        limit = _limit(trial, scores, sequences, rate * len(scores))
        if chosen is None or (limit < _WORTH_WAITING * (chosen.limit or 0) and (scores > limit).mean() < _MOST_FLAGGED):
            chosen = replace(trial, limit=limit, false_events=rate)
    assert chosen
    return chosen


def _limit(alarm: Alarm, scores: Array, sequences: Array | None, wanted: float) -> float:
    """Return the score above which `wanted` events are expected in as many rows as these."""
    levels = np.quantile(scores, 1 - np.geomspace(0.25, 1 / max(len(scores), 5), _LEVELS))
    counts = np.array([len(alarm.events(scores > level, sequences)[0]) for level in levels])
    # Below some level events merge, and their number falls again.
    counts = np.maximum.accumulate(counts[::-1])[::-1]
    usable = (counts >= min(_FEWEST_EVENTS, counts[0])) & (counts <= max(_FITTED_EVENTS, 2 * wanted))
    usable &= counts < max(0.8 * counts[0], _FEWEST_EVENTS + 1)
    if wanted >= 3 * _FEWEST_EVENTS or not counts[0]:
        return float(levels[np.count_nonzero(counts[:-1] > wanted)])
    if usable.sum() < 2:
        usable = counts > 0
    # Beyond the events seen, the tail is taken to fall as a normal one does, or more slowly if the counts say so.
    origin = min(0.0, float(np.quantile(scores, 0.01)))
    heights, logs = (levels[usable] - origin) ** 2, np.log(counts[usable])
    measured = -np.polyfit(heights, logs, 1)[0] if np.ptp(heights) > 0 and np.ptp(logs) > 1 else np.inf
    normal = 1 / (2 * _normal_unit(scores - origin) ** 2)
    slope = np.clip(measured, _HEAVIEST_TAIL * normal, normal)
    return origin + float(np.sqrt(max(heights.mean() + (logs.mean() - np.log(wanted)) / slope, heights.min())))


def _normal_unit(scores: Array) -> float:
    """Return the standard deviation of the normal variable whose tail falls as fast, from 10% of the rows to 1%."""
    lower, upper = np.quantile(scores, [0.9, 0.99])
    return max(float(np.sqrt((upper**2 - lower**2) / (2 * np.log(10)))), 1e-6)
