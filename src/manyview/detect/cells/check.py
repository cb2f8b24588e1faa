"""The check that judges each cell by the rules of its own column."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from manyview.core.progress import log
from manyview.core.records import CellKind, Records
from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.text import counted
from manyview.core.types import Array
from manyview.detect.cells import keys
from manyview.detect.cells.column import Column, Faults
from manyview.detect.cells.rules import Filled, Lengths, Pace, Rule, Shapes, unread
from manyview.detect.cells.spelling import Vocabulary
from manyview.detect.check import NEW_SCHEME, Check, Evidence, Split
from manyview.detect.explanation import Finding
from manyview.extract.base import Memory

# Where a cell breaks several, the first has the word.
RULES: tuple[type[Rule], ...] = (Filled, Vocabulary, Shapes, Pace, Lengths)
# The share of a column's training cells that may be wrong in one way.
TRAINING_DIRT = 0.005
# A wrong cell is a fact and no matter of degree, so it flags its row at any usual false-alarm rate.
SURPRISE = 16.0
_MOST_LISTED = 5
_OFTEN_ABSENT = 0.1


@stored("cells.check", only_types=bool, kinds={str: str}, views=[[str]], rules={str: [Rule]}, keys=[str])
class CellCheck(Check):
    """Flags a row with a cell of the wrong type, shape, length or spelling, or a blank where there never is one.

    A repeated key is a finding too, but flags nothing, since a row's score must not depend on the other rows.
    The one exception is a new scheme of ids, which flags only its first row.

    Args:
        only_types: Check no more than that numbers and dates can be read, as suits a log with its own checks.
    """

    certain = True

    def __init__(self, only_types: bool = False):
        self.only_types = only_types
        self.kinds: dict[str, CellKind] = {}
        self.views: list[list[str]] = []
        self.rules: dict[str, list[Rule]] = {}
        self.keys: list[str] = []

    @property
    def shares(self) -> Mapping[str, float]:
        return {"cells": 0.02}

    def fit(self, rows: Rows, split: Split) -> Evidence:
        self.kinds, self.views = dict(rows.records.kinds), columns_by_view(rows)
        columns = columns_of(rows.records, self.kinds)
        if self.only_types:
            # Numbers that are only carried are not parsed, so their shape stands for their type.
            shapes = {name: Shapes.learn(own, TRAINING_DIRT) for name, own in columns.items() if own.kind == "code"}
            self.rules = {name: [rule] for name, rule in shapes.items() if rule and rule.symbols == ["9"]}
        else:
            self.rules = {name: _rules(column) for name, column in columns.items()}
            self.keys = [name for name, column in columns.items() if keys.is_key(column)]
        # The reader has listed the cells of a wrong type.
        _tell_set_aside([one for own in self._faults(columns).values() for one in own.values() if one.kind != "type"])
        # Those cells are errors, which must not raise the threshold, and no other breaks a rule.
        return Evidence({"cells": np.zeros(len(split.held_out))})

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        columns, strengths = columns_of(rows.records, self.kinds), np.zeros(len(rows))
        found, new_scheme = self._faults(columns), np.full(len(rows), "", object)
        runs = {name: run for kept in memory.values() for name, run in kept.pop(NEW_SCHEME, {}).items()}
        for name, faults in found.items():
            if name in self.keys or self.kinds[name] in ("id", "moving"):
                faults = keys.outside_new_scheme(columns[name], faults, runs.get(name, 0), new_scheme, memory)
            strengths[list(faults)] = SURPRISE
        again = np.zeros((len(rows), len(self.keys)), bool)
        for place, name in enumerate(self.keys):
            if name in columns:
                again[:, place] = keys.repeated_lately(columns[name], memory)
        details = {"again": again, NEW_SCHEME: new_scheme}
        return Evidence({"cells": strengths}, noted=np.asarray(again.any(1)), details=details)

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        columns, findings = columns_of(rows.records, self.kinds), [list[Finding]() for _ in range(len(rows))]
        pairs = zip(self.keys, evidence.details["again"].T, strict=True)
        repeats = [keys.repeats(columns[name], again) for name, again in pairs if again.any()]
        for faults in (*self._faults(columns).values(), *repeats):
            for row, finding in faults.items():
                findings[row].append(finding)
        return findings

    def _faults(self, columns: dict[str, Column]) -> dict[str, Faults]:
        """Return the faults of each column that has any."""
        found = {}
        for name, column in columns.items():
            faults: Faults = {}
            rules = self.rules.get(name, ())
            known = next((rule for rule in rules if isinstance(rule, Vocabulary)), None)
            for rule in () if known and known.knows_all(column) else rules:
                broken = rule.faults(column)
                if broken and isinstance(rule, Filled):
                    broken = without(broken, in_absent_view(name, columns, self.views))
                elif broken and known:  # A category's own values are right, whatever their shape.
                    broken = without(broken, known.knows(column)[column.codes])
                faults = broken | faults
            if faults := faults | unread(column):
                found[name] = faults
        return found


def _rules(column: Column) -> list[Rule]:
    return [rule for kind in RULES if (rule := kind.learn(column, TRAINING_DIRT))]


def columns_by_view(rows: Rows) -> list[list[str]]:
    """Return the names of the columns that each view is made of; none if it is often absent.

    The rows without such a view show which blanks go with it, so it excuses no others. A text is one cell, and no view.
    """
    views, is_often_absent = rows.views, (~rows.views.present).mean(0) > _OFTEN_ABSENT
    return [
        [] if often else [field.name for field in views.fields.get(view, ())]
        for view, often in zip(views.names, is_often_absent, strict=True)
        if not any(field.kind == "text" for field in views.fields.get(view, ()))
    ]


def columns_of(records: Records, kinds: Mapping[str, CellKind]) -> dict[str, Column]:
    """Return those of the columns that the records have."""
    return {name: column for name, kind in kinds.items() if (column := Column(records, name, kind)).is_there}


def in_absent_view(name: str, columns: Mapping[str, Column], views: Sequence[Sequence[str]]) -> Array:
    """Return a mask of the rows that lack a column's whole view. A column that is in no view may go with any."""
    absent = np.zeros(len(columns[name]), bool)
    if len(views) > 1:
        for view in [view for view in views if name in view] or views:
            if blanks := [columns[own].blank for own in view if own in columns]:
                absent |= np.all(blanks, axis=0)
    return absent


def without(faults: Faults, rows: Array) -> Faults:
    """Return the faults less those in a mask of rows."""
    return {row: finding for row, finding in faults.items() if not rows[row]}


def _tell_set_aside(findings: list[Finding]) -> None:
    if findings:
        counts = Counter(map(str, findings))
        some = f" (the commonest {_MOST_LISTED}; manyview scan lists all)" * (len(counts) > _MOST_LISTED)
        log.info(f"Set aside {counted(len(findings), 'bad cell')} of the training rows{some}:")
        for words, count in counts.most_common(_MOST_LISTED):
            log.info(f"  {words}" + f" ({count:,} times)" * (count > 1))
