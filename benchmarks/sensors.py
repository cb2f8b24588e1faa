"""The figures of docs/sensors.md. Usage: MANYVIEW_DATA=... python benchmarks/sensors.py [public|simulated|budget]"""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from simulated_logs import CASES, by_the_minute, gearbox, noise
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import f1_score, roc_auc_score

import manyview as mv

SKAB_TRAINING_ROWS, TEP_HEALTHY_ROWS = 400, 160
WEEK = 7 * 1440


def manyview(training):
    model = mv.fit(training)

    def judge(log):
        results = model.score(log).to_frame()
        return results.anomaly_score.to_numpy(), results.is_anomaly.to_numpy() == 1

    return judge


def hotelling(training):
    """The Mahalanobis distance, with the threshold that 5% of every fifth row, held out, exceed."""
    numbers = training.select_dtypes("number")
    mean, spread = numbers.mean(), numbers.std().replace(0, 1)

    def scaled(log):
        return ((log[numbers.columns] - mean) / spread).to_numpy()

    rows, held = scaled(training), np.arange(len(training)) % 5 == 0
    threshold = np.quantile(EmpiricalCovariance().fit(rows[~held]).mahalanobis(rows[held]), 0.95)
    distance = EmpiricalCovariance().fit(rows).mahalanobis
    return lambda log: (scores := distance(scaled(log)), scores > threshold)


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
    tables = {"public": public, "simulated": simulated, "budget": budget}
    for name in sys.argv[1:] or tables:
        tables[name]()
