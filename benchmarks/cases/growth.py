"""What ten times the rows, columns, views, files, groups or text cost, in time and in memory."""

from functools import partial

import numpy as np
import pandas as pd
from cases.records import listings
from harness import Result, peak_megabytes, related_views, seconds
from scipy.signal import lfilter

import manyview as mv

MOST_GROWTH = 12


def on_views(estimator, rows, widths):
    views, labels = related_views(2 * rows, widths)
    train, test = mv.Views(views)[:rows], mv.Views(views)[rows:]
    if hasattr(estimator, "anomaly_score"):
        return lambda: estimator.fit(train).anomaly_score(test)
    return lambda: estimator.fit(train, labels[:rows]).transform(test)


def log(rows, sensors, machines=1, seed=0):
    slow = lfilter([0.4], [1, -0.9], np.random.default_rng(seed).normal(size=(rows, 4)), axis=0)
    noise = np.random.default_rng(seed + 1).normal(0, 0.3, (rows, sensors))
    table = pd.DataFrame(slow @ np.random.default_rng(0).normal(size=(4, sensors)) + noise).add_prefix("sensor")
    step, machine = np.arange(rows) % (rows // machines), np.arange(rows) // (rows // machines)
    return table.assign(time=np.datetime64("2024-01-01T00:00") + step, machine=[f"unit {i}" for i in machine])


def on_frames(make, **options):
    train, new = make(seed=1), make(seed=3)
    return lambda: mv.fit(train, **options).score(new).columns


def on_files(folder, count):
    model, table, paths = mv.fit(log(3000, 20)), log(100 * count, 20, seed=1), []
    for part in range(count):
        table[100 * part : 100 * part + 100].to_csv(path := folder / f"{part}.csv", index=False)
        paths.append(path)
    return lambda: model.score(paths).columns


def works():
    """For each kind of work, a function that prepares it at k times the size."""
    return {
        "`Detector`, from 20,000 rows": lambda k: on_views(mv.Detector(), 20_000 * k, [64] * 3),
        "`Detector`, from 3 x 100 columns": lambda k: on_views(mv.Detector(), 3000, [100 * k] * 3),
        "`Detector`, from 6 views": lambda k: on_views(mv.Detector(), 3000, [16] * 6 * k),
        "A log, from 20,000 rows": lambda k: on_frames(partial(log, 20_000 * k, 10)),
        "A log, from 20 sensors": lambda k: on_frames(partial(log, 3000, 20 * k)),
        "A log, from 50 groups": lambda k: on_frames(partial(log, 10_000 * k, 10, 50 * k), group="machine"),
    }


def other_works(folder):
    classifier = mv.Classifier(random_state=0)
    return {
        "`dae`, 2 epochs, from 10,000 rows": lambda k: on_views(mv.DeepDetector(epochs=2), 10_000 * k, [64] * 3),
        "`FishMML`, from 30,000 rows": lambda k: on_views(mv.FishMML(), 30_000 * k, [32] * 3),
        "`Classifier`, from 6,000 rows": lambda k: on_views(classifier, 6000 * k, [64] * 3),
        "`Classifier`, from 3 x 100 columns": lambda k: on_views(classifier, 3000, [100 * k] * 3),
        "`Classifier`, from 3 views": lambda k: on_views(classifier, 3000, [40] * 3 * k),
        "Scoring a log, from 100 files": lambda k: on_files(folder, 100 * k),
        "Text, from 5,000 titles": lambda k: on_frames(partial(listings, count=5000 * k)),
        "Text, from 18 words each": lambda k: on_frames(partial(listings, count=2000, length=18 * k)),
    }


def growth(prepare, measure, unit, name):
    small = min(map(measure, [prepare(1)] * 2))
    large = measure(prepare(10))
    return Result(f"{name}: ten times", f"{MOST_GROWTH} times the cost", large, MOST_GROWTH * small, 1, unit)


def case_time(folder):
    for name, prepare in works().items():
        yield growth(prepare, seconds, "s", name)


def case_time_of_others(folder):
    for name, prepare in other_works(folder).items():
        yield growth(prepare, seconds, "s", name)


def case_memory(folder):
    for name, prepare in (works() | other_works(folder)).items():
        yield growth(prepare, peak_megabytes, "MB", name)
