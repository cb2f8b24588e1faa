"""The default detector with missing views and with dirty training rows.

Usage: MANYVIEW_DATA=... python benchmarks/detector.py [promises|dirty]
"""

import os
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.core.blocks import dense

DATA = Path(os.environ["MANYVIEW_DATA"])
SETS = ["handwritten", "wiki", "bdgp", "cora", "citeseer", "reuters1200", "bbc685", "msrc", "scene15"]
SETS += ["prokaryotic", "segmentation"]


def read(name):
    data = mv.read(DATA / "features" / f"{name}.mat")
    return data.views, data.labels


def fitted(views):
    return mv.Detector(random_state=0).fit(views)


def one_class(labels, rng, most_anomalies=400):
    """Training, unseen normal and anomalous rows, with each of the first ten classes as the normal one."""
    for label in np.unique(labels)[:10]:
        normal = rng.permutation(np.flatnonzero(labels == label))
        yield (
            *np.split(normal, [int(0.7 * len(normal))]),
            rng.permutation(np.flatnonzero(labels != label))[:most_anomalies],
        )


def auroc(detector, normal, anomalous):
    scores = detector.anomaly_score(mv.Views.concatenate([normal, anomalous]))
    return 100 * roc_auc_score(np.arange(len(scores)) >= len(normal), scores)


def detection(views, labels, hidden=0.0):
    figures = []
    for train, normal, anomalous in one_class(labels, np.random.default_rng(0)):
        dirty = np.random.default_rng(1).permutation(np.r_[train, anomalous[: round(hidden * len(train))]])
        figures.append(auroc(fitted(views[dirty]), views[normal], views[anomalous[40:]]))
    return np.mean(figures)


def swapped(views, labels, rows, donors, rng):
    """The rows, each with one view taken from a donor of another class, and which view that is."""
    blocks = [np.array(dense(block[rows])) for block in views.blocks.values()]
    which = rng.integers(len(blocks), size=len(rows))
    for i, view in enumerate(which):
        donor = rng.choice(donors[labels[donors] != labels[rows[i]]])
        blocks[view][i] = dense(views[views.names[view]][[donor]])[0]
    return mv.Views(dict(zip(views.names, blocks, strict=True))), which


def with_gaps(views, rng, share=0.3):
    absent = rng.random((len(views), len(views.names))) < share
    absent[absent.all(1), rng.integers(len(views.names))] = False
    return mv.Views({n: np.where(absent[:, [v]], np.nan, dense(views[n])) for v, n in enumerate(views.names)})


def dirty():
    sets = [read(name) for name in SETS]
    for hidden in (0, 0.02, 0.05):
        print(f"{hidden:.0%} hidden anomalies: AUROC {np.mean([detection(*s, hidden) for s in sets]):.1f}", flush=True)


def promises():
    rng = np.random.default_rng(0)
    plant = {"measured": range(22), "analysed": range(22, 41), "controlled": range(41, 52)}
    train, *tests = (np.loadtxt(DATA / "sensors" / "tep" / f"{n}.dat") for n in ("d00", "d00_te", "d01_te"))
    for name, views in (("one view", None), ("three views", plant)):
        detector = mv.Detector(views=views, random_state=0).fit(train.T)
        normal, faulty = (detector.predict(rows) == -1 for rows in tests)
        print(f"Tennessee Eastman, {name}: {normal.mean():.1%} false alarms, {faulty[160:].mean():.1%} of fault 1")

    views, labels = read("handwritten")
    every, named = rng.permutation(len(labels)), []
    splits = [(train, normal) for train, normal, _ in one_class(labels, rng)] + [(every[:1000], every[1000:])]
    for train, normal in splits:
        changed, which = swapped(views, labels, normal, np.setdiff1d(every, train), rng)
        named.append(np.mean(fitted(views[train]).explain(changed, 0).top_view == np.array(views.names)[which]))
    print(f"The swapped view is named: {np.mean(named[:-1]):.1%} with one normal class, {named[-1]:.1%} with all")

    for name in SETS:
        views, labels = read(name)
        flags = []
        for train, normal, _ in (split for _ in range(1 + 2000 // len(labels)) for split in one_class(labels, rng)):
            gapped = with_gaps(views[normal], rng)
            flags.append([fitted(rows).predict(gapped) == -1 for rows in (views[train], with_gaps(views[train], rng))])
        whole, gappy = np.hstack(flags).mean(1)
        print(
            f"{name}, 30% of views missing: {whole:.1%} false alarms; {gappy:.1%} with gaps in training too", flush=True
        )


if __name__ == "__main__":
    for job in sys.argv[1:] or ["promises", "dirty"]:
        {"promises": promises, "dirty": dirty}[job]()
