"""One machine's rows as its checks see them, and what a check says about them."""

from dataclasses import dataclass, field, replace

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.logs.past import Past


@stored(
    "logs.settings",
    names=[str],
    time=str,
    open_ended=[str],
    states={str: [str]},
    context=[str],
    window=(int, None),
    settle_rows=(float, None),
    settle_seconds=(float, None),
    directions={str: int},
    least_changes={str: float},
    may_be_empty={str: float},
)
@dataclass
class LogSettings:
    """What is known of a log before its rows are seen.

    Attributes:
        names: The columns, apart from that of the `time`.
        open_ended: The categories, such as a batch's name, in which new values keep coming.
        states: The values of each column that holds codes of categories. The code after the last is a new value's.
        context: The columns that explain others, and are not judged.
        window: The most rows to average over, if not the usual number.
        settle_rows, settle_seconds: After how long a steady change is standing, if not after about a day.
        directions: 1 for a sensor of which only a rise matters, and -1 for a fall.
        least_changes: The smallest change of a sensor that matters, in its own unit.
        may_be_empty: For how many rows a sensor that is logged on change may have no reading.
    """

    names: list[str] = field(default_factory=list)
    time: str = "time"
    open_ended: list[str] = field(default_factory=list)
    states: dict[str, list[str]] = field(default_factory=dict)
    context: list[str] = field(default_factory=list)
    window: int | None = None
    settle_rows: float | None = None
    settle_seconds: float | None = None
    directions: dict[str, int] = field(default_factory=dict)
    least_changes: dict[str, float] = field(default_factory=dict)
    may_be_empty: dict[str, float] = field(default_factory=dict)

    @property
    def qualified(self) -> Array:
        """A mask of the columns of which only changes of some direction or size matter."""
        return np.isin(self.names, [*self.directions, *self.least_changes])

    def by_column(self, values: dict[str, int] | dict[str, float]) -> Array:
        """Return a number for each column, which is 0 where `values` lacks it."""
        return np.array([values.get(name, 0) for name in self.names], float)


@dataclass
class Readings:
    """Rows x columns as they were read, with what `Records` says of each row.

    Rows that were chosen from among others are not `is_whole`. `firsts` marks where sequences begin.
    """

    cells: Array
    times: Array
    zones: Array
    accepted: Array | None = None
    is_whole: bool = True
    firsts: Array = field(default_factory=lambda: np.ones(1, bool))

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: Array) -> "Readings":
        accepted = None if self.accepted is None else self.accepted[rows]
        return Readings(self.cells[rows], self.times[rows], self.zones[rows], accepted, self.is_whole)

    def joined(self, sequences: list[Array]) -> "Readings":
        """Return the rows of these sequences, one after another."""
        return replace(self[np.concatenate(sequences)], firsts=np.concatenate([own == own[0] for own in sequences]))

    def taken(self, rows: Array) -> "Readings":
        """Return some of the joined rows. A sequence begins wherever others are left out."""
        return replace(self[rows], firsts=self.firsts[rows] | (np.diff(rows, prepend=-2) > 1))


@dataclass
class Series:
    """A batch of one sequence's rows. The first three arrays are rows x columns.

    Attributes:
        readings: In the columns' own units, with a running total as its rise per row.
        values: The same, standardised.
        grains: To what each reading may have been rounded, where that is coarser than in training; else 0. None if
            no reading was.
        times, zones: As in `Records`.
        steps: The time since the row before; NaN where that is not known, or rows were left out on purpose.
        accepted: The training rows that the user has vouched for.
        spiked: In training, where spikes are empty cells so that they set no scale: the `values` with them.
    """

    readings: Array
    values: Array
    grains: Array | None
    times: Array
    zones: Array
    steps: Array
    past: Past
    accepted: Array | None = None
    spiked: Array | None = None

    def __len__(self) -> int:
        return len(self.values)


@dataclass
class Signs:
    """What one check has against some rows. The arrays are rows x the check's `columns`.

    Attributes:
        strength: About a number of standard deviations.
        rows: Over how many rows the check found it.
        amount: Its size in the column's own unit, where it has one.
        standing: Where a lasting change has been reported, and no longer counts.
        band: The ends of the range in which each reading was expected.
        shift: What each standardised reading owes to the calendar or a standing change. Later checks do not see it.
        margin: For training rows, by how much later rows' strengths may exceed these, which set their own scales.
    """

    strength: Array
    rows: Array | float = 1
    amount: Array | float = np.nan
    standing: Array | None = None
    band: tuple[Array, Array] | None = None
    margin: float = 0.0
    shift: Array | None = None


@dataclass
class Sign:
    """One cell's part of `Signs`, to put in words."""

    name: str
    reading: float
    low: float
    high: float
    rows: float
    amount: float
