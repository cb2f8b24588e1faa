"""What a run found, in a headline and a sentence or two."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from manyview.core.text import counted
from manyview.report.causes import Cause
from manyview.report.summary import Summary

# Chance is ruled out below the first of these probabilities, and in doubt below the second.
_RULED_OUT, _IN_DOUBT = 0.01, 0.05
_MAY_STILL = " A single high score may still be a fault."


@dataclass
class Verdict:
    """`tone` is "alarm", "watch" or "calm"."""

    headline: str
    text: str
    tone: str


def verdict(summary: Summary, causes: list[Cause]) -> Verdict:
    """A count that is within chance is no all-clear where cells break their columns' rules."""
    found, broken = _of_counts(summary), sum(cause.count for cause in causes if cause.breaks_rule)
    if not broken or found.tone == "alarm":
        return found
    cells = "One cell breaks a rule of its column" if broken == 1 else f"{broken:,} cells break their columns' rules"
    return Verdict(found.headline, f"{found.text.removesuffix(_MAY_STILL)} {cells}.", "watch")


def _of_counts(summary: Summary) -> Verdict:
    events = summary.event_count
    flagged = f"{summary.flagged:,} of {counted(summary.scored, summary.unit)} {_are(summary.flagged)} flagged"
    if summary.recordings:
        faulty, rate = summary.recordings[1], summary.model.alarm.rate
        headline = f"{faulty:,} of {counted(summary.recordings.total(), 'recording')} {_are(faulty)} flagged"
        text, tone = against_chance(faulty, summary.recordings.total(), rate)
        return Verdict(headline, f"{text} Within them, {flagged}.", "watch" if faulty and tone == "calm" else tone)
    headline = f"{counted(events, 'event')}, and {flagged}" if events else flagged
    if summary.is_scan:
        text = f"This is a scan: each {summary.unit} is compared with the rest of the same data."
        return Verdict(headline, text, "watch" if summary.flagged else "calm")
    if not summary.can_flag:
        return Verdict(
            headline, f"The model has seen too few normal {summary.unit}s to flag any at this rate.", "watch"
        )
    if summary.has_runs:
        return Verdict(headline, *_of_runs(summary, events))
    text, tone = _of_rows(summary)
    if events:
        return Verdict(headline, f"The batch as a whole differs from training. {text}", "alarm")
    return Verdict(headline, text, tone)


def against_chance(flagged: int, rows: int, rate: float, calibration_rows: int | None = None) -> tuple[str, str]:
    """Return a sentence or two on a count of flags, and its tone.

    A threshold that was set from `calibration_rows` has a true rate that is only near `rate`, which widens chance.
    """
    expected = rows * rate
    start = f"If all were normal, chance would flag {_about(expected)}"
    plain = wide = stats.binom.sf(flagged - 1, rows, rate)
    if calibration_rows and rate < 1:
        wide = stats.betabinom.cdf(rows - flagged, rows, *np.multiply([1 - rate, rate], calibration_rows + 1))
    if not flagged:
        return f"{start}.", "calm"
    if max(plain, wide) < _RULED_OUT:
        real = max(round(flagged - expected), 1)
        return f"{start}. That cannot explain so many: about {real:,} {_are(real)} likely to be real.", "alarm"
    if plain < _IN_DOUBT:
        text = f"{start}. The odds of this many are {one_in(plain)}, so some are likely to be real"
        if wide >= _IN_DOUBT:
            text += f", unless the threshold is a little off, as it was set from only {calibration_rows:,} rows"
        return f"{text}.", "watch"
    return f"{start}, so the count is within chance.{_MAY_STILL}", "calm"


def one_in(share: float) -> str:
    """Return a small probability for people: "1 in 2,400"."""
    return "1 in over a million" if share < 1e-6 else f"1 in {float(f'{1 / share:.2g}'):,.0f}"


def _of_rows(summary: Summary) -> tuple[str, str]:
    alarm = summary.model.alarm
    calibration_rows = len(alarm.calibrator.scores) if alarm.calibrator else None
    return against_chance(summary.flagged, summary.scored, alarm.rate, calibration_rows)


def _of_runs(summary: Summary, events: int) -> tuple[str, str]:
    """Rows in time order are flagged in runs, so it is the events that are compared with chance."""
    per_row, unit = summary.model.alarm.false_events, summary.unit
    chance = f"If all were normal, chance would flag {_about(summary.expected)} {unit}{'s' * (summary.expected >= 1.5)}"
    if not events:
        if (of_rows := _of_rows(summary))[1] != "calm":
            return f"No run of flags is long enough for an event. {of_rows[0]}", "watch"
        return f"There is no event. {chance}.", "calm"
    expected = (per_row or 0) * summary.scored
    chance += f" and raise {_about(expected)} event{'s' * (expected >= 1.5)}." if per_row else "."
    if summary.beyond_chance or (per_row and stats.poisson.sf(events - 1, expected) < _RULED_OUT):
        return f"{chance} These are too many for chance.", "alarm"
    return f"{chance} Judge each event by its length and its score.", "watch"


def _about(expected: float) -> str:
    return f"about {expected:,.0f}" if expected >= 0.5 else "less than one"


def _are(count: int) -> str:
    return "is" if count == 1 else "are"
