"""The figures in docs/reference/dirty-data.md. MANYVIEW_DATA names the folder of public data sets.

With the argument `scan`, only the first table is made.
"""

import os
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

import manyview as mv

DATA = Path(os.environ["MANYVIEW_DATA"])
KNOWN = 10
FEATURE_SETS = ["handwritten", "segmentation", "scene15", "wiki", "prokaryotic", "msrc", "bbc685", "reuters1200"]


def ranking(who, faulty, scores, flagged=None):
    found = {"AUROC": roc_auc_score(faulty, scores), "precision": average_precision_score(faulty, scores)}
    if flagged is not None:
        found |= {"detected": flagged[faulty].mean(), "false alarms": flagged[~faulty].mean()}
    return {(who, name): 100 * value for name, value in found.items()}


def scanned(table, faulty):
    ours = mv.scan(table).columns
    forest = -IsolationForest(random_state=0).fit(table).score_samples(table)
    return ranking("scan", faulty, ours["anomaly_score"], ours["is_anomaly"] == 1) | ranking("forest", faulty, forest)


def taught(table, faulty):
    """Every other normal row trains, and the first few anomalies are known."""
    normal, known = np.flatnonzero(~faulty)[::2], np.flatnonzero(faulty)[:KNOWN]
    rest = np.setdiff1d(np.arange(len(table)), np.r_[normal, known])
    ours = mv.fit(table.iloc[normal], anomalies=table.iloc[known]).score(table.iloc[rest]).columns
    trees = ExtraTreesClassifier(200, class_weight="balanced", random_state=0)
    votes = trees.fit(table.iloc[np.r_[normal, known]], faulty[np.r_[normal, known]]).predict_proba(table.iloc[rest])
    flagged = ours["is_anomaly"] == 1
    return ranking("fit", faulty[rest], ours["anomaly_score"], flagged) | ranking("trees", faulty[rest], votes[:, 1])


def other_kinds(name):
    """Each of three classes is normal in turn, the next is the known fault, and all the others are new kinds."""
    data, rng, found = mv.read(DATA / "features" / f"{name}.mat"), np.random.default_rng(0), []
    classes = np.unique(data.labels)
    for normal, known in pairwise(classes[:4]):
        own = rng.permutation(np.flatnonzero(data.labels == normal))
        train, unseen = np.split(own, [int(0.7 * len(own))])
        test = np.r_[unseen, rng.permutation(np.flatnonzero(~np.isin(data.labels, [normal, known])))[:400]]
        found.append({})
        for title, faults in (("alone", None), ("taught", data.views[np.flatnonzero(data.labels == known)[:KNOWN]])):
            scores = (
                mv.Detector(random_state=0).fit(data.views[train], anomalies=faults).anomaly_score(data.views[test])
            )
            found[-1][title] = 100 * roc_auc_score(data.labels[test] != normal, scores)
    return pd.DataFrame(found).mean().to_dict()


def show(title, rows):
    table = pd.DataFrame(rows).T
    print(f"\n{title}\n{pd.concat([table, table.mean().to_frame('mean').T]).round(1).to_string()}", flush=True)


if __name__ == "__main__":
    sets = {}
    for path in sorted((DATA / "tables" / "adbench").glob("*.npz")):
        with np.load(path) as file:
            shuffled = np.random.default_rng(1).permutation(len(file["y"]))
            sets[path.stem] = pd.DataFrame(file["X"][shuffled]).add_prefix("x"), file["y"][shuffled] == 1
    show("One dirty file", {name: scanned(*data) for name, data in sets.items()})
    if sys.argv[1:] == ["scan"]:
        sys.exit()
    show("Ten known faults", {name: taught(*data) for name, data in sets.items() if data[1].sum() >= 3 * KNOWN})
    show("AUROC on kinds that were not shown", {name: other_kinds(name) for name in FEATURE_SETS})
