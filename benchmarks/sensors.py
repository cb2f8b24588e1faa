"""The figures of docs/reference/sensors.md.

Usage: MANYVIEW_DATA=... python benchmarks/sensors.py [monitor|monitor-all|public|simulated|budget]
"""

import logging
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from simulated_logs import CASES, by_the_minute, gearbox, noise
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.neighbors import NearestNeighbors

import manyview as mv
from manyview.core.calibration import Calibrator
from manyview.detect.alarm import Alarm

SKAB_TRAINING_ROWS, TEP_HEALTHY_ROWS = 400, 160
WEEK = 7 * 1440


def manyview(training):
    model = mv.fit(training)

    def judge(log):
        results = model.score(log).to_frame()
        return results.anomaly_score.to_numpy(), (results.is_anomaly == 1).to_numpy() | (
            results.get("standing", "") != ""
        )

    return judge


def mahalanobis(rows):
    return EmpiricalCovariance().fit(rows).mahalanobis


def neighbours(rows):
    index = NearestNeighbors(n_neighbors=5).fit(rows)
    return lambda new: index.kneighbors(new)[0].mean(1)


def fitted_peer(fit, training):
    """Return the scores of every fifth training row, held out, and what scores a log's standardised rows."""
    numbers = training.select_dtypes("number")
    mean, spread = numbers.mean(), numbers.std().replace(0, 1)

    def scaled(log):
        return ((log[numbers.columns] - mean) / spread).to_numpy()

    rows, held = scaled(training), np.arange(len(training)) % 5 == 0
    distance = fit(rows)
    return fit(rows[~held])(rows[held]), lambda log: distance(scaled(log))


def hotelling(training):
    """The Mahalanobis distance, with the threshold that 5% of the held-out rows exceed."""
    held_out, score = fitted_peer(mahalanobis, training)
    return lambda log: (scores := score(log), scores > np.quantile(held_out, 0.95))


def figures(method, cases):
    """Return, in percent: the mean AUROC of the logs that have faults; then F1, detected and false alarms, pooled."""
    areas, flags, truths = [], [], []
    for training, logs in cases:
        judge = method(training)
        for log, faulty in logs:
            scores, flagged = judge(log)
            areas += [roc_auc_score(faulty, scores)] if faulty.any() else []
            flags, truths = [*flags, flagged], [*truths, faulty]
    early = np.concatenate([np.cumsum(faulty) == 0 for faulty in truths])
    flagged, faulty = np.concatenate(flags), np.concatenate(truths)
    shares = [flagged[rows].mean() for rows in (faulty, ~faulty, early)]
    return [f"{100 * share:.1f}" for share in (np.mean(areas), f1_score(faulty, flagged), *shares)]


def skab(folder):
    for path in sorted((folder / "skab" / "benchmark").glob("*.csv")):
        log = pd.read_csv(path, sep=";").drop(columns="changepoint")
        faulty = log.pop("anomaly").to_numpy()[SKAB_TRAINING_ROWS:] == 1
        yield log[:SKAB_TRAINING_ROWS], [(log[SKAB_TRAINING_ROWS:], faulty)]


def tep(folder, faults):
    def log(values):
        return by_the_minute(pd.DataFrame(values).add_prefix("x"))

    runs = [(log(values), np.arange(len(values)) >= TEP_HEALTHY_ROWS) for values in faults]
    healthy = log(np.loadtxt(folder / "tep" / "d00_te.dat"))
    yield log(np.loadtxt(folder / "tep" / "d00.dat").T), [(healthy, np.zeros(len(healthy), bool)), *runs]


def monitored_logs(with_every_third=False):
    """Yield each collection's name, and its logs as (training rows, later rows, a mask of the incidents' rows)."""
    folder = Path(os.environ["MANYVIEW_DATA"]) / "sensors" / "monitoring"

    def chosen(pattern):
        return [path for i, path in enumerate(sorted(folder.glob(pattern))) if with_every_third or i % 3 != 2]

    def server(path, step):
        file = np.load(path)
        log = pd.DataFrame(np.r_[file["train"], file["test"]]).add_prefix("x")
        log["time"] = pd.date_range("2024-01-01", periods=len(log), freq=step)
        return log[: len(file["train"])], log[len(file["train"]) :], file["label"] == 1

    def series(path):
        log = pd.read_csv(path, parse_dates=["timestamp"]).rename(columns={"timestamp": "time"})
        faulty, cut = log.pop("label").to_numpy() == 1, int(0.15 * len(log))
        return log[:cut][~faulty[:cut]], log[cut:], faulty[cut:]

    yield "SMD", [server(path, "1min") for path in chosen("machine-*")]
    yield "ASD", [server(path, "5min") for path in chosen("omi-*")]
    yield "NAB", [log for log in map(series, chosen("nab/*")) if log[2].any()]
    parts = [pd.read_csv(folder / f"batadal_{part}.csv.gz") for part in ("train", "test")]
    for log in parts:
        log["time"] = pd.to_datetime(log.pop("DATETIME"), format="%d/%m/%y %H")
    faulty = [log.pop("ATT_FLAG").to_numpy() == 1 for log in parts][1]
    yield "BATADAL", [(*parts, faulty)]


