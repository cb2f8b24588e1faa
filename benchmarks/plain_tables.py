"""The default detector beside its peers on plain tables, and on tables with one wrong cell per faulty row.

Usage: MANYVIEW_DATA=... python benchmarks/plain_tables.py [anomalies|cells]
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import manyview as mv

DATA = Path(os.environ["MANYVIEW_DATA"])
PEERS = {
    "5-NN": lambda train, test: NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0].mean(1),
    "LOF": lambda train, test: -LocalOutlierFactor(novelty=True).fit(train).score_samples(test),
    "Isolation forest": lambda train, test: -IsolationForest(random_state=0).fit(train).score_samples(test),
}


def scores_by_method(train, test):
    """Return each method's scores, and the fitted detector. Peers get standardised numbers and one-hot categories."""
    detector = mv.Detector(random_state=0).fit(train)
    numbers = list(train.select_dtypes("number"))
    categories = [name for name in make_column_selector(dtype_exclude="number")(train) if train[name].nunique() < 300]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    ).fit(train)
    encoded = encoder.transform(train), encoder.transform(test)
    return {"manyview": detector.anomaly_score(test)} | {name: peer(*encoded) for name, peer in PEERS.items()}, detector


def show(figures):
    table = pd.DataFrame(figures).T
    table.loc["Mean"] = table.mean()
    print("| Set |", " | ".join(table), "|")
    for name, row in table.iterrows():
        print(f"| {name} |", " | ".join(f"{value:.1f}" for value in row), "|")


def anomalies():
    """AUROC. Half of the normal rows train, and up to 2,000 of the other rows test."""
    figures = {}
    for path in sorted((DATA / "tables" / "adbench").glob("*.npz")):
        with np.load(path) as file:
            table, is_anomaly = pd.DataFrame(file["X"]).add_prefix("x"), file["y"] == 1
        rng = np.random.default_rng(1)
        train, normal = np.array_split(rng.permutation(np.flatnonzero(~is_anomaly)), 2)
        test = np.r_[normal[:1500], rng.permutation(np.flatnonzero(is_anomaly))[:500]]
        scores, _ = scores_by_method(table.iloc[train], table.iloc[test])
        figures[path.stem] = {name: 100 * roc_auc_score(is_anomaly[test], own) for name, own in scores.items()}
    show(figures)


def with_wrong_cells(table, columns, rng):
    """Return the rows with one cell each changed, and its column. A number slips a decimal place or changes sign."""
    chosen, changed = rng.choice(columns, len(table)), table.copy()
    for name in columns:
        right = table[name]
        if pd.api.types.is_numeric_dtype(right):
            wrong = right * rng.choice([0.1, 10, -1], len(table))
        else:
            wrong = [rng.choice(right[right != value].to_numpy()) for value in right]
        changed[name] = np.where(chosen == name, wrong, right)
    return changed, chosen


def business_tables():
    taxis = pd.read_csv(DATA / "tables" / "taxis.csv").query("distance > 0")
    yield "Taxi fare, distance or total", taxis, ["fare", "distance", "total"]
    yield "Taxi borough", taxis, ["pickup_borough", "dropoff_borough"]
    yield "Diamond price, carat or length", pd.read_csv(DATA / "tables" / "diamonds.csv"), ["price", "carat", "x"]
    fetal = pd.read_csv(DATA / "sensors" / "fetal_health.csv")
    yield "Cardiotocogram", fetal, ["histogram_mean", "histogram_width", "abnormal_short_term_variability"]
    yield "Tumour", datasets.load_breast_cancer(as_frame=True).data, ["mean area", "worst texture", "radius error"]


def cells():
    """The share of wrong rows above the score that 5% of the unseen right ones exceed, and of those that are named."""
    figures = {}
    for name, table, columns in business_tables():
        table = table.dropna(subset=columns).sample(frac=1, random_state=1)
        train, right = table[: len(table) * 3 // 5], table[len(table) * 3 // 5 :]
        wrong, chosen = with_wrong_cells(right[:500], columns, np.random.default_rng(1))
        scores, detector = scores_by_method(train, pd.concat([wrong, right]))
        caught = {method: own[: len(wrong)] > np.quantile(own[len(wrong) :], 0.95) for method, own in scores.items()}
        named = [[finding.name for finding in own] for own in detector.explain(wrong[caught["manyview"]]).findings]
        pairs = list(zip(chosen[caught["manyview"]], named, strict=True))
        figures[name] = {method: 100 * own.mean() for method, own in caught.items()} | {
            "Named": 100 * np.mean([column in own for column, own in pairs]),
            "Named first": 100 * np.mean([column == own[0] for column, own in pairs]),
        }
    show(figures)


if __name__ == "__main__":
    for job in sys.argv[1:] or ["anomalies", "cells"]:
        {"anomalies": anomalies, "cells": cells}[job]()
