"""The figures in docs/reference/cells.md. Run with MANYVIEW_DATA set to the folder of public data sets.

Arguments name some of the files in tables/wild to use in place of all.
"""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import manyview as mv

TABLES = Path(os.environ["MANYVIEW_DATA"]) / "tables"
CELL_KINDS = ["type", "blank", "shape", "length", "spelling", "key", "pace", "dependency"]
FAULTS_OF_A_KIND = 5


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False).rename(columns={"id": "own_id", "ID": "own_ID"})


def wrong_cells(results, kinds=CELL_KINDS):
    """Return the expected value of each cell with a finding of these kinds, or of any, by its row and column."""
    found = results.findings()
    found = found[found.kind.isin(kinds or found.kind)]
    return dict(zip(zip(found.id.astype(int) - 1, found.column, strict=True), found.expected, strict=True))


def cleaning(name):
    dirty, clean = (read(TABLES / "errors" / f"{name}_{form}.csv.gz").map(str.strip) for form in ("dirty", "clean"))
    rows, columns = np.nonzero(dirty.to_numpy() != clean.to_numpy())
    truth = {(row, dirty.columns[column]): clean.iat[row, column] for row, column in zip(rows, columns, strict=True)}
    results, figures = mv.scan(dirty), {}
    for title, found in (("all findings", wrong_cells(results, None)), ("these rules", wrong_cells(results))):
        right = found.keys() & truth.keys()
        figures[title] = {
            "precision": len(right) / len(found),
            "recall": len(right) / len(truth),
            "F1": 2 * len(right) / (len(found) + len(truth)),
            "right value": np.mean([found[cell] == truth[cell] for cell in right]),
        }
    return pd.DataFrame(figures).T


def possible_faults(cells):
    """Yield each kind of fault that a reader could see in this column, with what it does to a cell."""
    filled = cells[cells != ""]
    if len(filled) == len(cells):
        yield "blank", lambda cell: ""
    if len(filled) < len(cells) / 2:
        return
    if pd.to_numeric(filled, errors="coerce").notna().all():
        yield "word among numbers", lambda cell: f"ca. {cell}?"
    elif filled.value_counts().min() >= 3 and filled.str.len().min() >= 4:
        yield "letter doubled", lambda cell: cell[:2] + cell[1:]
    elif filled.str.len().nunique() == 1:
        yield "code cut short", lambda cell: cell[1:]


def planted(table, like, rng):
    """Return the table with a few faults of each kind, and the kind of each by its row and column."""
    choices = {}
    for column in like:
        for kind, spoil in possible_faults(like[column]):
            choices.setdefault(kind, []).append((column, spoil))
    spoiled, faults, rows = table.copy(), {}, iter(rng.permutation(len(table)).tolist())
    for kind, own in choices.items():
        for choice, row in zip(rng.integers(0, len(own), FAULTS_OF_A_KIND), rows, strict=False):
            column, spoil = own[choice]
            if table.at[row, column]:
                spoiled.at[row, column], faults[row, column] = spoil(table.at[row, column]), kind
    return spoiled, faults


def caught(found, faults, rows):
    figures = pd.Series([cell in found for cell in faults], list(faults.values())).groupby(level=0).mean().to_dict()
    return figures | {"other rows": len({row for row, _ in found} - {row for row, _ in faults}) / rows}


def real_table(path):
    """Fit on half of the shuffled rows and score the other half; then scan the whole."""
    table, rng = read(path).sample(frac=1, random_state=1, ignore_index=True), np.random.default_rng(1)
    later, faults = planted(table[1::2].reset_index(drop=True), table, rng)
    figures = {"score": caught(wrong_cells(mv.fit(table[::2]).score(later)), faults, len(later))}
    dirty, faults = planted(table, table, rng)
    figures["scan"] = caught(wrong_cells(mv.scan(dirty)), faults, len(dirty))
    return pd.DataFrame(figures).stack()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print((100 * pd.concat({name: cleaning(name) for name in ("hospital", "flights", "tax")})).round(1))
    paths = [TABLES / "wild" / name for name in sys.argv[1:]] or sorted((TABLES / "wild").glob("*.csv.gz"))
    print(f"\nMean of {len(paths)} tables")
    print((100 * pd.concat(map(real_table, paths), axis=1).mean(axis=1)).unstack().round(1))
