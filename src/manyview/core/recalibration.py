"""Decide whether new normal rows are fit to replace those that a working threshold came from."""

import numpy as np

from manyview.core.calibration import Calibrator, check_rate, fewest_rows
from manyview.core.text import percent
from manyview.errors import InputError

_FEWEST_TO_REPLACE_MORE = 40
_USUAL_RATE = 0.05
# Fewer old scores gave no threshold at the usual rate, and say nothing of how far a normal tail reaches.
_FEWEST_TO_COMPARE = fewest_rows(_USUAL_RATE)
# The high scores may lie this many times further above the low ones than they did.
_MOST_STRETCH = 3
_LOW_QUANTILES = (0.05, 0.25)
_TAIL = 0.02
_LONGEST_REACH = 15


def check_recalibration(new: Calibrator, old: Calibrator | None, rate: float, force: bool = False) -> None:
    """Raise an InputError if the new rows are too few or, without `force`, if faults would set the threshold.

    A harmless change shifts or stretches the scores a little. Some faults add a far tail, and many move the median.
    """
    check_rate(rate)
    count = len(new.scores)
    needed = max(fewest_rows(rate), min(len(old.scores), _FEWEST_TO_REPLACE_MORE) if old else 0)
    if count < needed:
        raise InputError(
            f"Calibrating for a false-alarm rate of {rate:g} takes at least {needed:,} normal rows, "
            f"but there are {count:,}. The threshold stays as it was."
        )
    if force or old is None or len(old.scores) < _FEWEST_TO_COMPARE:
        return
    rate = max(rate, min(10 / len(old.scores), _TAIL))  # The old rows say little of a tail rarer than ten of them.
    # Faults that set the threshold must be stranger than most old alarms; fewer faults, than every old score.
    for share, least in ((rate, _high(old, rate / 2)), (_TAIL, old.scores[-1])):
        if _high(new, share) > (fence := max(_fence(new, old, share), least)):
            raise InputError(
                f"{np.count_nonzero(new.scores > fence):,} of these {count:,} rows score far above the rest, as gross "
                "faults do, and a threshold set from them would miss such faults. The threshold stays as it was. "
                "Remove those rows or, if they are normal, fit again with them."
            )
    if (flagged := float(np.mean(new.scores > _high(old, min(rate, _USUAL_RATE))))) > 0.5:
        raise InputError(
            f"{percent(flagged)} of these rows score as faults do, and a threshold set from them would hide every "
            "fault that is no stranger. The threshold stays as it was. For a new way of running, use update; "
            "to move the threshold all the same, pass `force`."
        )


def _high(calibrator: Calibrator, share: float) -> float:
    """Returns the score that this share of the rows exceed."""
    return float(np.quantile(calibrator.scores, 1 - share, method="lower"))


def _fence(new: Calibrator, old: Calibrator, share: float) -> float:
    """Returns the highest that `_high(new, share)` may be, given where the low scores have moved."""
    (old_floor, old_low), (floor, low) = (np.quantile(one.scores, _LOW_QUANTILES) for one in (old, new))
    reach = _high(old, share) - old_low
    # Where most rows are alike, the low scores are too close together to show a stretch.
    width = max(old_low - old_floor, reach / _LONGEST_REACH)
    stretch = max(1, (low - floor) / width) if width else 1
    return float(low + _MOST_STRETCH * stretch * reach)
