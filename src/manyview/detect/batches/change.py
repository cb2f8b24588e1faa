"""One thing that is wrong with a batch, and the profiles that find such things."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from manyview.core.text import percent, shortened
from manyview.detect.batches.summary import Summary


@dataclass
class Histogram:
    """The share of rows under each of the `labels`, `then` in training and `now` in the batch.

    For numbers, `edges` bound the bins. The first and the last bin take in all that lies beyond them.
    """

    labels: list[str]
    then: list[float]
    now: list[float]
    edges: list[float] | None = None


@dataclass
class Change:
    """`column` is empty where the whole batch is meant. `others` are columns that changed by the same cause.

    `size` ranks changes of one kind.
    """

    column: str
    kind: str
    reason: str
    size: float = 0.0
    histogram: Histogram | None = None
    others: list[str] = field(default_factory=list)


class Profile(ABC):
    """What training showed of one side of the data."""

    @abstractmethod
    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        """Yield the changes that are large enough to matter, and have a p-value below `level`."""


def quoted(text: str) -> str:
    return f"'{shortened(text, 60)}'"


def in_rows(now: float, then: float) -> str:
    return f"in {share_text(now)} of rows; {share_text(then)} in training"


def share_text(share: float) -> str:
    return f"{share:.0%}" if 0.095 <= share <= 0.99 else percent(share).replace(".0%", "%")
