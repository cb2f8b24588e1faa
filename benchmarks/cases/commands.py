"""The command line, start-up included, against the scripts that a user would write with PyOD or Evidently."""

import subprocess
import sys

import numpy as np
import polars as pl
from harness import Result, command, related_views, seconds

PEER = """
import sys
import pandas as pd
from pyod.models.knn import KNN
from sklearn.preprocessing import StandardScaler

normal, new = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
scaler = StandardScaler().fit(normal)
detector = KNN(contamination=0.05, n_jobs=-1).fit(scaler.transform(normal))
scores = detector.decision_function(scaler.transform(new))
pd.DataFrame({"anomaly_score": scores, "is_anomaly": (scores > detector.threshold_).astype(int)}).to_csv(sys.argv[3])
"""
SAVED_PEER = """
import pickle, sys
import pandas as pd

scaler, detector = pickle.load(open(sys.argv[1], "rb"))
scores = detector.decision_function(scaler.transform(pd.read_csv(sys.argv[2])))
pd.DataFrame({"anomaly_score": scores, "is_anomaly": (scores > detector.threshold_).astype(int)}).to_csv(sys.argv[3])
"""
DRIFT_PEER = """
import os, sys
os.environ["DO_NOT_TRACK"] = "1"
import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

drift = Report([DataDriftPreset()]).run(current_data=pd.read_csv(sys.argv[2]), reference_data=pd.read_csv(sys.argv[1]))
drift.save_json(sys.argv[3])
"""
VIEWS = ["--view", "a=1-10", "--view", "b=11-20", "--view", "c=21-30"]


def python(*arguments):
    subprocess.run([sys.executable, "-c", *map(str, arguments)], check=True)


def case_start_up(folder):
    ours = seconds(lambda: command("--help"), 3)
    peer = seconds(lambda: python("import pandas, pyod.models.knn"), 3)
    yield Result("`manyview --help`", "importing pandas and PyOD", ours, peer)


def case_fit_and_score_a_csv(folder):
    normal, new, model, scores = (folder / name for name in ("normal.csv", "new.csv", "m.mv", "scores.csv"))

    def ours():
        command("fit", normal, *VIEWS, "-o", model)
        command("score", model, new, "-o", scores)

    for training, scored, repeats, target in ((4_000, 4_000, 2, None), (20_000, 100_000, 1, 2)):
        table = pl.DataFrame(np.hstack(related_views(training + scored, [10, 10, 10])[0]))
        table[:training].write_csv(normal, float_precision=4)
        table[training:].write_csv(new, float_precision=4)
        peer = seconds(lambda: python(PEER, normal, new, folder / "peer.csv"), repeats)
        work = f"`fit` on a CSV of {training:,} x 30, then `score` {scored:,} rows"
        yield Result(work, "pandas and PyOD's kNN, in one process", seconds(ours, repeats), peer, target)
    scoring = seconds(lambda: command("score", model, new, "-o", scores, "--events", folder / "events.csv"))
    peer = seconds(lambda: python(DRIFT_PEER, normal, new, folder / "drift.json"))
    yield Result("That `score`, with batch events", "Evidently's drift report", scoring, peer, 3)


def case_score_with_a_saved_model(folder):
    normal, new, model, pickled, scores = (folder / name for name in ("a.csv", "b.csv", "m.mv", "m.pkl", "s.csv"))
    table = pl.DataFrame(np.hstack(related_views(4_100, [10, 10, 10])[0]))
    table[:4_000].write_csv(normal, float_precision=4)
    table[4_000:].write_csv(new, float_precision=4)
    command("fit", normal, "-o", model)
    saving = "import pickle; pickle.dump((scaler, detector), open(sys.argv[4], 'wb'))"
    python(PEER + saving, normal, new, folder / "peer.csv", pickled)
    peer = seconds(lambda: python(SAVED_PEER, pickled, new, folder / "peer.csv"), 3)
    ours = seconds(lambda: command("score", model, new, "-o", scores), 3)
    yield Result("`score` of 100 rows with a saved model", "that script, loading a pickled kNN", ours, peer, 2)
