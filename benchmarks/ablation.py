"""Switch off each kind of evidence and each special case of the default detector in turn, and print what it was worth.

Usage: MANYVIEW_DATA=... python benchmarks/ablation.py [tables|views|logs] [--every K]

Each row is the change, in points, from the whole method. A kind of evidence is switched off by joining the others
again, so the checks that a detector gets need no listing here. A special case takes a new fit.
"""

import argparse
import logging
import os
import warnings
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from real_tables import halves, other_kinds, wild_tables, with_wrong_cells, wrong_numbers
from sensors import monitored_logs, skab
from simulated_logs import CASES
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import average_precision_score, roc_auc_score

import manyview as mv
from manyview.core.blocks import dense
from manyview.detect.scorer import Scorer

DATA = Path(os.environ["MANYVIEW_DATA"])
WHOLE = "The whole method"
LOGS = ("SMD", "ASD", "NAB", "BATADAL", "SKAB", "Telemetry", "Gearbox and room")
TABLES, VIEWS = "manyview.detect.tables.", "manyview.detect.tables.views."


def only_scaler(logarithmic):
    from manyview.detect.tables.space import Space

    return {TABLES + "plan.Space": lambda features, columns, _: Space(features, columns, [logarithmic])}


SPECIAL_CASES = {
    "tables": {
        "The logarithmic scaler": only_scaler(False),
        "The linear scaler": only_scaler(True),
        "Categories' weight among neighbours": {TABLES + "space._INDICATOR_WEIGHT": 0.0},
        "Effects of long categories": {TABLES + "category_columns._MOST_EFFECTS": 0},
        "Errors measured by the neighbours'": {TABLES + "residuals._MOST_LOCAL_WEIGHT": 0.0},
        "Less weight for columns of few values": {TABLES + "neighbours._LEAST_PRIOR": 1.0},
        "Allowances for modes": {TABLES + "modes._ERROR": np.inf},
    },
    "views": {
        "Weights of views": {VIEWS + "check.relevance": lambda models, *_: np.ones(len(models))},
        "Directions of dense views": {VIEWS + "choice.direction_of_dense_view": lambda *_: None},
        "No more surprise than the odds": {VIEWS + "check.ViewCheck.most_above_odds": {}},
    },
    "logs": {},
}


def another_rows(column, row, rng):
    return rng.choice(column[column != column[row]].dropna().to_numpy())


def table_tasks(every):
    """Yield the column of the results, the training rows, the test rows, and which of those are anomalies."""
    for path in sorted((DATA / "tables" / "adbench").glob("*.npz")):
        with np.load(path) as file:
            order = np.random.default_rng(1).permutation(len(file["y"]))[:5000]
            yield "ADBench", *halves(file["X"][order], file["y"][order] == 1)
    # A third of the tables is left for testing.
    for table, kind in [own for place, own in enumerate(wild_tables()) if place % 3 != 2][::every]:
        yield from (("Other kinds", *task) for task in other_kinds(table, kind))
        yield from (("Wrong number", *task) for task in wrong_numbers(table))
    taxis = pd.read_csv(DATA / "tables" / "taxis.csv").drop(columns=["pickup", "dropoff"]).sample(3000, random_state=1)
    yield "Wrong category", *with_wrong_cells(taxis, ["pickup_borough", "dropoff_borough"], another_rows)
    tumours = load_breast_cancer()
    for seed in range(10):
        order = np.random.default_rng(seed).permutation(len(tumours.target))
        yield "Tumours", *halves(tumours.data[order], tumours.target[order] == 0)


