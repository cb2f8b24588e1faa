"""Classifier beside scikit-learn's histogram boosting on mixed tables: docs/reference/classification.md.

MANYVIEW_DATA is a folder that has tables/*.csv. Both get the same frame, with their defaults, over five 80/20 splits.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from classification import split
from sklearn.ensemble import HistGradientBoostingClassifier

import manyview as mv

# The file, the column to predict, and the columns to leave out: text, dates, and those that spell out the answer.
TASKS = [
    ("diamonds", "cut", []),
    ("diamonds", "color", []),
    ("diamonds", "clarity", []),
    ("taxis", "payment", ["pickup", "dropoff", "tip", "total"]),
    ("taxis", "color", ["pickup", "dropoff"]),
    ("taxis", "dropoff_borough", ["pickup", "dropoff", "dropoff_zone"]),
    ("products", "category", ["title"]),
]
MODELS = [mv.Classifier, HistGradientBoostingClassifier]


def accuracy(model, X, y):
    splits = (split(len(y), seed) for seed in range(10, 15))
    return 100 * np.mean([model(random_state=0).fit(X.iloc[a], y[a]).score(X.iloc[b], y[b]) for a, b in splits])


if __name__ == "__main__":
    print("| Table | Classes | `Classifier()` | `HistGradientBoostingClassifier()` |\n|---|---|---|---|")
    for name, label, unused in TASKS:
        table = pd.read_csv(Path(os.environ["MANYVIEW_DATA"]) / "tables" / f"{name}.csv").dropna(subset=label)
        X, y = table.drop(columns=[label, *unused]), table[label].to_numpy(str)
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        print(f"| {name} | `{label}` | " + " | ".join(f"{accuracy(m, X, y):.1f}" for m in MODELS) + " |", flush=True)
