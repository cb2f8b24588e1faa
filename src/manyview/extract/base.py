"""What every encoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self, TypeAlias

from manyview.core.fields import Field
from manyview.core.records import Records
from manyview.core.stored import shared_state
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.options.tables import TableOptions

# What an encoder remembers of earlier rows, by `Records.sequences()` key. Values are arrays, numbers, text, and lists
# and dicts of those, so that the caller can keep them in a file.
Memory: TypeAlias = dict[str, Any]


@shared_state(columns=[str], view=str)
class Encoder(ABC):
    """Turns some columns of records into views. It learns from the training rows only, and scoring never changes it.

    Args:
        columns: The names of the columns to encode.
        view: The name of the view to make. Where encoders make views of one name, their features are put side by side.
    """

    # Whether a row's views depend on the rows before it.
    remembers: ClassVar[bool] = False
    # Whether a training row gets exactly the same views when it is scored later.
    repeatable: ClassVar[bool] = False
    # Whether its cells are costly or private, as text and pictures are. A model then keeps their views, not them.
    takes_media: ClassVar[bool] = False

    def __init__(self, columns: Sequence[str], view: str):
        self.columns, self.view = list(columns), view

    @classmethod
    def recognises(cls, cells: Array) -> bool:
        """Return whether a column of text, of which these are some filled cells, is of this encoder's kind."""
        return False

    @classmethod
    def for_columns(cls, columns: Sequence[str], view: str, options: TableOptions) -> list["Encoder"]:
        """Return the encoders for one view's columns of this kind. By default each column becomes a view of its own."""
        return [cls([column], column) for column in columns]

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

    def glance(self, records: Records) -> str:
        """Return what the columns hold, for `inspect`, if encoding them would take long. Otherwise return ""."""
        return ""

    def notes(self) -> list[str]:
        """Return sentences that tell the user what the fit understood."""
        return []


def one_view(name: str, block: Block, feature_names: list[str] | None, fields: list[Field]) -> Views:
    """Return an encoder's result: rows x features, with the features' names, if they have any, and the fields."""
    return Views.trusted({name: block}, {} if feature_names is None else {name: feature_names}, fields={name: fields})