def view_tasks(every):
    rng = np.random.default_rng(1)
    for name in ("handwritten", "wiki", "bdgp", "cora", "bbc685", "msrc", "scene15", "prokaryotic"):
        data = mv.read(DATA / "features" / f"{name}.mat")
        order = rng.permutation(len(data.labels))
        views, labels = data.views[order], data.labels[order]
        noise = {f"noise{i}": rng.normal(size=(len(views), rng.integers(5, 200))) for i in range(len(views.names))}
        for label in np.unique(labels)[:4:every]:
            normal, others = np.flatnonzero(labels == label), np.flatnonzero(labels != label)[:200]
            train, test = normal[: len(normal) * 7 // 10], np.r_[normal[len(normal) * 7 // 10 :], others]
            for column, own in (("Other classes", views), ("With noise views", mv.Views(views.blocks | noise))):
                yield column, own[train], own[test], labels[test] != label
        cut = min(len(views) * 7 // 10, 600)
        blocks = [np.array(dense(block[cut : cut + 300])) for block in views.blocks.values()]
        is_swapped = np.arange(len(blocks[0])) < len(blocks[0]) // 3
        for row in np.flatnonzero(is_swapped):
            block = blocks[rng.integers(len(blocks))]
            block[row] = block[rng.choice(np.flatnonzero(~is_swapped))]
        yield "Swapped view", views[:cut], mv.Views(dict(zip(views.names, blocks, strict=True))), is_swapped


def log_tasks(every):
    for name, logs in monitored_logs():
        yield from ((name, *log) for log in logs[::every])
    yield from (("SKAB", train, *log) for train, (log,) in list(skab(DATA / "sensors"))[::every])
    for name, case in CASES.items():
        yield "Telemetry" if name.startswith("Telemetry") else "Gearbox and room", *case(np.random.default_rng(0))


def figure(column, scores, is_anomaly):
    """AUROC; for logs, average precision; for wrong cells and tumours, the share above 95% of the normal test rows."""
    if column.startswith("Wrong") or column == "Tumours":
        return 100 * np.mean(scores[is_anomaly] > np.quantile(scores[~is_anomaly], 0.95))
    return 100 * (average_precision_score if column in LOGS else roc_auc_score)(is_anomaly, scores)


def scores_without_each_kind(train, test, is_log):
    """Return the scores of the whole method, and of all but each kind of evidence in turn."""
    model = mv.fit(train, sensor_log=True) if is_log else None
    detector = model.estimator if model else mv.Detector(random_state=0).fit(train)
    with patch.object(Scorer, "joined", autospec=True, side_effect=Scorer.joined) as joined:
        found = {WHOLE: model.score(test).columns["anomaly_score"] if model else detector.anomaly_score(test)}
    pairs = list(zip(detector.scorer_.checks, joined.call_args.args[1], strict=True))
    odds = [(name, own.surprises[name] + np.log(check.shares[name])) for check, own in pairs for name in own.surprises]
    for kind in dict(odds):
        found[f'Evidence "{kind}"'] = np.logaddexp.reduce([own for name, own in odds if name != kind])
    return found


def ablation(family, every):
    changes = defaultdict(lambda: defaultdict(float))
    counts = defaultdict(int)
    for column, train, test, is_anomaly in {"tables": table_tasks, "views": view_tasks, "logs": log_tasks}[family](
        every
    ):
        if is_anomaly.all() or not is_anomaly.any():
            continue
        found = scores_without_each_kind(train, test, family == "logs")
        for name, patches in SPECIAL_CASES[family].items():
            with ExitStack() as stack:
                for target, value in patches.items():
                    stack.enter_context(patch(target, value))
                found[name] = mv.Detector(random_state=0).fit(train).anomaly_score(test)
        whole = figure(column, found[WHOLE], is_anomaly)
        counts[column] += 1
        for name, scores in found.items():
            changes[name][column] += figure(column, scores, is_anomaly) - whole * (name != WHOLE)
    print("| Without |", " | ".join(f"{column} ({count})" for column, count in counts.items()), "|")
    print("|---" * (len(counts) + 1) + "|")
    for name in sorted(changes, key=lambda name: (name != WHOLE, not name.startswith("Evidence"))):
        shown = (f"{changes[name][c] / count:{'' if name == WHOLE else '+'}.1f}" for c, count in counts.items())
        print(f"| {name} |", " | ".join(shown), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", nargs="?", choices=list(SPECIAL_CASES))
    parser.add_argument("--every", type=int, default=1, help="take every K-th real table, and class")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for family in [arguments.family] if arguments.family else SPECIAL_CASES:
        ablation(family, arguments.every)
