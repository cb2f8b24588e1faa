"""Findings as a table: a row for each wrong cell, view or place in a picture."""

from collections.abc import Sequence

import numpy as np

from manyview.core.types import Array
from manyview.detect.explanation import Finding

BOX_COLUMNS = ("left", "top", "right", "bottom")


def findings_table(
    ids: Array, p_values: Array, findings: Sequence[Sequence[Finding]], with_boxes: bool
) -> dict[str, Array]:
    """Return the columns of the table, given each row's id, p-value and findings.

    A finding with no p-value of its own has its row's, and one with no place has NaN for a box.
    """
    rows = np.repeat(np.arange(len(findings)), [len(own) for own in findings])
    found = [finding for own in findings for finding in own]
    texts = {
        "column": [one.name for one in found],
        "value": [one.value_text for one in found],
        "kind": [one.kind for one in found],
        "expected": [one.expected_text for one in found],
        "reason": [str(one) for one in found],
    }
    table = {"id": ids[rows], **{name: np.array(cells, object) for name, cells in texts.items()}}
    own = np.array([one.p_value for one in found], float)
    table["p_value"] = np.where(np.isnan(own), p_values[rows], own)
    if with_boxes:
        boxes = np.array([one.box or (np.nan,) * 4 for one in found], float).reshape(-1, 4)
        table |= dict(zip(BOX_COLUMNS, boxes.T, strict=True))
    return table


def place_of(finding: Finding) -> dict[str, object]:
    """Return a finding in a picture as the service answers with it."""
    box = dict(zip(BOX_COLUMNS, finding.box or (None,) * 4, strict=True))
    return {"column": finding.name, "kind": finding.kind, "reason": str(finding), **box}
