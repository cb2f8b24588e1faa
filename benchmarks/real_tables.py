"""The default detector beside its peers on many real tables: docs/reference/detector.md.

Usage: MANYVIEW_DATA=... python benchmarks/real_tables.py
"""

import logging
import warnings

import numpy as np
import pandas as pd
from plain_tables import DATA, scores_by_method
from sklearn.metrics import roc_auc_score


def wild_tables():
    """Yield shuffled tables, and the column that tells each one's kinds of row, if any."""
    folder = DATA / "tables" / "wild"
    index = pd.read_csv(folder / "index.csv", keep_default_na=False)
    for name, kind in index[["name", "kind_column"]].to_numpy():
        table = pd.read_csv(folder / f"{name}.csv.gz").sample(frac=1, random_state=1)[:2000].reset_index(drop=True)
        yield table[[c for c in table if table[c].dtype.kind in "if" or table[c].nunique() <= 250]], kind


def halves(table, is_anomaly):
    train = ~is_anomaly & (np.arange(len(table)) % 2 == 0)
    return table[train], table[~train], is_anomaly[~train]


def with_wrong_cells(table, columns, spoil):
    """Train on 60% of the rows. Of the others, the first hundred each get one wrong cell."""
    train, test = table[: len(table) * 3 // 5], table[len(table) * 3 // 5 :].reset_index(drop=True)
    changed, rng = (
        test.astype({name: float for name in columns if test[name].dtype.kind == "i"}),
        np.random.default_rng(1),
    )
    for row, name in enumerate(rng.choice(columns, 100)):
        changed.loc[row, name] = spoil(test[name], row, rng)
    return train, changed, ((changed[columns] != test[columns]) & test[columns].notna()).any(axis=1).to_numpy()


def slipped(column, row, rng):
    return column[row] * rng.choice([10, 0.1, -1])


def other_kinds(table, kind):
    """Yield the task, if the table has it: the commonest kind of row is normal, and the column that tells is hidden."""
    if kind in table and table[kind].notna().all():
        yield halves(table.drop(columns=kind), (table[kind] != table[kind].mode()[0]).to_numpy())


def wrong_numbers(table):
    """Yield the task, if the table has it: a decimal point slips, or a sign changes."""
    if numbers := [name for name in table.select_dtypes("number") if table[name].nunique() > 20]:
        yield with_wrong_cells(table, numbers, slipped)


def caught(is_wrong, scores):
    return np.mean(scores[is_wrong] > np.quantile(scores[~is_wrong], 0.95))


def show(title, tasks, measure):
    figures, false_alarms = [], []
    for train, test, is_anomaly in tasks:
        scores, detector = scores_by_method(train, test)
        figures.append({method: 100 * measure(is_anomaly, own) for method, own in scores.items()})
        false_alarms.append(100 * np.mean(detector.predict(test[~is_anomaly]) == -1))
    table = pd.DataFrame(figures)
    behind = np.sum(table.manyview < table.max(axis=1) - 1)
    means = " | ".join(f"{mean:.1f}" for mean in table.mean())
    print(f"| {title} | {len(table)} | {means} | {behind} | {np.mean(false_alarms):.1f}, {max(false_alarms):.1f} |")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    tables = list(wild_tables())
    show("A wrong number, caught", (task for table, _ in tables for task in wrong_numbers(table)), caught)
    show("Rows of another kind, AUROC", (task for own in tables for task in other_kinds(*own)), roc_auc_score)
