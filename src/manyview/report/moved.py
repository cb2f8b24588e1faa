"""Name the columns that have left their normal range."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from manyview.core import blocks as ops
from manyview.core.text import numbers
from manyview.core.views import Views
from manyview.model.model import Model
from manyview.model.sources.arrays import ArraySource

_MOST_NAMED = 5
# Normal rows are outside the range 1% of the time on each side.
_LEAST_SHARE = 0.25
_LEAST_DISTANCE = 0.02


@dataclass
class NewCategory:
    """`share` of the flagged rows hold a value that training lacked."""

    name: str
    view: str
    share: float
    distance = np.inf

    def __str__(self) -> str:
        return f"{self.name!r} has a value that was never seen in training"


@dataclass
class MovedColumn:
    """`share` of the flagged rows are on one side of the range from `low` to `high`; `typical` is their median."""

    name: str
    view: str
    share: float
    typical: float
    low: float
    high: float

    @property
    def distance(self) -> float:
        """How far `typical` is outside, in widths of the range."""
        return max(self.low - self.typical, self.typical - self.high) / max(self.high - self.low, 1e-300)

    def __str__(self) -> str:
        typical, low, high = numbers(self.typical, self.low, self.high)
        return f"{self.name!r} is about {typical} (normal {low}{f' to {high}' if high != low else ''})"


Moved = MovedColumn | NewCategory


def _has_readable_features(model: Model, view: str) -> bool:
    """Whether a view's features mean something to a person, as a file's columns do and an image's codes do not."""
    schema = model.estimator.schema_
    return view in schema.columns or (isinstance(model.source, ArraySource) and len(schema.shapes[view]) == 1)


def moved_columns(model: Model, flagged: Views) -> list[Moved]:
    """The columns that are most often, and then furthest, out of range in these flagged rows."""
    detector = model.estimator
    found: list[Moved] = [*_new_categories(flagged)]
    codes = {view: [one.start for one in own if one.kind == "category"] for view, own in flagged.fields.items()}
    flagged = detector.schema_.conform(flagged, type(detector).__name__)
    for (view, block), normal in zip(flagged.blocks.items(), detector.normal_ranges_, strict=True):
        if not _has_readable_features(model, view):
            continue
        values, names = ops.dense(ops.flat(block)), detector.schema_.feature_names(view)
        for outside in (values < normal.low, values > normal.high):
            shares = outside.mean(0)
            shares[codes.get(view, [])] = 0  # A category's codes have no order.
            for i in np.flatnonzero(shares >= _LEAST_SHARE):
                typical = np.median(values[outside[:, i], i].astype(float))
                found.append(
                    MovedColumn(names[i], view, *map(float, (shares[i], typical, normal.low[i], normal.high[i])))
                )
    return _worst(found)


def _new_categories(flagged: Views) -> Iterator[NewCategory]:
    for view, fields in flagged.fields.items():
        for field in (one for one in fields if one.kind == "category" and not one.open_ended):
            share = float((ops.dense(flagged[view][:, [field.start]]) == len(field.values)).mean())
            if share >= _LEAST_SHARE:
                yield NewCategory(field.name, view, share)


def _worst(found: Iterable[Moved]) -> list[Moved]:
    found = [column for column in found if column.distance >= _LEAST_DISTANCE]
    return sorted(found, key=lambda column: (-round(column.share, 1), -column.distance))[:_MOST_NAMED]
