"""The figures in docs/sensors.md. Run with MANYVIEW_DATA set to the folder that holds sensors/skab and sensors/tep."""

import logging
import os
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.io.labels import normal_rows
from manyview.model.scores import concatenate_columns
from manyview.model.sources.tables import TableSource
from manyview.options.tables import TableOptions

DATA = Path(os.environ["MANYVIEW_DATA"]) / "sensors"
PUMP_VIEWS = ["vibration=Accel*", "electrical=Current,Voltage", "hydraulic=Pressure,Volume*"]
PLANT_VIEWS = ["process=1-22", "composition=23-41", "valves=42-52"]
FIRST_FAULTY_ROW = 161


def fit(path, normal=(), **options):
    return mv.Model(mv.Detector(random_state=0), TableSource(TableOptions(**options))).fit(path, normal)


def verdicts(model, paths):
    return concatenate_columns([batch.columns for batch in model.score(paths)])


def show(case, scores, flagged, faulty):
    shares = roc_auc_score(faulty, scores), flagged[~faulty].mean(), flagged[faulty].mean()
    print(f"| {case} | " + " | ".join(f"{100 * share:.1f}" for share in shares) + " |", flush=True)


def pump(case, train, test, **options):
    train, test = (DATA / "skab" / f"{name}.csv" for name in (train, test))
    found = verdicts(fit(train, ["0"], label="anomaly", **options), test)
    faulty = ~normal_rows(mv.read(test, label="anomaly").labels, [0])
    show(case, found["anomaly_score"], found["is_anomaly"], faulty)


def pump_by_pyod():
    from pyod.models.knn import KNN

    reading = {"label": "anomaly", "ignore": "changepoint"}
    train, test = (mv.read(DATA / "skab" / f"valve1_{run}.csv", **reading) for run in (0, 1))
    normal = np.asarray(train.views[normal_rows(train.labels, [0])])
    scaled = [(values - normal.mean(0)) / normal.std(0) for values in (normal, np.asarray(test.views))]
    knn = KNN(contamination=0.05).fit(scaled[0])
    faulty = ~normal_rows(test.labels, [0])
    show("SKAB, PyOD's kNN on all sensors", knn.decision_function(scaled[1]), knn.predict(scaled[1]), faulty)


def plant(window):
    model = fit(DATA / "tep" / "d00.dat", transpose=True, view=PLANT_VIEWS, window=window)
    found = verdicts(model, [DATA / "tep" / f"d{fault:02}_te.dat" for fault in (0, 1, 5, 10)])
    faulty = (found["source"] != "d00_te.dat") & (found["id"] >= FIRST_FAULTY_ROW)
    case = f"Tennessee Eastman, window {window}" if window else "Tennessee Eastman, no window"
    show(case, found["anomaly_score"], found["is_anomaly"], faulty)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Case | AUROC | False alarms | Detected |\n|---|---|---|---|")
    pump("SKAB, the guide's command", "valve1_0", "valve1_1", view=PUMP_VIEWS, window=30)
    pump("SKAB, no window", "valve1_0", "valve1_1", view=PUMP_VIEWS)
    pump("SKAB, no window, all sensors", "valve1_0", "valve1_1", ignore=["changepoint"])
    pump_by_pyod()
    pump("SKAB, the guide's command, files swapped", "valve1_1", "valve1_0", view=PUMP_VIEWS, window=30)
    for window in (None, 10):
        plant(window)
