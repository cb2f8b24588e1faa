"""Blanks in a log, where one that lasts is a dead sensor and is reported once."""

from collections.abc import Collection, Mapping

import numpy as np

from manyview.core.records import CellKind
from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.detect.cells.check import SURPRISE, columns_by_view, columns_of, in_absent_view
from manyview.detect.cells.rules import Filled
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.explanation import Finding
from manyview.extract.base import Memory


@stored("tables.first-blanks", may_be_blank=[str], kinds={str: str}, views=[[str]], cells=int)
class FirstBlanks(Check):
    """Flags the first row of each run of blanks in a column that never had one, unless it `may_be_blank`."""

    remembers = certain = True

    def __init__(self, may_be_blank: Collection[str] = ()):
        self.may_be_blank, self.cells = list(may_be_blank), 0
        self.kinds: dict[str, CellKind] = {}
        self.views: list[list[str]] = []

    @property
    def shares(self) -> Mapping[str, float]:
        return {"blanks": 0.01}

    def fit(self, rows: Rows, split: Split) -> Evidence:
        self.views, self.cells = columns_by_view(rows), len(rows)
        self.kinds = {
            name: column.kind
            for name, column in columns_of(rows.records, rows.records.kinds).items()
            if name not in self.may_be_blank and Filled.learn(column, dirt=0.1 / len(rows))
        }
        return Evidence({"blanks": np.zeros(len(split.held_out))})

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        columns, blank = columns_of(rows.records, self.kinds), np.zeros((len(rows), len(self.kinds)), bool)
        for place, name in enumerate(self.kinds):
            if name in columns and columns[name].has_blank:
                blank[:, place] = columns[name].blank & ~in_absent_view(name, columns, self.views)
        first = blank.copy()
        for sequence, own in rows.records.sequences().items() if blank.any() or memory else ():
            first[own] &= ~np.vstack([memory.get(sequence, np.zeros_like(blank[0])), blank[own[:-1]]])
            memory[sequence] = blank[own[-1]]
        return Evidence({"blanks": np.where(first.any(1), SURPRISE, 0)}, details={"first": first})

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        columns, findings = columns_of(rows.records, self.kinds), [list[Finding]() for _ in range(len(rows))]
        for name, first in zip(self.kinds, evidence.details["first"].T, strict=True):
            for row, finding in Filled(0, self.cells).faults(columns[name]).items() if first.any() else ():
                findings[row] += [finding] * bool(first[row])
        return findings