def watched(training, log):
    results = mv.fit(training, false_events="2/week").score(log)
    return results.columns["anomaly_score"], results.columns["is_anomaly"] == 1, results.events().first_row.to_numpy()


def watched_by_peer(fit, training, log):
    """The peer gets a fixed threshold for the same budget, from its held-out rows."""
    held_out, score = fitted_peer(fit, training)
    budget, scores = 2 * (training.time.diff().median() / pd.Timedelta("7D")), score(log)
    alarm = Alarm(calibrator=Calibrator(held_out), least_rows=2, budget=budget).settled(held_out)
    return scores, alarm.flags(scores), alarm.rule.find(alarm.flags(scores))[0]


def monitor(with_every_third=False):
    """An event alerts if it opens within 5 rows of an incident. It is false unless from 5 before one to 30 after."""
    methods = {
        "manyview": watched,
        "5 nearest neighbours": partial(watched_by_peer, neighbours),
        "Hotelling's T²": partial(watched_by_peer, mahalanobis),
    }
    show("Collection", "Method", "Average precision", "Incidents alerted", "False events a week", "Normal rows flagged")
    for collection, logs in monitored_logs(with_every_third):
        for name, method in methods.items():
            shares, alerted, false, weeks = [], [], 0, 0
            for training, log, faulty in logs:
                scores, flagged, openings = method(training, log)
                starts, stops = np.flatnonzero(np.diff(np.r_[0, faulty, 0])).reshape(-1, 2).T
                after = openings[:, None] >= starts - 5
                alerted += list((after & (openings[:, None] < stops + 5)).any(0))
                false += np.sum(~(after & (openings[:, None] < stops + 30)).any(1))
                weeks += len(log) * log.time.diff().median() / pd.Timedelta("7D")
                shares.append((average_precision_score(faulty, scores), flagged[~faulty].mean()))
            precision, flagged = 100 * np.mean(shares, axis=0)
            cells = (f"{value:.1f}" for value in (precision, 100 * np.mean(alerted), false / weeks, flagged))
            show(f"{collection}, {len(logs)}" if name == "manyview" else "", name, *cells)


def show(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def public():
    folder = Path(os.environ["MANYVIEW_DATA"]) / "sensors"
    benchmarks = {
        "SKAB, 34 files": skab(folder),
        "Tennessee Eastman, the 11 odd faults": tep(folder, np.load(folder / "tep" / "odd_faults.npz").values()),
        "Tennessee Eastman, fault 10": tep(folder, [np.loadtxt(folder / "tep" / "d10_te.dat")]),
    }
    show("Benchmark", "Method", "AUROC", "F1", "Detected", "False alarms", "Before a fault")
    for name, cases in benchmarks.items():
        cases = list(cases)
        show(name, "manyview", *figures(manyview, cases))
        show("", "Hotelling's T²", *figures(hotelling, cases))


def simulated():
    show("Case", "Detected", "False alarms", "T²: detected", "T²: false alarms")
    for name, case in CASES.items():
        cases = [case(np.random.default_rng(seed)) for seed in range(5)]
        cases = [(training, [(log, faulty)]) for training, log, faulty in cases]
        show(name, *(cell for method in (manyview, hotelling) for cell in figures(method, cases)[2:4]))


def budget():
    """False events on 26 healthy weeks, as a multiple of the budget, for three seeds."""
    show("Trained on", *(budgets := {"1/day": 7, "1/week": 1}))
    for weeks in (1, 4):
        ratios = {name: [] for name in budgets}
        for rng in map(np.random.default_rng, range(3)):
            n = (weeks + 26) * WEEK
            daily = np.sin(np.arange(n) * 2 * np.pi / 1440)
            load, outside = 1 + 0.15 * daily + noise(rng, n, 0.07, 0.9), 12 + 3 * daily + noise(rng, n, 1, 0.95)
            log = by_the_minute(gearbox(rng, load, outside))
            for name, per_week in budgets.items():
                events = mv.fit(log[: weeks * WEEK], false_events=name).score(log[weeks * WEEK :]).events()
                ratios[name].append(f"{len(events['rows']) / 26 / per_week:.1f}")
        show(f"{7 * weeks} days", *(", ".join(own) for own in ratios.values()))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    tables = {"monitor": monitor, "public": public, "simulated": simulated, "budget": budget}
    for name in sys.argv[1:] or tables:
        (tables | {"monitor-all": partial(monitor, True)})[name]()
