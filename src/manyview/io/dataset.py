"""What a reader returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from manyview.core.types import Array
from manyview.core.views import Views


@dataclass(kw_only=True)
class Samples:
    """What is known about each sample, apart from its features.

    `labels` are as the file has them, and `class_names` maps a label, as text, to its name. `split` holds "train",
    "validation" or "test". Rows that share one of `groups` are related, and are held out together.
    `carried` columns, such as dates, go to the output. `notes` tell the user what was understood.
    """

    ids: Array
    labels: Array | None = None
    class_names: dict[str, str] | None = None
    split: Array | None = None
    groups: Array | None = None
    carried: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> Self:
        """Some of the samples. Every array or Views field, a subclass's too, has a row a sample."""
        taken = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray | Views)}
        return replace(self, **taken, carried={name: column[rows] for name, column in self.carried.items()})


@dataclass(kw_only=True)
class Dataset(Samples):
    """Samples with their views."""

    views: Views
