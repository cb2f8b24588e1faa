"""Rows: samples as a detector's checks see them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from manyview.core.fingerprints import row_fingerprints
from manyview.core.records import Records, row_numbers
from manyview.core.types import Array
from manyview.core.views import Views


@dataclass
class Rows:
    """The same samples twice: their typed cells, times and groups as `records`, and their features as `views`."""

    records: Records
    views: Views

    @classmethod
    def of(cls, views: Views) -> "Rows":
        """Return rows of which nothing is known but their views, as with arrays."""
        return cls(Records(ids=row_numbers(len(views)), columns={}), views)

    @cached_property
    def fingerprints(self) -> Array:
        """A hash of each row's features."""
        return row_fingerprints(self.views)

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(self.records[rows], self.views[rows])
