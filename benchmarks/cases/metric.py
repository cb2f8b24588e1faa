"""FishMML beside the printed equations and NCA; and Classifier beside scikit-learn."""

import os
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
from classification import PEERS, load
from harness import Result, peak_megabytes, related_views, seconds
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import scale

import manyview as mv

LITERAL = Path(__file__).parents[2] / "tests" / "classify" / "literal_fish.py"


def digits():
    """The handwritten digits, or made-up data of their shape."""
    if os.environ.get("MANYVIEW_DATA"):
        return "handwritten", *load("handwritten")
    views, labels = related_views(2000, (240, 76, 216, 47, 64, 6), classes=10)
    return "2,000 x 649 synthetic", mv.Views(views), labels


def case_fish(folder):
    name, views, labels = digits()
    scaled = [scale(view.astype(float)) for view in views.blocks.values()]
    fish = mv.FishMML(scaling="standard")
    ours = seconds(lambda: fish.fit(views, labels), 3)
    literal = runpy.run_path(LITERAL)["literal_fish"]
    peer = seconds(lambda: literal(scaled, labels, 9, fish.lambda1, fish.lambda2, fish.n_iter_))
    yield Result(f"FishMML.fit, {name}", "the printed equations, as many sweeps", ours, peer, 20)
    nca = NeighborhoodComponentsAnalysis(fish.n_features_out_, random_state=0)
    peer = seconds(lambda: nca.fit(np.hstack(scaled), labels))
    yield Result(f"FishMML.fit, {name}", "scikit-learn NCA, as many components", ours, peer, 10)


def case_million_rows(folder):
    views, labels = related_views(1_000_000, (64, 64, 64))
    peak = peak_megabytes(lambda: mv.FishMML().fit(views, labels))
    yield Result("FishMML.fit, 1,000,000 x 3 x 64, memory beyond the data", "the limit", peak, 1000, 1, "MB")


def case_classifier(folder):
    views, labels = related_views(20_000, (64, 64, 64), classes=20)
    for name, X, y in (digits(), ("20,000 x 3 x 64 synthetic", mv.Views(views), labels)):
        test = np.arange(len(y)) % 5 == 0

        def fit_and_predict(model, X=X, y=y, test=test):
            return seconds(lambda: model.fit(X[~test], y[~test]).predict(X[test]), 1 if len(y) > 2000 else 3)

        work = f"Classifier, fit and predict, {name}"
        ours = fit_and_predict(mv.Classifier(calibration=None, random_state=0))
        for peer in ("svc", "logistic", "knn"):
            yield Result(f"{work}, uncalibrated", f"scikit-learn {peer}", ours, fit_and_predict(PEERS[peer]()))
        ours = fit_and_predict(mv.Classifier(random_state=0))
        if len(y) > 2000:
            yield Result(f"{work}, calibrated", "scikit-learn svc", ours, fit_and_predict(PEERS["svc"]()), 2)
        else:
            peer = fit_and_predict(CalibratedClassifierCV(PEERS["svc"](), ensemble=False))
            yield Result(f"{work}, calibrated", "scikit-learn svc, calibrated", ours, peer, 2)


def mixed_tables():
    """The tables in MANYVIEW_DATA/tables/wild for which index.csv names a column of kinds, and that column."""
    folder = Path(os.environ["MANYVIEW_DATA"]) / "tables" / "wild"
    for name, label in pd.read_csv(folder / "index.csv")[["name", "kind_column"]].dropna().to_numpy():
        table = pd.read_csv(folder / f"{name}.csv.gz").dropna(subset=label).dropna(axis=1, how="all")
        table = table.loc[:, table.columns.str.lower() != "id"]
        table = table.sample(frac=1, random_state=0).replace([np.inf, -np.inf], np.nan)
        y, words = table.pop(label).to_numpy(str), table.select_dtypes(exclude="number")
        table = table.astype(dict.fromkeys(words, "category"))
        yield table.drop(columns=[name for name in words if words[name].nunique() > 50]), y


def case_mixed_tables(folder):
    """Three quarters of each table train."""
    if not os.environ.get("MANYVIEW_DATA"):
        return
    tasks, times, errors = list(mixed_tables()), [], []
    for make in (mv.Classifier, HistGradientBoostingClassifier):
        wrong = []

        def fit_and_predict(make=make, wrong=wrong):
            for X, y in tasks:
                test = np.arange(len(y)) % 4 == 0
                wrong.append(np.mean(make(random_state=0).fit(X[~test], y[~test]).predict(X[test]) != y[test]))

        times.append(seconds(fit_and_predict))
        errors.append(100 * np.mean(wrong))
    peer = "scikit-learn's boosted trees"
    yield Result(f"`Classifier`: fit and predict on {len(tasks)} real tables", peer, *times, 1)
    yield Result("Its mean share of wrong predictions", peer, *errors, unit="%")
