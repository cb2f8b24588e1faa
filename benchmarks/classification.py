"""The accuracy figures of docs/reference/classification.md and docs/reference/metric-learning.md.

python benchmarks/classification.py default logistic svc     the default Classifier and scikit-learn
python benchmarks/classification.py knn fish-cv lmnn --sets handwritten msrc football

MANYVIEW_DATA is a folder that has features/*.mat. Splits are 80/20: ten, or three from 2,001 rows up.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, normalize
from sklearn.svm import SVC

import manyview as mv
from manyview.classify import METRICS
from manyview.core.blocks import dense

SETS = ["handwritten", "msrc", "football", "scene15", "wiki", "prokaryotic", "bbc685"]


def unit_views(views):
    return np.hstack([normalize(dense(view)) for view in views.blocks.values()])


def standardised(model):
    return make_pipeline(FunctionTransformer(np.asarray), StandardScaler(), model)


PEERS = {
    "knn": lambda: standardised(KNeighborsClassifier()),
    "svc": lambda: standardised(SVC(C=10)),
    "logistic": lambda: standardised(LogisticRegression(max_iter=500)),
    "logistic-unit": lambda: make_pipeline(FunctionTransformer(unit_views), LogisticRegression(C=10, max_iter=500)),
}


def load(name):
    """A data set's views and labels. Zhang et al. use the first six of football's nine views."""
    data = mv.read(Path(os.environ["MANYVIEW_DATA"]) / "features" / f"{name}.mat")
    return data.views.select(data.views.names[:6]), data.labels


def split(n, seed):
    return np.split(np.random.default_rng(seed).permutation(n), [int(0.8 * n)])


def build(method):
    if method in PEERS:
        return PEERS[method]()
    # Calibration changes no prediction.
    return mv.Classifier(None if method == "default" else METRICS[method](), calibration=None, random_state=0)


def accuracy(method, views, labels):
    splits = (split(len(labels), seed) for seed in range(10 if len(labels) <= 2000 else 3))
    return 100 * np.mean([build(method).fit(views[a], labels[a]).score(views[b], labels[b]) for a, b in splits])


def print_row(name, figures):
    print(f"| {name} | " + " | ".join(f"{figure:.1f}" for figure in [*figures, np.mean(figures)]) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="+", choices=["default", *PEERS, *METRICS])
    parser.add_argument("--sets", nargs="+", default=SETS)
    arguments = parser.parse_args()
    data_sets = [load(name) for name in arguments.sets]
    print("| | " + " | ".join(arguments.sets) + " | mean |")
    for method in arguments.methods:
        print_row(method, [accuracy(method, *data) for data in data_sets])
