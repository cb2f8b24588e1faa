"""What a check of one machine's series is."""

from abc import ABC, abstractmethod
from typing import ClassVar

from manyview.core.stored import shared_state
from manyview.core.types import Array
from manyview.detect.logs.columns import Columns
from manyview.detect.logs.series import Series, Sign, Signs


@shared_state(columns="int[_]")
class SeriesCheck(ABC):
    """One way in which a machine's readings can be wrong. It keeps what it needs of earlier rows in `series.past`.

    Attributes:
        kind: The name of its evidence.
        share: Its weight in the false-alarm rate.
        columns: The positions of the columns that it judges.
    """

    kind: ClassVar[str]
    share: ClassVar[float]
    columns: Array

    @abstractmethod
    def fit(self, series: Series, columns: Columns) -> Signs | None:
        """Learn, and return the signs that these rows would give were they unseen; None if it has nothing to judge."""

    @abstractmethod
    def signs(self, series: Series, columns: Columns) -> Signs:
        """Judge the next rows."""

    @staticmethod
    @abstractmethod
    def words(sign: Sign) -> str:
        """Return a sentence such as "flow is frozen at 31.2"."""

    def notes(self, columns: Columns) -> list[str]:
        """Return sentences on what was learned."""
        return []
