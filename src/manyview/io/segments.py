"""Cut long recordings into segments, each of which is judged as a sample."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from manyview.core.records import Records
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.recordings import END, SOURCE, START
from manyview.io.sound import SOUND, Segment

# Recordings are samples in themselves if there are at least this many, of about this many seconds at most.
_CLIPS = {8: 2.0, 30: 30.0}
# Enough segments to learn from and to set a threshold with.
_ENOUGH_SEGMENTS = 64
_FEWEST_SAMPLES, _ENOUGH_SAMPLES = 256, 2048


@stored("sound.segments", seconds=float, longest_whole=float, clips=bool)
@dataclass
class Segments:
    """A recording of over `longest_whole` seconds is cut every `seconds`. With `clips`, those in training were not."""

    seconds: float
    longest_whole: float
    clips: bool = False

    @classmethod
    def suiting(cls, records: Records, seconds: float | None = None) -> Self:
        """Keep many short clips whole. Cut others into seconds, or finer if that would give too few segments."""
        durations, lengths = _durations(records), np.array([cell.stop - cell.start for cell in records.columns[SOUND]])
        if not lengths.any():
            return cls(1.0, 1.0)
        durations, lengths = durations[lengths > 0], lengths[lengths > 0]
        rate, typical = float(np.median(lengths / durations)), float(np.median(durations))
        if seconds is not None:
            if not _FEWEST_SAMPLES / 8 <= seconds * rate < np.inf:
                raise InputError(f"`segment` must be at least {_FEWEST_SAMPLES / 8 / rate:.3g} seconds, not {seconds}.")
            return cls(seconds, seconds, clips=bool(durations.max() < 2 * seconds))
        if any(len(durations) >= count and typical <= most for count, most in _CLIPS.items()):
            return cls(typical, 2 * float(np.quantile(durations, 0.95)), clips=True)
        affordable = 2 ** int(np.log2(max(durations.sum() * rate / _ENOUGH_SEGMENTS, _FEWEST_SAMPLES)))
        seconds = min(max(rate, _ENOUGH_SAMPLES), affordable) / rate
        return cls(seconds, seconds)

    def cut(self, records: Records) -> Records:
        """Return a row per segment. A recording's last segment takes what is left over, so nothing goes unheard."""
        rows, cells, times = list[int](), list[Segment](), list[tuple[float, float]]()
        for row, (cell, duration) in enumerate(zip(records.columns[SOUND], _durations(records).tolist(), strict=True)):
            rate = (cell.stop - cell.start) / duration if duration else 1.0
            step = max(round(self.seconds * rate), 1)
            later = range(cell.start + step, cell.stop - step + 1, step) if duration > self.longest_whole else []
            for start, stop in pairwise([cell.start, *later, cell.stop]):
                rows.append(row)
                cells.append(Segment(cell.source, start, stop))
                times.append((start / rate, stop / rate))
        records, (starts, ends) = records[np.array(rows)], np.round(times, 6).T
        return replace(
            records,
            columns={SOUND: np.fromiter(cells, object)},
            ids=_numbered(records.carried[SOURCE]),
            carried=records.carried | {START: starts, END: ends},
        )


def _durations(records: Records) -> Array:
    return records.carried[END] - records.carried[START]


def _numbered(names: Array) -> Array:
    """Return the names, with a count after each that repeats: `pump.wav:1`, `pump.wav:2`."""
    totals, seen = Counter(names.tolist()), Counter[str]()
    ids = names.copy()
    for row, name in enumerate(names.tolist()):
        seen[name] += 1
        ids[row] = f"{name}:{seen[name]}" if totals[name] > 1 else name
    return ids
