"""Name the wrong cells of a table that has no clean part."""

from dataclasses import dataclass, replace

import numpy as np

from manyview.core.rows import Rows
from manyview.core.types import Array
from manyview.detect.cells import keys
from manyview.detect.cells.check import columns_by_view, columns_of, in_absent_view, without
from manyview.detect.cells.column import Column, Faults
from manyview.detect.cells.dependencies import Dependency, confirmed, dissenters, find_dependencies
from manyview.detect.cells.rarity import share_of
from manyview.detect.cells.rules import Filled, Lengths, Pace, Shapes, unread
from manyview.detect.cells.spelling import misspellings, misspelt
from manyview.detect.explanation import Finding

# The share of a column's cells that may be wrong in one way, unless the table proves to be dirtier.
_DIRT, _MOST_DIRT = 0.01, 0.1
# A category's value that has more cells than this is its own, whatever its shape.
_MOST_MISSHAPEN = 3


@dataclass
class WrongCells:
    """The wrong cells of `count` rows: each column's findings by row. `unchecked` says why a column was not."""

    count: int
    faults: dict[str, Faults]
    unchecked: dict[str, str]

    def mask(self, name: str) -> Array:
        """Return a mask of one column's wrong cells."""
        return _mask(self.faults.get(name, {}), self.count)

    def surprises(self) -> Array:
        """Return minus the log of the least p-value among each row's wrong cells, and 0 for a row with none."""
        surprises = np.zeros(self.count)
        for faults in self.faults.values():
            rows, p_values = list(faults), np.array([finding.p_value for finding in faults.values()])
            surprises[rows] = np.maximum(surprises[rows], -np.log(np.maximum(p_values, 0.5 / self.count)))
        return surprises

    def findings(self) -> dict[int, list[Finding]]:
        """Return the findings of each row that has any, in the order of the columns."""
        findings: dict[int, list[Finding]] = {}
        for faults in self.faults.values():
            for row, finding in faults.items():
                findings.setdefault(row, []).append(finding)
        return findings


def wrong_cells(rows: Rows, rng: np.random.Generator, is_log: bool = False) -> WrongCells:
    """Judge a table's cells by rules that are learnt from that very table. Rows that are `accepted` have none.

    A log's columns follow each other with delays, so no dependencies are looked for in it.
    """
    records, views = rows.records, columns_by_view(rows)
    columns = columns_of(records, records.kinds)
    dependencies = find_dependencies(
        [column for column in columns.values() if column.counts.max() > 1 and not is_log], rng
    )
    sure = {name: _misspelt(column, dependencies) | unread(column) for name, column in columns.items()}
    outvoted = dissenters(dependencies, {name: _mask(own, len(records)) for name, own in sure.items()})
    # Where most columns have shown errors, the others' rare shapes and blanks are likelier to be errors too.
    shown = [len(own.keys() | outvoted[name].keys()) / len(records) for name, own in sure.items()]
    dirt = float(np.clip(3 * np.median(shown or 0), _DIRT, _MOST_DIRT))
    found, unchecked = {}, {}
    for name, column in columns.items():
        rules = [rule for kind in (Lengths, Pace, Shapes, Filled) if (rule := kind.learn(column, dirt))]
        faults, is_own = keys.repeats_within(column), _is_own_value(column, dependencies)
        for rule in rules:
            faults |= without(rule.faults(column), is_own)
        for row, finding in outvoted[name].items():
            faults[row] = replace(finding, kind="blank") if column.blank[row] else finding
        faults |= {row: _mended(own, outvoted[name].get(row)) for row, own in sure[name].items()}
        faults = without(faults, column.blank & in_absent_view(name, columns, views))
        if faults := faults if records.accepted is None else without(faults, records.accepted):
            found[name] = faults
        is_linked = any(column in (one.source, one.target) for one in dependencies)
        is_free = column.kind == "code" and not (is_linked or any(isinstance(rule, Shapes) for rule in rules))
        if column.blank.all() or is_free:
            unchecked[name] = "empty" if column.blank.all() else "text of no fixed shape that seldom repeats"
    return WrongCells(len(records), found, unchecked)


def _misspelt(column: Column, dependencies: list[Dependency]) -> Faults:
    if column.kind not in ("category", "code", "text"):
        return {}
    right = misspellings(column, _MOST_DIRT)[0]
    # A rare value that other columns call for, as Alaska's hospitals do for `AK` beside `AL`, is right.
    right[column.codes[confirmed(dependencies, column)]] = 0
    return misspelt(column, right, column.values, share_of(column.counts[right > 0].sum(), len(column)))


def _is_own_value(column: Column, dependencies: list[Dependency]) -> Array:
    """Return a mask of the rows whose value is too well attested to be wrong in its shape or length."""
    is_common = column.counts[column.codes] > _MOST_MISSHAPEN if column.kind == "category" else False
    return confirmed(dependencies, column) | is_common


def _mended(finding: Finding, by_peers: Finding | None) -> Finding:
    """Return a finding with the value that the row's peers have, which is better evidence than a near spelling."""
    if by_peers is None or by_peers.expected in ("", finding.expected):
        return finding
    return replace(by_peers, kind=finding.kind)


def _mask(faults: Faults, count: int) -> Array:
    mask = np.zeros(count, bool)
    mask[list(faults)] = True
    return mask
