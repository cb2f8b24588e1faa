"""Columns of numbers, as they are."""

from collections.abc import Sequence
from functools import cached_property

from manyview.core.fields import Field
from manyview.core.records import Records
from manyview.core.stored import stored
from manyview.core.views import Views
from manyview.extract.base import Encoder, Memory, one_view
from manyview.extract.windows import Windows
from manyview.options.tables import TableOptions


@stored("tables.numbers")
class Numbers(Encoder):
    """One feature per column. Scaling and empty cells are left to the estimator."""

    repeatable = True

    @classmethod
    def for_columns(cls, columns: Sequence[str], view: str, options: TableOptions) -> list[Encoder]:
        return [cls(columns, view), *([] if options.window is None else [Windows(columns, view, options.window)])]

    def encode(self, records: Records, memory: Memory) -> Views:
        return one_view(self.view, records.numbers(self.columns, copy=False), self.columns, self._fields)

    @cached_property
    def _fields(self) -> list[Field]:
        return [Field(name, "number", j, j + 1) for j, name in enumerate(self.columns)]


@stored("tables.arrays", feature_names={str: [str]})
class Arrays(Encoder):
    """Columns that are whole views already, as those of a MAT file are."""

    repeatable = True

    def __init__(self, columns: Sequence[str], feature_names: dict[str, list[str]]):
        super().__init__(columns, "")
        self.feature_names = feature_names

    def encode(self, records: Records, memory: Memory) -> Views:
        return Views.trusted({name: records.columns[name] for name in self.columns}, self.feature_names)
