"""A sensor log's columns as they are: numbers, and codes for categories."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from manyview.core.fields import Field
from manyview.core.records import Records
from manyview.core.stored import drop_caches, stored
from manyview.core.views import Views
from manyview.extract.base import Encoder, Memory
from manyview.extract.categories import CategoryCodes


@stored("tables.readings", views={str: [str]}, states=CategoryCodes)
class LogReadings(Encoder):
    """Each view ends in its number of empty cells, so that a row with no reading at all is still scored.

    Args:
        views: The columns of each view.
        states: Those of them that hold categories.
    """

    # The checks that read these views remember, so the rows must stay in sequence.
    remembers = True

    def __init__(self, views: Mapping[str, Sequence[str]], states: Sequence[str]):
        super().__init__(list(dict.fromkeys(name for names in views.values() for name in names)), "")
        self.views = {view: list(names) for view, names in views.items() if names}
        self.states = CategoryCodes(states, "states")

    def fit(self, records: Records) -> Self:
        drop_caches(self)
        self.states.fit(records)
        return self

    def encode(self, records: Records, memory: Memory) -> Views:
        columns, blocks = records.columns, {}
        if self.states.columns:
            columns = columns | dict(zip(self.states.columns, self.states.encode(records, {})["states"].T, strict=True))
        for view, names in self.views.items():
            blocks[view] = block = np.array([*(columns[name] for name in names), np.zeros(len(records))], float).T
            block[:, -1] = np.isnan(block).sum(1)
        return Views.trusted(blocks, self._names, fields=self._fields)

    def notes(self) -> list[str]:
        return self.states.notes()

    @cached_property
    def _fields(self) -> dict[str, list[Field]]:
        def field(name: str, j: int) -> Field:
            if name not in self.states.columns:
                return Field(name, "number", j, j + 1)
            return Field(name, "category", j, j + 1, tuple(self.states.values[name]), name in self.states.open_ended)

        return {
            view: [
                *map(field, names, range(len(names))),
                Field(f"{view} (empty)", "derived", len(names), len(names) + 1),
            ]
            for view, names in self.views.items()
        }

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        return {view: [field.name for field in fields] for view, fields in self._fields.items()}
