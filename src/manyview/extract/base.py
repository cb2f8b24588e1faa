"""What every encoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

from manyview.core.records import Records
from manyview.core.types import Array
from manyview.core.views import Views

# What an encoder remembers of earlier rows, by `Records.sequences()` key. Values are arrays, numbers, text, and lists
# and dicts of those, so that the caller can keep them in a file.
Memory: TypeAlias = dict[str, Any]


class Encoder(ABC):
    """Turns some columns of records into views. It learns from the training rows only, and scoring never changes it.

    Args:
        columns: The names of the columns to encode.
        view: The name of the view to make. Where encoders make views of one name, their features are put side by side.
    """

    def __init__(self, columns: Sequence[str], view: str):
        self.columns, self.view = list(columns), view

    @classmethod
    def recognises(cls, cells: Array) -> bool:
        """Return whether a column of text, of which these are some filled cells, is of this encoder's kind."""
        return False

    def fit(self, records: Records) -> Self:
        """Learn from the training records."""
        return self

    @abstractmethod
    def encode(self, records: Records, memory: Memory) -> Views:
        """Return the records' views, with feature names and fields. A row with nothing to encode is NaN.

        An encoder that looks at earlier rows keeps them in `memory`, which is empty at the start of a file or stream.
        The result must not depend on how the rows are split among calls.
        """

    def fit_encode(self, records: Records) -> Views:
        """Fit, and return the training records' views. An encoder that would flatter them returns held-out ones."""
        return self.fit(records).encode(records, {})

    def notes(self) -> list[str]:
        """Return sentences that tell the user what the fit understood."""
        return []
