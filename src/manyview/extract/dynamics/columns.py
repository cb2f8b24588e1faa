"""A log's columns as one standardised matrix: sensors, switches, states, context and the time of day."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from manyview.columns.times import DAY, HOUR
from manyview.core.records import Records
from manyview.core.stored import Added, drop_caches, stored
from manyview.core.types import Array
from manyview.extract.base import Encoder
from manyview.extract.dynamics import checks
from manyview.extract.dynamics.expectations import Roles

# Smaller times are counters, or seconds since a start, and have no time of day.
_EARLIEST_DATE = 1e8
_FEWEST_DAYS, _FEWEST_FOR_WEEKS = 4, 21
_MOST_STATES = 12


@stored(
    "dynamics.columns",
    numbers=[str],
    states=(Encoder, None),
    context=[str],
    state_values={str: [str]},
    open_ended=[str],
    clock_columns=int,
    ends="float[2, n]",
    is_switch="bool[n]",
    centre="float[d]",
    scale="float[d]",
    resolution="float[_]",
    novelty=float,
    farthest=float,
    zones=Added([float], []),
)
class Columns:
    """The matrix holds the numbers, then one column per common state, then the clock.

    A switch is a column of numbers that was constant in training, or only 0 or 1. Like a category, it explains the
    sensors, and is itself odd only when it takes a new value.

    Args:
        names: All the columns.
        states: An encoder that gives a code for each column of categories.
        context: The columns that are not judged.

    Attributes:
        ends: The numbers' lowest and highest training values.
        open_ended: The categories, such as a batch's name, in which new values keep coming.
        resolution: For each sensor, the standardised error that its rounding alone can cause.
        zones: The offsets from UTC that the training rows had.
    """

    # The evidence of a new value, as a normal deviate.
    novelty = 8.0
    # Standardised readings are cut off here, so that sums over windows keep their precision.
    farthest = 1e5

    def __init__(self, names: Sequence[str], states: Encoder | None, context: Sequence[str]):
        self.numbers = [name for name in names if states is None or name not in states.columns]
        self.states, self.context = states, list(context)

    def fit(self, records: Records) -> None:
        drop_caches(self)
        self.numbers = [name for name in self.numbers if np.isfinite(records.columns[name]).any()]
        numbers = self._numbers(records)
        self.ends = np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
        constant = np.ptp(self.ends, axis=0) <= 1e-12 * abs(self.ends[1])
        self.is_switch = constant | ((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all(0)
        self.state_values, self.open_ended = {}, []
        if self.states:
            views = self.states.fit_encode(records)
            for field, codes in zip(views.fields[self.states.view], views[self.states.view].T, strict=True):
                self.state_values[field.name] = list(field.values)
                if field.open_ended or _keeps_changing(codes):
                    self.open_ended.append(field.name)
        self.clock_columns = _clock_columns(records.times)
        self.zones = [] if records.zones is None else np.unique(records.zones).tolist()
        matrix = self._matrix(numbers, self._codes(records), records.times)
        self.centre, spread = np.nanmean(matrix, 0), np.nanstd(matrix, 0)
        self.scale = np.where(spread > 1e-12 * abs(self.centre), spread, np.maximum(abs(self.centre), 1))
        steps = np.diff(np.sort(numbers[:, self.roles.sensors[: len(self.numbers)]], axis=0), axis=0)
        smallest = np.where(steps > 0, steps, np.inf).min(0, initial=np.inf)
        self.resolution = (0.3 * smallest / self.scale[self.roles.sensors]).clip(1e-3, 0.1)

    def read(self, records: Records) -> tuple[Array, Array]:
        """Return the standardised matrix; and rows x judged columns x features, complete for switches and states."""
        numbers, codes = self._numbers(records), self._codes(records)
        values = (self._matrix(numbers, codes, records.times) - self.centre) / self.scale
        if self.clock_columns and self.zones and records.zones is not None:
            # Once summer time starts or ends, nothing yet says which sensors follow the sun and which the wall clock.
            shifts = abs(records.zones[:, None] - self.zones).min(1)
            values[(shifts > 0) & (shifts <= HOUR), -self.clock_columns :] = np.nan
        judged = self.is_judged_number[: len(self.numbers)]
        count, features = int(judged.sum()), np.repeat(self._blank_features, len(numbers), axis=0)
        features[:, :count, checks.READING] = numbers[:, judged]
        if self.is_switch.any():
            away = abs(numbers - self.ends[:, None]).min(0) / self.scale[: len(self.numbers)]
            is_new = self.is_switch & (away > 1e-6)
            features[:, :count, checks.EVIDENCE] = np.where(is_new, self.novelty + np.log1p(away), 0)[:, judged]
            # What a new value does to the sensors is unknown, as it is for an empty cell.
            values[:, : len(self.numbers)][is_new] = np.nan
        for slot, name in enumerate(self.judged[count:], count):
            own = features[:, slot, checks.READING] = codes[:, list(self.state_values).index(name)]
            features[:, slot, checks.EVIDENCE] = self.novelty * (own == len(self.state_values[name]))
        return values.clip(-self.farthest, self.farthest), features

    def values_of(self, name: str) -> tuple[str, ...]:
        """Return a category's values, and nothing for a column of numbers."""
        return tuple(self.state_values.get(name, ()))

    def slot_of(self, column: int) -> int:
        """Return the position of one of the numbers among the judged columns."""
        return int(self.is_judged_number[:column].sum())

    def notes(self) -> list[str]:
        """Return sentences that say how the categories were read."""
        changing = [name for name in self.open_ended if name not in getattr(self.states, "open_ended", ())]
        notes = [f"New values of {name!r} keep coming, so one more is no evidence." for name in changing]
        return [*(self.states.notes() if self.states else ()), *notes]

    @cached_property
    def roles(self) -> Roles:
        positions = np.arange(len(self.centre))
        clock, switches = positions >= len(positions) - self.clock_columns, positions >= len(self.numbers)
        switches[: len(self.numbers)] = self.is_switch
        sensors = self.is_judged_number & ~switches
        return Roles(sensors, ~sensors & ~clock, clock, switches & ~clock)

    @cached_property
    def is_judged_number(self) -> Array:
        """A mask over the matrix's columns."""
        others = [False] * (len(self.centre) - len(self.numbers))
        return np.array([name not in self.context for name in self.numbers] + others, bool)

    @cached_property
    def judged(self) -> list[str]:
        """The columns that can be the cause of an alarm: numbers, then categories."""
        states = [name for name in self.state_values if name not in self.open_ended]
        return [name for name in self.numbers + states if name not in self.context]

    @cached_property
    def sensor_slots(self) -> Array:
        """The sensors' positions among the judged columns."""
        return np.flatnonzero(self.roles.sensors[self.is_judged_number])

    @cached_property
    def _blank_features(self) -> Array:
        """One row of a switch's features: its band is its two values, and only a new one can be odd."""
        ends = self.ends[:, self.is_judged_number[: len(self.numbers)]].T
        features = np.zeros((1, len(self.judged), len(checks.FEATURES)))
        features[:, : len(ends), checks.LOW : checks.HIGH + 1] = ends
        features[..., checks.CAUSE] = checks.Cause.NEW_VALUE
        return features

    def _numbers(self, records: Records) -> Array:
        """Squares of larger numbers would overflow."""
        return np.minimum(np.maximum(records.numbers(self.numbers), -1e150), 1e150)

    def _codes(self, records: Records) -> Array:
        return self.states.encode(records, {})[self.states.view] if self.states else np.empty((len(records), 0))

    def _matrix(self, numbers: Array, codes: Array, times: Array | None) -> Array:
        parts = [numbers]
        for (name, values), own in zip(self.state_values.items(), codes.T[:, :, None], strict=True):
            if name not in self.open_ended:
                parts.append(np.where(own < len(values), own == np.arange(min(len(values), _MOST_STATES)), np.nan))
        if self.clock_columns:
            days = (np.full(len(numbers), np.nan) if times is None else times)[:, None] / DAY
            turns = 2 * np.pi * (days % 1) * [1, 2]
            waves = np.hstack([np.sin(turns), np.cos(turns)])
            # Day 0 was a Thursday.
            weekend = np.where(days == days, (days + 3) % 7 >= 5, np.nan)
            parts.append(np.hstack([waves, weekend, waves * weekend])[:, : self.clock_columns])
        return np.hstack(parts)


def _keeps_changing(codes: Array) -> bool:
    """Return whether at least three values, and a third of all, first appear in the second half of the log."""
    _, first_rows = np.unique(codes[codes == codes], return_index=True)
    return bool(np.count_nonzero(first_rows > len(codes) / 2) >= max(3, len(first_rows) / 3))


def _clock_columns(times: Array | None) -> int:
    """Return 4 if the log has enough days to learn a daily cycle from, 9 if weekends can be learned too, or else 0."""
    if times is None or not np.nanmin(times) > _EARLIEST_DATE:
        return 0
    days, hours = (len(np.unique(part)) for part in (times // DAY, times % DAY // HOUR))
    return 0 if days < _FEWEST_DAYS or hours < 4 else 4 + 5 * (days >= _FEWEST_FOR_WEEKS)
