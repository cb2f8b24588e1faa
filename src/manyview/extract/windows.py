"""Rolling features, from a row and the rows before it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from manyview.core.durations import duration_seconds
from manyview.core.fields import Field
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.extract.base import Encoder, Memory, one_view
from manyview.extract.sampling import longest_step, time_steps

LONGEST_WINDOW = 100_000
STATISTICS = ("mean", "std")
_FEWEST_WINDOWS = 50


@stored("tables.windows", window=(int, str), length=int, longest_step=(float, None))
class Windows(Encoder):
    """Each column's mean and standard deviation over a row and those before it. They are NaN until a window is full.

    Args:
        window: A number of rows, or a duration such as "10min", which becomes the `length` in rows that it has
            at the training log's usual rate.

    Attributes:
        longest_step: After a longer pause between two rows, windows start anew.
    """

    remembers = True

    def __init__(self, columns: Sequence[str], view: str, window: int | str):
        super().__init__(columns, view)
        self.window = int(window) if isinstance(window, str) and window.strip().isdigit() else window
        self.length = self.window if isinstance(self.window, int) else 0
        self.longest_step: float | None = None

    def fit(self, records: Records) -> Self:
        self.length, self.longest_step = window_rows(self.window, records), longest_step(records)
        return self

    def warn_if_few(self, records: Records) -> None:
        """Warn if a detector's training records hold too few windows."""
        if (count := len(records) // self.length) < _FEWEST_WINDOWS:
            log.warning(
                f"The training rows make only {count} separate windows, so false alarms may exceed the rate: "
                "check with evaluate, and correct it with calibrate."
            )

    def encode(self, records: Records, memory: Memory) -> Views:
        values = records.numbers(self.columns)
        rolled = np.empty((len(values), len(STATISTICS), len(self.columns)))
        for key, rows in records.sequences().items():
            past = memory.setdefault(key, {"rows": values[:0], "time": None})
            for part, after_gap in self._unbroken(rows, records.times, past):
                history = values[part] if after_gap else np.concatenate([past["rows"], values[part]])
                past["rows"] = history[1 - self.length :].copy()
                rolled[part] = _statistics(history, self.length)[-len(part) :]
        return one_view(self.view, rolled.reshape(len(values), -1), [one.name for one in self._fields], self._fields)

    def _unbroken(self, rows: Array, times: Array | None, past: Memory) -> list[tuple[Array, bool]]:
        """Split one sequence's rows at its gaps in time, and say of each part whether it follows one."""
        if times is None or self.longest_step is None:
            return [(rows, False)]
        own = times[rows]
        gaps = np.diff(own, prepend=own[0] if past["time"] is None else past["time"]) > self.longest_step
        past["time"] = float(own[-1])
        parts = np.split(rows, np.flatnonzero(gaps[1:]) + 1)
        return [(part, i > 0 or bool(gaps[0])) for i, part in enumerate(parts)]

    @cached_property
    def _fields(self) -> list[Field]:
        names = [f"{name} ({kind} of {self.window})" for kind in STATISTICS for name in self.columns]
        return [Field(name, "derived", j, j + 1) for j, name in enumerate(names)]


def window_rows(window: int | str, records: Records) -> int:
    """Return a window's length in rows. A duration is counted at the records' usual rate."""
    if isinstance(window, str) and not window.strip().isdigit():
        seconds = duration_seconds(window, "window")
        if not len(steps := time_steps(records)):
            raise InputError(f"`window={window}` takes a time column: name it with `time`, or give rows.")
        length = round(seconds / float(np.median(steps)))
    else:
        length = int(window)
    if not 2 <= length <= LONGEST_WINDOW:
        rows = "" if str(length) == str(window) else f", which is {length:,}"
        raise InputError(f"`window` takes from 2 to {LONGEST_WINDOW:,} rows, not {window!r}{rows}.")
    return length


def check_window_fits(window: int | str, records: Records) -> None:
    """Refuse a window that none of a detector's training sequences fills."""
    if (longest := max(map(len, records.sequences().values()))) <= window_rows(window, records):
        raise InputError(f"`window={window}` is too long: no file or group has more than {longest:,} training rows.")


def _statistics(values: Array, length: int) -> Array:
    rolled = np.full((len(values), len(STATISTICS), values.shape[1]), np.nan, order="F")
    if len(values) < length:
        return rolled
    for j, column in enumerate(values.T):
        known = ~np.isnan(column)
        if not known.any():
            continue
        # Measuring from a typical value keeps a large offset from cancelling the variance.
        centre = np.median(column[np.flatnonzero(known)[:101]])
        deviations = np.clip(column - centre, -1e150, 1e150)
        deviations[~known] = 0
        count = length if known.all() else np.maximum(_window_sums(known, length), 1)
        mean, square = _window_sums(deviations, length) / count, _window_sums(deviations**2, length) / count
        variance = square - mean**2
        rolled[length - 1 :, 0, j] = centre + mean
        rolled[length - 1 :, 1, j] = np.sqrt(np.where(variance > 1e-12 * square, variance, 0))
        rolled[~known, :, j] = np.nan
    return rolled


def _window_sums(values: Array, length: int) -> Array:
    """The sum of every full window: the end of one block plus the start of the next.

    Unlike differences of a running total, this leaves no trace of a huge value once it has left the window.
    """
    blocks = np.zeros((len(values) // length + 1, length))
    blocks.ravel()[: len(values)] = values
    ends = np.cumsum(blocks[:-1, ::-1], axis=1)[:, ::-1]
    ends[:, 1:] += np.cumsum(blocks[1:, :-1], axis=1)
    return ends.ravel()[: len(values) - length + 1]
