"""Say which cells of a row are at fault, and what was expected of them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from manyview.core.fields import Field
from manyview.core.types import Array, Block
from manyview.detect.default.categories import Categories
from manyview.detect.default.clues import CountClue
from manyview.detect.default.layout import Cells
from manyview.detect.default.numbers import Numbers
from manyview.detect.explanation import MOST_FINDINGS, Finding

# The surprise of one normal cell in a hundred.
_NOTABLE = float(np.log(100))
# One row, the log odds of the finding, and the finding.
Found = Iterator[tuple[Any, float, Finding]]


def number_findings(numbers: Numbers, cells: Cells, stretch: Array | None, names: list[str], prior: float) -> Found:
    """One wrong cell makes its relatives look wrong too. So each suspect is hidden in turn, to see what that cures.

    Beside the best cure, a cell is named if it is an equally good one, or if it is still surprising after it.
    """
    surprises = np.nan_to_num(numbers(cells, stretch)[1], nan=-1)
    suspects = np.argsort(-surprises, axis=1, kind="stable")[:, :MOST_FINDINGS]
    rows = np.arange(len(suspects))[:, None]
    own, values = surprises[rows, suspects], cells.numbers[rows, suspects].astype(float)
    low, high, left = np.full((3, *suspects.shape), np.inf)
    after = np.zeros((*suspects.shape, suspects.shape[1]))
    for place, columns in enumerate(suspects.T):
        if len(tried := np.flatnonzero(own[:, place] > (_NOTABLE / 2 if place else 0))):
            hidden, kept = cells[tried], None if stretch is None else stretch[tried]
            hidden.numbers[np.arange(len(tried)), columns[tried]] = np.nan
            low[tried, place], high[tried, place] = numbers.expected(hidden, columns[tried], kept)
            remaining = np.nan_to_num(numbers(hidden, kept)[1])
            left[tried, place], after[tried, place] = remaining.max(1), remaining[rows[: len(tried)], suspects[tried]]
    outside = np.isfinite(low) & ((values < low) | (values > high))
    # A cure is as good as it gets once nothing notable is left, and then the more surprising cell is the likelier.
    merit = np.where(outside, own - np.maximum(left, _NOTABLE), -np.inf)
    best = merit.argmax(1)[:, None]
    is_cure = (left <= np.maximum(left[rows, best], _NOTABLE) + 1) & (own >= own[rows, best] / 2)
    named = outside & (is_cure | (after[rows[:, 0], best[:, 0]] > _NOTABLE))
    odds = np.minimum(own, own[rows, best] - 1e-3 * (np.arange(own.shape[1]) != best)) + prior
    for row, place in zip(*np.nonzero(named), strict=True):
        cell = row, place
        yield row, odds[cell], Finding(names[suspects[cell]], float(values[cell]), float(low[cell]), float(high[cell]))


def category_findings(
    categories: Categories,
    fields: list[Field],
    cells: Cells,
    wide: list[Block],
    odds: Array,
    source_names: tuple[list[str], list[str]],
    texts: Mapping[str, Array],
) -> Found:
    """`source_names` are those of the sources' codes and blocks, and `texts` are original cells by column name."""
    sources = categories.sources(cells, wide)
    for model, own in zip(categories.models, odds.T, strict=True):
        if len(rows := np.flatnonzero(own > 1)):
            field = fields[model.column]
            for row, likeliest, clue in zip(rows, *model.expected(sources[rows]), strict=True):
                code, expected = cells.codes[row, model.column], field.values[likeliest]
                if code == len(field.values):
                    value = str(texts[field.name][row]) if field.name in texts else None
                    finding = Finding(field.name, value, expected=expected, kind="new")
                else:
                    source = "" if clue is None else source_names[not isinstance(clue, CountClue)][clue.source]
                    finding = Finding(field.name, field.values[code], expected=expected, source=source, kind="category")
                yield row, own[row] + np.log(1 / odds.shape[1]), finding
