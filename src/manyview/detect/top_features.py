"""The features of a blamed view that are most out of place, beside their normal ranges."""

from collections.abc import Callable, Sequence

import numpy as np

from manyview.core import blocks as ops
from manyview.core.inputs import Schema
from manyview.core.rows import Rows
from manyview.core.types import Array
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.normal_range import NormalRange

# Given rows and a view's position, rows x its features, higher where one is more out of place; or None.
FeatureErrors = Callable[[Rows, int], Array | None]

# A position among more features than this tells a reader nothing.
_MOST_NAMELESS = 100


def top_features(
    rows: Rows, top: Array, count: int, errors_of: FeatureErrors, schema: Schema, ranges: Sequence[NormalRange]
) -> tuple[Array, Array, Array, Array]:
    """Return rows x `count` names, values, and low and high ends of the normal range, from each row's `top` view."""
    names = np.full((len(rows), count), "", object)
    values, low, high = np.full((3, len(rows), count), np.nan)
    for view in np.unique(top) if count else []:
        name, blamed, normal = rows.views.names[view], np.flatnonzero(top == view), ranges[view]
        feature_names = np.array(schema.feature_names(name), object)
        for chunk in ops.row_chunks(len(blamed), rows.views.shape[1]):
            part = rows[blamed[chunk]]
            cells = ops.dense(ops.flat(part.views[name]))
            if (errors := errors_of(part, view)) is None:
                errors = np.maximum(normal.low - cells, cells - normal.high) / (normal.high - normal.low + 1e-12)
            errors = np.where(np.isnan(cells), -np.inf, errors)
            worst = _largest_first(errors, count)
            place = np.s_[blamed[chunk], : worst.shape[1]]
            is_known = ~np.isneginf(np.take_along_axis(errors, worst, axis=1))
            values[place] = np.where(is_known, np.take_along_axis(cells, worst, axis=1), np.nan)
            names[place] = np.where(is_known, feature_names[worst], "")
            low[place], high[place] = normal.low[worst], normal.high[worst]
    return names, values, low, high


def features_out_of_range(
    rows: Rows, top: Array, errors_of: FeatureErrors, schema: Schema, ranges: Sequence[NormalRange]
) -> list[list[Finding]]:
    """Return, per row, the top features that are outside their normal range, where a reader can make sense of them."""
    is_readable = [
        name in schema.columns or (len(shape) == 1 and shape[0] <= _MOST_NAMELESS)
        for name, shape in schema.shapes.items()
    ]
    findings: list[list[Finding]] = [[] for _ in top]
    places = np.flatnonzero(np.array(is_readable)[top])
    names, values, low, high = top_features(rows[places], top[places], MOST_FINDINGS, errors_of, schema, ranges)
    outside = (values < low) | (values > high)
    for i in np.flatnonzero(outside.any(1)):
        cells = (part[i, outside[i]].tolist() for part in (names, values, low, high))
        findings[places[i]] = [Finding(*cell) for cell in zip(*cells, strict=True)]
    return findings


def _largest_first(errors: Array, count: int) -> Array:
    count = min(count, errors.shape[1])
    largest = np.argpartition(-errors, count - 1, axis=1)[:, :count]
    return np.take_along_axis(largest, np.argsort(-np.take_along_axis(errors, largest, axis=1), axis=1), axis=1)
